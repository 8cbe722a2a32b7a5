"""What a reader of the file sees and its tidied features lack. Attackers get this too."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilbench.core.inputs import Table
from veilbench.core.target import Target
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.io import cells
from veilbench.io.cell_formatting import spellings
from veilbench.io.features import (
    EXACT,
    LEAST_CATEGORY_ROWS,
    Feature,
    commonest,
    pattern_of,
    unread_words,
)
from veilbench.io.frame import MARK, Column, Frame
from veilbench.io.limits import check_size
from veilbench.stats.arrays import Floats, Ints, number_by_appearance
from veilbench.stats.ceilings import number_alike

LETTER_COLUMNS = 64
LEAST_UNREAD_SHARE = 0.02
# Fewer columns of bytes, or fewer values in them, are hardly packed bits.
LEAST_BYTE_COLUMNS, LEAST_BYTE_SPAN = 2, 200
BY_LUCK = 1e-5


class Extra(NamedTuple):
    column: str
    what: str
    values: np.ndarray
    # For a spelling: that of each column of the values.
    spellings: Sequence[str] = ()


class Labelled(NamedTuple):
    secrets: Sequence[Target]
    # The rows of the table that the secrets belong to.
    rows: Ints


def beyond_tidying(
    frame: Frame, features: Mapping[Column, Feature | None], table: Table | None
) -> list[Extra]:
    """A column without a feature is one that holds nothing but gaps."""
    extras = []
    for column, feature in features.items():
        kind = feature.kind if feature else "category"
        if found := spellings(column, kind):
            extras.append(
                Extra(column.name, "spelling", np.column_stack([*found.values()]), [*found])
            )
        if feature and kind == "category":
            extras += _rare_words(column)
        elif (low := _low_digits(column, kind)) is not None:
            extras.append(Extra(column.name, "last digits", low))
    if table is not None:
        extras += _bits(frame, table)
    widths = sum(each.values.shape[1] for each in extras) + len(table.columns if table else ())
    check_size(frame.title, len(frame), widths)
    return extras


def _rare_words(column: Column) -> Iterator[Extra]:
    """The pattern of a code such as A-17, and the letters of anything else."""
    from sklearn.feature_extraction.text import HashingVectorizer

    keys = cells.ids(column)
    common = {"", *commonest(Counter(sorted(filter(None, keys))))}
    patterns = ["" if key in common else pattern_of(key) for key in keys]
    if len(usual := commonest(Counter(sorted(filter(None, patterns))))) > 1:
        yield Extra(column.name, "pattern", np.array(patterns, object)[:, None] == usual)
    if np.mean(list(map(bool, unread := unread_words(keys)))) > LEAST_UNREAD_SHARE:
        letters = HashingVectorizer(
            analyzer="char_wb", ngram_range=(1, 3), n_features=LETTER_COLUMNS
        )
        yield Extra(column.name, "letters", letters.transform(t[:200] for t in unread).toarray())


def _low_digits(column: Column, kind: str) -> Floats | None:
    """Of whole numbers that a float would round, in base ten and in base two."""
    whole: Any = column.cells
    if not isinstance(whole, np.ndarray):
        if kind != "number" or (whole := _whole_numbers(column)) is None:
            return None
    elif whole.dtype.kind not in "iu" or max(int(whole.max()), -int(whole.min())) <= EXACT:
        return None
    return np.hstack([whole % base for base in (10, 10**6, 2, 2**12)]).astype(np.float64)


def _whole_numbers(column: Column) -> Any:
    """The last 18 digits of each cell, or None if a float holds them all."""
    own = column.cells
    if pa.types.is_floating(own.type) or pa.types.is_nested(own.type):
        return None
    if pa.types.is_timestamp(own.type):
        own = own.cast(pa.int64())
        if column.cells.type.unit != "ns" or not np.any(own.fill_null(0).to_numpy() % 1000):
            return None
    # Past 17 digits, a fraction is no longer just a float written out, unless it has an exponent.
    long = r"^[^.,eE]*\d{16}[^.,eE]*$|^[^eE]*[1-9]([.,]?\d){17}[^eE]*$|:\d\d[.,]\d{7}"
    if not pc.any(pc.match_substring_regex(own := own.cast(pa.large_string()), long)).as_py():
        return None
    digits = (
        re.sub(r"\D", "", re.sub(r"(?<=\d)[-+]\d\d:\d\d$", "", t or "")) for t in own.to_pylist()
    )
    return np.array([[int(each[-18:] or 0)] for each in digits])


def _bits(frame: Frame, table: Table) -> Iterator[Extra]:
    """Binary quantisation packs eight values into each byte, signed or not."""
    start = np.nan_to_num(table.values[:2000])
    low, high = start.min(axis=0), start.max(axis=0)
    whole = (start == start.round()).all(axis=0)
    in_range = (low >= -128) & (high <= np.where(low < 0, 127, 255))
    if np.sum(whole & in_range & (high - low >= LEAST_BYTE_SPAN)) < LEAST_BYTE_COLUMNS:
        return
    packed = np.flatnonzero(whole & in_range & (high - low > 1))
    check_size(f"{frame.title}, with its bytes as bits,", len(frame), 8 * len(packed))
    values = np.nan_to_num(table.values[:, packed]).clip(-128, 255).astype(np.int16)
    yield Extra("bytes", "bits", np.unpackbits(values.astype(np.uint8), axis=1))


def telling_spellings(extras: Iterable[Extra], labelled: Labelled) -> Iterator[RunWarning]:
    for extra, secret in itertools.product(extras, labelled.secrets):
        rows, answers = labelled.rows[secret.labelled], secret.values[secret.labelled]
        pairs = zip(extra.spellings, extra.values[rows].T, strict=False)
        if telling := [name for name, has in pairs if go_together(has, answers)]:
            yield WarningKind.TELLING_SPELLING(
                f"The spelling of {extra.column} tells of {secret.name}: {'; '.join(telling[:4])}."
            )


def go_together(one: Any, other: Any) -> bool:
    """Whether two columns of classes are related, far beyond luck."""
    from scipy.stats import contingency

    return bool(
        contingency.chi2_contingency(contingency.crosstab(one, other).count).pvalue < BY_LUCK
    )


def exact_cells(columns: Iterable[Column], rows: int) -> Ints:
    """Equal numbers, from 0, for the rows that are written exactly alike in all the columns."""
    group = np.zeros(rows, np.int64)
    for column in columns:
        if group.max() + 1 == rows:
            break
        own = column.cells if column.written is None else column.written
        if isinstance(own, np.ndarray):
            codes = number_alike(own)
        elif pa.types.is_string(own.type) or pa.types.is_large_string(own.type):
            codes = np.asarray(pc.index_in(own, pc.unique(own)))
        else:
            codes = number_by_appearance(np.array([*map(repr, own.to_pylist())], object))
        group = np.unique(group * rows + codes, return_inverse=True)[1]
    return group


def spacing(column: Column) -> list[Extra]:
    """For a text, whose spaces and line ends are made alike before its words are read."""
    source = column.cells if column.written is None else column.written
    texts = [str(cell or "").partition(MARK)[0] for cell in source.to_pylist()]
    odd = (r"  +", r"\n", r"[^\S \r\n]", r"^\s", r"\s$")
    counts = np.array([[len(re.findall(pattern, text)) for pattern in odd] for text in texts])
    varied = counts[:, np.sum(counts != np.median(counts, axis=0), axis=0) >= LEAST_CATEGORY_ROWS]
    return [Extra(column.name, "spacing", varied)] * bool(varied.size)
