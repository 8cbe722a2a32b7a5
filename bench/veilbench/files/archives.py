"""The text files in a folder or an archive.

Members are read in place and nothing is ever extracted, so no name or link in an archive can
lead to a write. They are read in the order packed, since a compressed tar file is slow to search.
"""

import io
import re
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from veilbench.base.errors import InputError
from veilbench.files.text import decoded, explained

MOST_UNPACKED_BYTES = 16 * 2**30

_TAR = re.compile(r"\.(tar(\.\w+)?|tgz|txz|tbz2?)$", re.IGNORECASE)
_COMPRESSED = re.compile(r"\.(gz|bz2?|xz)$", re.IGNORECASE)


def text_members(
    path: Path, suffixes: tuple[str, ...], encoding: str | None = None
) -> Iterator[tuple[str, IO[str]]]:
    """The name and content of each file with one of the suffixes. A lone file needs none."""
    found = False
    with explained(path):
        for name, stream in _members(path, suffixes):
            found = True
            # One stray byte must not cost a whole corpus or log.
            yield name, decoded(stream, name, encoding, errors="replace")
    if not found:
        raise InputError(f"{path} holds no {' or '.join(suffixes)} file.")


def _members(path: Path, suffixes: tuple[str, ...]) -> Iterator[tuple[str, IO[bytes]]]:
    def wanted(name: str) -> bool:
        # macOS puts a twin named ._NAME beside each file that it packs.
        hidden = PurePosixPath(name).name.startswith(".")
        return not hidden and _COMPRESSED.sub("", name).lower().endswith(suffixes)

    if path.is_dir():
        for file in sorted(path.rglob("*")):
            if file.is_file() and wanted(file.name):
                yield from _members(file, suffixes)
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zipped:
            _check_size(path, sum(entry.file_size for entry in zipped.infolist()))
            for entry in zipped.infolist():
                if entry.is_dir() or not wanted(entry.filename):
                    continue
                try:
                    member = zipped.open(entry)
                except RuntimeError as error:
                    raise InputError(f"Cannot unpack {path}: {error}.") from None
                yield entry.filename, io.BufferedReader(member)  # type: ignore[type-var]
    elif _TAR.search(path.name):
        with tarfile.open(path) as tarred:
            for packed in tarred:
                _check_size(path, packed.offset_data + packed.size)
                if packed.isfile() and wanted(packed.name) and (held := tarred.extractfile(packed)):
                    yield packed.name, held
    else:
        with path.open("rb") as lone:
            yield str(path), lone


def _check_size(path: Path, unpacked: int) -> None:
    if unpacked > MOST_UNPACKED_BYTES:
        raise InputError(f"{path} unpacks to over the limit of {MOST_UNPACKED_BYTES // 2**30} GB.")
