"""One fold's two tables. They hold what a plug-in is given, and no more.

Writing an export: whole, or not at all.
"""

import json
import os
import shlex
import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from veilbench.core.errors import InputError
from veilbench.core.formatting import count
from veilbench.core.inputs import Inputs
from veilbench.core.progress import Stages, quietly
from veilbench.core.spec import RunSpec, as_argument
from veilbench.core.target import Target
from veilbench.datasets.described import is_description
from veilbench.datasets.loader import LoadOptions
from veilbench.io.hashes import files_sha256
from veilbench.io.writing import partial_beside, resolved, writing
from veilbench.models.device import check_device, choose_device
from veilbench.release.manifest import (
    FIT,
    INPUTS,
    MANIFEST,
    ExportedFold,
    FolderHashes,
    Manifest,
    folds_of,
    queries_of,
)
from veilbench.runner.catalog import is_code
from veilbench.runner.resolve import resolve, resolve_and_load
from veilbench.stats.arrays import Floats

Columns = list[tuple[str, Any]]


@dataclass(frozen=True)
class Frames:
    fit: pa.Table
    inputs: pa.Table
    # The names of their columns. `raw` are those of the texts or the events.
    features: list[str]
    raw: list[str]
    tasks: list[str]
    secrets: list[str]
    person: list[str]


def frames_of(fold: ExportedFold) -> Frames:
    cv, data = fold.cv, fold.cv.dataset
    sample, vectors = cv.sample(fold.number, "export"), cv.encoded(fold.number)
    given = getattr(data.inputs, "columns", ())
    own = given if len(given) == vectors.shape[1] else [f"x{n + 1}" for n in range(len(vectors[0]))]
    tasks, secrets = _labels(sample.tasks), _labels(sample.secrets)
    repeats = len(np.unique(sample.person)) < len(sample.person)
    is_label = any(np.array_equal(sample.person, values) for _, values in secrets)
    person = [("person", sample.person)] * (repeats and not is_label)
    raw, taken = _raw(data.inputs), set[str]()
    # Labels come first, so that they keep their names.
    names = [_unused((name for name, _ in each), taken) for each in (tasks, secrets, person, raw)]
    features = _unused(own, taken)

    def table(vectors: Floats, raw: Columns) -> pa.Table:
        columns = [*np.asarray(vectors, np.float64).T, *(values for _, values in raw)]
        return pa.table(columns, names=[*features, *names[3]])

    everything = table(vectors, raw)
    fit = everything.take(cv.splits[fold.number].fitting)
    labels = [name for each in names[:3] for name in each]
    for name, (_, values) in zip(labels, (*tasks, *secrets, *person), strict=True):
        fit = fit.append_column(name, pa.array(values, pa.int64()))
    if (queries := queries_of(data)) is not None:
        asked = table(cv.encoded(fold.number, queries), _raw(queries))
        everything = pa.concat_tables([everything, asked])
    return Frames(fit, everything.take(fold.order), features, names[3], *names[:3])


def _labels(goals: Sequence[Target]) -> Columns:
    return [(each.name, each.values) for goal in goals for each in goal.questions()]


def _raw(inputs: Inputs) -> Columns:
    return list(inputs.raw_columns().items())


def _unused(names: Iterable[str], taken: set[str]) -> list[str]:
    found = []
    for name in names:
        while name in taken:
            name += "_"
        taken.add(name)
        found.append(name)
    return found


TEMPLATES = Path(__file__).parent / "templates"
EXAMPLE = "example.py"
MOST_NAMED = 12
RAW = {
    "text": "the text, from which the encoder made the vector",
    "events": "the events, from which the encoder made the vector: each one's action, its numbers "
    "(the time in seconds comes first), and perhaps what the row is about, such as the video",
}


