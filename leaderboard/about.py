"""What a board's data and attackers are, for a reader who has not met them."""

from veilbench.runner import catalog

from .boards import Board
from .naming import secrets_of
from .ranking import Ranking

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


def data_of(board: Board) -> str:
    loader = catalog.built_in_datasets().get(board.first.dataset.name)
    return loader.summary() if loader else ""


def origin_of(board: Board) -> str:
    loader = catalog.built_in_datasets().get(board.first.dataset.name)
    return loader.origin if loader else ""


def encoder_of(board: Board) -> str:
    name = board.first.encoder.name
    return next((words for start, words in ENCODERS.items() if name.startswith(start)), "")


def goals_of(ranking: Ranking) -> str:
    tasks = [name for name, each in ranking.board.first.utility.items() if not each.unseen]
    return f"Task: {', '.join(tasks) or 'none'}. To hide: {secrets_of(ranking)}."


def attacker(name: str) -> str:
    found = catalog.attackers().get(name)
    return found.summary() if found else ATTACKERS.get(name, "")
