"""Where source files and the cache live."""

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


def locate(patterns: Sequence[str]) -> Path | None:
    places = (sorted(f.glob(each)) for each in patterns for f in (data_folder(), cache_folder()))
    return next((found[0] for found in places if found), None)
