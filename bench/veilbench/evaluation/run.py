"""One unit of work, as plain data."""

from dataclasses import dataclass, field

from veilbench.core.attacker import Attacker
from veilbench.core.defense import Defense
from veilbench.core.encoder import Encoder
from veilbench.core.plugin import Plugin
from veilbench.core.record import NoCeiling, Protocol
from veilbench.core.warnings import RunWarning


@dataclass(frozen=True)
class Origin:
    """What is known of how an audit's rows were made."""

    epsilon: float | None = None
    no_ceiling: NoCeiling | None = None


@dataclass(frozen=True)
class Run:
    encoder: Encoder
    defense: Defense
    attackers: tuple[Attacker, ...]
    # Fresh models for the tasks. They do not vary with the attackers, so utility is comparable.
    utility_models: tuple[Attacker, ...]
    # Whether the attackers may also join forces.
    blend: bool = False
    # Whether they hold all the released rows at once, as the reader of a file does.
    whole_file: bool = False
    # Whether to find who is most at risk in the undefended rows, as an audit does.
    finds_risks: bool = False
    # Whether they are also trained on summaries of each person's rows.
    summarises_bags: bool = True
    folds: int = 5
    seed: int = 0
    protocol: Protocol = "strict"
    command: str = ""
    warnings: tuple[RunWarning, ...] = ()
    origin: Origin = field(default_factory=Origin)

    @property
    def plugins(self) -> tuple[Plugin, ...]:
        return self.encoder, self.defense, *self.attackers, *self.utility_models

    @property
    def general_attackers(self) -> tuple[Attacker, ...]:
        """Those that are set on the undefended data."""
        return tuple(each for each in self.attackers if not each.aimed_at) or self.utility_models

    @property
    def is_baseline(self) -> bool:
        return self.defense.changes_nothing and self.attackers == self.general_attackers
