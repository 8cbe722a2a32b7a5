"""Turns a column into the classes of a task or a secret."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from veilbench.core.errors import InputError
from veilbench.io import cells
from veilbench.io.dataframe import Column, Frame
from veilbench.stats.arrays import Floats, Ints

DEFAULT_BINS = 4
# A numeric column with no more distinct values than this is not binned.
MAX_UNBINNED_VALUES = 10
# Up to this many distinct whole numbers may be codes for classes, which a note points out.
MAX_CODES = 100
# A class needs one person for each of five folds.
MIN_CLASS_SIZE = 5
# These words can mean a missing value or be a real answer, as in a column of disabilities.
# They count as an answer if they fill more than the share below.
AMBIGUOUS_MISSING = ("none", "nil", "na", "-")
MIN_ANSWER_SHARE = 0.1


@dataclass
class LabelColumn:
    """The class of each row, as a key. The key is empty if the row has no usable label."""

    name: str
    keys: list[str]
    notes: list[str] = field(default_factory=list)
    # The name of each key, as the user sees it.
    class_names: dict[str, str] = field(default_factory=dict)
    # Each row's number, if the classes are ranges of numbers.
    amounts: Floats | None = None
    # The key of each row whose class is too rare to score, and an empty key for the other rows.
    # The list is empty if no class is rare.
    rare: list[str] = field(default_factory=list)


def encode_labels(
    frame: Frame, column: Column, bins: int, min_class_size: int, person: Ints | None = None
) -> LabelColumn:
    """Finds the classes of a column. Numbers are cut into `bins` quantiles, unless that is 0.

    A class is scored if it has `min_class_size` people or, without `person`, that many rows.
    """
    texts = cells.texts(column)
    labels = _classify(frame, column, texts, bins)
    missing = {text for text, key in zip(texts, labels.keys, strict=True) if text and not key}
    if missing:
        shown = ", ".join(sorted(missing)[:9])
        labels.notes.append(f"In {column.name}, these count as missing: {shown}.")
    # A class that has no name yet is named by its most frequent spelling.
    for (key, text), _ in Counter(zip(labels.keys, texts, strict=True)).most_common():
        labels.class_names.setdefault(key, text)
    _set_rare_classes_aside(labels, min_class_size, person)
    return labels


def _classify(frame: Frame, column: Column, texts: list[str], bins: int) -> LabelColumn:
    if column.class_names:
        names = {str(code): name for code, name in enumerate(column.class_names)}
        return LabelColumn(column.name, texts, class_names=names)
    # A leading zero shows that the numbers are codes, such as postcodes.
    has_leading_zero = any(re.fullmatch(r"0\d+[.,]?\d*", text) for text in texts)
    parsed = None if has_leading_zero else cells.numbers(frame, column)
    if parsed is None:
        keys = [cells.label_key(text).removesuffix(".") for text in texts]
        return labels_from_words(column.name, keys)
    labels = _labels_from_numbers(column.name, parsed.values, bins)
    # A word among numbers, such as 90+ among ages, is a class of its own.
    for row in parsed.other_rows:
        labels.keys[row] = cells.label_key(texts[row])
    return labels


def labels_from_words(name: str, keys: list[str]) -> LabelColumn:
    """Makes each word a class, except for the words that mean a missing value."""
    counts = Counter(keys)
    answers = [key for key in AMBIGUOUS_MISSING if counts[key] > MIN_ANSWER_SHARE * len(keys)]
    notes = [f"In {name}, {key!r} is common, so it counts as an answer." for key in answers]
    keys = ["" if cells.is_missing(key) and key not in answers else key for key in keys]
    return LabelColumn(name, keys, notes)


def _labels_from_numbers(name: str, values: Floats, bins: int) -> LabelColumn:
    """Makes each number a class or, if there are many, each range between quantiles."""
    is_finite = np.isfinite(values)
    distinct = np.unique(values[is_finite])
    labels = LabelColumn(name, [])
    upper_ends = distinct
    if bins and len(distinct) > MAX_UNBINNED_VALUES:
        cuts = np.quantile(values[is_finite], np.linspace(0, 1, bins + 1)[1:-1], method="lower")
        # The largest value may be so common that it is a quantile. It still gets its own class.
        upper_ends = np.unique([*np.minimum(cuts, distinct[-2]), distinct[-1]])
        ends = [f"{end:.10g}" for end in upper_ends[:-1]]
        ranges = ", ".join([*(f"up to {end}" for end in ends), f"over {ends[-1]}"])
        note = f"{name} is a number, so it is cut at its quantiles: {ranges}."
        if len(distinct) <= MAX_CODES and np.all(distinct == distinct.round()):
            note += " If its numbers stand for classes, use --bins 0."
        between = [f"over {low} and up to {high}" for low, high in itertools.pairwise(ends)]
        names = [f"up to {ends[0]}", *between, f"over {ends[-1]}"]
        labels.notes = [note]
        labels.class_names = {f"{code:07}": each for code, each in enumerate(names)}
        labels.amounts = np.where(is_finite, values, np.nan)
    codes = np.where(is_finite, np.searchsorted(upper_ends, values), -1)
    labels.keys = ["" if code < 0 else f"{code:07}" for code in codes.tolist()]
    return labels


def _set_rare_classes_aside(labels: LabelColumn, min_size: int, person: Ints | None) -> None:
    """Moves the keys of rare classes to `labels.rare`. Raises if too little is left to learn."""
    rows = Counter(filter(None, labels.keys))
    if person is None:
        sizes, unit = rows, "rows"
    else:
        sizes, unit = cells.people_by_value(labels.keys, person), "people"
    rare = {key for key in rows if sizes[key] < min_size}
    if len(rows) < 2:
        raise InputError(
            f"{labels.name} has {'only one value' if rows else 'no values'}, so there is nothing "
            "to guess."
        )
    if sum(rows[key] for key in rare) > rows.total() / 2:
        raise InputError(
            f"Most values of {labels.name} occur in fewer than {min_size} {unit}, too few to "
            "learn. If it names a person, give it as --person too."
        )
    if len(rows) - len(rare) < 2:
        raise InputError(
            f"{labels.name} has only one value that occurs in {min_size} or more {unit}, so there "
            "is too little to learn it from."
        )
    if rare:
        labels.rare = [key if key in rare else "" for key in labels.keys]
        labels.keys = ["" if key in rare else key for key in labels.keys]
        labels.notes.append(
            f"Values of {labels.name} with fewer than {min_size} {unit} cannot be scored one by "
            f"one, and are left out of its score ({len(rare):,} of {len(rows):,})."
        )
