"""Text files in whichever encoding, line ends and compression they were saved with."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import re
import tarfile
import tomllib
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from veilbench.core.errors import InputError

MOST_BYTES = 200 * 2**20
DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError, OSError)

ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "gb18030"),
)
# A table of numbers with a few accents fits many code pages alike, and this is the commonest.
PRIOR_ODDS = {"Windows-1252": 20}
# The encoding is detected from this much of a file.
SAMPLE_BYTES = 64 * 2**20
ENCODING_ADVICE = "Save it as UTF-8, or give `audit`, `protect` or `data import` its --encoding."

_UNPACKERS = ((rb"\x1f\x8b", gzip), (rb"BZh\d1AY&SY", bz2), (rb"\xfd7zXZ", lzma))


def looks_like_a_web_page(start: str) -> bool:
    opening = start.lstrip("\ufeff \t\r\n")[:20].lower()
    return opening.startswith(("<!doctype html", "<html", "<head"))


@contextmanager
def explained(name: object) -> Iterator[None]:
    """Turns the failures of reading a file into a message that names it."""
    try:
        yield
    except UnicodeError as error:
        encoding = getattr(error, "encoding", "the encoding given")
        raise InputError(f"{name} is not all in {encoding}. {ENCODING_ADVICE}") from None
    except DAMAGE as error:
        if reason := getattr(error, "strerror", None):
            raise InputError(f"Cannot read {name}: {reason}.") from None
        raise InputError(f"{name} is cut off or damaged: {error}") from None


class _Sampled(io.RawIOBase):
    """Reads the start of a stream ahead. A pipe or a packed tar file cannot be rewound."""

    def __init__(self, stream: Any) -> None:
        self.rest, self.start, self.damage = stream, io.BytesIO(), list[Exception]()
        try:
            while self.start.tell() < SAMPLE_BYTES and self.start.write(stream.read1(2**16)):
                pass
        except DAMAGE as error:
            self.damage.append(error)
        self.start.seek(0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any, /) -> int:
        if not (size := self.start.readinto(buffer)) and self.damage:
            raise self.damage[0]
        return size or int(self.rest.readinto1(buffer))


def _detected(start: bytes) -> str | None:
    import chardet

    # DOS ends a text file with this control character.
    guesses = chardet.detect_all(
        start.rstrip(b"\x1a"), True, max_bytes=2 * SAMPLE_BYTES, include_encodings=ENCODINGS
    )
    best = max(guesses, key=lambda e: e["confidence"] * PRIOR_ODDS.get(e["encoding"] or "", 1))
    return best["encoding"]


def decoded(
    stream: Any, name: object, encoding: str | None = None, errors: str = "strict"
) -> IO[str]:
    for magic, module in _UNPACKERS:
        if re.match(magic, stream.peek(16)):
            stream = module.open(stream)
    sampled = _Sampled(stream)
    start = sampled.start.getvalue()
    if not (encoding := encoding or _detected(start)):
        raise InputError(f"{name} is not a text file. {ENCODING_ADVICE}")
    try:
        # This codec also reads ASCII, and drops a byte order mark.
        encoding = "utf-8-sig" if codecs.lookup(encoding).name in ("ascii", "utf-8") else encoding
        text = io.TextIOWrapper(io.BufferedReader(sampled), encoding, errors)
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. Name one such as cp1251.") from None
    if looks_like_a_web_page(start[:512].decode(encoding, "replace")):
        raise InputError(f"{name} is a web page, not data. Download the raw file.")
    return text


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[IO[str]]:
    with explained(path), path.open("rb") as file:
        yield decoded(file, path, encoding)


def whole(stream: IO[str], name: object) -> str:
    if len(text := stream.read(MOST_BYTES + 1)) > MOST_BYTES:
        raise InputError(f"{name} is larger than the limit of {MOST_BYTES // 2**20} MB.")
    return text.rstrip("\x1a")


def read_text(path: Path, encoding: str | None = None) -> str:
    with open_text(path, encoding) as stream:
        text = whole(stream, path)
    if not text.strip():
        raise InputError(f"{path} is empty.")
    return text


def parsed_json(text: str, place: object, **options: Any) -> Any:
    try:
        return json.loads(text, **options)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place} is not valid JSON: {error}.") from None


def parsed_toml(text: str, place: object) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place} is not valid TOML: {error}.") from None


def limited_lines(stream: IO[str], most: int) -> Iterator[str | None]:
    """Each line, or None for one of over `most` characters, which is never held whole."""
    while line := stream.readline(most + 1):
        if len(line) <= most:
            yield line
            continue
        yield None
        while line and not line.endswith("\n"):
            line = stream.readline(most)
