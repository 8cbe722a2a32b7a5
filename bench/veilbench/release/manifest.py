"""Writes the folder of `bench export`, and reads its manifest, `export.json`.

Each fold's two tables hold what a plug-in would be given, and no more. An export is written whole
or not at all.
"""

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
    """The hash of how one fold's rows were split and ordered, and the hash of each of its files."""

    rows_sha256: str
    files: dict[str, str]


class Manifest(BaseModel):
    """The content of `export.json`: how the export was made, and the hashes of its files."""

    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)

    format: int = FORMAT
    # The dataset, the encoder and the settings are stored as they were typed.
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
        """Reads and validates the manifest of an export's folder."""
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
    """Returns whether a dataset is split by person. This names one of an export's two splits."""
    return dataset.split_rules[0].keeps_people_whole


def queries_of(dataset: Dataset) -> Inputs | None:
    """Returns the queries of a search task, which are exported and released like the rows."""
    asked = (each.queries for each in dataset.tasks if isinstance(each, Search) and each.scored)
    return next(asked, None)


def exported_order(dataset: Dataset, seed: int, fold: int) -> Ints:
    """Returns the row at each position of a fold's files.

    Each fold has its own order, so that a file in the wrong folder is noticed.
    """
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
        name = f"fold-{self.number + 1}"
        return f"{name}-split-{self.split_number + 1}" if self.split_number else name

    @cached_property
    def order(self) -> Ints:
        return exported_order(self.cv.dataset, self.cv.run.seed, self.number)

    def rows_sha256(self) -> str:
        """Hashes the encoder's name, the order of the rows and which of them are for fitting.

        A change to any of these could put a vector on the wrong row, or a fitted row in a test.
        """
        encoder, fitting = self.cv.run.encoder, self.cv.splits[self.number].fitting
        rows = np.concatenate([self.order, fitting]).astype("<i8").tobytes()
        return hashlib.sha256(encoder.name.encode() + rows).hexdigest()


def folds_of(
    run: Run, dataset: Dataset, device: str = "cpu", stages: Stages = quietly
) -> list[ExportedFold]:
    """Returns the folders of an export: every fold of each split that the secrets need."""
    parts = by_split_rule(dataset)
    for part in parts:
        check_scorable(part)
    folds = []
    for split_number, part in enumerate(parts):
        cv = CrossValidation(part, run, device, stages)
        folds += [ExportedFold(cv, number, split_number) for number in range(run.folds)]
    return folds
