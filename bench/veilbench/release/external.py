"""Does the work of `bench score`: evaluates vectors that another program made from an export."""

import hashlib
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.core.record import DefenseInfo, NoCeiling
from veilbench.core.spec import FOLDS, RunSpec, ScoreSpec
from veilbench.core.splits import Split
from veilbench.core.target import ReleaseSource
from veilbench.core.warnings import RunWarning
from veilbench.datasets.loader import LoadOptions
from veilbench.evaluation.released_fold import ReleasedFold
from veilbench.evaluation.run import Run
from veilbench.io.draws import DrawsFile
from veilbench.io.hashes import files_sha256
from veilbench.release.external_checks import ExternalChecks, draws_wanted
from veilbench.release.manifest import (
    FIT,
    INPUTS,
    MANIFEST,
    RELEASED,
    ExportedFold,
    Manifest,
    exported_order,
    folds_of,
    keeps_people_whole,
)
from veilbench.report.external import MARK
from veilbench.runner import catalog
from veilbench.runner.catalog import is_code
from veilbench.runner.resolve import resolve_and_load
from veilbench.stats.arrays import Floats

MOST_NAME, MOST_ABOUT, MOST_SETTINGS = 60, 300, 32
NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?(e[-+]?\d\d?)?", re.ASCII)


@dataclass(frozen=True)
class ExternalVectors:
    """A release that is looked up in each fold's file, in the row order of its export."""

    name: str
    settings: Mapping[str, Any]
    # Its `description` and `paper`, where they were given.
    credits: Mapping[str, str]
    # The file of each fold, by whether its split keeps people whole.
    files: Mapping[bool, Sequence[DrawsFile]]
    # Of all the files that were scored together. It stands for the method's source code.
    run_sha256: str = ""

    @property
    def vectors_sha256(self) -> str:
        hashes = (file.sha256 for split in self.files.values() for file in split)
        return hashlib.sha256(" ".join(hashes).encode()).hexdigest()

    @property
    def info(self) -> DefenseInfo:
        keys = {
            "name": self.name,
            "settings": self.settings,
            "made_outside": True,
            "source_sha256": self.run_sha256 or None,
            "vectors_sha256": self.vectors_sha256,
        }
        return DefenseInfo.model_validate(keys | dict(self.credits))

    def release(
        self, dataset: Dataset, seed: int, splits: list[Split], undefended: list[Floats]
    ) -> tuple[list[ReleasedFold], list[RunWarning]]:
        """Reads each fold's file, and checks it for mistakes that would make it look private."""
        checks, folds = ExternalChecks(), []
        orders = [exported_order(dataset, seed, fold) for fold in range(FOLDS)]
        for fold, (split, inputs) in enumerate(zip(splits, undefended, strict=True)):
            file = self.files[keeps_people_whole(dataset)][fold]
            stored = file.load()
            draws = _distinct(stored)[:, np.argsort(orders[fold])]
            checks.has_copies |= len(draws) < len(stored)
            others = {f"fold {n + 1}": orders[fold][np.argsort(e)] for n, e in enumerate(orders)}
            checks.examine("/".join(file.path.parts[-2:]), draws, inputs, split, others)
            is_raw = len(draws) == 1 and np.array_equal(draws[0, : len(dataset)], inputs, True)
            folds.append(replace(_released_fold(draws, split, inputs), is_unfitted=is_raw))
        return folds, list(checks.warnings())


def _distinct(draws: Floats) -> Floats:
    """Drops each draw that is a copy of an earlier one."""
    digests = [hashlib.sha256(each.tobytes()).digest() for each in draws]
    return draws[sorted(set(map(digests.index, digests)))]


def _released_fold(draws: Floats, split: Split, undefended: Floats) -> ReleasedFold:
    """Splits draws that hold the dataset's rows in their own order, and then any queries."""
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


def runs_of_export(spec: ScoreSpec, options: LoadOptions) -> tuple[list[Run], Dataset]:
    """Checks an export and the files that came back, and returns a run for each setting."""
    check_names(spec)
    folder = Path(spec.folder)
    manifest = Manifest.read(folder)
    ((run, dataset),) = resolve_and_load([undefended_spec(spec, manifest)], options)
    if dataset.sha256() != manifest.data_sha256:
        raise InputError(
            f"{folder} is an export of other data than the {dataset.name} that is here "
            f"({len(dataset):,} rows). Score it beside the data that it was made from, or "
            "export again."
        )
    folds = folds_of(run, dataset)
    for fold in folds:
        _check_unchanged(folder, manifest, fold)
    found = [_vectors(spec, name, folds) for name in _file_names(folder, folds)]
    together = hashlib.sha256(" ".join(each.vectors_sha256 for each in found).encode()).hexdigest()
    return [replace(run, spec=spec, lookup=replace(e, run_sha256=together)) for e in found], dataset


