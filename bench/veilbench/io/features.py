"""How columns become a matrix of numbers. It is stored with a release, to treat new rows alike."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from veilbench.core.errors import InputError
from veilbench.core.inputs import Table
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.io import cells
from veilbench.io.dates import readings
from veilbench.io.frame import Column, Frame
from veilbench.io.limits import check_size
from veilbench.io.vectors import holds_bits, vectors
from veilbench.stats.arrays import Floats, Ints

MOST_CATEGORIES = 64
LEAST_CATEGORY_ROWS = 5
# Stands in for an infinite value, which keeps its order and overflows nothing.
HUGE = 1e30
RARE = ("other", "order")
MOST_NUMBERS_IN_TEXT = 6
LONG_VALUE, MOST_LONG_SHARE = 24, 0.02
# A float holds every whole number up to this.
EXACT = 2**53
_DIGITS, _PAST_A_FLOAT = re.compile(r"\d+"), re.compile(r"\d{16}")
_NUMBER = re.compile(r"(?:(?<!\w)-)?\d+(?:\.\d+)?")


@dataclass(frozen=True)
class Feature:
    column: str
    kind: Literal["number", "vector", "category"]
    width: int = 1
    categories: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        if self.kind == "category":
            rare = (*RARE, *(f"number {at + 1}" for at in range(MOST_NUMBERS_IN_TEXT)))
            names = [f"{self.column}={each}" for each in self.categories]
            return [*names, *(f"{self.column} ({each})" for each in rare)][: self.width]
        if self.kind == "vector":
            return [f"{self.column}[{at}]" for at in range(self.width)]
        return [self.column]


def learn_features(
    frame: Frame, columns: Sequence[Column], person: Ints | None = None
) -> tuple[tuple[Feature, ...], Table, list[RunWarning]]:
    """The encoding, the encoded rows, and warnings.

    Give `person` if the encoding will be saved or will name written columns. A value then needs
    five people to get a column of its own, and not just five rows.
    """
    features, blocks, warnings = [], [], list[RunWarning]()
    for column in columns:
        numeric = not (column.class_names or column.coded or holds_bits(column))
        if numeric and (found := cells.numbers(frame, column)) is not None:
            feature, block = Feature(column.name, "number"), found[0][:, None]
            warnings += _not_numbers(frame, column, found[1])
        elif (many := vectors(frame, column)) is not None:
            feature, block = Feature(column.name, "vector", many.shape[1]), many
            warnings += _rounded(column, many)
        else:
            counts = Counter(sorted(filter(None, keys := cells.ids(column))))
            common = commonest(counts if person is None else cells.people_by_value(keys, person))
            rare = counts.keys() - set(common)
            width = len(common) + max((len(RARE) + len(_numbers_in(k)) for k in rare), default=0)
            if _is_largely_unread(keys):
                warnings.append(
                    WarningKind.PARTLY_READ(
                        f"Many values of {column.name} are rare words or codes, which cannot be "
                        "read in full. Name the --features without it, or audit it as --text."
                    )
                )
            if len(dates := readings(counts)) > 1 and len(dates[0]) > len(counts) / 2:
                warnings.append(
                    WarningKind.SUSPECT_COLUMN(
                        f"Nothing in {column.name} tells the day from the month, so it is read as "
                        "text with numbers in it. Write its dates as 2024-05-26."
                    )
                )
            feature = Feature(column.name, "category", width, tuple(sorted(common)))
            block = _categories(feature, keys)
        features.append(feature)
        blocks.append(block)
    return tuple(features), _table(frame, features, blocks), warnings


def commonest(counts: Counter[str]) -> list[str]:
    """The values that get a column each."""
    return [key for key, rows in counts.most_common(MOST_CATEGORIES) if rows >= LEAST_CATEGORY_ROWS]


def pattern_of(text: str) -> str:
    """With # for each number, so that u17 and u204 are alike."""
    return _DIGITS.sub("#", text)


