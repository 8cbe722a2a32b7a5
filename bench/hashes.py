"""Hashes that tell when stored work is out of date."""

import hashlib
import inspect
from collections.abc import Iterable
from pathlib import Path

from veilbench.bench.plugins import Plugin


def files_sha256(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(path.name.encode(errors="replace"))
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def content_sha256(path: Path) -> str:
    """Of a file, or of every file under a folder."""
    return files_sha256(sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path])


def code_sha256(plugins: Iterable[object]) -> str:
    """The harness and the plug-ins' own files. The command line and leaderboard change no score."""
    files = set(Path(__file__).parent.rglob("*.py"))
    for cls in {base for plugin in plugins for base in type(plugin).__mro__}:
        source = getattr(inspect.getmodule(cls), "__file__", None)
        if issubclass(cls, Plugin) and source:
            files.add(Path(source))
    contents = {file.read_bytes().replace(b"\r\n", b"\n") for file in files}
    return hashlib.sha256(b"\0".join(sorted(contents))).hexdigest()
