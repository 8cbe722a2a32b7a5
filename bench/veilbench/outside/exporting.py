"""Writing an export: whole, or not at all."""

import json
import os
import shlex
import shutil
from contextlib import ExitStack
from pathlib import Path
from string import Template

import pyarrow.parquet as pq

from veilbench.base.errors import InputError
from veilbench.base.progress import Stages, quietly
from veilbench.base.spelling import count
from veilbench.datasets.described import is_description
from veilbench.datasets.loader import LoadOptions
from veilbench.files.hashes import files_sha256
from veilbench.files.writing import partial_beside, resolved, writing
from veilbench.outside.frames import Frames, frames_of
from veilbench.outside.manifest import FIT, INPUTS, MANIFEST, Manifest, Written, folds_of
from veilbench.protocol.outside import queries_of
from veilbench.running.catalog import is_code
from veilbench.running.commands import as_argument
from veilbench.running.launching import loaded
from veilbench.running.requests import Request
from veilbench.training.device import check_device, choose_device

TEMPLATES = Path(__file__).parent / "templates"
EXAMPLE = "example.py"
MOST_NAMED = 12
RAW = {
    "text": "the text, from which the encoder made the vector",
    "events": "the events, from which the encoder made the vector: each one's action, its numbers "
    "(the time in seconds comes first), and perhaps what the row is about, such as the video",
}


def write_export(
    request: Request, folder: Path, device: str = "cpu", stages: Stages = quietly
) -> Manifest:
    """`request` names the data, the encoder, the folds and the seed. Its defense is `none`."""
    check_device(device)
    if request.cell().encoder.shares_the_text:
        raise InputError("That encoder takes no defense. Use lstm or hf:MODEL.")
    target = resolved(folder)
    with ExitStack() as stack:
        with writing(folder):
            if target.exists() and (not target.is_dir() or any(target.iterdir())):
                raise InputError(
                    f"{folder} exists already, and is left as it is. Name a new folder."
                )
            partial = stack.enter_context(partial_beside(target, is_folder=True))
        manifest = _fill(partial, folder, request, device, stages)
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


def _fill(partial: Path, folder: Path, request: Request, device: str, stages: Stages) -> Manifest:
    ((cell, dataset),) = loaded([request], LoadOptions(device, stages))
    folds, written = folds_of(cell, dataset, choose_device(device), stages), {}
    for fold in folds:
        frames, place = frames_of(fold), partial / fold.name
        tables = {FIT: frames.fit, INPUTS: frames.inputs}
        with writing(folder):
            place.mkdir()
            for name, table in tables.items():
                pq.write_table(table, place / name)
        hashes = {name: files_sha256([place / name]) for name in tables}
        written[fold.name] = Written(rows_sha256=fold.rows_sha256(), files=hashes)
    typed = str(request.dataset)
    manifest = Manifest(
        # Paths are made whole, since the vectors may be scored from another directory.
        dataset=_whole(typed) if is_description(typed) else typed,
        encoder=request.encoder,
        settings={
            key: _whole(value) if key.endswith("source") and value else value
            for key, value in request.settings.items()
        },
        folds=cell.folds,
        seed=cell.seed,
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
    ] * (len(folds) > cell.folds)
    readme = Template((TEMPLATES / "README.md.txt").read_text("utf-8")).substitute(
        about=f"{_code(dataset.name)}: {len(dataset):,} rows, {count(cell.folds, 'fold')}",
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
