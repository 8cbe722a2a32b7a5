"""Reads the ranges and categories that a user declares for the columns of a table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from veilbench.core.errors import InputError, unknown
from veilbench.io.readers.text import parse_json, read_text
from veilbench.stats.arrays import Floats

# The range under this name applies to every column that has none of its own.
WILDCARD = "*"
EXAMPLE = '{"fracComp": [0, 1], "town": ["Oslo", "Bergen"], "*": [0, 10]}'


@dataclass(frozen=True)
class DeclaredBounds:
    """The content of a JSON file of bounds. Names match columns in any letter case."""

    path: Path
    ranges: dict[str, tuple[float, float]]
    # The possible values of each column of text.
    categories: dict[str, list[str]]

    @classmethod
    def read(cls, path: Path) -> "DeclaredBounds":
        def without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            by_name: dict[str, Any] = {}
            for name, value in pairs:
                if name.strip() in by_name:
                    raise InputError(f"{path} gives two ranges for {name!r}")
                by_name[name.strip()] = value
            return by_name

        text = read_text(path)
        declared = parse_json(text, path, object_pairs_hook=without_duplicates, parse_int=float)
        if not isinstance(declared, dict):
            raise InputError(f"{path} should map column names to ranges, as in {EXAMPLE}")
        ranges, categories = {}, {}
        for name, value in declared.items():
            types = list(map(type, value)) if isinstance(value, list) else []
            if set(types) == {str}:
                categories[name] = value
            elif types == [float, float] and 0 <= value[1] - value[0] < math.inf:
                ranges[name] = (value[0], value[1])
            else:
                raise InputError(f"{path}: {name!r} needs two numbers, [low, high], not {value!r}")
        return cls(path, ranges, categories)

    def categories_of(self, column: str) -> list[str]:
        """Returns a column's listed values, and those of any ranges named like `town=Oslo`."""
        listed = {name.casefold(): values for name, values in self.categories.items()}
        prefix = f"{column.casefold()}="
        named = [name[len(prefix) :] for name in self.ranges if name.casefold().startswith(prefix)]
        return [*listed.get(column.casefold(), ()), *named]

    def for_columns(
        self, columns: Sequence[str], width: int, text_columns: Sequence[str] = ()
    ) -> tuple[Floats, Floats]:
        """Returns the lower and the upper bound of each encoded column.

        If the columns have no names, they are named by their numbers from 1. The columns that
        encode one of the `text_columns` have the range [0, 1] unless another is declared.
        """
        names = list(columns) or [str(at + 1) for at in range(width)]
        by_lower_name = {name.casefold(): name for name in [*names, WILDCARD]}
        prefixes = tuple(f"{name.casefold()}{end}" for name in text_columns for end in ("=", " ("))
        for name in self.categories:
            if name.casefold() in by_lower_name:
                raise InputError(f"{self.path}: {name!r} needs two numbers, [low, high], not words")
            if name.casefold() not in map(str.casefold, text_columns):
                raise unknown(f"column of text in {self.path}:", name, text_columns)

        ranges = {name: (0.0, 1.0) for name in names if name.casefold().startswith(prefixes)}
        for name, bounds in self.ranges.items():
            if name in names:
                ranges[name] = bounds
            elif name.casefold() in by_lower_name:
                ranges[by_lower_name[name.casefold()]] = bounds
            elif not name.casefold().startswith(prefixes):
                raise unknown(f"column in {self.path}:", name, names)
        unbounded = [name for name in names if name not in ranges]
        if unbounded and WILDCARD not in ranges:
            raise InputError(
                f"{self.path} has no range for {', '.join(unbounded)}. Add them, or give "
                f'"{WILDCARD}" a range for all other columns.'
            )
        low, high = np.array([ranges.get(name) or ranges[WILDCARD] for name in names]).T
        return low, high
