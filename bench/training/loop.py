"""Algorithm 1 of Yang et al., for any encoder and any heads.

On each batch the encoder takes its steps against frozen heads; then the heads take theirs on
frozen representations.
"""

import math
from collections.abc import Hashable, Sequence

import numpy as np
import torch
from torch import Tensor

from veilbench.bench.defense import Fitted, Sample, Scorer, Workshop, unchanged
from veilbench.bench.errors import DivergedError
from veilbench.bench.training.adversarial import Game, Head, Penalty
from veilbench.bench.training.heads import PenaltyPlayer, Player, Predictor
from veilbench.bench.training.stack import Stack, clip_each_model, train_by_shape

GRADIENT_LIMIT = 5.0
# Heads start at the loss of a blind guess. Ending this many times above it is a blow-up.
DIVERGED_LOSS_RATIO = 100


def play(jobs: Sequence[tuple[Game, Sample]], workshop: Workshop) -> list[Fitted]:
    def shape(job: tuple[Game, Sample]) -> Hashable:
        game, sample = job
        labels = tuple((each.kind, each.classes) for each in sample.tasks + sample.secrets)
        return game, _steps(game, sample), labels

    done = 0
    workshop.progress(0)

    def train(alike: list[tuple[Game, Sample]]) -> list[Fitted]:
        nonlocal done
        match, epochs = _Match(alike, workshop), alike[0][0].epochs
        for epoch in range(epochs):
            match.train_epoch(epoch)
            workshop.progress((done + len(alike) * (epoch + 1) / epochs) / len(jobs))
        done += len(alike)
        return [match.frozen(model) for model in range(len(alike))]

    return train_by_shape(jobs, shape, train)


def _steps(game: Game, sample: Sample) -> int:
    return math.ceil(len(sample.inputs) / game.batch)


class _Match:
    def __init__(self, jobs: list[tuple[Game, Sample]], workshop: Workshop) -> None:
        self.games, self.samples = [game for game, _ in jobs], [sample for _, sample in jobs]
        self.game = game = self.games[0]
        sizes, rngs = [len(s.inputs) for s in self.samples], [s.rng for s in self.samples]
        self.stack = Stack(sizes, rngs, workshop.device)
        self.encoder = workshop.encoder.network(self.stack, self.samples, game.shape)
        self.terms: list[tuple[Player, Tensor]] = []
        self.adversaries: list[Predictor] = []
        for number, term in enumerate(game.terms):
            players = self._players(term)
            weights = np.array([float(each.terms[number].weight) for each in self.games])
            self.terms += [(p, self.stack.tensor(weights / len(players))) for p in players]
        self.heads = [player for player, _ in self.terms if list(player.parameters())]
        self.encoder_weights = list(self.encoder.parameters())
        head_weights = [weight for head in self.heads for weight in head.parameters()]
        self.encoder_optimiser, self.head_optimiser = (
            torch.optim.Adam(weights, game.learning_rate, fused=True)
            for weights in (self.encoder_weights, head_weights)
        )
        noise = np.array([each.channel.noise if each.channel else 0.0 for each in self.games])
        self.noise = self.stack.tensor(noise[:, None, None])
        self.first_loss: Tensor | None = None
        self.last_loss = torch.zeros(len(jobs))

    def _players(self, term: Head | Penalty) -> Sequence[Player]:
        if isinstance(term, Penalty):
            return [PenaltyPlayer(self.stack, [s.needed("secrets") for s in self.samples], term)]
        if term.predicts == "inputs":
            return [self.encoder.rebuilder(term.layers)]
        per_model = [sample.needed(term.predicts) for sample in self.samples]
        predictors = [
            Predictor(self.stack, labels, self.game.shape.size, term)
            for labels in zip(*per_model, strict=True)
        ]
        if term.predicts == "secrets":
            self.adversaries += predictors
        return predictors

    def _represent(self, rows: Tensor) -> Tensor:
        vectors = self.encoder.forward(rows)
        if self.game.channel is None:
            return vectors
        noise = self.stack.draw(lambda rng: rng.standard_normal(vectors.shape[1:], np.float32))
        return vectors.tanh() + self.noise * noise

    def _head_loss(self, vectors: Tensor, rows: Tensor) -> Tensor:
        return torch.stack([head.loss(vectors, rows) for head in self.heads]).sum(0)

    def train_epoch(self, epoch: int) -> None:
        if self.game.settle:
            share_left = 1 - epoch / self.game.epochs
            self.encoder_optimiser.param_groups[0]["lr"] = self.game.learning_rate * share_left
        batches = self.stack.batches(_steps(self.game, self.samples[0]), self.game.batch)
        if self.first_loss is None:
            with torch.no_grad():
                self.first_loss = self._head_loss(self._represent(batches[0]), batches[0])
        losses = []
        for rows in batches:
            for _ in range(self.game.encoder_steps):
                self._step_encoder(rows)
            with torch.no_grad():
                vectors = self._represent(rows)
            losses += [self._step_heads(vectors, rows) for _ in range(self.game.head_steps)]
        self.last_loss = torch.stack(losses).mean(0) / self.first_loss

    def _step_encoder(self, rows: Tensor) -> None:
        vectors = self._represent(rows)
        parts = [weight @ player.encoder_loss(vectors, rows) for player, weight in self.terms]
        self.encoder_optimiser.zero_grad()
        torch.stack(parts).sum().backward(inputs=self.encoder_weights)
        clip_each_model(self.encoder_weights, len(self.stack), GRADIENT_LIMIT)
        self.encoder_optimiser.step()

    def _step_heads(self, vectors: Tensor, rows: Tensor) -> Tensor:
        loss = self._head_loss(vectors, rows)
        self.head_optimiser.zero_grad()
        loss.sum().backward()
        self.head_optimiser.step()
        return loss.detach()

    def frozen(self, model: int) -> Fitted:
        ratio = float(self.last_loss[model])
        if not ratio < DIVERGED_LOSS_RATIO:
            raise DivergedError(
                f"Training diverged: the heads' loss ended at {ratio:.3g} times that of a blind "
                "guess. Try a lower learning_rate or a weaker adversary."
            )
        adversaries: dict[str, Scorer] = {}
        for adversary in self.adversaries:
            adversaries |= adversary.scorers(model)
        release = self.games[model].channel or unchanged
        return Fitted(release, self.encoder.frozen(model), adversaries)
