"""Ids by which the tables of a course are joined."""

import functools
import re
import unicodedata
from decimal import Decimal

# As spreadsheets and data frames write a whole number. Not `12e3`, which may be a short hash.
_REWRITTEN = re.compile(r"(0|[1-9]\d*)\.0+|\d(\.\d+)?[Ee]\+\d\d")


@functools.lru_cache(maxsize=2**16)
def plain_id(name: str) -> str:
    """`7`, ` 7` and `7.0` are one id, and `007` is another."""
    name = unicodedata.normalize("NFKC", name).strip()
    if _REWRITTEN.fullmatch(name) and (value := Decimal(name)) == value.to_integral_value():
        return f"{value.to_integral_value():f}"
    return name