def unread_words(keys: list[str]) -> list[str]:
    """Each value that is neither common, nor just a few numbers in a common pattern; else empty."""
    counts = Counter(sorted(filter(None, keys)))
    patterns = {key: pattern_of(key) for key in counts}
    usual = set(commonest(Counter(patterns[key] for key in counts.elements())))
    read = set(commonest(counts)) | {
        key
        for key, pattern in patterns.items()
        if pattern in usual and len(_NUMBER.findall(key)) <= MOST_NUMBERS_IN_TEXT
        if not _PAST_A_FLOAT.search(key)
    }
    return ["" if key in read else key for key in keys]


def _is_largely_unread(keys: list[str]) -> bool:
    """A tail of rare names hides little. Even a few long texts or blobs can hide anything."""
    unread = Counter(filter(None, unread_words(keys)))
    long = sum(len(key) >= LONG_VALUE and rows == 1 for key, rows in unread.items())
    many_long = long >= max(LEAST_CATEGORY_ROWS, MOST_LONG_SHARE * len(keys))
    return many_long or unread.total() > sum(map(bool, keys)) / 2


def _rounded(column: Column, values: Floats) -> Iterator[RunWarning]:
    if not isinstance(column.cells, np.ndarray):
        sizes = np.abs(values[np.abs(values) >= EXACT])
        if np.sum(sizes <= 2.0**64) >= LEAST_CATEGORY_ROWS:
            yield WarningKind.PARTLY_READ(
                f"The lists in {column.name} hold numbers past 2^53, whose last digits are lost. "
                "Give each a column of its own."
            )


def _not_numbers(frame: Frame, column: Column, rows: list[int]) -> Iterator[RunWarning]:
    if rows:
        # A few typos can hide little, and attackers see a word that is common.
        every = cells.texts(column)
        counts = Counter(every[row] for row in rows)
        unread = len(rows) - sum(counts[key] for key in commonest(counts))
        many = unread >= max(LEAST_CATEGORY_ROWS, len(frame) / 100)
        yield (WarningKind.PARTLY_READ if many else WarningKind.SUSPECT_COLUMN)(
            f"{column.name} has {len(rows):,} cells that are not numbers, which count as missing. "
            f"The first is at {frame.place(rows[0])}."
        )


def encode_features(frame: Frame, features: Sequence[Feature]) -> Table:
    blocks = []
    for feature in features:
        column = frame.find(feature.column)
        if feature.kind == "category":
            block: Floats | None = _categories(feature, cells.ids(column))
        elif feature.kind == "vector":
            block = vectors(frame, column)
        else:
            block = found[0][:, None] if (found := cells.numbers(frame, column)) else None
        if block is None or block.shape[1] != feature.width:
            wanted = f"{feature.width} numbers" if feature.kind == "vector" else "a number"
            advice = " Write any dates as 2024-05-26." * (feature.kind == "number")
            raise InputError(
                f"{frame.title}: the release needs {wanted} in each {column.name}.{advice}"
            )
        blocks.append(block)
    return _table(frame, features, blocks)


def _table(frame: Frame, features: Sequence[Feature], blocks: list[Floats]) -> Table:
    names = tuple(name for feature in features for name in feature.names)
    check_size(frame.title, len(frame), len(names))
    values = np.hstack(blocks)
    values[np.isposinf(values)], values[np.isneginf(values)] = HUGE, -HUGE
    return Table(values, names, tuple(each.column for each in features for _ in each.names))


def _categories(feature: Feature, keys: list[str]) -> Floats:
    """A column for each common value. The rarer ones are described, lest their leak be lost: by
    a number of their own, their place in the alphabet, and the numbers in them, as in 178 cm."""
    places = {category: at for at, category in enumerate(feature.categories)}
    block = np.zeros((len(keys), feature.width))
    block[:, len(places) + len(RARE) :] = np.nan
    for row, key in enumerate(keys):
        if key in places:
            block[row, places[key]] = 1
        elif key and feature.width > len(places):
            spelled = key.encode(errors="replace")
            codes = (hashlib.sha256(spelled).digest()[:6], spelled[:6].ljust(6, b"\0"))
            rare = [*(1 + int.from_bytes(code) / 2**48 for code in codes), *_numbers_in(key)]
            block[row, len(places) : len(places) + len(rare)] = rare[: feature.width - len(places)]
    return block


def _numbers_in(text: str) -> list[float]:
    return [float(each) for each in _NUMBER.findall(text)[:MOST_NUMBERS_IN_TEXT]]
