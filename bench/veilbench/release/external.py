"""From an export and the vectors that came back, to cells that run like any others."""

import hashlib
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.datasets.loader import LoadOptions
from veilbench.evaluation.external import ExternalVectors, keeps_people_whole
from veilbench.evaluation.run import Run
from veilbench.io.draws import DrawsFile
from veilbench.io.hashes import files_sha256
from veilbench.release.manifest import (
    FIT,
    INPUTS,
    MANIFEST,
    RELEASED,
    ExportedFold,
    Manifest,
    folds_of,
)
from veilbench.report.external import MARK
from veilbench.runner import catalog
from veilbench.runner.catalog import is_code
from veilbench.runner.commands import as_argument
from veilbench.runner.evaluate import loaded
from veilbench.runner.resolve import ALL, Request

MOST_NAME, MOST_ABOUT, MOST_SETTINGS = 60, 300, 32
NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?(e[-+]?\d\d?)?", re.ASCII)


@dataclass(frozen=True)
class Submission:
    """What `bench score` is asked for."""

    folder: Path
    name: str
    attacks: Sequence[str] = (ALL,)
    # In place of the manifest's, where the data has moved or is code.
    dataset: str | None = None
    folds: int | None = None
    # Its `description` and `paper`, where they are given.
    about: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for flag, text in {"name": self.name, **self.about}.items():
            most = MOST_NAME if flag == "name" else MOST_ABOUT
            if not (text.isprintable() and 0 < len(text.strip()) <= most):
                raise InputError(f"--{flag} takes one line of 1 to {most} printable characters.")
        name = self.name
        if name != name.strip() or name[0] == "-" or name.endswith(("*", MARK, ".json")):
            raise InputError(
                f"--name {name!r} could be misread. It may not start with - or a space, or end in "
                f"a space, *, {MARK} or .json."
            )
        if name.casefold() in catalog.defenses():
            raise InputError(f"There is already a defense named {name}. Choose another --name.")

    @property
    def command(self) -> str:
        words = ["bench", "score", as_argument(self.folder), "--name", self.name]
        given = {"attack": ",".join(self.attacks), "dataset": self.dataset, "folds": self.folds}
        for flag, value in {**given, **self.about}.items():
            words += [f"--{flag}", str(value)] * (value is not None)
        return shlex.join(words)

    def cells(self, options: LoadOptions) -> tuple[list[Run], Dataset]:
        """One for each setting, once every file is found to be sound."""
        manifest = Manifest.read(self.folder)
        ((cell, dataset),) = loaded([self.request(manifest)], options)
        if dataset.sha256() != manifest.data_sha256:
            raise InputError(
                f"{self.folder} is an export of other data than the {dataset.name} that is here "
                f"({len(dataset):,} rows). Score it beside the data that it was made from, or "
                "export again."
            )
        folds = folds_of(cell, dataset)
        for fold in folds:
            self._check_unchanged(manifest, fold)
        defenses = [self._defense(file, folds) for file in self._file_names(folds)]
        together = hashlib.sha256(" ".join(e.vectors_sha256 for e in defenses).encode()).hexdigest()
        defenses = [each.model_copy(update={"run_sha256": together}) for each in defenses]
        return [replace(cell, defense=each, command=self.command) for each in defenses], dataset

    def request(self, manifest: Manifest) -> Request:
        if self.dataset is None and is_code(manifest.dataset):
            raise InputError(
                f"The data of {self.folder} comes from code, which is run only if you name it: "
                f"add --dataset {shlex.quote(manifest.dataset)}"
            )
        if (self.folds or 0) > manifest.folds:
            raise InputError(f"--folds is {self.folds}, but {manifest.folds} were exported.")
        if manifest.encoder and is_code(manifest.encoder) and manifest.encoder[:3] != "hf:":
            raise InputError(f"The encoder of {self.folder} is code, and cannot be scored.")
        folds = manifest.folds if self.folds is None else self.folds
        names = "none", self.attacks, self.dataset or manifest.dataset, manifest.encoder
        return Request(*names, manifest.settings, folds, manifest.seed)

    def _check_unchanged(self, manifest: Manifest, fold: ExportedFold) -> None:
        """A vector on the wrong row would pass for a private one."""
        written = manifest.folders.get(fold.name)
        if written is None or written.rows_sha256 != fold.rows_sha256():
            raise InputError(
                f"The rows of {self.folder / fold.name} are not dealt as {MANIFEST} says: it was "
                "edited, or is from a release that deals them otherwise. Export again."
            )
        # The tables are large, and need not come back.
        for path in filter(Path.is_file, (self.folder / fold.name / e for e in (FIT, INPUTS))):
            if files_sha256([path]) != written.files.get(path.name):
                raise InputError(
                    f"{path} was changed, or is from another export, so the vectors may be on "
                    "the wrong rows. Export again, and leave the Parquet files as they are."
                )

    def _file_names(self, folds: Sequence[ExportedFold]) -> list[str]:
        found = {
            fold.name: {path.name for path in (self.folder / fold.name).glob("released*.npy")}
            for fold in folds
        }
        names = sorted(set[str]().union(*found.values())) or [RELEASED]
        if len(names) > MOST_SETTINGS:
            raise InputError(f"{self.folder} has more than the limit of {MOST_SETTINGS} settings.")
        if len({repr(sorted(_settings(name).items())) for name in names}) < len(names):
            raise InputError(f"Two of these files name the same setting: {', '.join(names)}.")
        for name in names:
            if lacking := [fold for fold, own in found.items() if name not in own]:
                whole = min(fold.number for fold in folds if fold.name in lacking)
                fewer = f", or score the first alone with --folds {whole}" * (whole > 0)
                raise InputError(
                    f"{self.folder} lacks {name} in {', '.join(lacking)}. Write one for each "
                    f"fold, as its README.md says{fewer}."
                )
        return names

    def _defense(self, name: str, folds: Sequence[ExportedFold]) -> ExternalVectors:
        files: dict[bool, tuple[DrawsFile, ...]] = {}
        for fold in folds:
            file = DrawsFile.checked(self.folder / fold.name / name, len(fold.order))
            split = keeps_people_whole(fold.study.dataset)
            files[split] = (*files.get(split, ()), file)
        return ExternalVectors(
            title=self.name, settings=_settings(name), about=self.about, files=files
        )


def _settings(file: str) -> dict[str, Any]:
    """From a name such as released-noise=0.5,size=4.npy."""
    if file == RELEASED:
        return {}
    pairs = [each.partition("=") for each in file.removeprefix("released-")[:-4].split(",")]
    is_named = all(key.isidentifier() and value for key, _, value in pairs)
    if not (is_named and file.startswith("released-") and file.isprintable()):
        raise InputError(
            f"{file} names no setting. Call it {RELEASED}, or like released-noise=0.5.npy. "
            "Further draws of one release go into one file, of shape (draws, rows, width)."
        )
    return {key: _typed(value) for key, _, value in pairs}


def _typed(value: str) -> int | float | str:
    """So that a board puts 2 before 10, and takes 1.0 for 1."""
    if not NUMBER.fullmatch(value):
        return value
    return int(number) if (number := float(value)).is_integer() and abs(number) < 1e15 else number
