"""From names and settings, as users give them, to a dataset's loader and a cell."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

from veilbench import catalog
from veilbench.bench.attacker import Attacker
from veilbench.bench.datasets.loader import Loader
from veilbench.bench.defense import Defense
from veilbench.bench.encoders.base import Encoder
from veilbench.bench.errors import InputError, unknown
from veilbench.bench.plugins import P, Plugin, find, spell
from veilbench.bench.protocol.cell import Cell
from veilbench.bench.protocol.paper import under_the_papers_protocol
from veilbench.bench.protocol.splits import FOLDS
from veilbench.bench.records.record import Protocol

ALL = "all"
UTILITY_MODELS = ("linear", "mlp", "trees")
DEFAULT_ENCODERS = {"table": "mlp", "text": "lstm", "events": "lstm"}


@dataclass(frozen=True)
class Request:
    """One cell, in names. A setting reaches the defense, the encoder or the dataset that has it."""

    defense: str | type[Defense]
    attacks: Sequence[str] = (ALL,)
    # None for rows that the caller brings, which are of this `kind`.
    dataset: str | None = None
    encoder: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    folds: int = FOLDS
    seed: int = 0
    kind: str = "table"
    protocol: str = "strict"

    def loader(self) -> Loader:
        cls = find(self.dataset or "", catalog.datasets(), Loader, "dataset")
        # Where a dataset comes in both forms, the encoder says which one is meant.
        implied = {}
        if self.encoder:
            implied["inputs"] = (
                "events" if "events" in self._encoder_class("").reads else "features"
            )
        return _configure(cls, implied | dict(self.settings))

    def owners(self) -> list[type[Plugin]]:
        """The plug-ins that the settings reach."""
        loaders = [self.loader()] if self.dataset is not None else []
        kind = loaders[0].kind if loaders else self.kind
        defense = find(self.defense, catalog.defenses(), Defense)
        return [defense, self._encoder_class(kind), *map(type, loaders)]

    def cell(self) -> Cell:
        if not 1 <= self.folds <= FOLDS:
            nearest = min(max(self.folds, 1), FOLDS)
            raise InputError(
                f"--folds takes 1 to {FOLDS}, not {self.folds}. The nearest is {nearest}."
            )
        valid = {key for owner in self.owners() for key in owner.model_fields}
        for key in self.settings:
            if key not in valid:
                raise unknown("setting", key, valid)
        loaders = [self.loader()] if self.dataset is not None else []
        kind = loaders[0].kind if loaders else self.kind
        encoder = self._encoder(kind)
        cls = find(self.defense, catalog.defenses(), Defense)
        if encoder.shares_the_text and not cls.changes_nothing:
            raise InputError(f"The encoder {encoder.name} takes no defense. Use lstm or hf:MODEL.")
        # A plug-in that merely shares a setting's name must keep its own default for it.
        suggested = encoder.suggested(kind) if cls.trains_encoder else {}
        suited = suggested | dict(cls.defaults_for.get(encoder.family(kind), {}))
        defense = _configure(cls, suited | dict(self.settings))
        cell = Cell(
            encoder=encoder,
            defense=defense,
            attackers=_choose_attackers(self.attacks, defense.name),
            utility_models=tuple(find(n, catalog.attackers(), Attacker)() for n in UTILITY_MODELS),
            blend=ALL in self.attacks,
            folds=self.folds,
            seed=self.seed,
            command=self._command([defense, encoder, *loaders]),
            warnings=_missing_attackers() if ALL in self.attacks else (),
        )
        return self._under_protocol(cell)

    def _under_protocol(self, cell: Cell) -> Cell:
        if self.protocol not in get_args(Protocol):
            raise unknown("protocol", self.protocol, get_args(Protocol))
        if self.protocol == "strict":
            return cell
        if list(self.attacks) != ["mlp"]:
            raise InputError("The papers' protocol has one attacker. Give --attack mlp.")
        return under_the_papers_protocol(cell)

    def _encoder_class(self, kind: str) -> type[Encoder]:
        name = self.encoder or DEFAULT_ENCODERS[kind]
        return find("hf" if name.startswith("hf:") else name, catalog.encoders(), Encoder)

    def _encoder(self, kind: str) -> Encoder:
        cls = self._encoder_class(kind)
        if kind not in cls.reads:
            suited = [name for name, each in catalog.encoders().items() if kind in each.reads]
            raise InputError(
                f"The encoder {cls.name} reads {' or '.join(cls.reads)}, and this dataset holds "
                f"{'a table' if kind == 'table' else kind}. Choices: {', '.join(suited)}."
            )
        named = {}
        if cls.name == "hf":
            if not (model := (self.encoder or "").partition(":")[2]):
                raise InputError("Name the model, as in hf:sentence-transformers/all-MiniLM-L6-v2.")
            named["model"] = model
        return _configure(cls, {**cls.defaults_for.get(kind, {}), **self.settings, **named})

    def _command(self, configured: Sequence[Plugin]) -> str:
        words = ["bench", "run", *(["--dataset", self.dataset] if self.dataset else [])]
        own = self.defense
        defense = own if isinstance(own, str) else f"{own.__module__}:{own.__name__}"
        words += ["--defense", defense, "--attack", ",".join(self.attacks)]
        if self.encoder:
            words += ["--encoder", self.encoder]
        for key in self.settings:
            owner = next(each for each in configured if key in type(each).model_fields)
            words += ["--set", f"{key}={spell(getattr(owner, key))}"]
        if self.folds != FOLDS:
            words += ["--folds", str(self.folds)]
        if self.protocol != "strict":
            words += ["--protocol", self.protocol]
        if self.seed:
            words += ["--seed", str(self.seed)]
        return shlex.join(words)


def default_dataset() -> str:
    return "mooc" if catalog.datasets()["mooc"].state().startswith("present") else "mooc-sim"


def _configure(cls: type[P], settings: Mapping[str, Any]) -> P:
    return cls.configured(
        {key: value for key, value in settings.items() if key in cls.model_fields}
    )


def _joins_all(attacker: type[Attacker], defense: str) -> bool:
    """Installing a package must not change what `all` means, unless it takes aim at a defense."""
    if attacker.aimed_at:
        return attacker.aimed_at == defense
    return attacker.__module__.startswith(catalog.ATTACKS)


def _missing_attackers() -> tuple[str, ...]:
    return tuple(
        f"`all` lacks {module}, which is broken, so a leak may have been missed."
        for module in catalog.problems
        if module.startswith(catalog.ATTACKS)
    )


def _choose_attackers(names: Sequence[str], defense: str) -> tuple[Attacker, ...]:
    built_in = catalog.attackers()
    if not names:
        raise InputError(f"Name an attacker: {', '.join(built_in)} or {ALL}.")
    chosen: dict[str, type[Attacker]] = {}
    for name in names:
        if name == ALL:
            chosen |= {n: cls for n, cls in built_in.items() if _joins_all(cls, defense)}
            continue
        # `all` is listed so that it can be suggested.
        cls = find(name, {**built_in, ALL: Attacker}, Attacker)
        if cls.aimed_at not in (None, defense):
            raise InputError(f"{cls.name} is aimed at the defense {cls.aimed_at}, not {defense}.")
        if chosen.setdefault(cls.name, cls) is not cls:
            raise InputError(f"Two attackers are named {cls.name!r}.")
    return tuple(chosen[name].configured({}) for name in sorted(chosen))
