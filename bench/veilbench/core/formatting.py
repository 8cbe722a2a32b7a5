"""Formats settings, lists and counts for messages, and reads lists that users type."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def format_value(value: object) -> str:
    """Formats a setting's value as it is typed after --set."""
    if isinstance(value, tuple | list):
        return "x".join(map(str, value)) or "none"
    if isinstance(value, bool):
        return str(value).lower()
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def format_settings(settings: Mapping[str, object]) -> str:
    return " ".join(f"{key}={format_value(value)}" for key, value in settings.items())


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def all_of(names: Sequence[str]) -> str:
    """Lists names for a sentence, with "and" before the last."""
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def quoted(*names: str) -> str:
    """Lists names in quotation marks, so that none is read as a word of its sentence."""
    return all_of([f'"{name}"' for name in names])


def first_few(names: Sequence[str], most: int) -> str:
    """Lists the first `most` names, and counts the rest."""
    listed = ", ".join(names[:most])
    return f"{listed} and {len(names) - most:,} more" if len(names) > most else listed


def comma_list(given: Iterable[Any] | None) -> list[Any]:
    """Splits each text at its commas, and keeps anything else, such as a class, as it is."""
    found: list[Any] = []
    for each in given or ():
        found += filter(None, map(str.strip, each.split(","))) if isinstance(each, str) else [each]
    return found
