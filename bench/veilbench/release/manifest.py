"""An export's `export.json`, and the folders that it stands for."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.core.inputs import Inputs
from veilbench.core.progress import Stages, quietly
from veilbench.core.retrieval import Search
from veilbench.core.spec import FOLDS
from veilbench.core.splits import by_split_rule, check_scorable
from veilbench.evaluation.cross_validation import CrossValidation
from veilbench.evaluation.run import Run
from veilbench.io.store import validated
from veilbench.io.text import parsed_json, read_text
from veilbench.stats.arrays import Ints
from veilbench.stats.rng import stream

FORMAT = 1
MANIFEST, FIT, INPUTS, RELEASED = "export.json", "fit.parquet", "inputs.parquet", "released.npy"


class FolderHashes(BaseModel):
    """Of one fold's folder: the hash of how its rows were dealt and ordered, and of each file."""

    rows_sha256: str
    files: dict[str, str]


class Manifest(BaseModel):
    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)

    format: int = FORMAT
    # As they were typed.
    dataset: str
    encoder: str | None
    settings: dict[str, str]
    folds: int = Field(ge=1, le=FOLDS)
    seed: int
    data_sha256: str
    # The names of columns, for the method's script.
    features: list[str]
    tasks: list[str]
    secrets: list[str]
    folders: dict[str, FolderHashes]

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        if not (path := folder / MANIFEST).is_file():
            above = (folder.absolute().parent / MANIFEST).is_file()
            advice = "Name the folder above it." if above else "`bench export` writes one."
            raise InputError(f"{folder} is no export: it has no {MANIFEST}. {advice}")
        content = parsed_json(read_text(path), path)
        version = content.get("format") if isinstance(content, dict) else None
        if not isinstance(version, int) or version < 1:
            raise InputError(f"{path} is not as `bench export` wrote it: `format` is no version.")
        if version > FORMAT:
            raise InputError(f"{path} has export format {version}; upgrade Veilbench to read it.")
        return validated(cls, content, path)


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


@dataclass(frozen=True)
class ExportedFold:
    """One folder of an export: a fold of one of the splits that the dataset's secrets need."""

    cv: CrossValidation
    number: int
    split_number: int

    @property
    def name(self) -> str:
        return f"fold-{self.number + 1}" + f"-split-{self.split_number + 1}" * self.split_number

    @cached_property
    def order(self) -> Ints:
        return exported_order(self.cv.dataset, self.cv.run.seed, self.number)

    def rows_sha256(self) -> str:
        """Changes with whatever would put a vector on the wrong row, or a fitted row in a test."""
        encoder, fitting = self.cv.run.encoder, self.cv.splits[self.number].fitting
        rows = np.concatenate([self.order, fitting]).astype("<i8").tobytes()
        return hashlib.sha256(encoder.name.encode() + rows).hexdigest()


def folds_of(
    run: Run, dataset: Dataset, device: str = "cpu", stages: Stages = quietly
) -> list[ExportedFold]:
    for part in (parts := by_split_rule(dataset)):
        check_scorable(part)
    every = [CrossValidation(part, run, device, stages) for part in parts]
    return [ExportedFold(cv, fold, at) for at, cv in enumerate(every) for fold in range(run.folds)]
