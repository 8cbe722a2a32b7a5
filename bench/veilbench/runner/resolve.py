"""Which of a cell's defense, encoder and dataset each setting reaches.

From names and settings, as users give them, to a dataset's loader and a cell.
"""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from veilbench.core.attacker import Attacker
from veilbench.core.defense import Defense
from veilbench.core.encoder import Encoder
from veilbench.core.errors import InputError, unknown
from veilbench.core.formatting import format_value
from veilbench.core.plugin import P, Plugin, find
from veilbench.core.record import Protocol
from veilbench.core.target import FOLDS
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.datasets.loader import Loader
from veilbench.evaluation.paper_protocol import under_the_papers_protocol
from veilbench.evaluation.run import Run
from veilbench.runner import catalog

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
                yield (
                    f"{owner}." * (len(holders) > 1)
                    + f"{name}={format_value(getattr(plugin, name))}"
                )


def ambiguities(settings: Mapping[str, Any], owners: Owners) -> Iterator[RunWarning]:
    for key in settings:
        holders = (owner for owner, cls in owners.items() if key in cls.model_fields)
        if len(reached := [owner for owner in holders if f"{owner}.{key}" not in settings]) > 1:
            yield WarningKind.SHARED_SETTING(
                f"The setting {key} reaches the {' and the '.join(reached)}. For one alone, write "
                f"{' or '.join(f'{owner}.{key}' for owner in reached)}."
            )


ALL = "all"
UTILITY_MODELS = ("linear", "mlp", "trees")
DEFAULT_ENCODERS = {"table": "mlp", "text": "lstm", "events": "lstm"}


Attack = str | type[Attacker]


