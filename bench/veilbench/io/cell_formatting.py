"""Whether a column's cells are spelled in more than one way, and which way each row has.

Each cell answers some questions, such as how it marks a gap or a negative number. A file that is
saved in one style throughout gives one answer to each question, whichever style that is.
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
from veilbench.io.dates import readings
from veilbench.io.features import LEAST_CATEGORY_ROWS, commonest, pattern_of
from veilbench.io.frame import MARK, Column
from veilbench.io.parsing import iso_time, number
from veilbench.stats.arrays import Bools

# A question, and the cell's answer in words.
Answer = tuple[str, str]

_NUMERAL = re.compile(r"(\D*?)([.,]?\d(?:[\d.,'\s]*\d)?[.,]?)([eE][-+]?\d+)?(\D*)")
_PARTS = re.compile(r"(\d*)([.,]?)(\d*)")
_ZONE = re.compile(r"(?<=\d)\s*(Z|[-+]\d\d(:?\d\d)?)$")
_WORD = re.compile(r"[^\W\d]{2,}")
_WHOLE_IN_A_LIST = re.compile(r"[\[({:,\s]-?\d+(\.0*)?[\])},\s]")
_SIGNS = "-−+()"
_WITHOUT_NUMBERS = str.maketrans("", "", "0123456789.-+eE \n")


def spellings(column: Column, kind: str) -> dict[str, Bools]:
    """The rows that have each spelling, where there are several. `kind` is that of its feature."""
    if isinstance(column.cells, np.ndarray) or _is_plainly_uniform(column, kind):
        return {}
    source = column.cells if column.written is None else column.written
    written = ["" if cell is None else str(cell) for cell in source.to_pylist()]
    counts = Counter(written)
    answers = _answers(list(counts), kind)
    tallies: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for text, own in answers.items():
        for question, answer in own:
            tallies[question][answer] += counts[text]
    # A stray cell or two can tell nothing.
    mixed = {
        question
        for question, tally in tallies.items()
        if tally.total() - max(tally.values()) >= LEAST_CATEGORY_ROWS
    }
    shown = {text: {a for q, a in own if q in mixed} for text, own in answers.items()}
    usual = commonest(Counter(sorted(answer for text in written for answer in shown[text])))
    return {answer: np.array([answer in shown[text] for text in written]) for answer in usual}


def _is_plainly_uniform(column: Column, kind: str) -> bool:
    """Quick, since reading every cell of an embedding in Python would take minutes."""
    own = column.cells if column.written is None else column.written
    if not (pa.types.is_string(own.type) or pa.types.is_large_string(own.type)):
        if pa.types.is_floating(own.type):
            return not (own.null_count and pc.any(pc.is_nan(own)).as_py())
        return not pa.types.is_dictionary(own.type)
    decimals = len(re.sub(r"^[^.]*\.?|e.*", "", own[0].as_py() or ""))
    whole, tiny = r"-?(0|[1-9]\d*)", r"-?\d(\.\d*[1-9])?e-(0[5-9]|[1-9]\d+)"
    styles = (
        rf"{whole}(\.\d*[1-9])?|{tiny}",
        rf"{whole}\.(0|\d*[1-9])|{tiny}",
        rf"{whole}\.\d{{{min(decimals, 99)}}}",
        rf"-?\d\.\d{{{min(decimals, 99)}}}e[-+]\d+",
    )
    return kind == "number" and any(
        pc.all(pc.match_substring_regex(own, f"^({style})?$")).as_py() and not own.null_count
        for style in styles
    )


def _answers(distinct: list[str], kind: str) -> dict[str, list[Answer]]:
    answers: dict[str, list[Answer]] = {}
    numerals = {}
    aligned = len({len(each) for each in distinct if each.strip()}) == 1
    bare = (each.partition(MARK)[0].strip() for each in distinct)
    dates = next(iter(readings(list(bare))), {}) if kind == "number" else {}
    for written in distinct:
        spaced, _, mark = written.partition(MARK)
        text = spaced.strip()
        own = answers[written] = []
        if cells.is_missing(text):
            own.append(("gap", repr(spaced)))
            continue
        own.append(("format", f"the format {mark or 'General'}"))
        if not (aligned and kind == "number"):
            before, after = len(spaced) - len(spaced.lstrip()), len(spaced) - len(spaced.rstrip())
            own.append(("spaces", f"{before} spaces before and {after} after"))
        elif spaced != text:
            own.append(("side", f"padding on the {'right' if spaced[-1].isspace() else 'left'}"))
        if kind == "vector":
            own += _vector(text)
        elif kind == "category":
            own.append((f"word {pattern_of(cells.label_key(text))}", _style_of_word(text)))
        elif text in dates or (text[4:5] == "-" and not math.isnan(iso_time(text))):
            own += _date(text)
        elif (found := _NUMERAL.fullmatch(text)) and math.isfinite(_value(text)):
            numerals[written] = found
            own.append(("kind", "digits"))
        elif text.casefold() in ("true", "false"):
            own += [("kind", "a word"), ("truth", _style_of_word(text))]
        else:
            is_infinite = math.isinf(_value(text))
            own.append((f"word {_value(text)}" if is_infinite else "gap", repr(text)))
    for written, own in _numerals(numerals):
        answers[written] += own
    return answers


def _value(text: str) -> float:
    return number(cells.undecorated(text))


def _vector(text: str) -> Iterator[Answer]:
    is_printed = text[0] in "[({" or " " in text or "," in text
    marks = "".join(sorted(set(text.translate(_WITHOUT_NUMBERS)))) if is_printed else ""
    if set(marks) != set("{}/"):
        yield "brackets", f"the marks {marks}"
    start = text[:2000].replace(",", ".").replace(";", ",") if ";" in text else text[:2000]
    if "," in start:
        yield "separator", f"{'a' if ', ' in start else 'no'} space after a separator"
    if is_printed and (found := _WHOLE_IN_A_LIST.search(f" {start}")):
        yield "whole", f"whole numbers {'with' if found[1] else 'without'} a decimal mark"


def _style_of_word(text: str) -> str:
    """The same answer for many words, so that attackers can learn it across them."""
    key, pattern = pattern_of(cells.label_key(text)), pattern_of(text)
    styles = {"small letters": key, "capitals": key.upper(), "a capital first": key.capitalize()}
    styles["a capital to each word"] = key.title()
    return next((name for name, form in styles.items() if form == pattern), repr(pattern))


def _date(text: str) -> list[Answer]:
    zone = _ZONE.search(text[10:]) if ":" in text else None
    moment = re.sub(r"(?<=:\d\d)[.,]\d+", "", text[: len(text) - len(zone[0]) if zone else None])
    form = _WORD.sub(lambda word: f"({_style_of_word(word[0])})", pattern_of(moment))
    small = (each for each in enumerate(re.findall(r"\d+", moment)) if int(each[1]) < 10)
    # Python leaves out a fraction of zero, and writes any other in full.
    zero = re.findall(r":\d\d:\d\d([.,]0+|)(?![.,\d])", text)
    return [
        *(("fraction", f"whole seconds that end in {each or 'nothing'}") for each in zero),
        ("zone", f"the zone {zone[1]}" if zone else "no zone"),
        ("date", repr(form)),
        *((f"date part {at}", f"{len(part)} digits in part {at + 1}") for at, part in small),
    ]


def _numerals(numerals: Mapping[str, re.Match[str]]) -> Iterator[tuple[str, list[Answer]]]:
    """Padding and notation are asked about only where no one rule gives them all."""
    parts, sizes = {}, {}
    for written, found in numerals.items():
        digits = _PARTS.fullmatch(cells.undecorated(found[2]))
        parts[written] = digits.groups() if digits else ("", "", "")
        sizes[written] = abs(_value(found[0]))
    fixed = [each for each in numerals if sizes[each] and not numerals[each][3]]
    least, most = (end((sizes[each] for each in fixed), default=0) for end in (min, max))
    overlap = any(found[3] and least < sizes[each] < most for each, found in numerals.items())
    # The shortest whole part and fraction in each notation show how far it pads them.
    padded: defaultdict[tuple[bool, int], int] = defaultdict(lambda: sys.maxsize)
    for written, side in itertools.product(filter(sizes.__getitem__, numerals), (0, 2)):
        key = bool(numerals[written][3]), side
        padded[key] = min(padded[key], len(parts[written][side]))
    for written, found in numerals.items():
        before, body, exponent, after = found.groups()
        whole, mark, fraction = parts[written]
        around = f"{before}#{after}"
        signs = "".join(each for each in around if each in f"#{_SIGNS}")
        own = [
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
            own.append((f"exponent {power < 0} {len(str(abs(power)))}", f"the exponent {form}"))
        if mark:
            own.append(("decimal mark", f"the decimal mark {mark}"))
        if len(whole) > 3:
            groups = set(body.removesuffix(f"{mark}{fraction}")) - set(whole)
            own.append(("grouping", f"thousands grouped by {''.join(sorted(groups))!r}"))
        if not sizes[written]:
            own.append((f"zero {signs}", repr(body)))
        for side, given, needed in (
            (0, whole, whole.lstrip("0")),
            (2, fraction, fraction.rstrip("0")),
        ):
            spare = len(given) > max(len(needed), padded[bool(exponent), side])
            where = "trailing" if side else "leading"
            # The length is part of the answer, so that one short cell cannot make all others alike.
            padding = f"spare {where} zeros, to {len(given)} digits"
            if sizes[written]:
                own.append((where, padding if spare else f"no spare {where} zeros"))
        yield written, own
