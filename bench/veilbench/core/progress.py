"""How long work reports on itself."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[float], None]
"""Takes the share of a stage that is done."""

Stages: TypeAlias = Callable[[str], Progress]
"""Takes a stage's title. A stage shows from its first report on."""


def unreported(share: float) -> None:
    pass


def quietly(title: str) -> Progress:
    return unreported
