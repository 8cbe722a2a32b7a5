"""Text files in whichever encoding, line ends and compression they were saved with."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, cast

from veilbench.bench.errors import InputError

MOST_BYTES = 200 * 2**20
DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError, OSError)

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    bad = cast("UnicodeDecodeError", error)
    return bad.object[bad.start : bad.end].decode("cp1252", errors="replace"), bad.end


codecs.register_error("veilbench-cp1252", _as_windows_1252)


def looks_like_a_web_page(start: str) -> bool:
    opening = start.lstrip("\ufeff \t\r\n")[:20].lower()
    return opening.startswith(("<!doctype html", "<html", "<head"))


@contextmanager
def explained(name: object) -> Iterator[None]:
    """Turns the failures of reading a file into a message that names it."""
    try:
        yield
    except DAMAGE as error:
        if reason := getattr(error, "strerror", None):
            raise InputError(f"Cannot read {name}: {reason}.") from None
        raise InputError(f"{name} is cut off or damaged: {error}") from None


def _start(stream: IO[bytes]) -> bytes:
    # Damage shows again when the stream is read, where the reader decides what it means.
    with suppress(EOFError):
        return bytes(cast("Any", stream).peek(512)[:512])
    return b""


def decoded(stream: IO[bytes], name: object) -> IO[str]:
    """Bytes that are not UTF-8 are read as Windows-1252, so that a mixed file loses nothing."""
    for magic, module in ((rb"\x1f\x8b", gzip), (rb"BZh\d1AY&SY", bz2), (rb"\xfd7zXZ", lzma)):
        if re.match(magic, _start(stream)):
            stream = module.open(stream)
    start, encoding = _start(stream), "utf-8-sig"
    # Without a mark, UTF-16 shows as a zero byte beside each Latin letter.
    for offset, unmarked in enumerate(("utf-16-be", "utf-16-le")):
        if start[offset:16:2] == bytes(8):
            encoding = unmarked
    encoding = next((e for mark, e in _BYTE_ORDER_MARKS if start.startswith(mark)), encoding)
    opening = start.decode(encoding, errors="replace")
    if looks_like_a_web_page(opening):
        raise InputError(f"{name} is a web page, not data. Download the raw file.")
    if "\0" in opening[:64]:
        raise InputError(f"{name} is not a text file. Save it as plain text.")
    errors = "veilbench-cp1252" if encoding == "utf-8-sig" else "replace"
    return io.TextIOWrapper(stream, encoding, errors)


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    with explained(path), path.open("rb") as file:
        yield decoded(file, path)


def whole(stream: IO[str], name: object) -> str:
    text = stream.read(MOST_BYTES + 1)
    if len(text) > MOST_BYTES:
        raise too_large(name)
    return text.rstrip("\x1a")


def too_large(name: object) -> InputError:
    return InputError(f"{name} is larger than the limit of {MOST_BYTES // 2**20} MB.")


def read_text(path: Path) -> str:
    with open_text(path) as stream:
        if path.stat().st_size > MOST_BYTES:
            raise too_large(path)
        text = whole(stream, path)
    if not text.strip():
        raise InputError(f"{path} is empty.")
    return text


def limited_lines(stream: IO[str], most: int) -> Iterator[str | None]:
    """Each line, or None for one of over `most` characters, which is never held whole."""
    while line := stream.readline(most + 1):
        if len(line) <= most:
            yield line
            continue
        yield None
        while line and not line.endswith("\n"):
            line = stream.readline(most)
