"""Saves and loads records, as one JSON file for each run."""

import re
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from veilbench.core.errors import InputError
from veilbench.core.record import FORMAT, Record
from veilbench.io.readers.text import MAX_TEXT_BYTES, parse_json, read_text
from veilbench.io.writing import resolved, write_atomically

Model = TypeVar("Model", bound=BaseModel)


def check_writable(folder: Path) -> None:
    """Checks that records can be saved in a folder, so that no training is done in vain."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        reason = "it is a file" if folder.is_file() else error.strerror
        raise InputError(f"Cannot write records to {folder}: {reason}.") from None


def file_name(dataset: str, defense: str, key: str) -> str:
    title = re.sub(r"[^\w-]+", "-", f"{dataset}_{defense}")[:80]
    return f"{title}_{key}.json"


def path_of(record: Record, folder: Path) -> Path:
    return folder / file_name(record.dataset.name, record.defense.name, record.key)


def save(record: Record, folder: Path) -> Path:
    """Saves a record. A failure has its own file, so that it never replaces earlier scores."""
    scored = path_of(record, folder)
    failed = scored.with_suffix(".failed.json")
    path = scored if record.status == "ok" else failed
    write_atomically(path, f"{record.to_json()}\n".encode())
    if record.status == "ok":
        failed.unlink(missing_ok=True)
    return path


def load(path: Path, shared: dict[object, object] | None = None) -> Record:
    """Loads a record of any format version, or raises an error that says what is wrong.

    Records that are loaded with one `shared` dict hold their equal baselines once.
    """
    # This is the quick way, for a file as it was written. The slower one names any problem.
    with suppress(OSError, ValidationError):
        if path.stat().st_size < MAX_TEXT_BYTES:
            record = Record.model_validate_json(path.read_bytes(), context=shared)
            if "format" in record.model_fields_set and 1 <= record.format <= FORMAT:
                return record
    return load_versioned(Record, path, "record", FORMAT)


def load_versioned(model: type[Model], path: Path, kind: str, latest: int) -> Model:
    """Reads one of our JSON files. An error names a newer format, or the first damaged place."""
    content = parse_json(read_text(path), path)
    version = content.get("format") if isinstance(content, dict) else None
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{path} is not a Veilbench {kind}: its `format` is no version.")
    if version > latest:
        raise InputError(f"{path} has {kind} format {version}; upgrade Veilbench to read it.")
    try:
        return model.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise InputError(f"{path} is damaged at {place}: {problem['msg']}.") from None


def holds_a_record(path: Path) -> bool:
    with suppress(InputError):
        return resolved(path).is_file() and bool(load(resolved(path)))
    return False


def load_all(folder: Path) -> tuple[list[Record], list[str]]:
    """Returns the records under a folder, and why each other JSON file there was skipped."""
    if not folder.is_dir():
        raise InputError(f"There is no results folder at {folder}. `bench run` makes one.")
    records, skipped = [], []
    shared: dict[object, object] = {}
    for path in sorted(folder.rglob("*.json")):
        try:
            records.append(load(path, shared))
        except InputError as error:
            skipped.append(str(error))
    return records, skipped
