"""Which of a cell's defense, encoder and dataset each setting reaches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from veilbench.base.cautions import Caution, CautionKind
from veilbench.base.errors import InputError, unknown
from veilbench.base.spelling import spell
from veilbench.plugins.plugin import Plugin

OWNERS = ("defense", "encoder", "dataset")

# The class in each of those places.
Owners = Mapping[str, type[Plugin]]


def parse_settings(pairs: Sequence[str] | None) -> dict[str, str]:
    settings: dict[str, str] = {}
    for pair in pairs or ():
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals or not key:
            raise InputError(f"--set takes KEY=VALUE, such as alpha=0.5, not {pair!r}.")
        if settings.setdefault(key, value) != value:
            raise InputError(f"--set gives {key} twice: {settings[key]!r} and {value!r}.")
    return settings


def reaching(settings: Mapping[str, Any], owner: str, cls: type[Plugin]) -> dict[str, Any]:
    """`defense.size` reaches the defense alone, and wins there over a bare `size`."""
    return {
        name: settings[key]
        for name in cls.model_fields
        for key in (name, f"{owner}.{name}")
        if key in settings
    }


def valid_keys(owners: Owners) -> set[str]:
    names = ((owner, name) for owner, cls in owners.items() for name in cls.model_fields)
    return {key for owner, name in names for key in (name, f"{owner}.{name}")}


def check_keys(keys: Iterable[str], valid: set[str]) -> None:
    for key in keys:
        if key not in valid:
            raise unknown("setting", key, (each for each in valid if ("." in each) == ("." in key)))


def spelled(settings: Mapping[str, Any], plugins: Mapping[str, Plugin]) -> Iterator[str]:
    """As KEY=VALUE, with the owner's name wherever a key alone would be ambiguous."""
    for name in dict.fromkeys(key.rpartition(".")[2] for key in settings):
        holders = {
            owner: each for owner, each in plugins.items() if name in type(each).model_fields
        }
        for owner, plugin in holders.items():
            if name in reaching(settings, owner, type(plugin)):
                yield f"{owner}." * (len(holders) > 1) + f"{name}={spell(getattr(plugin, name))}"


def ambiguities(settings: Mapping[str, Any], owners: Owners) -> Iterator[Caution]:
    for key in settings:
        holders = (owner for owner, cls in owners.items() if key in cls.model_fields)
        if len(reached := [owner for owner in holders if f"{owner}.{key}" not in settings]) > 1:
            yield CautionKind.SHARED_SETTING(
                f"The setting {key} reaches the {' and the '.join(reached)}. For one alone, write "
                f"{' or '.join(f'{owner}.{key}' for owner in reached)}."
            )
