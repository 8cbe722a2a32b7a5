"""Writes the boxes of a partition, such as Mondrian's, as ranges and sets of the input's values."""

import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache, partial

import numpy as np

from veilbench.core.inputs import Table
from veilbench.core.release import Release
from veilbench.datasets.tables.features import Feature
from veilbench.io import cells
from veilbench.io.column_format import ColumnFormat, numbers
from veilbench.io.dataframe import Column, Frame, text_array
from veilbench.models.frozen import Partition

ANY, MISSING = "any", "missing"
BOOLEANS = ("false", "true")
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

# It takes whether the column has missing values, and the low and the high end of a box. The low end
# is excluded. It is None for the first box on an axis, which also holds the missing values.
RangeFormatter = Callable[[bool, float | None, float], str]


def ranges_and_sets(
    fitted: Release, features: Sequence[Feature], frame: Frame, table: Table
) -> list[Column]:
    """Returns each row's box as readable columns, or none if the release is not a partition.

    The ends of a range are those of the box, so they also hold for a row that was not fitted on.
    """
    partition = fitted.function
    if not isinstance(partition, Partition):
        return []
    boxes = partition.boxes(table.values)

    def column(name: str, axis: int, describe: Callable[[float | None, float], str]) -> Column:
        texts, describe = np.full(len(partition.means), ANY, object), cache(describe)
        if axis >= 0:
            for box, low, high in partition.ends(axis):
                texts[box] = ANY if low is None and high == math.inf else describe(low, high)
        return Column(name, text_array(texts[boxes]))

    columns, start = [], 0
    for feature in features:
        source, places = frame.find(feature.column), slice(start, start + feature.width)
        start += feature.width
        axes = partition.axes.axis[places]
        if feature.kind == "category":
            names = _category_names(feature, source)
            columns.append(column(source.name, axes[0], partial(_format_set, names)))
            continue
        describe: RangeFormatter = partial(_format_range, _format_number)
        if feature.kind == "number":
            # Releases of formats 1 and 2 did not store the format.
            parsed = None if feature.format else numbers(frame, source)
            describe = _range_formatter(
                feature.format or (parsed.format if parsed else ColumnFormat())
            )
        missing = np.isnan(table.values[:, places]).sum(axis=0)
        for name, axis, missing_rows in zip(feature.names, axes, missing, strict=True):
            has_missing = bool(missing_rows or partition.has_gaps[axis])
            columns.append(column(name, axis, partial(describe, has_missing)))
    return columns


def any_share(columns: Sequence[Column]) -> float:
    """Returns the share of these columns' cells that say nothing of the row's value."""
    return float(
        np.mean([np.mean(np.asarray(cells.texts(each), object) == ANY) for each in columns])
    )


def _range_formatter(form: ColumnFormat) -> RangeFormatter:
    """Returns a function that writes the ends of a range in the style of the column's cells."""
    if form.style == "boolean":
        return _format_booleans
    if form.is_date:
        return partial(_format_range, _format_time if form.style == "time" else _format_day)
    if form.digits:
        # Codes are whole numbers, so rounding an end down does not change the range.
        return partial(_format_range, lambda value: f"{math.floor(value):0{form.digits}}")
    unit = "%" if form.style == "percent" else ""
    return partial(_format_range, lambda value: _format_number(value) + unit)


def _is_inside(value: float, low: float | None, high: float) -> bool:
    return (low is None or value > low) and value <= high


def _format_booleans(has_missing: bool, low: float | None, high: float) -> str:
    names = [MISSING if has_missing and low is None else "", _format_set(BOOLEANS, low, high)]
    return " | ".join(filter(None, names))


def _category_names(feature: Feature, column: Column) -> list[str]:
    """Returns the name of each position on a category's axis, or "" for one that is never used.

    All rows get one spelling of a category, because a row's own spelling could identify it.
    """
    keys = cells.category_keys(column, feature.categories)
    spellings = dict(zip(keys, cells.texts(column), strict=True))
    has_unlisted = not spellings.keys() <= set(feature.categories)
    has_rest = has_unlisted or feature.width > len(feature.categories)
    spellings |= {str(at): name for at, name in enumerate(column.class_names)}
    names = ["(other or missing)" if has_rest else ""]
    for category in feature.categories:
        name = spellings.get(category, category)
        names.append(f'"{name}"' if "|" in name or name.casefold() == ANY else name)
    return names


def _format_set(names: Sequence[str], low: float | None, high: float) -> str:
    return " | ".join(name for at, name in enumerate(names) if name and _is_inside(at, low, high))


def _format_range(
    format_end: Callable[[float], str], has_missing: bool, low: float | None, high: float
) -> str:
    if high == -math.inf:
        return MISSING
    ends = []
    if low is not None and low > -math.inf:
        ends.append(f"over {format_end(low)}")
    if high < math.inf:
        ends.append(f"up to {format_end(high)}")
    text = " and ".join(ends) or f"not {MISSING}"
    return f"{text}, or {MISSING}" if has_missing and low is None else text


def _format_number(value: float) -> str:
    return np.format_float_positional(value, trim="-") if abs(value) < 1e16 else f"{value:g}"


def _format_day(seconds: float) -> str:
    return _format_time(seconds)[:10]


def _format_time(seconds: float) -> str:
    return f"{(EPOCH + timedelta(seconds=seconds)).isoformat(' ')[:-6]} UTC"
