"""Text files in whichever encoding and line ends they were saved with."""

import codecs
from pathlib import Path

from veilbench.bench.errors import InputError

MOST_BYTES = 200 * 2**20

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def looks_like_a_web_page(start: str) -> bool:
    return start.lstrip("\ufeff \t\r\n")[:20].lower().startswith(("<!doctype", "<html", "<head"))


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is larger than the limit of {MOST_BYTES // 2**20} MB.")
        text = _decode(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if not text.strip():
        raise InputError(f"{path} is empty.")
    if looks_like_a_web_page(text):
        raise InputError(f"{path} is a web page, not data. Download the raw file.")
    if "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as plain text.")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def _decode(content: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if content.startswith(mark):
            return content.decode(encoding, errors="replace")
    # Without a mark, UTF-16 shows as a zero byte beside each Latin letter.
    for offset, encoding in enumerate(("utf-16-be", "utf-16-le")):
        if content[offset:16:2] == bytes(8):
            return content.decode(encoding, errors="replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")
