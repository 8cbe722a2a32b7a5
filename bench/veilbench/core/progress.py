"""The callbacks through which long work reports its progress."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[float], None]
"""Takes the share of a stage that is done."""

Stages: TypeAlias = Callable[[str], Progress]
"""Takes a stage's title. The stage is shown once it first reports progress."""


def unreported(share: float) -> None:
    pass


def quietly(title: str) -> Progress:
    return unreported
