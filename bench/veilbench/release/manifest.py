"""An export's `export.json`, and the folders that it stands for."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.core.progress import Stages, quietly
from veilbench.core.splits import by_split_rule, check_scorable
from veilbench.core.target import FOLDS
from veilbench.evaluation.cross_validation import CrossValidation
from veilbench.evaluation.external import exported_order
from veilbench.evaluation.run import Run
from veilbench.io.store import validated
from veilbench.io.text import parsed_json, read_text
from veilbench.stats.arrays import Ints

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


@dataclass(frozen=True)
class ExportedFold:
    """One folder. Each split that the dataset's secrets need has its own study, and its own fit."""

    study: CrossValidation
    number: int
    split_number: int

    @property
    def name(self) -> str:
        return f"fold-{self.number + 1}" + f"-split-{self.split_number + 1}" * self.split_number

    @cached_property
    def order(self) -> Ints:
        return exported_order(self.study.dataset, self.study.cell.seed, self.number)

    def rows_sha256(self) -> str:
        """Changes with whatever would put a vector on the wrong row, or a fitted row in a test."""
        encoder, fitting = self.study.cell.encoder, self.study.splits[self.number].fitting
        rows = np.concatenate([self.order, fitting]).astype("<i8").tobytes()
        return hashlib.sha256(encoder.name.encode() + rows).hexdigest()


def folds_of(
    cell: Run, dataset: Dataset, device: str = "cpu", stages: Stages = quietly
) -> list[ExportedFold]:
    for part in (parts := by_split_rule(dataset)):
        check_scorable(part)
    studies = [CrossValidation(part, cell, device, stages) for part in parts]
    return [
        ExportedFold(study, fold, at)
        for at, study in enumerate(studies)
        for fold in range(cell.folds)
    ]
