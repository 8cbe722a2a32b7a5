"""Writes files atomically, so that each is either complete or absent.

A file is written under a hidden name beside its destination, and then renamed. The writer holds a
lock on that partial file, so a later run can tell that an unlocked one was left by a killed run.
"""

import itertools
import os
import shutil
import stat
import sys
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from veilbench.core.errors import InputError

PARTIAL_FILES = f".{'[0-9a-f]' * 32}.partial"
# Windows has no flock, so there a partial file counts as abandoned after this long.
ABANDONED_SECONDS = 24 * 3600


@contextmanager
def _locked(path: Path, wait: bool) -> Iterator[None]:
    """Holds a lock on a file or folder. Without `wait`, a live writer's lock raises OSError."""
    if sys.platform == "win32":
        if not wait and time.time() - path.stat().st_mtime < ABANDONED_SECONDS:
            raise BlockingIOError
        yield
        return
    import fcntl

    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            # On a file system without locks a writer can go on, because no run removes files there.
            if not wait:
                raise
        yield
    finally:
        os.close(descriptor)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def remove_abandoned(folder: Path) -> None:
    """Removes the partial files that killed runs left in a folder."""
    for path in folder.glob(PARTIAL_FILES):
        with suppress(OSError), _locked(path, wait=False):
            _remove(path)


@contextmanager
def partial_beside(path: Path, is_folder: bool = False) -> Iterator[Path]:
    """Creates a hidden, locked file or folder beside `path`, and removes it at the end."""
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned(path.parent)
    with ExitStack() as stack:
        # Another run may remove it in the moment before it is locked, so this tries again.
        while True:
            partial = path.with_name(f".{uuid.uuid4().hex}.partial")
            stack.callback(_remove, partial)
            if is_folder:
                partial.mkdir()
            else:
                partial.touch()
            with suppress(FileNotFoundError):
                stack.enter_context(_locked(partial, wait=True))
            if partial.exists():
                break
        yield partial


def copy_permissions(source: Path, target: Path) -> None:
    """Gives `target` the mode, owner and group of `source`, if that exists."""
    if not source.is_file():
        return
    before = source.stat()
    mode = stat.S_IMODE(before.st_mode)
    if sys.platform != "win32":
        with suppress(PermissionError):
            os.chown(target, before.st_uid, -1)
        try:
            os.chown(target, -1, before.st_gid)
        except PermissionError:
            # The rights of the old group must not pass to another group.
            mode &= ~stat.S_IRWXG
    target.chmod(mode)


@contextmanager
def replacing_together(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yields a temporary file for each path. They replace all of the paths, or none of them.

    A replaced file keeps its permissions. Put the largest file last: the earlier ones are copied,
    so that they can be restored.
    """
    paths = [resolved(path.parent) / path.name for path in paths]
    with ExitStack() as stack:
        partials = [stack.enter_context(partial_beside(path)) for path in paths]
        for path, partial in zip(paths, partials, strict=True):
            # The old file may be private, so its replacement is private while it is written.
            if path.exists():
                partial.chmod(0o600)
        yield partials
        for path, partial in zip(paths, partials, strict=True):
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            copy_permissions(path, partial)
        with ExitStack() as undo:
            for path, partial in zip(paths[:-1], partials, strict=False):
                if path.exists():
                    backup = stack.enter_context(partial_beside(path))
                    shutil.copy2(path, backup)
                    undo.callback(backup.replace, path)
                else:
                    undo.callback(path.unlink, missing_ok=True)
                partial.replace(path)
            partials[-1].replace(paths[-1])
            undo.pop_all()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary file, which replaces `path` if the block ends without an error."""
    with replacing_together([path]) as (partial,):
        yield partial


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


@contextmanager
def writing(path: Path, advice: str = "") -> Iterator[None]:
    """Turns the failures of writing a file into a message that names it."""
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"Cannot write {path}: {reason}. {advice}".rstrip()) from None


def write_file(path: Path, content: bytes) -> None:
    """Writes a file atomically, and reports a failure as an error that names it."""
    with writing(path):
        write_atomically(path, content)


def resolved(path: Path) -> Path:
    """Resolves a path whose folders may not exist yet: `new/../rows.csv` is `rows.csv`."""
    return Path(os.path.realpath(path))


def check_distinct_outputs(outputs: Mapping[str, Path | None]) -> None:
    """Refuses outputs that are the same path, or lie inside one another. The keys are flags."""
    given = [(flag, resolved(path)) for flag, path in outputs.items() if path]
    for (flag, path), (other_flag, other_path) in itertools.permutations(given, 2):
        if path.is_relative_to(other_path):
            raise InputError(f"{flag} and {other_flag} are in each other's way. Name them apart.")


def check_output(output: Path, inputs: Iterable[str | Path | None]) -> None:
    """Checks, before any work, that a file can be written and would not overwrite an input.

    It also removes the partial files that killed runs left in the output's folder.
    """
    target = resolved(output)
    if target.is_dir():
        raise InputError(f"{output} is a folder. Name a file to write.")
    for name in filter(None, inputs):
        path = resolved(Path(name).expanduser())
        if target.exists() and path.exists() and any(map(path.samefile, (target, *target.parents))):
            raise InputError(f"{output} is an input. Name another file to write.")
    with writing(output):
        nearest_folder = next(filter(Path.exists, target.parents))
        tempfile.TemporaryFile(dir=nearest_folder).close()
    remove_abandoned(resolved(output.parent))
