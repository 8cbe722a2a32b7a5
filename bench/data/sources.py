"""Where source files live, and how they are fetched."""

import hashlib
import http.client
import os
import urllib.parse
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from veilbench.bench.errors import InputError
from veilbench.bench.files import write_atomically
from veilbench.bench.reading.text_files import looks_like_a_web_page

TIMEOUT_SECONDS = 20


def data_folder() -> Path:
    """The user's source data. Never written to."""
    return _folder("VEILBENCH_DATA", platformdirs.user_data_dir("veilbench"))


def cache_folder() -> Path:
    return _folder("VEILBENCH_CACHE", platformdirs.user_cache_dir("veilbench"))


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser()


def locate(patterns: Sequence[str]) -> Path | None:
    places = (sorted(f.glob(each)) for each in patterns for f in (data_folder(), cache_folder()))
    return next((found[0] for found in places if found), None)


@dataclass(frozen=True)
class Download:
    """A file with pinned origins. Any of the hashes will do: the copies hold the same rows."""

    path: str
    urls: tuple[str, ...]
    sha256: tuple[str, ...]
    most_bytes: int

    def has_genuine_copy(self) -> bool:
        path = locate([self.path])
        if path is None or path.stat().st_size > self.most_bytes:
            return False
        return self._is_genuine(path.read_bytes())

    def _is_genuine(self, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() in self.sha256

    def fetch(self, urls: Sequence[str] = ()) -> Path:
        """Save the first genuine copy in the cache. A failure leaves the cache as it was."""
        target, failures = cache_folder() / self.path, []
        for url in urls or self.urls:
            try:
                content = self._download(url)
            except (OSError, ValueError, http.client.HTTPException) as error:
                failures.append(f"\n  {url}: {getattr(error, 'reason', error)}")
                continue
            try:
                write_atomically(target, content)
            except OSError as error:
                raise InputError(
                    f"Cannot write {target}: {error.strerror}. Set VEILBENCH_CACHE to a folder "
                    "that you can write to."
                ) from None
            return target
        raise InputError(
            f"Could not fetch {self.path}; nothing was saved.{''.join(failures)}\n"
            f"If you have the file, put it at {data_folder() / self.path}."
        )

    def _download(self, url: str) -> bytes:
        if urllib.parse.urlsplit(url).scheme not in ("http", "https"):
            raise ValueError("not an http or https address")
        with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            content: bytes = response.read(self.most_bytes + 1)
            promised = int(response.headers.get("Content-Length", 0))
        if self._is_genuine(content):
            return content
        if looks_like_a_web_page(content[:200].decode(errors="replace")):
            raise ValueError("the server sent a web page, not the file")
        if len(content) > self.most_bytes:
            raise ValueError(f"the file is larger than the expected {self.most_bytes:,} bytes")
        if len(content) < promised:
            raise ValueError(
                f"the download was cut off after {len(content):,} of {promised:,} bytes"
            )
        raise ValueError("the SHA-256 hash differs from the pinned one: cut off, or another file")
