"""Every plug-in, by its kind and name. One that is broken is left out, and named in `problems`."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from veilbench.core.attacker import Attacker
from veilbench.core.defense import Defense
from veilbench.core.encoder import Encoder
from veilbench.core.errors import InputError
from veilbench.core.plugin import discover, find
from veilbench.datasets.described import built_in_tables, is_description, users_table
from veilbench.datasets.imported import imported_datasets
from veilbench.datasets.loader import Loader

ATTACKS = "veilbench.attacks"

# By the module or entry point that failed.
problems: dict[str, str] = {}


@cache
def defenses() -> dict[str, type[Defense]]:
    return discover("veilbench.defenses", Defense, problems, ["veilbench.defenses"])


@cache
def attackers() -> dict[str, type[Attacker]]:
    return discover(ATTACKS, Attacker, problems, ["veilbench.attackers"])


@cache
def encoders() -> dict[str, type[Encoder]]:
    return discover("veilbench.models.encoders", Encoder, problems)


@cache
def built_in_datasets() -> dict[str, type[Loader]]:
    """Another package keeps its name even if a later release takes that name for a table."""
    coded = discover("veilbench.datasets", Loader, problems, ["veilbench.datasets"])
    return dict(sorted({**built_in_tables(), **coded}.items()))


def datasets() -> Mapping[str, type[Loader]]:
    """An import keeps its name even if a later release takes that name for a built-in."""
    return {**built_in_datasets(), **imported_datasets()}


def dataset(name: str | Path | type[Loader]) -> type[Loader]:
    if isinstance(name, Path) or is_description(name):
        return users_table(Path(str(name)))
    if isinstance(name, str) and "." in name and os.path.isfile(name):  # noqa: PTH113
        raise InputError(
            f"{name} is no description, whose name ends in .toml. `bench new dataset` writes one."
        )
    return find(name, datasets(), Loader, "dataset")


def is_code(name: str) -> bool:
    """Whether finding it would import MODULE:CLASS."""
    return ":" in name and not is_description(name)


def is_aimed(attacker: str | type[Attacker]) -> bool:
    return attacker != "all" and find(attacker, attackers(), Attacker).aimed_at is not None
