"""The files in a folder or an archive.

Members are read in place and nothing is ever extracted, so no name or link in an archive can
lead to a write. They are read in the order packed, since a compressed tar file is slow to search.
"""

import io
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePath, PureWindowsPath
from typing import IO

from veilbench.core.errors import InputError
from veilbench.io.text import MOST_BYTES, decoded, explained

MOST_UNPACKED_BYTES = 16 * 2**30

_ARCHIVE = re.compile(r"\.(zip|tar(\.\w+)?|tgz|txz|tbz2?)$", re.IGNORECASE)
_COMPRESSED = re.compile(r"\.(gz|bz2?|xz)$", re.IGNORECASE)

Members = Iterator[tuple[str, IO[bytes]]]
Wanted = Callable[[PurePath], bool]


def plain_path(name: str) -> PurePath:
    """Split at either kind of slash, whichever system named it, and without `.gz` and the like."""
    return PureWindowsPath(_COMPRESSED.sub("", name))


def is_archive(path: Path) -> bool:
    return bool(_ARCHIVE.search(path.name))


def text_members(paths: Sequence[Path], suffixes: tuple[str, ...]) -> Iterator[tuple[str, IO[str]]]:
    """The name and content of each file with one of the suffixes. A lone file needs none."""
    found = False
    for path in paths:
        with explained(path):
            for name, stream in members(path, lambda each: each.suffix.lower() in suffixes):
                found = True
                # One stray byte must not cost a whole corpus.
                yield name, decoded(stream, name, errors="replace")
    if not found:
        raise InputError(f"No {' or '.join(suffixes)} file is in {', '.join(map(str, paths))}.")


def files_in(path: Path) -> list[Path]:
    """The file itself, or those under the folder, with archives last."""
    if not path.is_dir():
        return [path]
    files = (file for file in path.rglob("*") if file.is_file() and _visible(file.name))
    return sorted(files, key=lambda file: (is_archive(file), file.parts))


def members(path: Path, wanted: Wanted = lambda name: True) -> Members:
    """A lone file is always wanted."""
    for file in files_in(path):
        if file.suffix.lower() == ".zip":
            yield from _zipped(file, file, wanted)
        elif is_archive(file):
            yield from _tarred(file, wanted)
        elif file == path or wanted(plain_path(str(file))):
            with file.open("rb") as stream:
                yield str(file), stream


def _visible(name: str) -> bool:
    # macOS puts a twin named ._NAME beside each file that it packs.
    return not plain_path(name).name.startswith(".")


def _zipped(path: Path, content: Path | IO[bytes], wanted: Wanted) -> Members:
    with zipfile.ZipFile(content) as zipped:
        _check_size(path, sum(entry.file_size for entry in zipped.infolist()))
        for entry in zipped.infolist():
            name = entry.filename
            # UCI wraps the authors' zip in its own. One level only: a zip can hold itself.
            inner = content is path and name.lower().endswith(".zip")
            if name.endswith(("/", "\\")) or not _visible(name):
                continue
            if not (inner or wanted(plain_path(name))):
                continue
            try:
                member = zipped.open(entry)
            except RuntimeError as error:
                raise InputError(f"Cannot unpack {path}: {error}.") from None
            if inner and entry.file_size <= MOST_BYTES:
                member = io.BytesIO(member.read(MOST_BYTES))
                if zipfile.is_zipfile(member):
                    yield from _zipped(path / name, member, wanted)
                    continue
                member.seek(0)
            if not wanted(plain_path(name)):
                raise InputError(f"{path} holds {name}, which is too large or damaged. Unpack it.")
            yield name, io.BufferedReader(member)  # type: ignore[type-var]


def _tarred(path: Path, wanted: Wanted) -> Members:
    with tarfile.open(path) as tarred:
        for packed in tarred:
            _check_size(path, packed.offset_data + packed.size)
            chosen = packed.isfile() and _visible(packed.name) and wanted(plain_path(packed.name))
            if chosen and (held := tarred.extractfile(packed)):
                yield packed.name, held


def _check_size(path: Path, unpacked: int) -> None:
    if unpacked > MOST_UNPACKED_BYTES:
        raise InputError(f"{path} unpacks to over the limit of {MOST_UNPACKED_BYTES // 2**30} GB.")