@dataclass(frozen=True)
class Request:
    """One cell, in names or classes."""

    defense: str | type[Defense]
    attacks: Sequence[Attack] = (ALL,)
    # None for rows that the caller brings, which are of this `kind`.
    dataset: str | Path | type[Loader] | None = None
    encoder: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    folds: int = FOLDS
    seed: int = 0
    kind: str = "table"
    protocol: str = "strict"
    # Whether the rows will really be shared, and not just scored.
    is_real: bool = False

    def loader(self) -> Loader:
        cls = catalog.dataset(self.dataset or "")
        implied = {}
        # Where a dataset comes in both forms, the encoder says which one is meant.
        if self.encoder and "inputs" in cls.model_fields:
            implied["inputs"] = "events" if "events" in self._encoder_class().reads else "features"
        return self._configured("dataset", cls, implied)

    def owners(self) -> dict[str, type[Plugin]]:
        """The plug-ins that the settings reach."""
        defense = find(self.defense, catalog.defenses(), Defense)
        dataset = {} if self.dataset is None else {"dataset": type(self.loader())}
        return {"defense": defense, "encoder": self._encoder_class(), **dataset}

    def cell(self) -> Run:
        if not 1 <= self.folds <= FOLDS:
            nearest = min(max(self.folds, 1), FOLDS)
            raise InputError(
                f"--folds takes 1 to {FOLDS}, not {self.folds}. The nearest is {nearest}."
            )
        check_keys(self.settings, valid_keys(owners := self.owners()))
        encoder = self._encoder()
        defense, every = self._defense(encoder), ALL in self.attacks
        cell = Run(
            encoder=encoder,
            defense=defense,
            attackers=_choose_attackers(self.attacks, defense.name),
            utility_models=tuple(find(n, catalog.attackers(), Attacker)() for n in UTILITY_MODELS),
            blend=every,
            folds=self.folds,
            seed=self.seed,
            command=self._command({"defense": defense, "encoder": encoder}),
            warnings=(*ambiguities(self.settings, owners), *_missing_attackers() * every),
        )
        if self.protocol not in get_args(Protocol):
            raise unknown("protocol", self.protocol, get_args(Protocol))
        if self.protocol == "strict":
            return cell
        if list(self.attacks) != ["mlp"]:
            raise InputError("The papers' protocol has one attacker. Give --attack mlp.")
        return under_the_papers_protocol(cell)

    @cached_property
    def _inputs(self) -> str:
        return self.kind if self.dataset is None else self.loader().kind

    def _configured(self, owner: str, cls: type[P], defaults: Mapping[str, Any], **fixed: Any) -> P:
        suited = {key: value for key, value in defaults.items() if key in cls.model_fields}
        return cls.configured(suited | reaching(self.settings, owner, cls) | fixed)

    def _defense(self, encoder: Encoder) -> Defense:
        cls = find(self.defense, catalog.defenses(), Defense)
        if encoder.shares_the_text and not cls.changes_nothing:
            raise InputError(f"The encoder {encoder.name} takes no defense. Use lstm or hf:MODEL.")
        # A plug-in that merely shares a setting's name must keep its own default for it.
        suggested = encoder.suggested(self._inputs) if cls.trains_encoder else {}
        own = cls.defaults_for.get(encoder.family(self._inputs), {})
        defense = self._configured("defense", cls, {**suggested, **own})
        return defense.for_real_release() if self.is_real else defense

    @property
    def _encoder_name(self) -> str:
        own = catalog.dataset(self.dataset).default_encoder if self.dataset else None
        return self.encoder or own or DEFAULT_ENCODERS[self._inputs]

    def _encoder_class(self) -> type[Encoder]:
        name = self._encoder_name
        return find("hf" if name.startswith("hf:") else name, catalog.encoders(), Encoder)

    def _encoder(self) -> Encoder:
        cls, kind = self._encoder_class(), self._inputs
        if kind not in cls.reads:
            suited = [name for name, each in catalog.encoders().items() if kind in each.reads]
            raise InputError(
                f"The encoder {cls.name} reads {' or '.join(cls.reads)}, and this dataset holds "
                f"{'a table' if kind == 'table' else kind}. Choices: {', '.join(suited)}."
            )
        named = {"model": self._encoder_name.partition(":")[2]} if cls.name == "hf" else {}
        if not all(named.values()):
            raise InputError("Name the model, as in hf:sentence-transformers/all-MiniLM-L6-v2.")
        return self._configured("encoder", cls, cls.defaults_for.get(kind, {}), **named)

    def _command(self, plugins: dict[str, Plugin]) -> str:
        words = ["bench", "run"]
        if self.dataset:
            words, plugins["dataset"] = [*words, "--dataset", _typed(self.dataset)], self.loader()
        words += [
            "--defense",
            _typed(self.defense),
            "--attack",
            ",".join(map(_typed, self.attacks)),
        ]
        words += ["--encoder", self.encoder] if self.encoder else []
        words += [word for pair in spelled(self.settings, plugins) for word in ("--set", pair)]
        for flag in ("folds", "protocol", "seed"):
            if getattr(self, flag) != getattr(Request, flag):
                words += [f"--{flag}", str(getattr(self, flag))]
        return shlex.join(words)


def default_dataset() -> str:
    return "mooc" if catalog.datasets()["mooc"].is_present() else "mooc-sim"


def _typed(plugin: str | Path | type) -> str:
    return f"{plugin.__module__}:{plugin.__name__}" if isinstance(plugin, type) else str(plugin)


def _joins_all(attacker: type[Attacker], defense: str) -> bool:
    """Installing a package must not change what `all` means, unless it takes aim at a defense."""
    if attacker.aimed_at:
        return attacker.aimed_at == defense
    return attacker.__module__.startswith(catalog.ATTACKS)


def _missing_attackers() -> tuple[RunWarning, ...]:
    return tuple(
        WarningKind.MISSING_ATTACKER(
            f"`all` lacks {module}, which is broken, so a leak may have been missed."
        )
        for module in catalog.problems
        if module.startswith(catalog.ATTACKS)
    )


def _choose_attackers(names: Sequence[Attack], defense: str) -> tuple[Attacker, ...]:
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
