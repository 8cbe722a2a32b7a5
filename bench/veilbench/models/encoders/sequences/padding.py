"""Rows of different lengths, as rectangles that waste little."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from veilbench.core.inputs import Steps
from veilbench.stats.arrays import Ints

# What one more rectangle costs in calls, in steps of padding.
CELLS_PER_CALL = 1500


@dataclass(frozen=True)
class Padded:
    """Rows × steps. Padding follows the real steps, and `mask` is false on it."""

    tokens: Tensor
    values: Tensor
    mask: Tensor


class DeviceSteps:
    """Steps on a device, from which batches are cut."""

    def __init__(self, steps: Steps, device: torch.device | str) -> None:
        self.lengths, self.starts, self.device = steps.lengths, steps.starts, device
        self.tokens = torch.as_tensor(steps.tokens, dtype=torch.int64, device=device)
        self.values = torch.as_tensor(steps.values, dtype=torch.float32, device=device)

    def padded(self, rows: Ints, skip: Ints | int = 0, most: int | None = None) -> Padded:
        lengths = np.minimum(self.lengths[rows] - skip, most or np.iinfo(np.int32).max)
        facts = np.stack([self.starts[rows] + skip, lengths])
        starts, counts = torch.as_tensor(facts, device=self.device)
        places = torch.arange(int(lengths.max()), device=self.device)
        mask = places < counts[:, None]
        at = starts[:, None] + places * mask
        return Padded(self.tokens[at], self.values[at], mask)


def by_length(lengths: Ints, most_cells: int, tight: bool = False) -> Iterator[Ints]:
    """Positions in groups of like length, so that one long row does not pad all the others.

    `tight` is for models whose every step costs more than a call.
    """
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        longest = int(lengths[order[0]])
        group = order[: max(most_cells // longest, 1)]
        # The padding that is saved by starting a new group at each row.
        saved = (longest - lengths[group]) * np.arange(len(group), 0, -1)
        while saved.max() > (CELLS_PER_CALL / 10 if tight else CELLS_PER_CALL + 8 * longest):
            group = group[: saved.argmax()]
            saved = (longest - lengths[group]) * np.arange(len(group), 0, -1)
        yield group
        order = order[len(group) :]
