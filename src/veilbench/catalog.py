"""Every plug-in, by its kind and name."""

from collections.abc import Mapping
from functools import cache

from veilbench.bench.attacker import Attacker
from veilbench.bench.datasets.imported import imported_datasets
from veilbench.bench.datasets.loader import Loader
from veilbench.bench.defense import Defense
from veilbench.bench.encoders.base import Encoder
from veilbench.bench.plugins import discover


@cache
def defenses() -> dict[str, type[Defense]]:
    return discover("veilbench.defenses", Defense)


@cache
def attackers() -> dict[str, type[Attacker]]:
    return discover("veilbench.attacks", Attacker)


@cache
def encoders() -> dict[str, type[Encoder]]:
    return discover("veilbench.bench.encoders", Encoder)


@cache
def built_in_datasets() -> dict[str, type[Loader]]:
    return discover("veilbench.bench.datasets", Loader)


def datasets() -> Mapping[str, type[Loader]]:
    """An import keeps its name even if a later release takes that name for a built-in."""
    return {**built_in_datasets(), **imported_datasets()}
