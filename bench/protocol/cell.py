"""One unit of work, as plain data."""

from dataclasses import dataclass

from veilbench.bench.attacker import Attacker
from veilbench.bench.defense import Defense
from veilbench.bench.encoders.base import Encoder


@dataclass(frozen=True)
class Cell:
    encoder: Encoder
    defense: Defense
    attackers: tuple[Attacker, ...]
    # Fresh models for the tasks. They do not vary with the attackers, so utility is comparable.
    utility_models: tuple[Attacker, ...]
    # Whether the attackers may also join forces.
    blend: bool = False
    folds: int = 5
    seed: int = 0
    command: str = ""
