"""Hashes that tell when stored work is out of date."""

import ast
import functools
import hashlib
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

PACKAGE = "veilbench"
# The attribute in which a plug-in class keeps the hash of its files, from when it was defined.
AS_DEFINED = "__source_sha256__"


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
    own = set()
    for cls in _classes(plugins):
        # A file may be edited after Python read it; with no file, nothing shows what changed.
        own |= {cls.__dict__[AS_DEFINED], source_sha256(cls) or uuid.uuid4().bytes}
    return hashlib.sha256(b"\0".join([_harness(), *sorted(own)])).hexdigest()


def _classes(plugins: Iterable[object]) -> set[type]:
    bases = {base for plugin in plugins for base in type(plugin).__mro__}
    return {cls for cls in bases if AS_DEFINED in vars(cls)}


def source_sha256(cls: type) -> bytes:
    """Empty for a class that has no file."""
    sources = sorted(map(_source, _modules(cls).values()))
    return hashlib.sha256(b"\0".join(sources)).digest() if sources else b""


@functools.cache
def _harness() -> bytes:
    sources = sorted(map(_source, Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(b"\0".join(sources)).digest()


def _source(file: Path) -> bytes:
    return file.read_bytes().replace(b"\r\n", b"\n")


def plugin_modules(plugins: Iterable[object]) -> set[str]:
    return {name for cls in _classes(plugins) for name in _modules(cls)}


def _modules(cls: type) -> dict[str, Path]:
    """The file that defines it, and those of its author's own that it imports."""
    source = getattr(sys.modules.get(cls.__module__), "__file__", None)
    waiting = [(cls.__module__, Path(source))] if source and Path(source).is_file() else []
    found: dict[str, Path] = {}
    while waiting:
        name, file = waiting.pop()
        if name not in found:
            waiting += _imported_from_beside(name, file)
        found[name] = file
    return found


@functools.cache
def _imports(source: bytes) -> list[ast.Import | ast.ImportFrom]:
    with suppress(SyntaxError, ValueError):
        return [
            n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Import | ast.ImportFrom)
        ]
    return []


def _imported_from_beside(module: str, file: Path) -> Iterator[tuple[str, Path]]:
    package = module.split(".")[: None if file.stem == "__init__" else -1]
    # A built-in's own files are those of its folder, and an installed one's those of its package.
    own = package if package[:1] == [PACKAGE] else package[:1] * ("-packages" in str(file))
    root = file.absolute().parents[len(package) - len(own)]
    lone_in_a_library = root.name.endswith("-packages")
    for node in () if lone_in_a_library else _imports(_source(file)):
        start = []
        if isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else []
            start += node.module.split(".") if node.module else []
        for parts in (start + alias.name.split(".") for alias in node.names):
            for end in range(len(own) + 1, len(parts) + 1) if parts[: len(own)] == own else ():
                stem = root.joinpath(*parts[len(own) : end])
                for path in (stem.with_name(f"{stem.name}.py"), stem / "__init__.py"):
                    if path.is_file():
                        yield ".".join(parts[:end]), path
