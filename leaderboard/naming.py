"""How boards and their secrets are named where several stand side by side."""

import re
from collections import Counter
from collections.abc import Sequence

from veilbench.core.formatting import count, format_settings

from .boards import Board
from .ranking import Ranking


def names(boards: Sequence[Board]) -> list[str]:
    """Without the owner of a model or a default setting, and all different."""
    short = [re.sub(r"hf:(\S*/)?", "", _title(each, boards)) for each in boards]
    found = [
        f"{name}, {count(board.first.folds, 'fold')}" if short.count(name) > 1 else name
        for name, board in zip(short, boards, strict=True)
    ]
    seen = Counter[str]()
    for at, name in enumerate(found):
        seen[name] += 1
        found[at] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return found


def _title(board: Board, boards: Sequence[Board]) -> str:
    """A record can name a setting that nobody typed, where its default has changed."""
    data = board.first.dataset
    others = (e.first.dataset for e in boards if e.first.dataset.name == data.name)
    given = getattr(board.first.spec, "settings", {})
    was_typed = any(key in given or f"dataset.{key}" in given for key in data.settings)
    if was_typed or not data.settings or any(each.settings != data.settings for each in others):
        return board.title
    return board.title.replace(f" {format_settings(data.settings)}", "", 1)


def secrets_of(ranking: Ranking) -> str:
    judged, others = ", ".join(ranking.secrets), ", ".join(ranking.not_judged)
    return f"{judged} (not judged: {others})".strip() if others else judged
