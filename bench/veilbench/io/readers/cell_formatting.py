"""Finds the columns whose cells are formatted in more than one way, and each row's format.

Each cell gets a list of traits. A trait is an aspect of formatting, such as the decimal mark, and
the cell's style in that aspect. A file that is saved in one way throughout has a single style for
each aspect, so it gives the attackers no extra feature.
"""

import itertools
import math
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilbench.io import cells
from veilbench.io.cells import MIN_CATEGORY_ROWS, common_values, digit_pattern
from veilbench.io.dataframe import FORMAT_MARK, Column, is_text_array
from veilbench.io.parsing import iso_time, number, parse_dates
from veilbench.stats.arrays import Bools

# An aspect of formatting, and a cell's style in that aspect, in words that a warning can quote.
Trait = tuple[str, str]

_NUMERAL = re.compile(r"(\D*?)([.,]?\d(?:[\d.,'\s]*\d)?[.,]?)([eE][-+]?\d+)?(\D*)")
_PARTS = re.compile(r"(\d*)([.,]?)(\d*)")
_ZONE = re.compile(r"(?<=\d)\s*(Z|[-+]\d\d(:?\d\d)?)$")
_WORD = re.compile(r"[^\W\d]{2,}")
_WHOLE_IN_A_LIST = re.compile(r"[\[({:,\s]-?\d+(\.0*)?[\])},\s]")
_SIGNS = "-−+()"
_WITHOUT_NUMBERS = str.maketrans("", "", "0123456789.-+eE \n")


def mixed_formats(column: Column, kind: str) -> dict[str, Bools]:
    """Returns the rows that have each style, for the aspects in which the column has several.

    `kind` is the kind of the column's feature.
    """
    if isinstance(column.cells, np.ndarray) or _is_plainly_uniform(column, kind):
        return {}
    written = ["" if cell is None else str(cell) for cell in column.raw_cells.to_pylist()]
    counts = Counter(written)
    traits = _traits_by_text(list(counts), kind)
    tallies: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for text, cell_traits in traits.items():
        for aspect, style in cell_traits:
            tallies[aspect][style] += counts[text]
    # One or two stray cells cannot reveal a secret, so they do not make an aspect mixed.
    mixed = {
        aspect
        for aspect, tally in tallies.items()
        if tally.total() - max(tally.values()) >= MIN_CATEGORY_ROWS
    }
    styles = {
        text: {style for aspect, style in cell_traits if aspect in mixed}
        for text, cell_traits in traits.items()
    }
    common = common_values(Counter(sorted(style for text in written for style in styles[text])))
    return {style: np.array([style in styles[text] for text in written]) for style in common}


def _is_plainly_uniform(column: Column, kind: str) -> bool:
    """Returns True if a quick test in Arrow shows that the column has one format.

    Reading every cell of an embedding in Python would take minutes.
    """
    raw = column.raw_cells
    if not is_text_array(raw):
        if pa.types.is_floating(raw.type):
            return not (raw.null_count and pc.any(pc.is_nan(raw)).as_py())
        return not pa.types.is_dictionary(raw.type)
    if kind != "number" or raw.null_count:
        return False
    decimals = min(len(re.sub(r"^[^.]*\.?|e.*", "", raw[0].as_py() or "")), 99)
    integer, tiny = r"-?(0|[1-9]\d*)", r"-?\d(\.\d*[1-9])?e-(0[5-9]|[1-9]\d+)"
    # These are the shortest form, Python's repr, fixed decimals and scientific notation.
    styles = (
        rf"{integer}(\.\d*[1-9])?|{tiny}",
        rf"{integer}\.(0|\d*[1-9])|{tiny}",
        rf"{integer}\.\d{{{decimals}}}",
        rf"-?\d\.\d{{{decimals}}}e[-+]\d+",
    )
    return any(pc.all(pc.match_substring_regex(raw, f"^({style})?$")).as_py() for style in styles)


def _traits_by_text(distinct: list[str], kind: str) -> dict[str, list[Trait]]:
    """Returns the traits of each of a column's distinct raw cells."""
    by_text: dict[str, list[Trait]] = {}
    numerals = {}
    aligned = len({len(each) for each in distinct if each.strip()}) == 1
    bare = (each.partition(FORMAT_MARK)[0].strip() for each in distinct)
    dates = next(iter(parse_dates(list(bare))), {}) if kind == "number" else {}
    for written in distinct:
        spaced, _, mark = written.partition(FORMAT_MARK)
        text = spaced.strip()
        traits = by_text[written] = []
        if cells.is_missing(text):
            traits.append(("gap", repr(spaced)))
            continue
        traits.append(("format", f"the format {mark or 'General'}"))
        if not (aligned and kind == "number"):
            before, after = len(spaced) - len(spaced.lstrip()), len(spaced) - len(spaced.rstrip())
            traits.append(("spaces", f"{before} spaces before and {after} after"))
        elif spaced != text:
            traits.append(("side", f"padding on the {'right' if spaced[-1].isspace() else 'left'}"))
        if kind == "vector":
            traits += _vector_traits(text)
        elif kind == "category":
            traits.append((f"word {digit_pattern(cells.label_key(text))}", _letter_case(text)))
        elif text in dates or (text[4:5] == "-" and not math.isnan(iso_time(text))):
            traits += _date_traits(text)
        elif (found := _NUMERAL.fullmatch(text)) and math.isfinite(_value(text)):
            numerals[written] = found
            traits.append(("kind", "digits"))
        elif text.casefold() in ("true", "false"):
            traits += [("kind", "a word"), ("truth", _letter_case(text))]
        else:
            is_infinite = math.isinf(_value(text))
            traits.append((f"word {_value(text)}" if is_infinite else "gap", repr(text)))
    for written, traits in _number_traits(numerals):
        by_text[written] += traits
    return by_text


