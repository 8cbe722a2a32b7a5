from collections.abc import Sequence
from dataclasses import replace

from veilbench.core.attacker import Attacker, Lesson
from veilbench.core.release import Scorer
from veilbench.core.warnings import WarningKind
from veilbench.evaluation.problem import Candidate
from veilbench.evaluation.run import Run

UNDERSTATES = WarningKind.WEAK_PROTOCOL(
    "The papers' protocol has one plain attacker, which misses a leak that is merely shrunk or "
    "disguised. A low score here is no sign of privacy."
)
# The papers train on the values as they are released.
PAPER_CANDIDATES = (Candidate("as-is", "known"),)


class PlainMlp(Attacker):
    """The adversary of Yang et al., trained afresh on the values as they are released."""

    name = "plain-mlp"

    def fit_many(self, lessons: Sequence[Lesson]) -> list[Scorer]:
        from veilbench.models.classifier import Recipe, fit_classifiers

        recipe = Recipe((100, 50), learning_rate=0.003, weight_decay=0, rounds=100, patience=10)
        return fit_classifiers(lessons, lambda lesson: recipe)


def under_the_papers_protocol(run: Run) -> Run:
    """Returns the run under the papers' protocol, which is here to test their claims.

    The defense and one plain MLP attacker train on the same 80% of the rows. That understates
    leaks, so its records are never ranked.
    """
    return replace(
        run,
        protocol="paper",
        summarises_bags=False,
        attackers=(PlainMlp(),),
        utility_models=(PlainMlp(),),
        warnings=(*run.warnings, UNDERSTATES),
    )
