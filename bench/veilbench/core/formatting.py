"""Settings, lists and counts as users type and read them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def format_value(value: object) -> str:
    """A setting's value as it is typed after --set."""
    if isinstance(value, tuple | list):
        return "x".join(map(str, value)) or "none"
    if isinstance(value, bool):
        return str(value).lower()
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def format_settings(settings: Mapping[str, object]) -> str:
    return " ".join(f"{key}={format_value(value)}" for key, value in settings.items())


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def first_few(names: Sequence[str], most: int) -> str:
    more = f" and {len(names) - most:,} more" * (len(names) > most)
    return ", ".join(names[:most]) + more


def comma_list(given: Iterable[Any] | None) -> list[Any]:
    """Text is split at its commas. Anything else, such as a class, is kept as it is."""
    found: list[Any] = []
    for each in given or ():
        found += filter(None, map(str.strip, each.split(","))) if isinstance(each, str) else [each]
    return found