def write_export(
    spec: RunSpec, folder: Path, device: str = "cpu", stages: Stages = quietly
) -> Manifest:
    """`spec` names the data, the encoder, the folds and the seed. Its defense is `none`."""
    check_device(device)
    if resolve(spec).encoder.shares_the_text:
        raise InputError("That encoder takes no defense. Use lstm or hf:MODEL.")
    target = resolved(folder)
    with ExitStack() as stack:
        with writing(folder):
            if target.exists() and (not target.is_dir() or any(target.iterdir())):
                raise InputError(
                    f"{folder} exists already, and is left as it is. Name a new folder."
                )
            partial = stack.enter_context(partial_beside(target, is_folder=True))
        manifest = _fill(partial, folder, spec, device, stages)
        with writing(folder):
            # An empty folder may be someone's working directory, so it stays. The manifest, which
            # makes it an export, comes last.
            target.mkdir(exist_ok=True)
            for path in sorted(partial.iterdir(), key=lambda each: each.name == MANIFEST):
                shutil.move(path, target / path.name)
    return manifest


def score_command(folder: Path, dataset: str) -> str:
    """Code is imported only if the user names it, and never on a manifest's word."""
    words = ["bench", "score", as_argument(folder), "--name", "example"]
    return shlex.join(words + ["--dataset", dataset] * is_code(dataset))


def _fill(partial: Path, folder: Path, spec: RunSpec, device: str, stages: Stages) -> Manifest:
    ((run, dataset),) = resolve_and_load([spec], LoadOptions(device, stages))
    folds, written = folds_of(run, dataset, choose_device(device), stages), {}
    for fold in folds:
        frames, place = frames_of(fold), partial / fold.name
        tables = {FIT: frames.fit, INPUTS: frames.inputs}
        with writing(folder):
            place.mkdir()
            for name, table in tables.items():
                pq.write_table(table, place / name)
        hashes = {name: files_sha256([place / name]) for name in tables}
        written[fold.name] = FolderHashes(rows_sha256=fold.rows_sha256(), files=hashes)
    typed = str(spec.dataset)
    manifest = Manifest(
        # Paths are made whole, since the vectors may be scored from another directory.
        dataset=_whole(typed) if is_description(typed) else typed,
        encoder=spec.encoder,
        settings={
            key: _whole(value) if key.endswith("source") and value else value
            for key, value in spec.settings.items()
        },
        folds=run.folds,
        seed=run.seed,
        data_sha256=dataset.sha256(),
        features=frames.features,
        tasks=frames.tasks,
        secrets=frames.secrets,
        folders=written,
    )
    notes = ["The inputs include the search's queries."] * (queries_of(dataset) is not None)
    notes += [
        "These secrets need two splits of the rows, and each split its own fit: treat each "
        "`fold-N-split-2` as one more fold."
    ] * (len(folds) > run.folds)
    readme = Template((TEMPLATES / "README.md.txt").read_text("utf-8")).substitute(
        about=f"{_code(dataset.name)}: {len(dataset):,} rows, {count(run.folds, 'fold')}",
        columns="\n".join(_columns(frames, dataset.inputs.kind)),
        notes="".join(f"\n{each}\n" for each in notes),
        score=score_command(folder, typed),
    )
    texts = {
        "README.md": readme,
        EXAMPLE: (TEMPLATES / f"{EXAMPLE}.txt").read_text("utf-8"),
        MANIFEST: f"{manifest.model_dump_json(indent=1)}\n",
    }
    with writing(folder):
        for name, text in texts.items():
            (partial / name).write_text(text, "utf-8", errors="backslashreplace")
    return manifest


def _whole(path: str) -> str:
    return os.fspath(Path(path).expanduser().absolute())


def _code(name: str) -> str:
    """A name, which stays text in Markdown."""
    return "`" + json.dumps(name, ensure_ascii=False)[1:-1].replace("`", r"\u0060") + "`"


def _columns(frames: Frames, kind: str) -> list[str]:
    meanings = (
        (frames.features, "the undefended vector"),
        (frames.raw, RAW.get(kind, "")),
        (frames.tasks, f"to keep, as classes from 0; in `{FIT}` alone"),
        (frames.secrets, f"to hide, as classes from 0; in `{FIT}` alone"),
        (frames.person, f"whose row it is; in `{FIT}` alone"),
    )

    def listed(names: list[str]) -> str:
        if len(names) > MOST_NAMED:
            return f"{_code(names[0])} to {_code(names[-1])}"
        return ", ".join(map(_code, names))

    return [f"- {listed(names)}: {meaning}." for names, meaning in meanings if names]
