"""Every plug-in, by its kind and name. One that is broken is left out, and named in `problems`."""

from collections.abc import Mapping
from functools import cache

from veilbench.datasets.imported import imported_datasets
from veilbench.datasets.loader import Loader
from veilbench.plugins.attacker import Attacker
from veilbench.plugins.defense import Defense
from veilbench.plugins.discovery import discover
from veilbench.plugins.encoder import Encoder
from veilbench.plugins.plugin import find

ATTACKS = "veilbench.attacks"

# By the module or entry point that failed.
problems: dict[str, str] = {}


@cache
def defenses() -> dict[str, type[Defense]]:
    return discover("veilbench.defenses", Defense, problems, ["veilbench.defenses"])


@cache
def attackers() -> dict[str, type[Attacker]]:
    return discover(ATTACKS, Attacker, problems, ["veilbench.attackers", ATTACKS])


@cache
def encoders() -> dict[str, type[Encoder]]:
    return discover("veilbench.encoders", Encoder, problems)


@cache
def built_in_datasets() -> dict[str, type[Loader]]:
    return discover("veilbench.datasets", Loader, problems, ["veilbench.datasets"])


def datasets() -> Mapping[str, type[Loader]]:
    """An import keeps its name even if a later release takes that name for a built-in."""
    return {**built_in_datasets(), **imported_datasets()}


def dataset(name: str | type[Loader]) -> type[Loader]:
    return find(name, datasets(), Loader, "dataset")


def is_aimed(attacker: str | type[Attacker]) -> bool:
    return attacker != "all" and find(attacker, attackers(), Attacker).aimed_at is not None