def _value(text: str) -> float:
    return number(cells.undecorated(text))


def _vector_traits(text: str) -> Iterator[Trait]:
    is_printed = text[0] in "[({" or " " in text or "," in text
    marks = "".join(sorted(set(text.translate(_WITHOUT_NUMBERS)))) if is_printed else ""
    if set(marks) != set("{}/"):
        yield "brackets", f"the marks {marks}"
    start = text[:2000].replace(",", ".").replace(";", ",") if ";" in text else text[:2000]
    if "," in start:
        yield "separator", f"{'a' if ', ' in start else 'no'} space after a separator"
    if is_printed and (found := _WHOLE_IN_A_LIST.search(f" {start}")):
        yield "whole", f"whole numbers {'with' if found[1] else 'without'} a decimal mark"


def _letter_case(text: str) -> str:
    """Names the letter case of a word, so that attackers can learn it across different words."""
    key, pattern = digit_pattern(cells.label_key(text)), digit_pattern(text)
    styles = {"small letters": key, "capitals": key.upper(), "a capital first": key.capitalize()}
    styles["a capital to each word"] = key.title()
    return next((name for name, form in styles.items() if form == pattern), repr(pattern))


def _date_traits(text: str) -> list[Trait]:
    zone = _ZONE.search(text[10:]) if ":" in text else None
    moment = re.sub(r"(?<=:\d\d)[.,]\d+", "", text[: len(text) - len(zone[0]) if zone else None])
    form = _WORD.sub(lambda word: f"({_letter_case(word[0])})", digit_pattern(moment))
    small = (each for each in enumerate(re.findall(r"\d+", moment)) if int(each[1]) < 10)
    # Python leaves out a fraction of zero, and writes any other in full.
    zero = re.findall(r":\d\d:\d\d([.,]0+|)(?![.,\d])", text)
    return [
        *(("fraction", f"whole seconds that end in {each or 'nothing'}") for each in zero),
        ("zone", f"the zone {zone[1]}" if zone else "no zone"),
        ("date", repr(form)),
        *((f"date part {at}", f"{len(part)} digits in part {at + 1}") for at, part in small),
    ]


def _number_traits(numerals: Mapping[str, re.Match[str]]) -> Iterator[tuple[str, list[Trait]]]:
    """Yields each number's text and its traits.

    Padding and notation differ between cells only if no single format explains all of them. For
    example, a program may use an exponent for all very small numbers and for no others.
    """
    parts, sizes = {}, {}
    for written, found in numerals.items():
        digits = _PARTS.fullmatch(cells.undecorated(found[2]))
        parts[written] = digits.groups() if digits else ("", "", "")
        sizes[written] = abs(_value(found[0]))
    fixed = [each for each in numerals if sizes[each] and not numerals[each][3]]
    smallest = min((sizes[each] for each in fixed), default=0)
    largest = max((sizes[each] for each in fixed), default=0)
    overlap = any(found[3] and smallest < sizes[each] < largest for each, found in numerals.items())
    # The shortest whole part and fraction in each notation show how far it pads them.
    padded: defaultdict[tuple[bool, int], int] = defaultdict(lambda: sys.maxsize)
    nonzero = [written for written in numerals if sizes[written]]
    for written, side in itertools.product(nonzero, (0, 2)):
        key = bool(numerals[written][3]), side
        padded[key] = min(padded[key], len(parts[written][side]))
    for written, found in numerals.items():
        before, body, exponent, after = found.groups()
        whole, mark, fraction = parts[written]
        around = f"{before}#{after}"
        signs = "".join(each for each in around if each in f"#{_SIGNS}")
        traits = [
            ("affix", repr("".join(each for each in around if each not in _SIGNS))),
            ("negative" if signs.strip("#+") else f"positive {bool(sizes[written])}", repr(signs)),
            ("script", "plain digits" if body.isascii() else "other digits"),
            (
                f"notation {bool(exponent) and not overlap}",
                f"the exponent {exponent[0] if exponent else 'left out'}",
            ),
        ]
        if exponent:
            power, form = int(exponent[1:]), re.sub(r"\d", "#", exponent)
            traits.append((f"exponent {power < 0} {len(str(abs(power)))}", f"the exponent {form}"))
        if mark:
            traits.append(("decimal mark", f"the decimal mark {mark}"))
        if len(whole) > 3:
            groups = set(body.removesuffix(f"{mark}{fraction}")) - set(whole)
            traits.append(("grouping", f"thousands grouped by {''.join(sorted(groups))!r}"))
        if not sizes[written]:
            traits.append((f"zero {signs}", repr(body)))
        for side, given, needed in (
            (0, whole, whole.lstrip("0")),
            (2, fraction, fraction.rstrip("0")),
        ):
            spare = len(given) > max(len(needed), padded[bool(exponent), side])
            where = "trailing" if side else "leading"
            # The style includes the length, or one short cell would give all others one style.
            padding = f"spare {where} zeros, to {len(given)} digits"
            if sizes[written]:
                traits.append((where, padding if spare else f"no spare {where} zeros"))
        yield written, traits
