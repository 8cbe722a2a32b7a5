"""Frozen embeddings, computed once for each model and text."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from veilbench.core.inputs import Inputs, texts_of
from veilbench.core.progress import Progress, unreported
from veilbench.models.encoders.pretrained.hub import Model
from veilbench.models.encoders.pretrained.memo import memoised
from veilbench.stats.arrays import Bools, Floats

if TYPE_CHECKING:
    from veilbench.models.encoders.pretrained.embedder import Embedder

# Raise this when a change to the code changes the vectors.
METHOD = 1
TEXTS_TOGETHER = 1024


@functools.lru_cache(maxsize=1)
def loaded(model: Model, device: str) -> "Embedder":
    from veilbench.models.encoders.pretrained.embedder import Embedder

    return Embedder(model).to(device).eval()


@dataclass(frozen=True)
class Embed:
    model: Model
    device: str = "cpu"
    progress: Progress = unreported

    def __call__(self, inputs: Inputs) -> Floats:
        return self.with_cuts(texts_of(inputs))[0]

    def with_cuts(self, texts: Sequence[str]) -> tuple[Floats, Bools]:
        """The vectors, and whether each text was cut to the model's limit."""
        identity = f"embeddings {METHOD} {self.model.sha256}"
        stored = memoised(identity, texts, self._compute, TEXTS_TOGETHER, self.progress)
        rows = np.frombuffer(b"".join(stored), "<f4").reshape(len(texts), -1)
        return rows[:, 1:].copy(), rows[:, 0] > 0

    def _compute(self, texts: list[str]) -> list[bytes]:
        embedder = loaded(self.model, self.device)
        rows = np.column_stack([embedder.too_long(texts), embedder.embed(texts)]).astype("<f4")
        return [row.tobytes() for row in rows]
