"""Finds the data folder and the cache, downloads files into the cache, and hashes files."""

import hashlib
import io
import itertools
import os
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from veilbench.core.errors import InputError
from veilbench.io.readers.text import DAMAGED_FILE_ERRORS, looks_like_a_web_page
from veilbench.io.writing import replacing, writing

TIMEOUT_SECONDS = 20
MAX_ZIP_MEMBERS = 100


def data_folder() -> Path:
    """Returns the folder of the user's source data, to which Veilbench never writes."""
    return _folder("VEILBENCH_DATA", platformdirs.user_data_dir("veilbench"))


def cache_folder() -> Path:
    return _folder("VEILBENCH_CACHE", platformdirs.user_cache_dir("veilbench"))


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser()


def locate_all(patterns: Sequence[str]) -> list[Path]:
    """Returns the matches of the first pattern that has any, in the data folder or the cache."""
    for pattern, folder in itertools.product(patterns, (data_folder(), cache_folder())):
        found = [path for path in folder.glob(pattern) if not path.name.startswith(".")]
        if found:
            return sorted(found, key=lambda path: path.parts)
    return []


def locate(patterns: Sequence[str]) -> Path | None:
    """Returns the first path that `locate_all` finds, or None."""
    return next(iter(locate_all(patterns)), None)


def files_sha256(files: Iterable[Path]) -> str:
    """Returns one hash of the names and contents of the files, in the order given."""
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(path.name.encode(errors="replace"))
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def content_sha256(path: Path) -> str:
    """Returns the hash of a file, or of every file under a folder."""
    if path.is_dir():
        return files_sha256(sorted(filter(Path.is_file, path.rglob("*"))))
    return files_sha256([path])


@dataclass(frozen=True)
class Download:
    """A file of a dataset that can be fetched from pinned URLs into `path` under the cache.

    Any of the hashes is accepted, because the copies hold the same rows. A URL may serve the file
    inside a zip archive.
    """

    path: str
    urls: tuple[str, ...]
    sha256: tuple[str, ...]
    max_bytes: int

    def is_genuine(self, path: Path) -> bool:
        """Returns whether the file at `path` has one of the pinned hashes."""
        from pooch import file_hash

        return path.stat().st_size <= self.max_bytes and file_hash(path) in self.sha256

    def fetch(self, urls: Sequence[str] = ()) -> Path:
        """Saves the first genuine copy in the cache. A failure leaves the cache as it was."""
        from pooch import HTTPDownloader
        from requests import RequestException
        from requests.exceptions import ChunkedEncodingError

        target = cache_folder() / self.path
        failures = ""
        for url in urls or self.urls:
            with writing(target, "Set VEILBENCH_CACHE to a folder that you can write to."):
                try:
                    with replacing(target) as partial:
                        with _SizeLimitedFile(partial, self.max_bytes) as file:
                            HTTPDownloader(timeout=TIMEOUT_SECONDS)(url, file, None)
                        self._verify(partial)
                    return target
                except ChunkedEncodingError:
                    failures += f"\n  {url}: the download was cut off"
                except (RequestException, ValueError) as error:
                    failures += f"\n  {url}: {error}"
        raise InputError(
            f"Could not fetch {self.path}; nothing was saved.{failures}\n"
            f"If you have the file, put it at {data_folder() / self.path}."
        )

    def _verify(self, path: Path) -> None:
        if self.is_genuine(path) or self._unzip(path):
            return
        if looks_like_a_web_page(path.read_text("utf-8", "replace")):
            raise ValueError("the server sent a web page, not the file")
        raise ValueError("the SHA-256 hash differs from the pinned one: cut off, or another file")

    def _unzip(self, path: Path) -> bool:
        """Replaces a zip archive by its member that has a pinned hash. Returns whether one has."""
        try:
            with zipfile.ZipFile(path) as archive:
                small = [each for each in archive.infolist() if each.file_size <= self.max_bytes]
                for entry in small[:MAX_ZIP_MEMBERS]:
                    content = archive.read(entry)
                    if hashlib.sha256(content).hexdigest() in self.sha256:
                        break
                else:
                    return False
        except (*DAMAGED_FILE_ERRORS, RuntimeError):
            return False
        path.write_bytes(content)
        return True


class _SizeLimitedFile(io.FileIO):
    """A file that refuses to grow past a limit. Pooch has no limit, and would fill the disk."""

    def __init__(self, path: Path, max_bytes: int) -> None:
        super().__init__(path, "w")
        self.max_bytes = max_bytes

    def write(self, chunk: Any, /) -> int:
        if self.tell() + len(chunk) > self.max_bytes:
            raise ValueError(f"the file is larger than the expected {self.max_bytes:,} bytes")
        return super().write(chunk)
