"""From a paper's name to its experiments, and from their records to its report."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from veilbench.bench.errors import unknown
from veilbench.bench.records.record import Record
from veilbench.leaderboard.published import published_records
from veilbench.reproduction.coavoux import claims as text_claims
from veilbench.reproduction.coavoux import exhibits as text_exhibits
from veilbench.reproduction.coavoux import plan as text_plan
from veilbench.reproduction.experiments import Evidence, Experiment
from veilbench.reproduction.report import Report
from veilbench.reproduction.yang import claims as mooc_claims
from veilbench.reproduction.yang import exhibits as mooc_exhibits
from veilbench.reproduction.yang import plan as mooc_plan


@dataclass(frozen=True)
class Paper:
    # From a test of whether a dataset is at hand.
    experiments: Callable[[Callable[[str], bool]], list[Experiment]]
    _report: Callable[[Sequence[Experiment], Evidence], Report]

    def report(self, experiments: Sequence[Experiment], records: Iterable[Record]) -> Report:
        return self._report(experiments, Evidence(records))

    def published(self) -> Report:
        records = published_records()
        datasets = {record.dataset.name for record in records}
        return self.report(self.experiments(datasets.__contains__), records)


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
