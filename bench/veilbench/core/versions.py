"""What tells one state of a plug-in's code from another: a version, or else its source."""

import ast
import functools
import hashlib
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from veilbench.core.record import SCORING

PACKAGE = "veilbench"
# The attribute in which a user's class keeps the hash of its files, from when it was defined.
AS_DEFINED = "__source_sha256__"


def is_built_in(cls: type) -> bool:
    """A folder that users drop files into lists its own, so that a copy of one is the user's."""
    folder, _, file = cls.__module__.rpartition(".")
    ours = folder.partition(".")[0] == PACKAGE
    return ours and file in getattr(sys.modules.get(folder), "BUILT_IN", [file])


def version_of(cls: type) -> int:
    return int(vars(cls).get("version", 1)) if is_built_in(cls) else 1


def code_sha256(plugins: Iterable[object]) -> str:
    """Changes with the scoring version, a built-in defense's version and a user's source."""
    marks = {f"scoring {SCORING}"}
    for cls in _classes(plugins):
        if AS_DEFINED in vars(cls):
            # A file may be edited after Python read it; with no file, nothing shows what changed.
            marks |= {vars(cls)[AS_DEFINED], source_sha256(cls) or uuid.uuid4().hex}
        elif is_built_in(cls) and "version" in vars(cls):
            marks.add(f"{cls.__name__} {version_of(cls)}")
    return hashlib.sha256(repr(sorted(marks)).encode()).hexdigest()


def source_sha256(cls: type) -> str:
    """Empty for a class that has no file."""
    return _sha256(_modules(cls))


def file_sha256(module: str, file: Path) -> str:
    """The `source_sha256` of the classes in a file, found without running it."""
    return _sha256(_with_imports([(module, file)]))


def _sha256(modules: dict[str, Path]) -> str:
    sources = sorted(file.read_bytes().replace(b"\r\n", b"\n") for file in modules.values())
    return hashlib.sha256(b"\0".join(sources)).hexdigest() if sources else ""


def users_modules(plugins: Iterable[object]) -> set[str]:
    return {name for cls in _classes(plugins) if AS_DEFINED in vars(cls) for name in _modules(cls)}


def _classes(plugins: Iterable[object]) -> set[type]:
    return {base for plugin in plugins for base in type(plugin).__mro__}


def _modules(cls: type) -> dict[str, Path]:
    """The file that defines it, and those of its author's own that it imports."""
    file = Path(getattr(sys.modules.get(cls.__module__), "__file__", None) or "")
    return _with_imports([(cls.__module__, file)]) if file.is_file() else {}


def _with_imports(waiting: list[tuple[str, Path]]) -> dict[str, Path]:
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
    # A dropped-in file's own are those of its folder, and an installed one's those of its package.
    own = package if package[:1] == [PACKAGE] else package[:1] * ("-packages" in str(file))
    root = file.absolute().parents[len(package) - len(own)]
    lone_in_a_library = root.name.endswith("-packages")
    for node in () if lone_in_a_library else _imports(file.read_bytes()):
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