def _credits(spec: ScoreSpec) -> dict[str, str]:
    given = {"description": spec.description, "paper": spec.paper}
    return {key: text for key, text in given.items() if text is not None}


def check_names(spec: ScoreSpec) -> None:
    """Refuses a name, description or paper that could mislead the reader of a board."""
    name = spec.name
    for flag, text in {"name": name, **_credits(spec)}.items():
        limit = MOST_NAME if flag == "name" else MOST_ABOUT
        if not (text.isprintable() and 0 < len(text.strip()) <= limit):
            raise InputError(f"--{flag} takes one line of 1 to {limit} printable characters.")
    if name != name.strip() or name[0] == "-" or name.endswith(("*", MARK, ".json")):
        raise InputError(
            f"--name {name!r} could be misread. It may not start with - or a space, or end in "
            f"a space, *, {MARK} or .json."
        )
    if name.casefold() in catalog.defenses():
        raise InputError(f"There is already a defense named {name}. Choose another --name.")


def undefended_spec(spec: ScoreSpec, manifest: Manifest) -> RunSpec:
    """Returns the run without a defense on the export's data. It runs no code unasked."""
    if spec.dataset is None and is_code(manifest.dataset):
        raise InputError(
            f"The data of {spec.folder} comes from code, which is run only if you name it: "
            f"add --dataset {shlex.quote(manifest.dataset)}"
        )
    if (spec.folds or 0) > manifest.folds:
        raise InputError(f"--folds is {spec.folds}, but {manifest.folds} were exported.")
    if manifest.encoder and is_code(manifest.encoder) and not manifest.encoder.startswith("hf:"):
        raise InputError(f"The encoder of {spec.folder} is code, and cannot be scored.")
    return RunSpec(
        defense="none",
        attacks=spec.attacks,
        dataset=spec.dataset or manifest.dataset,
        encoder=manifest.encoder,
        settings=manifest.settings,
        folds=manifest.folds if spec.folds is None else spec.folds,
        seed=manifest.seed,
    )


def _check_unchanged(folder: Path, manifest: Manifest, fold: ExportedFold) -> None:
    """Refuses an export that was changed, since a vector on the wrong row would look private."""
    written = manifest.folders.get(fold.name)
    if written is None or written.rows_sha256 != fold.rows_sha256():
        raise InputError(
            f"The rows of {folder / fold.name} are not dealt as {MANIFEST} says: it was "
            "edited, or is from a release that deals them otherwise. Export again."
        )
    # The tables are large, and need not come back.
    for path in filter(Path.is_file, (folder / fold.name / e for e in (FIT, INPUTS))):
        if files_sha256([path]) != written.files.get(path.name):
            raise InputError(
                f"{path} was changed, or is from another export, so the vectors may be on "
                "the wrong rows. Export again, and leave the Parquet files as they are."
            )


def _file_names(folder: Path, folds: Sequence[ExportedFold]) -> list[str]:
    """Returns the name of each setting's file, which every fold must have."""
    found = {
        fold.name: {path.name for path in (folder / fold.name).glob("released*.npy")}
        for fold in folds
    }
    names = sorted(set[str]().union(*found.values())) or [RELEASED]
    if len(names) > MOST_SETTINGS:
        raise InputError(f"{folder} has more than the limit of {MOST_SETTINGS} settings.")
    if len({repr(sorted(_settings(name).items())) for name in names}) < len(names):
        raise InputError(f"Two of these files name the same setting: {', '.join(names)}.")
    for name in names:
        if lacking := [fold for fold, own in found.items() if name not in own]:
            whole = min(fold.number for fold in folds if fold.name in lacking)
            fewer = f", or score the first alone with --folds {whole}" if whole else ""
            raise InputError(
                f"{folder} lacks {name} in {', '.join(lacking)}. Write one for each "
                f"fold, as its README.md says{fewer}."
            )
    return names


def _vectors(spec: ScoreSpec, file_name: str, folds: Sequence[ExportedFold]) -> ExternalVectors:
    files: dict[bool, list[DrawsFile]] = {}
    for fold in folds:
        file = DrawsFile.checked(Path(spec.folder, fold.name, file_name), len(fold.order))
        files.setdefault(keeps_people_whole(fold.cv.dataset), []).append(file)
    return ExternalVectors(spec.name, _settings(file_name), _credits(spec), files)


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
