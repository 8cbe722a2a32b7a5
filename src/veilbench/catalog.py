"""From names and settings, as users give them, to a cell."""

import shlex
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from veilbench.bench.attacker import Attacker
from veilbench.bench.defense import Defense
from veilbench.bench.encoders.base import Encoder
from veilbench.bench.errors import InputError
from veilbench.bench.plugins import discover, find, spell
from veilbench.bench.protocol.cell import Cell

ALL = "all"
UTILITY_MODELS = ("linear", "mlp", "trees")
FOLDS = 5


@cache
def defenses() -> dict[str, type[Defense]]:
    return discover("veilbench.defenses", Defense)


@cache
def attackers() -> dict[str, type[Attacker]]:
    return discover("veilbench.attacks", Attacker)


@cache
def encoders() -> dict[str, type[Encoder]]:
    return discover("veilbench.bench.encoders", Encoder)


def make_cell(
    dataset: str,
    defense: str,
    attacks: Sequence[str],
    settings: Mapping[str, Any],
    encoder: str | None = None,
    folds: int = FOLDS,
    seed: int = 0,
) -> Cell:
    if not 1 <= folds <= FOLDS:
        nearest = min(max(folds, 1), FOLDS)
        raise InputError(f"--folds takes 1 to {FOLDS}, not {folds}. The nearest is {nearest}.")
    configured = find(defense, defenses(), Defense).configured(settings)
    words = [
        "bench",
        "run",
        "--dataset",
        dataset,
        "--defense",
        defense,
        "--attack",
        ",".join(attacks),
    ]
    if encoder:
        words += ["--encoder", encoder]
    for key in settings:
        words += ["--set", f"{key}={spell(getattr(configured, key))}"]
    if folds != FOLDS:
        words += ["--folds", str(folds)]
    if seed:
        words += ["--seed", str(seed)]
    return Cell(
        encoder=find(encoder or "mlp", encoders(), Encoder)(),
        defense=configured,
        attackers=_choose_attackers(attacks, configured.name),
        utility_models=tuple(attackers()[name]() for name in UTILITY_MODELS),
        blend=ALL in attacks,
        folds=folds,
        seed=seed,
        command=shlex.join(words),
    )


def _choose_attackers(names: Sequence[str], defense: str) -> tuple[Attacker, ...]:
    if not names:
        raise InputError(f"Name an attacker: {', '.join(attackers())} or {ALL}.")
    chosen: dict[str, type[Attacker]] = {}
    for name in names:
        if name == ALL:
            chosen |= {n: cls for n, cls in attackers().items() if cls.aimed_at in (None, defense)}
            continue
        # `all` is listed so that it can be suggested.
        cls = find(name, {**attackers(), ALL: Attacker}, Attacker)
        if cls.aimed_at not in (None, defense):
            raise InputError(f"{cls.name} is aimed at the defense {cls.aimed_at}, not {defense}.")
        if chosen.setdefault(cls.name, cls) is not cls:
            raise InputError(f"Two attackers are named {cls.name!r}.")
    return tuple(chosen[name].configured({}) for name in sorted(chosen))
