"""What each defense on a board is, and where it is from."""

from typing import NamedTuple

from veilbench.core.record import DefenseInfo
from veilbench.runner import catalog

from .boards import Board


class Credit(NamedTuple):
    defense: str
    description: str
    paper: str


def credits_of(defense: DefenseInfo) -> dict[str, str]:
    """A built-in's are in its file, and any other's in its record."""
    if not (defense.made_outside or defense.source_sha256) and defense.name in catalog.defenses():
        return catalog.defenses()[defense.name].credits()
    stored = defense.model_extra or {}
    return {key: str(stored[key]) for key in ("description", "paper") if stored.get(key)}


def board_credits(board: Board) -> list[Credit]:
    found = {name: credits_of(points[0].first.defense) for name, points in board.curves.items()}
    return [Credit(n, own.get("description", ""), own.get("paper", "")) for n, own in found.items()]
