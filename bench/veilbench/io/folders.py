"""Where source files and the cache live."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path

import platformdirs


def data_folder() -> Path:
    """The user's source data. Never written to."""
    return _folder("VEILBENCH_DATA", platformdirs.user_data_dir("veilbench"))


def cache_folder() -> Path:
    return _folder("VEILBENCH_CACHE", platformdirs.user_cache_dir("veilbench"))


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser()


def locate_all(patterns: Sequence[str]) -> list[Path]:
    """Everything that matches the first pattern to match anything."""
    for pattern, folder in itertools.product(patterns, (data_folder(), cache_folder())):
        if found := [path for path in folder.glob(pattern) if not path.name.startswith(".")]:
            return sorted(found, key=lambda path: path.parts)
    return []


def locate(patterns: Sequence[str]) -> Path | None:
    return next(iter(locate_all(patterns)), None)
