"""A column as the classes of a task or a secret."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from veilbench.core.errors import InputError
from veilbench.io import cells
from veilbench.io.cells import label_key
from veilbench.io.frame import Column, Frame
from veilbench.stats.arrays import Floats, Ints

BINS = 4
MOST_UNBINNED_NUMBERS, MOST_CODES = 10, 100
# One person for each fold.
LEAST_CLASS_SIZE = 5
# These can be a gap or an answer, as in a column of disabilities.
MAYBE_AN_ANSWER = ("none", "nil", "na", "-")
LEAST_SHARE_OF_AN_ANSWER = 0.1


@dataclass
class Classes:
    """A key for each row, empty where the row has no usable label."""

    name: str
    keys: list[str]
    notes: list[str] = field(default_factory=list)
    # How to name a key to the user, and each row's number if the keys are ranges of it.
    titles: dict[str, str] = field(default_factory=dict)
    amounts: Floats | None = None
    # The key of each row whose class is too rare to score, and empty for the other rows.
    rare: list[str] = field(default_factory=list)


def classes(
    frame: Frame, column: Column, bins: int, least: int, person: Ints | None = None
) -> Classes:
    """A class needs `least` people or, without `person`, that many rows."""
    texts = cells.texts(column)
    coded = any(re.fullmatch(r"0\d+[.,]?\d*", text) for text in texts)
    if column.class_names:
        made = Classes(
            column.name, texts, titles={str(n): each for n, each in enumerate(column.class_names)}
        )
    elif not coded and (found := cells.numbers(frame, column)) is not None:
        made = _from_numbers(column.name, found[0], bins)
        # Such as 90+ among ages.
        for row in found[1]:
            made.keys[row] = label_key(texts[row])
    else:
        made = of_words(column.name, [label_key(text).removesuffix(".") for text in texts])
    if gaps := sorted(
        {text for text, key in zip(texts, made.keys, strict=True) if text and not key}
    ):
        made.notes.append(f"In {column.name}, these count as missing: {', '.join(gaps[:9])}.")
    # Each class goes by its commonest spelling.
    spelled = reversed(Counter(zip(made.keys, texts, strict=True)).most_common())
    made.titles = dict(pair for pair, _ in spelled) | made.titles
    counts = Counter(filter(None, made.keys))
    holders = counts if person is None else cells.people_by_value(made.keys, person)
    rare, unit = (
        {key for key in counts if holders[key] < least},
        "rows" if person is None else "people",
    )
    if len(counts) < 2:
        raise InputError(
            f"{column.name} has {'only one value' if counts else 'no values'}, so there is nothing "
            "to guess."
        )
    if sum(map(counts.__getitem__, rare)) > counts.total() / 2:
        raise InputError(
            f"Most values of {column.name} occur in fewer than {least} {unit}, too few to "
            "learn. If it names a person, give it as --person too."
        )
    if len(counts) - len(rare) < 2:
        raise InputError(
            f"{column.name} has only one value that occurs in {least} or more {unit}, so there "
            "is too little to learn it from."
        )
    if rare:
        made.rare = [key if key in rare else "" for key in made.keys]
        made.keys = ["" if key in rare else key for key in made.keys]
        made.notes.append(
            f"Values of {column.name} with fewer than {least} {unit} cannot be scored one by one, "
            f"and are left out of its score ({len(rare):,} of {len(counts):,})."
        )
    return made


def of_words(name: str, keys: list[str]) -> Classes:
    counts = Counter(keys)
    answers = [key for key in MAYBE_AN_ANSWER if counts[key] > LEAST_SHARE_OF_AN_ANSWER * len(keys)]
    notes = [f"In {name}, {key!r} is common, so it counts as an answer." for key in answers]
    return Classes(
        name, ["" if cells.is_missing(k) and k not in answers else k for k in keys], notes
    )


def _from_numbers(name: str, values: Floats, bins: int) -> Classes:
    known = values[np.isfinite(values)]
    distinct, made = np.unique(known), Classes(name, [])
    if bins and len(distinct) > MOST_UNBINNED_NUMBERS:
        cuts = np.quantile(known, np.linspace(0, 1, bins + 1)[1:-1], method="lower")
        # The top value may be so common that it is a quantile itself.
        tops = np.unique([*np.minimum(cuts, distinct[-2]), distinct[-1]])
        ranges = [f"up to {top:.10g}" for top in tops[:-1]] + [f"over {tops[-2]:.10g}"]
        made.notes = [f"{name} is a number, so it is cut at its quantiles: {', '.join(ranges)}."]
        if len(distinct) <= MOST_CODES and np.all(distinct == distinct.round()):
            made.notes[0] += " If its numbers stand for classes, use --bins 0."
        between = (
            f"over {low:.10g} and up to {top:.10g}" for low, top in itertools.pairwise(tops[:-1])
        )
        made.titles = {f"{n:07}": each for n, each in enumerate([ranges[0], *between, ranges[-1]])}
        distinct, made.amounts = tops, np.where(np.isfinite(values), values, np.nan)
    codes = np.where(np.isfinite(values), np.searchsorted(distinct, values), -1)
    made.keys = ["" if code < 0 else f"{code:07}" for code in codes.tolist()]
    return made
