"""A release that was made outside Veilbench, and came back as files."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.defense import Defense, Rows
from veilbench.core.encoder import TrainingSetup
from veilbench.core.inputs import Inputs
from veilbench.core.record import DefenseInfo, NoCeiling
from veilbench.core.release import Release, unchanged
from veilbench.core.retrieval import Search
from veilbench.core.splits import Split
from veilbench.core.target import ReleaseSource
from veilbench.evaluation.released_fold import ReleasedFold, draws_for
from veilbench.io.draws import DrawsFile
from veilbench.stats.arrays import Floats, Ints
from veilbench.stats.rng import stream


class ExternalVectors(Defense):
    """Vectors that someone else's code made from an export."""

    title: str
    settings: dict[str, Any]
    # As `paper` and `description`, where they were given.
    about: dict[str, str]
    # For each fold, by whether its split keeps people whole.
    files: dict[bool, tuple[DrawsFile, ...]]

    # Of all the files that were scored together. It stands for the method's source.
    run_sha256: str = ""

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.title

    @property
    def vectors_sha256(self) -> str:
        files = (file.sha256 for split in self.files.values() for file in split)
        return hashlib.sha256(" ".join(files).encode()).hexdigest()

    def facts(self) -> DefenseInfo:
        own = {"name": self.title, "settings": self.settings, "made_outside": True}
        own["source_sha256"] = self.run_sha256 or None
        return DefenseInfo.model_validate(
            own | self.about | {"vectors_sha256": self.vectors_sha256}
        )

    @classmethod
    def fit_many(cls, jobs: Sequence[tuple[Self, Rows]], setup: TrainingSetup) -> list[Release]:
        return [Supplied(unchanged, maker=defense) for defense, _ in jobs]


@dataclass(frozen=True, kw_only=True)
class Supplied(Release):
    """There is no function to apply: the study reads the fold's file."""

    maker: ExternalVectors


def keeps_people_whole(dataset: Dataset) -> bool:
    """Tells the splits of a dataset apart, where its secrets need two."""
    return dataset.split_rules[0].keeps_people_whole


def queries_of(dataset: Dataset) -> Inputs | None:
    """They must be released too, so they are exported after the rows, and shuffled in."""
    asked = (each.queries for each in dataset.tasks if isinstance(each, Search) and each.scored)
    return next(asked, None)


def exported_order(dataset: Dataset, seed: int, fold: int) -> Ints:
    """The row at each place of a fold's files. Each fold has its own, so that a mix-up shows."""
    rows = len(dataset) + len(queries_of(dataset) or ())
    return stream(seed, fold, "export", keeps_people_whole(dataset)).permutation(rows)


def draws_wanted(draws: Floats, split: Split) -> int:
    """As many as the attackers get of a random plug-in's release."""
    return draws_for(len(split.known) * draws.shape[2])


def distinct(draws: Floats) -> Floats:
    """A copy of a draw is no further draw."""
    digests = [hashlib.sha256(each.tobytes()).digest() for each in draws]
    return draws[sorted(set(map(digests.index, digests)))]


def as_released(draws: Floats, split: Split, undefended: Floats) -> ReleasedFold:
    """`draws` holds the dataset's rows in their own order, and then any queries."""
    rows, scored = len(undefended), np.concatenate([split.validation, split.test])
    averaged = draws.mean(axis=0)
    if len(draws) > 1:
        # Running the method again would not repeat the noise of the draw that is scored.
        averaged[scored] = draws[1:, scored].mean(axis=0)
    source = ReleaseSource(
        lambda: undefended, lambda own, _: averaged[own], lambda queries, _: averaged[rows:]
    )
    known = draws[: draws_wanted(draws, split), split.known]
    validation, test = draws[0, split.validation], draws[0, split.test]
    return ReleasedFold(
        split, known, validation, test, no_ceiling=NoCeiling.MADE_OUTSIDE, source=source
    )
