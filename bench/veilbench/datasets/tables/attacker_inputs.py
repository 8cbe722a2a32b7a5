"""Chooses the columns that count as shared, and builds the matrix that attackers get from them.

Parsing a cell can erase a leak: `$5` and `5.0` are the same number, but a reader of the file can
tell them apart. So an audit gives the attackers raw features beside the parsed ones. These cover
the formatting of cells, the letters of rare values, the last digits of very large numbers, the bits
of packed bytes and the spacing of a text.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilbench.core.inputs import Table
from veilbench.core.target import Target
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.datasets.tables.features import (
    MAX_EXACT_INTEGER,
    Feature,
    learn_features,
    unencoded_values,
)
from veilbench.datasets.tables.formatting import mixed_formats
from veilbench.datasets.tables.signal_columns import SignalOptions
from veilbench.io import cells
from veilbench.io.cells import MIN_CATEGORY_ROWS, common_values, digit_pattern, rows_by_value
from veilbench.io.dataframe import Column, Frame, check_size
from veilbench.io.input_checks import is_empty, is_row_index
from veilbench.stats.arrays import Floats, Ints

# The note on the columns used lists no more than this many.
MAX_LISTED_COLUMNS = 12
# Letter n-grams are hashed into this many columns, if more than this share of cells need them.
NGRAM_COLUMNS = 64
MIN_UNENCODED_SHARE = 0.02
# Columns are taken for packed bits if at least this many have a range that is at least this wide.
MIN_BYTE_COLUMNS = 2
MIN_BYTE_RANGE = 200
# Two columns are associated if a chi-squared test gives a p-value below this.
ASSOCIATION_P_VALUE = 1e-5

# These match a cell that has more digits than a float keeps. A float that is written out has up to
# 17 digits, or an exponent.
_LONG_INTEGER = r"^[^.,eE]*\d{16}[^.,eE]*$"
_LONG_FRACTION = r"^[^eE]*[1-9]([.,]?\d){17}[^eE]*$"
_LONG_TIME = r":\d\d[.,]\d{7}"
_UTC_OFFSET = re.compile(r"(?<=\d)[-+]\d\d:\d\d$")
_UNUSUAL_SPACING = (r"  +", r"\n", r"[^\S \r\n]", r"^\s", r"\s$")

# A table is read to be a benchmark's dataset, to be audited as it is, or to be protected.
Purpose = Literal["benchmark", "audit", "release"]


class SecretRows(NamedTuple):
    """Secrets, and the rows of the table that their values belong to."""

    secrets: Sequence[Target]
    rows: Ints


class RawFeature(NamedTuple):
    """A block of values that shows something about a column that its parsed feature lacks."""

    column: str
    kind: str
    values: np.ndarray
    # If the values are indicators of formatting, the format that each of their columns stands for.
    formats: Sequence[str] = ()


class EncodedColumns(NamedTuple):
    """The columns of a table that are shared, and their encoding."""

    columns: list[Column]
    features: tuple[Feature, ...]
    # The parsed features.
    table: Table | None
    # What attackers get: the parsed features and, in an audit, the raw ones.
    seen: Table | None
    # The columns in which every cell is missing. An audit still reads how that is written.
    empty: list[Column]
    notes: list[str]
    warnings: list[RunWarning]

    @property
    def signals(self) -> list[Column]:
        """The columns that were encoded as signals."""
        pairs = zip(self.columns, self.features, strict=True)
        return [column for column, feature in pairs if feature.signal]


def encode_columns(
    frame: Frame,
    secret_rows: SecretRows,
    purpose: Purpose,
    *,
    named: list[Column] | None,
    candidates: Sequence[Column] = (),
    text: Column | None = None,
    person: Ints | None = None,
    options: SignalOptions | None = None,
) -> EncodedColumns:
    """Encodes the `named` columns or, if that is None, the usable ones among the `candidates`."""
    if named is None:
        columns, empty, notes = _default_columns(candidates, purpose)
    else:
        columns, empty, notes = named, [], []

    features: tuple[Feature, ...] = ()
    table = None
    warnings: list[RunWarning] = []
    if columns:
        # A release shows the names of its categories, so each must be held by several people.
        counted_by = person if purpose == "release" else None
        features, table, warnings = learn_features(frame, columns, counted_by, options)

    raw = []
    if purpose == "audit":
        feature_of = dict(zip(columns, features, strict=True)) | dict.fromkeys(empty)
        raw = _raw_features(frame, feature_of, table)
        if text:
            raw += _spacing(text)
        warnings += _formatting_warnings(raw, secret_rows)
    if named is None:
        warnings += [
            WarningKind.SUSPECT_COLUMN(
                f"{column.name} of --labels has no role, so it counts as a feature. If it is not "
                "shared, name the --features."
            )
            for column in columns
            if column.from_labels
        ]
    notes = [_columns_used_note(text, features, raw), *notes]
    return EncodedColumns(columns, features, table, _append(table, raw), empty, notes, warnings)


def _default_columns(
    candidates: Sequence[Column], purpose: Purpose
) -> tuple[list[Column], list[Column], list[str]]:
    """Returns the columns to encode, the shared columns that are empty, and notes on the rest."""
    columns, empty, notes = [], [], []
    for column in candidates:
        if is_row_index(column):
            notes.append(f"Column {column.name} is a saved row index, and is not a feature.")
        elif column.from_labels and purpose == "release":
            notes.append(f"{column.name} of --labels is not released.")
        elif not is_empty(column):
            columns.append(column)
        elif not column.from_labels:
            empty.append(column)
    return columns, empty, notes


def _append(table: Table | None, raw: Sequence[RawFeature]) -> Table | None:
    """Returns the table with the raw features as further columns."""
    if not raw:
        return table
    blocks = [table.values] if table else []
    names = list(table.columns) if table else []
    sources = list(table.sources) if table else []
    for feature in raw:
        blocks.append(feature.values)
        for at in range(feature.values.shape[1]):
            names.append(f"{feature.column} ({feature.kind} {at})")
            sources.append(feature.column)
    return Table(np.hstack(blocks, dtype=np.float64), tuple(names), tuple(sources))


def _columns_used_note(
    text: Column | None, features: Sequence[Feature], raw: Sequence[RawFeature]
) -> str:
    names = [f"{text.name} (text)"] if text else []
    for feature in features:
        if feature.signal:
            names.append(
                f"{feature.column} (as {feature.width} values of {feature.signal.encoder})"
            )
        elif feature.kind == "vector":
            names.append(f"{feature.column} ({feature.width} values)")
        elif feature.kind == "category":
            names.append(f"{feature.column} (categories)")
        else:
            names.append(feature.column)
    names += [f"{feature.column} ({feature.kind})" for feature in raw]
    if len(names) > MAX_LISTED_COLUMNS:
        first, last = names[: MAX_LISTED_COLUMNS - 3], names[-2:]
        omitted = len(names) - len(first) - len(last)
        names = [*first, f"and {omitted:,} more up to {', '.join(last)}"]
    return f"Columns used: {', '.join(names)}."


def _raw_features(
    frame: Frame, feature_of: Mapping[Column, Feature | None], table: Table | None
) -> list[RawFeature]:
    """Returns the raw features of the columns. An empty column has None as its parsed feature."""
    raw, start = [], 0
    for column, feature in feature_of.items():
        kind = "category"
        parsed: Floats = np.zeros(0)
        if feature and table:
            kind, parsed = feature.kind, table.values[:, start : start + feature.width]
            start += feature.width
        if feature and feature.signal:
            continue
        formats = mixed_formats(column, kind, parsed)
        if formats:
            indicators = np.column_stack(list(formats.values()))
            raw.append(RawFeature(column.name, "spelling", indicators, list(formats)))
        if feature and kind == "category":
            raw += _rare_value_features(column)
        elif (digits := _last_digits(column, kind)) is not None:
            raw.append(RawFeature(column.name, "last digits", digits))
    if table is not None:
        raw += _unpacked_bits(frame, table)
    width = sum(feature.values.shape[1] for feature in raw)
    if table:
        width += len(table.columns)
    check_size(frame.title, len(frame), width)
    return raw


def _rare_value_features(column: Column) -> Iterator[RawFeature]:
    """Yields the digit pattern of rare codes such as A-17, and letter n-grams of other values."""
    from sklearn.feature_extraction.text import HashingVectorizer

    keys = cells.category_keys(column)
    common = set(common_values(rows_by_value(keys)))
    patterns = ["" if key in common else digit_pattern(key) for key in keys]
    common_patterns = common_values(rows_by_value(patterns))
    if len(common_patterns) > 1:
        indicators = np.array(patterns, object)[:, None] == common_patterns
        yield RawFeature(column.name, "pattern", indicators)

    unencoded = unencoded_values(keys)
    if np.mean(list(map(bool, unencoded))) > MIN_UNENCODED_SHARE:
        hasher = HashingVectorizer(analyzer="char_wb", ngram_range=(1, 3), n_features=NGRAM_COLUMNS)
        ngrams = hasher.transform(value[:200] for value in unencoded)
        yield RawFeature(column.name, "letters", ngrams.toarray())


def _last_digits(column: Column, kind: str) -> Floats | None:
    """Returns the last decimal and binary digits of numbers that a float would round, or None."""
    if isinstance(column.cells, np.ndarray):
        integers = column.cells
        if integers.dtype.kind not in "iu":
            return None
        if max(int(integers.max()), -int(integers.min())) <= MAX_EXACT_INTEGER:
            return None
    elif kind == "number" and (parsed := _last_18_digits(column.cells)) is not None:
        integers = parsed
    else:
        return None
    return np.hstack([integers % base for base in (10, 10**6, 2, 2**12)]).astype(np.float64)


def _last_18_digits(array: Any) -> Ints | None:
    """Returns the last 18 digits of each cell, or None if a float holds every cell exactly."""
    if pa.types.is_floating(array.type) or pa.types.is_nested(array.type):
        return None
    if pa.types.is_timestamp(array.type):
        if array.type.unit != "ns":
            return None
        array = array.cast(pa.int64())
        if not np.any(array.fill_null(0).to_numpy() % 1000):
            return None
    array = array.cast(pa.large_string())
    too_long = "|".join((_LONG_INTEGER, _LONG_FRACTION, _LONG_TIME))
    if not pc.any(pc.match_substring_regex(array, too_long)).as_py():
        return None
    digits = [re.sub(r"\D", "", _UTC_OFFSET.sub("", text or "")) for text in array.to_pylist()]
    return np.array([[int(each[-18:] or 0)] for each in digits])


def _unpacked_bits(frame: Frame, table: Table) -> Iterator[RawFeature]:
    """Yields the bits of columns that look like signed or unsigned bytes.

    Binary quantisation of an embedding packs eight values into each byte.
    """
    sample = np.nan_to_num(table.values[:2000])
    low, high = sample.min(axis=0), sample.max(axis=0)
    is_whole = (sample == sample.round()).all(axis=0)
    is_byte = is_whole & (low >= -128) & (high <= np.where(low < 0, 127, 255))
    if np.sum(is_byte & (high - low >= MIN_BYTE_RANGE)) < MIN_BYTE_COLUMNS:
        return
    packed = np.flatnonzero(is_byte & (high - low > 1))
    check_size(f"{frame.title}, with its bytes as bits,", len(frame), 8 * len(packed))
    values = np.nan_to_num(table.values[:, packed]).clip(-128, 255).astype(np.int16)
    yield RawFeature("bytes", "bits", np.unpackbits(values.astype(np.uint8), axis=1))


def _spacing(column: Column) -> Iterator[RawFeature]:
    """Yields counts of a text's unusual spaces and line ends, which cleaning the text removes."""
    texts = cells.exact_texts(column)
    counts = np.array(
        [[len(re.findall(pattern, text)) for pattern in _UNUSUAL_SPACING] for text in texts]
    )
    varies = np.sum(counts != np.median(counts, axis=0), axis=0) >= MIN_CATEGORY_ROWS
    if varies.any():
        yield RawFeature(column.name, "spacing", counts[:, varies])


def _formatting_warnings(
    raw: Iterable[RawFeature], secret_rows: SecretRows
) -> Iterator[RunWarning]:
    """Warns of each column whose formatting is associated with a secret."""
    for feature, secret in itertools.product(raw, secret_rows.secrets):
        indicators = feature.values[secret_rows.rows[secret.labelled]]
        labels = secret.values[secret.labelled]
        revealing = [
            name
            for at, name in enumerate(feature.formats)
            if are_associated(indicators[:, at], labels)
        ]
        if revealing:
            shown = "; ".join(revealing[:4])
            yield WarningKind.TELLING_SPELLING(
                f"The way that {feature.column} is written is associated with {secret.name}, in "
                f"cells like these: {shown}. A and a stand for letters, and 9 and # for digits."
            )


def are_associated(one: Any, other: Any) -> bool:
    """Returns whether a chi-squared test finds two categorical sequences clearly dependent."""
    from scipy.stats import contingency

    counts = contingency.crosstab(one, other).count
    return bool(contingency.chi2_contingency(counts).pvalue < ASSOCIATION_P_VALUE)
