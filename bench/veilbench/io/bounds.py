"""Ranges and lists of categories that a user declares for the columns of a table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from veilbench.core.errors import InputError, unknown
from veilbench.io.text import parsed_json, read_text
from veilbench.stats.arrays import Floats

EVERY_OTHER_COLUMN = "*"
EXAMPLE = '{"fracComp": [0, 1], "town": ["Oslo", "Bergen"], "*": [0, 10]}'


@dataclass(frozen=True)
class DeclaredBounds:
    path: Path
    ranges: dict[str, tuple[float, float]]
    # The values of each column of text.
    categories: dict[str, list[str]]

    @classmethod
    def read(cls, path: Path) -> "DeclaredBounds":
        def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            named: dict[str, Any] = {}
            for name, value in pairs:
                if name.strip() in named:
                    raise InputError(f"{path} gives two ranges for {name!r}")
                named[name.strip()] = value
            return named

        declared = parsed_json(read_text(path), path, object_pairs_hook=once_each, parse_int=float)
        if not isinstance(declared, dict):
            raise InputError(f"{path} should map column names to ranges, as in {EXAMPLE}")
        categories = {
            name: own
            for name, own in declared.items()
            if isinstance(own, list) and own and all(isinstance(each, str) for each in own)
        }
        declared = {name: own for name, own in declared.items() if name not in categories}
        for name, pair in declared.items():
            numbers = isinstance(pair, list) and [type(end) for end in pair] == [float, float]
            if not numbers or not 0 <= pair[1] - pair[0] < math.inf:
                raise InputError(f"{path}: {name!r} needs two numbers, [low, high], not {pair!r}")
        return cls(path, {name: (low, high) for name, (low, high) in declared.items()}, categories)

    def categories_of(self, column: str) -> list[str]:
        """Its list, and the values of any ranges that are named like `town=Oslo`."""
        start = f"{column.casefold()}="
        listed = {name.casefold(): own for name, own in self.categories.items()}
        named = (name[len(start) :] for name in self.ranges if name.casefold().startswith(start))
        return [*listed.get(column.casefold(), ()), *named]

    def for_columns(
        self, columns: Sequence[str], width: int, text_columns: Sequence[str] = ()
    ) -> tuple[Floats, Floats]:
        """Columns without names go by their numbers from 1. The indicators that were made from
        `text_columns` need no range."""
        names = list(columns) or [str(number + 1) for number in range(width)]
        by_folded_name = {name.casefold(): name for name in [*names, EVERY_OTHER_COLUMN]}
        made = tuple(f"{each.casefold()}{mark}" for each in text_columns for mark in ("=", " ("))
        ranges = {name: (0.0, 1.0) for name in names if name.casefold().startswith(made)}
        for name in self.categories:
            if name.casefold() in by_folded_name:
                raise InputError(f"{self.path}: {name!r} needs two numbers, [low, high], not words")
            if name.casefold() not in map(str.casefold, text_columns):
                raise unknown(f"column of text in {self.path}:", name, text_columns)
        for name, pair in self.ranges.items():
            if name.casefold() in by_folded_name:
                ranges[name if name in names else by_folded_name[name.casefold()]] = pair
            elif not name.casefold().startswith(made):
                raise unknown(f"column in {self.path}:", name, names)
        if EVERY_OTHER_COLUMN not in ranges and (absent := [n for n in names if n not in ranges]):
            raise InputError(
                f"{self.path} has no range for {', '.join(absent)}. Add them, or give "
                f'"{EVERY_OTHER_COLUMN}" a range for all other columns.'
            )
        low, high = np.array([ranges.get(n) or ranges[EVERY_OTHER_COLUMN] for n in names]).T
        return low, high
