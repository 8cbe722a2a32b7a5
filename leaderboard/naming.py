"""How boards and their secrets are named where several stand side by side."""

import re
from collections import Counter
from collections.abc import Sequence

from veilbench.base.spelling import count

from .boards import Board
from .ranking import Ranking


def names(boards: Sequence[Board]) -> list[str]:
    """Without the owner of a model, and all different."""
    short = [re.sub(r"hf:(\S*/)?", "", each.title) for each in boards]
    found = [
        f"{name}, {count(board.first.folds, 'fold')}" if short.count(name) > 1 else name
        for name, board in zip(short, boards, strict=True)
    ]
    seen = Counter[str]()
    for at, name in enumerate(found):
        seen[name] += 1
        found[at] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return found


def secrets_of(ranking: Ranking) -> str:
    judged, others = ", ".join(ranking.secrets), ", ".join(ranking.not_judged)
    return f"{judged} (not judged: {others})".strip() if others else judged
