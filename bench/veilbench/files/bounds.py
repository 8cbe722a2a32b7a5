"""Ranges that a user declares for the columns of a table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from veilbench.base.arrays import Floats
from veilbench.base.errors import InputError, unknown
from veilbench.files.text import parsed_json, read_text

EVERY_OTHER_COLUMN = "*"
EXAMPLE = '{"fracComp": [0, 1], "*": [0, 10]}'


@dataclass(frozen=True)
class DeclaredBounds:
    path: Path
    ranges: dict[str, tuple[float, float]]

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
        for name, pair in declared.items():
            numbers = isinstance(pair, list) and [type(end) for end in pair] == [float, float]
            if not numbers or not 0 <= pair[1] - pair[0] < math.inf:
                raise InputError(f"{path}: {name!r} needs two numbers, [low, high], not {pair!r}")
        return cls(path, {name: (low, high) for name, (low, high) in declared.items()})

    def for_columns(self, columns: Sequence[str], width: int) -> tuple[Floats, Floats]:
        """Columns without names go by their numbers from 1."""
        names = list(columns) or [str(number + 1) for number in range(width)]
        by_folded_name = {name.casefold(): name for name in [*names, EVERY_OTHER_COLUMN]}
        ranges = {}
        for name, pair in self.ranges.items():
            if name.casefold() not in by_folded_name:
                raise unknown(f"column in {self.path}:", name, names)
            ranges[name if name in names else by_folded_name[name.casefold()]] = pair
        if EVERY_OTHER_COLUMN not in ranges and (absent := [n for n in names if n not in ranges]):
            raise InputError(
                f"{self.path} has no range for {', '.join(absent)}. Add them, or give "
                f'"{EVERY_OTHER_COLUMN}" a range for all other columns.'
            )
        low, high = np.array([ranges.get(n) or ranges[EVERY_OTHER_COLUMN] for n in names]).T
        return low, high
