"""From a paper's name to its experiments, and from their records to its report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from veilbench.base.errors import unknown
from veilbench.records.record import Record

from .coavoux import claims as text_claims
from .coavoux import plan as text_plan
from .coavoux import tables as text_exhibits
from .experiments import Evidence, Experiment
from .report import Report
from .yang import claims as mooc_claims
from .yang import figures as mooc_exhibits
from .yang import plan as mooc_plan


@dataclass(frozen=True)
class Paper:
    # From a test of whether a dataset is at hand.
    experiments: Callable[[Callable[[str], bool]], list[Experiment]]
    report: Callable[[Sequence[Experiment], Evidence], Report]

    def judged_by(self, records: Sequence[Record]) -> Report:
        """On the datasets that these records are of."""
        datasets = {record.dataset.name for record in records}
        return self.report(self.experiments(datasets.__contains__), Evidence(records))


def _mooc(experiments: Sequence[Experiment], evidence: Evidence) -> Report:
    return Report(
        "Yang et al.: Learning Informative and Private Representations via GANs",
        experiments,
        mooc_claims.claims(experiments, evidence),
        mooc_exhibits.tables(experiments, evidence),
        mooc_exhibits.figures(experiments, evidence),
        evidence.warnings(experiments),
    )


def _text(experiments: Sequence[Experiment], evidence: Evidence) -> Report:
    return Report(
        "Coavoux et al.: Privacy-preserving Neural Representations of Text",
        experiments,
        text_claims.claims(experiments, evidence),
        text_exhibits.tables(experiments, evidence),
        figures={},
        warnings=evidence.warnings(experiments),
    )


PAPERS = {"mooc": Paper(mooc_plan.experiments, _mooc), "text": Paper(text_plan.experiments, _text)}


def paper_named(name: str) -> Paper:
    if name not in PAPERS:
        raise unknown("paper", name, PAPERS)
    return PAPERS[name]
