"""A description's conditions, put to the cells of a column: to choose rows, or to make a label."""

import math
import operator
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from veilbench.core.errors import InputError, unknown
from veilbench.core.formatting import count, format_value
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.io import cells, labels
from veilbench.io.description import Condition, Label
from veilbench.io.frame import Column, Frame
from veilbench.io.parsing import number
from veilbench.stats.arrays import Bools, Floats

MOST_SHOWN_VALUES = 8
_TRUTHS = {"true": "1", "false": "0"}
_MAY_BE_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_COMPARISONS = {
    "over": operator.gt,
    "at_least": operator.ge,
    "under": operator.lt,
    "at_most": operator.le,
}


class Tested(NamedTuple):
    """A row that is not `known` has no value, and neither meets the condition nor fails it."""

    met: Bools
    known: Bools


def _key(text: str) -> str:
    """Alike for Yes and yes, and for 1, 1.0 and true. Codes such as 007 stay as they are."""
    key = cells.label_key(text)
    key = key.removesuffix(".") or key
    is_code = key.isdecimal() or not math.isfinite(value := number(key))
    return _TRUTHS.get(key, key) if is_code else format_value(value)


def is_among(column: Column, values: Sequence[str]) -> Bools:
    wanted, texts = set(map(_key, values)), cells.texts(column)
    found = {text for text in set(texts) if _key(text) in wanted}
    return np.array([text in found for text in texts])


def blanked(column: Column, marks: Sequence[str]) -> Column:
    if not marks or not (gaps := is_among(column, marks)).any():
        return column
    return column.take(np.where(gaps, -1, np.arange(len(column))))


def tested(frame: Frame, column: Column, condition: Condition) -> Tested:
    met, known = np.ones(len(column), bool), np.ones(len(column), bool)
    if listed := [*condition.among, *condition.is_not]:
        words = labels.of_words(column.name, [each.casefold() for each in cells.texts(column)])
        # A word such as None is an answer if the description names it.
        known = np.array(list(map(bool, words.keys))) | is_among(column, listed)
        met = ~is_among(column, condition.is_not)
        met &= is_among(column, condition.among) if condition.among else True
    if condition.limits:
        values = _numbers(frame, column, condition.limits.values())
        known &= ~np.isnan(values)
        for key, limit in condition.limits.items():
            met &= _COMPARISONS[key](values, limit)
    return Tested(met & known, known)


def slips(columns: Sequence[Column], condition: Condition) -> Iterator[RunWarning]:
    """A misspelt value would put its rows on the wrong side, with nothing to show it."""
    if not (listed := [*condition.among, *condition.is_not]):
        return
    present = {text for column in columns for text in cells.texts(column) if text}
    keys, names = set(map(_key, present)), " or ".join(column.name for column in columns)
    absent = [value for value in listed if _key(value) not in keys]
    if condition.among and set(absent) >= set(condition.among):
        raise unknown(f"value of {names}:", absent[0], present, MOST_SHOWN_VALUES)
    for value in absent:
        yield WarningKind.SUSPECT_COLUMN(f"No row has {value!r} in {names}. Is it misspelt?")
    wanted = {_key(value): value for value in listed}
    for key in sorted(keys - set(wanted)):
        for value in (value for own, value in wanted.items() if _look_alike(key, own)):
            # Not the cell itself, which may be one person's.
            yield WarningKind.SUSPECT_COLUMN(
                f"{value!r} seems to have another spelling in {names}, such as F for Female or 01 "
                "for 1. If so, list both."
            )


