"""Fetching a dataset's file from its pinned origins."""

import hashlib
import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from veilbench.core.errors import InputError
from veilbench.io.folders import cache_folder, data_folder
from veilbench.io.text import DAMAGE, looks_like_a_web_page
from veilbench.io.writing import replacing, writing

TIMEOUT_SECONDS = 20
MOST_MEMBERS = 100


@dataclass(frozen=True)
class Download:
    """Any of the hashes will do: the copies hold the same rows. A URL may give it in a zip."""

    path: str
    urls: tuple[str, ...]
    sha256: tuple[str, ...]
    most_bytes: int

    def is_genuine(self, path: Path) -> bool:
        from pooch import file_hash

        return path.stat().st_size <= self.most_bytes and file_hash(path) in self.sha256

    def fetch(self, urls: Sequence[str] = ()) -> Path:
        """Save the first genuine copy in the cache. A failure leaves the cache as it was."""
        from pooch import HTTPDownloader
        from requests import RequestException
        from requests.exceptions import ChunkedEncodingError

        target, failures = cache_folder() / self.path, ""
        for url in urls or self.urls:
            with writing(target, "Set VEILBENCH_CACHE to a folder that you can write to."):
                try:
                    with replacing(target) as partial:
                        with _Capped(partial, self.most_bytes) as file:
                            HTTPDownloader(timeout=TIMEOUT_SECONDS)(url, file, None)
                        self._check(partial)
                    return target
                except ChunkedEncodingError:
                    failures += f"\n  {url}: the download was cut off"
                except (RequestException, ValueError) as error:
                    failures += f"\n  {url}: {error}"
        raise InputError(
            f"Could not fetch {self.path}; nothing was saved.{failures}\n"
            f"If you have the file, put it at {data_folder() / self.path}."
        )

    def _check(self, path: Path) -> None:
        if self.is_genuine(path) or self._unzip(path):
            return
        if looks_like_a_web_page(path.read_text("utf-8", "replace")):
            raise ValueError("the server sent a web page, not the file")
        raise ValueError("the SHA-256 hash differs from the pinned one: cut off, or another file")

    def _unzip(self, path: Path) -> bool:
        """Puts the member that has the right hash in the place of its zip."""
        try:
            with zipfile.ZipFile(path) as zipped:
                small = [each for each in zipped.infolist() if each.file_size <= self.most_bytes]
                contents = map(zipped.read, small[:MOST_MEMBERS])
                found = next(c for c in contents if hashlib.sha256(c).hexdigest() in self.sha256)
        except (*DAMAGE, RuntimeError, StopIteration):
            return False
        path.write_bytes(found)
        return True


class _Capped(io.FileIO):
    """Pooch has no limit of its own, and would fill the disk."""

    def __init__(self, path: Path, most_bytes: int) -> None:
        super().__init__(path, "w")
        self.most_bytes = most_bytes

    def write(self, chunk: Any, /) -> int:
        if self.tell() + len(chunk) > self.most_bytes:
            raise ValueError(f"the file is larger than the expected {self.most_bytes:,} bytes")
        return super().write(chunk)
