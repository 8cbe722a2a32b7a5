"""A release of boxes, written as the original columns in ranges and sets."""

import itertools
import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache, partial

import numpy as np

from veilbench.core.inputs import Table
from veilbench.core.release import Release
from veilbench.io import cells
from veilbench.io.features import Feature
from veilbench.io.frame import Column, Frame, text_array
from veilbench.io.parsing import number
from veilbench.models.partition import Partition

ANY, MISSING = "any", "missing"
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def ranges_and_sets(
    fitted: Release, features: Sequence[Feature], frame: Frame, table: Table
) -> list[Column]:
    """Empty for any other release. The ends are those of the box, and so hold for a new row."""
    if not isinstance(release := fitted.function, Partition):
        return []
    boxes, columns, start = release.boxes(table.values), [], 0

    def column(name: str, axis: int, describe: Callable[[float | None, float], str]) -> Column:
        texts, describe = np.full(len(release.means), ANY, object), cache(describe)
        for box, low, high in release.ends(axis) if axis >= 0 else ():
            texts[box] = ANY if low is None and high == math.inf else describe(low, high)
        return Column(name, text_array(texts[boxes]))

    for feature in features:
        axes, own = release.axes.axis[start : start + feature.width], frame.find(feature.column)
        gaps = np.isnan(table.values[:, start : start + feature.width]).sum(axis=0)
        start += feature.width
        if feature.kind == "category":
            columns.append(column(own.name, axes[0], partial(_set, _titles(feature, own))))
            continue
        describe = _describer(own) if feature.kind == "number" else partial(_range, _number)
        for name, axis, gap in zip(feature.names, axes, gaps, strict=True):
            columns.append(
                column(name, axis, partial(describe, bool(gap or release.has_gaps[axis])))
            )
    return columns


def _describer(column: Column) -> Callable[[bool, float | None, float], str]:
    """In the column's own terms: truth values, days, times, percentages or plain numbers."""
    filled = {each.casefold() for each in cells.texts(column) if not cells.is_missing(each)}
    if filled <= {"true", "false"}:
        return _truth
    words = [each for each in filled if math.isnan(number(cells.undecorated(each)))]
    if len(words) > len(filled) / 2:
        return partial(_range, _time if any(":" in each for each in words) else _day)
    unit = "%" * all(each.endswith("%") for each in filled)
    return partial(_range, lambda value: _number(value) + unit)


def _truth(has_gaps: bool, low: float | None, high: float) -> str:
    inside = (low is None and has_gaps, *((low is None or e > low) and e <= high for e in (0, 1)))
    return " | ".join(itertools.compress((MISSING, "false", "true"), inside))


def _titles(feature: Feature, column: Column) -> list[str]:
    """By place on the axis. One spelling serves all rows, since a spelling can tell."""
    spelled = dict(zip(cells.ids(column), cells.texts(column), strict=True))
    has_rest = feature.width > len(feature.categories) or not spelled.keys() <= {
        *feature.categories
    }
    spelled |= {str(at): name for at, name in enumerate(column.class_names)}
    titles = (spelled.get(each, each) for each in feature.categories)
    quoted = (f'"{each}"' if "|" in each or each.casefold() == ANY else each for each in titles)
    return ["(other or missing)" * has_rest, *quoted]


def _set(titles: Sequence[str], low: float | None, high: float) -> str:
    inside = (each for at, each in enumerate(titles) if (low is None or at > low) and at <= high)
    return " | ".join(filter(None, inside))


def _range(spell: Callable[[float], str], has_gaps: bool, low: float | None, high: float) -> str:
    if high == -math.inf:
        return MISSING
    ends = [f"over {spell(low)}"] if low is not None and low > -math.inf else []
    ends += [f"up to {spell(high)}"] if high < math.inf else []
    return (" and ".join(ends) or f"not {MISSING}") + f", or {MISSING}" * (has_gaps and low is None)


def _number(value: float) -> str:
    return np.format_float_positional(value, trim="-") if abs(value) < 1e16 else f"{value:g}"


def _day(seconds: float) -> str:
    return _time(seconds)[:10]


def _time(seconds: float) -> str:
    return f"{(EPOCH + timedelta(seconds=seconds)).isoformat(' ')[:-6]} UTC"