def _look_alike(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    if short.isdecimal() and long.isdecimal():
        return short.lstrip("0") == long.lstrip("0")
    return len(short) == 1 and long.isalpha() and long[0] == short


def made_label(frame: Frame, name: str, label: Label) -> tuple[Column, list[str]]:
    """A column with each row's class, or a gap; and notes on how it was made."""
    sources = list(map(frame.find, label.column))
    if label.cuts:
        values, cuts = _numbers(frame, sources[0], label.cuts), list(map(format_value, label.cuts))
        between = (f"{low} to under {high}" for low, high in pairwise(cuts))
        titles = (f"under {cuts[0]}", *between, f"{cuts[-1]} and over")
        classes = pa.array(np.digitize(values, label.cuts), mask=np.isnan(values))
        note = f"The classes of {name}: {sources[0].name} {', '.join(titles)}."
        return Column(name, classes, class_names=titles), [note]
    if label.is_plain:
        return replace(sources[0], name=name), []
    results = [tested(frame, column, label) for column in sources]
    met = np.any([each.met for each in results], axis=0)
    # One yes is enough, but a no needs an answer in every column.
    known = met | np.all([each.known for each in results], axis=0)
    yes = f"{' or '.join(column.name for column in sources)} is {label.wording}"
    others = _common_values(sources[0], known & ~met) if label.among else ""
    notes = [f"The label {name} asks whether {yes}{others and f' (against {others})'}."]
    notes += _doubtful_gaps(sources, results)
    if label.if_missing is not None and not known.all():
        side = "yes" if label.if_missing else "no"
        notes[0] += f" It counts as {side} in {count(int(np.sum(~known)), 'row')} with no value."
        met, known = np.where(known, met, label.if_missing), np.ones_like(known)
    classes = pa.array(met.astype(np.int64), mask=~known)
    return Column(name, classes, class_names=(f"other than {label.wording}", label.wording)), notes


def _doubtful_gaps(columns: Sequence[Column], results: Sequence[Tested]) -> Iterator[str]:
    for column, result in zip(columns, results, strict=True):
        gaps = set(compress(cells.texts(column), ~result.known)) if not result.known.all() else ()
        if words := sorted(text for text in gaps if text.casefold() in labels.MAYBE_AN_ANSWER):
            yield f"In {column.name}, these count as missing: {', '.join(words)}."


def _common_values(column: Column, rows: Bools) -> str:
    """A rare value may be one person's, and a record holds nothing of that kind."""
    counts = Counter(t.removesuffix(".") for t in compress(cells.texts(column), rows))
    commonest = counts.most_common(MOST_SHOWN_VALUES)
    common = [text for text, times in commonest if times >= labels.LEAST_CLASS_SIZE]
    return ", ".join(sorted(common)) + " and others" * (0 < len(common) < len(counts))


def _check_points(frame: Frame, column: Column, texts: Sequence[str]) -> None:
    """Read as 43.8, a German 43.800 would be under a limit in the thousands."""
    pointed = {t for t in set(texts) if "." in t and not cells.is_missing(t)}
    if pointed and all(_MAY_BE_GROUPED.fullmatch(cells.undecorated(t)) for t in pointed):
        row = next(row for row, text in enumerate(texts) if text in pointed)
        raise InputError(
            f"{frame.place(row)}: {column.name} {texts[row]!r} has a point that may group "
            "thousands or mark decimals. Save the file without grouping."
        )


def _numbers(frame: Frame, column: Column, limits: Iterable[float]) -> Floats:
    """Even a few words are refused: to drop those of 90+ would hide the most exposed people."""
    found, texts = cells.numbers(frame, column), cells.texts(column)
    words = {
        text
        for text in set(texts)
        if not (cells.is_missing(text) or text.casefold() in _TRUTHS)
        if math.isnan(number(cells.undecorated(text)))
    }
    if found and not words:
        if max(map(abs, limits)) >= 1000 and not np.any(np.abs(found[0]) >= 1000):
            _check_points(frame, column, texts)
        return found[0]
    row = next((row for row, text in enumerate(texts) if text in words), 0)
    # A date is read as seconds since 1970, so that nearly every one is "over 1990".
    if found and not math.isnan(found[0][row]):
        raise InputError(
            f"{frame.place(row)}: {column.name} {texts[row][:40]!r} is a date, which cannot be "
            "compared with a number. Give the table a column of years or ages, and test that."
        )
    raise InputError(
        f"{frame.place(row)}: {column.name} {texts[row][:40]!r} is not a number. Write it as one, "
        "list it under `missing`, or test the column with `is`."
    )
