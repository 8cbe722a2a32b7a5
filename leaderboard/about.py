"""What a board's data and attackers are, for a reader who has not met them."""

import re
from collections import Counter
from collections.abc import Sequence

from veilbench.base.spelling import count
from veilbench.report.terminal import dataset_title
from veilbench.running import catalog

from .boards import Board

ENCODERS = {
    "lstm": "A small network, trained for the task, turns each row into a vector.",
    "hf:": "A pretrained language model turns each text into a vector.",
}
# Those that are no plug-in.
ATTACKERS = {
    "blend": "The best few attackers together.",
    "commonest": "Names the commonest words, whatever was released.",
    "kernel": "Kernel regression from a vector to its words.",
}


def _short_title(board: Board) -> str:
    """Without the owner of a model, and without a setting that is at today's default."""
    record, loader = board.first, catalog.built_in_datasets().get(board.first.dataset.name)
    defaults = {key: each.default for key, each in loader.model_fields.items()} if loader else {}
    changed = {k: v for k, v in record.dataset.settings.items() if defaults.get(k) != v}
    data = record.dataset.model_copy(update={"settings": changed})
    return re.sub(r"hf:(\S*/)?", "", dataset_title(record.model_copy(update={"dataset": data})))


def names(boards: Sequence[Board]) -> list[str]:
    """Short, and all different."""
    short = [_short_title(each) for each in boards]
    found = [
        f"{name}, {count(board.first.folds, 'fold')}" if short.count(name) > 1 else name
        for name, board in zip(short, boards, strict=True)
    ]
    seen = Counter[str]()
    for at, name in enumerate(found):
        seen[name] += 1
        found[at] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return found


def data_of(board: Board) -> str:
    loader = catalog.built_in_datasets().get(board.first.dataset.name)
    return loader.summary() if loader else ""


def origin_of(board: Board) -> str:
    loader = catalog.built_in_datasets().get(board.first.dataset.name)
    return loader.origin if loader else ""


def encoder_of(board: Board) -> str:
    name = board.first.encoder.name
    return next((words for start, words in ENCODERS.items() if name.startswith(start)), "")


def goals_of(board: Board) -> str:
    tasks = [name for name, each in board.first.utility.items() if not each.unseen]
    return f"Task: {', '.join(tasks) or 'none'}. To hide: {', '.join(board.first.leakage)}."


def attacker(name: str) -> str:
    found = catalog.attackers().get(name)
    return found.summary() if found else ATTACKERS.get(name, "")
