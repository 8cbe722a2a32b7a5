"""An attack-and-defense benchmark for private representations.

The names in `__all__` and the command line are the public interface. The submodules are not.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from veilbench.bench.attacker import Attacker, Lesson
    from veilbench.bench.defense import Defense, Rows

__all__ = ["Attacker", "Defense", "Lesson", "Rows"]

_HOMES = {"Attacker": "attacker", "Lesson": "attacker", "Defense": "defense", "Rows": "defense"}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `bench --help` does not wait for NumPy.
    if name not in _HOMES:
        raise AttributeError(f"module 'veilbench' has no attribute {name!r}")
    return getattr(importlib.import_module(f"veilbench.bench.{_HOMES[name]}"), name)
