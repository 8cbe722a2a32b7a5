"""The papers' own protocol: the defense and one plain MLP attacker train on the same 80%.

It is here to test the papers' claims. It understates leaks, and its records are never ranked.
"""

from collections.abc import Sequence
from dataclasses import replace

from veilbench.bench.attacker import Attacker, Lesson
from veilbench.bench.defense import Scorer
from veilbench.bench.protocol.cell import Cell
from veilbench.bench.protocol.question import Candidate
from veilbench.bench.records.record import UNDERSTATES

AS_IN_THE_PAPERS = (Candidate("as-is", "known"),)


class PlainMlp(Attacker):
    """The adversary of Yang et al., trained afresh on the values as they are released."""

    name = "plain-mlp"

    def fit_many(self, lessons: Sequence[Lesson]) -> list[Scorer]:
        from veilbench.bench.training.classifier import Recipe, fit_classifiers

        recipe = Recipe((100, 50), learning_rate=0.003, weight_decay=0, rounds=100, patience=10)
        return fit_classifiers(lessons, lambda lesson: recipe)


def under_the_papers_protocol(cell: Cell) -> Cell:
    return replace(
        cell,
        protocol="paper",
        attackers=(PlainMlp(),),
        utility_models=(PlainMlp(),),
        warnings=(*cell.warnings, UNDERSTATES),
    )
