"""The head that rebuilds a text or a run of events from its representation."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from veilbench.core.inputs import Events, Inputs, Steps, texts_of
from veilbench.models.encoders.sequences.inputs import EventInputs
from veilbench.models.encoders.sequences.padding import DeviceSteps, Padded
from veilbench.models.heads import LossTerm
from veilbench.models.stack import Stack, seeded

# Each step of training rebuilds one random stretch of each row, so a long row costs no more.
WINDOW = 64
EMBEDDING = 24
MOST_STEPS = 2000


class _LanguageModel(nn.Module):
    """Predicts each step from those before it. The representation is its first state, as in
    Coavoux et al., and joins every input too, so that it is not forgotten."""

    def __init__(self, tokens: int, columns: int, size: int, layers: tuple[int, ...]) -> None:
        super().__init__()
        self.tokens, widths = tokens, (EMBEDDING + columns, *layers)
        self.embed, self.remind = nn.Embedding(tokens, EMBEDDING), nn.Linear(size, widths[0])
        self.starts = nn.ModuleList(nn.Linear(size, units) for units in layers)
        self.lstms = nn.ModuleList(
            nn.LSTM(inputs, units, batch_first=True) for inputs, units in itertools.pairwise(widths)
        )
        self.predict = nn.Linear(widths[-1], tokens + columns)

    def forward(self, vectors: Tensor, batch: Padded) -> Tensor:
        """The loss per step."""
        steps = torch.cat([self.embed(batch.tokens), batch.values], dim=2)
        states = functional.pad(steps[:, :-1], (0, 0, 1, 0)) + self.remind(vectors)[:, None]
        for start, lstm in zip(self.starts, self.lstms, strict=True):
            memory = start(vectors)[None]
            states = lstm(states, (memory.tanh(), memory))[0]
        guess = self.predict(states)
        logits = guess[..., : self.tokens].flatten(0, 1)
        loss = functional.cross_entropy(logits, batch.tokens.flatten(), reduction="none")
        if batch.values.shape[2]:
            loss = loss + (guess[..., self.tokens :] - batch.values).square().mean(2).flatten()
        return (loss * batch.mask.flatten()).sum() / batch.mask.sum()


class Generator(LossTerm):
    def __init__(
        self, stack: Stack, inputs: Sequence[Inputs], size: int, layers: tuple[int, ...]
    ) -> None:
        super().__init__()
        self.rngs = [rng.spawn(1)[0] for rng in stack.rngs]
        self.firsts = list(itertools.accumulate(map(len, inputs), initial=0))
        targets = [_targets(each) for each in inputs]
        self.stored_steps = [DeviceSteps(steps, stack.device) for steps in targets]
        self.models = nn.ModuleList()
        for rng, steps in zip(self.rngs, targets, strict=True):
            with seeded(rng, "cpu"):
                tokens, columns = int(steps.tokens.max()) + 1, steps.values.shape[1]
                self.models.append(_LanguageModel(tokens, columns, size, layers).to(stack.device))

    def loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        losses = []
        for model, (stored, rng) in enumerate(zip(self.stored_steps, self.rngs, strict=True)):
            own = rows[model].cpu().numpy() - self.firsts[model]
            spare = np.maximum(stored.lengths[own] - WINDOW, 0)
            # Drawn past both ends, or the first and last steps would hardly ever be rebuilt.
            skip = np.clip(rng.integers(-WINDOW // 2, spare + WINDOW // 2 + 1), 0, spare)
            losses.append(self.models[model](vectors[model], stored.padded(own, skip, WINDOW)))
        return torch.stack(losses)


def _targets(inputs: Inputs) -> Steps:
    if isinstance(inputs, Events):
        prepare = EventInputs.fit(inputs, absolute_time=False, most_steps=MOST_STEPS)
        steps = prepare(inputs)
        return Steps(steps.tokens, steps.values[:, : prepare.columns], steps.lengths)
    # Bytes of UTF-8 spell any script with few tokens. A newline ends each text.
    spelled = [f"{text[:MOST_STEPS]}\n".encode(errors="replace") for text in texts_of(inputs)]
    tokens = np.unique(np.frombuffer(b"".join(spelled), np.uint8), return_inverse=True)[1]
    return Steps(tokens, np.zeros((len(tokens), 0)), np.array([len(each) for each in spelled]))
