"""Hashes that tell when stored work is out of date."""

import ast
import functools
import hashlib
import inspect
from collections.abc import Iterable, Iterator
from pathlib import Path

from veilbench.bench.plugins import Plugin

PACKAGE = "veilbench"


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
    own = {_source(file) for file in plugin_modules(plugins).values()}
    return hashlib.sha256(b"\0".join([_harness(), *sorted(own)])).hexdigest()


@functools.cache
def _harness() -> bytes:
    sources = sorted(map(_source, Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(b"\0".join(sources)).digest()


def _source(file: Path) -> bytes:
    return file.read_bytes().replace(b"\r\n", b"\n")


def plugin_modules(plugins: Iterable[object]) -> dict[str, Path]:
    """The files that define the plug-ins, and those of their authors' own that they import."""
    waiting = []
    for cls in {base for plugin in plugins for base in type(plugin).__mro__}:
        source = getattr(inspect.getmodule(cls), "__file__", None)
        if issubclass(cls, Plugin) and source and Path(source).is_file():
            waiting.append((cls.__module__, Path(source)))
    found: dict[str, Path] = {}
    while waiting:
        name, file = waiting.pop()
        if name not in found and name.partition(".")[0] != PACKAGE:
            waiting += _imported_from_beside(name, file)
        found[name] = file
    return found


def _imported_from_beside(module: str, file: Path) -> Iterator[tuple[str, Path]]:
    package = module.split(".")[: None if file.stem == "__init__" else -1]
    root = file.parents[min(len(package), len(file.parents) - 1)]
    for node in ast.walk(ast.parse(_source(file))):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        start = []
        if isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else []
            start += node.module.split(".") if node.module else []
        for parts in (start + alias.name.split(".") for alias in node.names):
            # Beside an installed plug-in lie all the libraries.
            if parts[0] == PACKAGE or (
                root.name.endswith("-packages") and parts[:1] != package[:1]
            ):
                continue
            for end in range(1, len(parts) + 1):
                stem = root.joinpath(*parts[:end])
                for path in (stem.with_name(f"{stem.name}.py"), stem / "__init__.py"):
                    if path.is_file():
                        yield ".".join(parts[:end]), path
