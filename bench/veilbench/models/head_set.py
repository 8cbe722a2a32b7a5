"""Builds the allies and the networks that defenses declare, and trains them for a whole stack."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from veilbench.core.encoder import Sample
from veilbench.core.errors import InputError, unknown
from veilbench.core.release import Scorer
from veilbench.core.target import Target
from veilbench.models.batch import Batch
from veilbench.models.heads import (
    ClassifierHead,
    EncoderStep,
    MlpHead,
    ModuleHead,
    TrainedHead,
    VectorDecoderHead,
)
from veilbench.models.networks import Network, PredictsTasks
from veilbench.models.sequences import SequenceDecoder
from veilbench.models.stack import Stack
from veilbench.models.torch_defense import Classifier, Decoder, Head, TrainingPlan


class HeadSet:
    """Every network of a stack apart from its encoders.

    `declared` holds what the method `networks` of each model's defense returned.
    """

    def __init__(
        self,
        stack: Stack,
        samples: Sequence[Sample],
        plan: TrainingPlan,
        encoder: Network,
        declared: Sequence[Mapping[str, Any]],
    ) -> None:
        self.stack, self.samples, self.plan, self.encoder = stack, samples, plan, encoder
        self.allies = self._make_allies()
        self.heads: list[TrainedHead] = [*self.allies]
        # Each model's `batch.networks`, and the weights among them that train with the encoder.
        self.networks: list[dict[str, Any]] = [{} for _ in samples]
        self.joint_weights: list[Tensor] = []
        for name, network, models in _grouped(declared):
            self._add(name, network, models)
        self._places = [torch.tensor(head.models, device=stack.device) for head in self.heads]

    def _make_allies(self) -> list[ClassifierHead]:
        layers, models = self.plan.ally_layers, list(range(len(self.stack)))
        if layers is None or isinstance(self.encoder, PredictsTasks):
            return []
        per_model = [sample.needed("tasks") for sample in self.samples]
        return [
            ClassifierHead(self.stack, models, self.encoder.size, layers, copies, self.plan)
            for copies in zip(*per_model, strict=True)
        ]

    def _add(self, name: str, network: Any, models: list[int]) -> None:
        if isinstance(network, nn.Module):
            self.networks[models[0]][name] = network.to(self.stack.device)
            self.joint_weights += [each for each in network.parameters() if each.requires_grad]
            return
        for head in self._make_heads(network, models):
            self.heads.append(head)
            for model in head.models:
                self.networks[model][name] = head.network(model)

    def _make_heads(
        self, network: Classifier | Decoder | Head, models: list[int]
    ) -> Sequence[TrainedHead]:
        stack, size, plan = self.stack, self.encoder.size, self.plan
        if isinstance(network, Head):
            return [ModuleHead(stack, models[0], network, plan, shows_divergence=False)]
        if isinstance(network, Classifier):
            targets = [_target_named(network.target, sample) for sample in self.samples]
            return [ClassifierHead(stack, models, size, network.layers, targets, plan)]
        wanted = self.encoder.to_rebuild()
        if isinstance(wanted, Tensor):
            return [VectorDecoderHead(stack, models, size, network.layers, wanted, plan)]
        heads = []
        for model in models:
            rng = stack.rngs[model]
            decoder = SequenceDecoder(wanted[model], size, network, rng, stack.device)
            head = Head(decoder, lambda module, z, batch: module.loss(z, batch))
            heads.append(ModuleHead(stack, model, head, plan, shows_divergence=True))
        return heads

    def start_step(self, step: EncoderStep) -> None:
        """Takes the representations that the defenses' losses are about to get."""
        for head in self.heads:
            if isinstance(head, MlpHead):
                head.start_step(step)

    def task_loss(self, vectors: Tensor, rows: Tensor) -> Tensor | None:
        """Returns each model's mean loss on the tasks, or None if they are not learned."""
        if self.plan.ally_layers is None:
            return None
        if isinstance(self.encoder, PredictsTasks):
            return self.encoder.task_loss(vectors, rows)
        return torch.stack([ally.loss_with_gradient(vectors, rows) for ally in self.allies]).mean(0)

    def loss(self, vectors: Tensor, rows: Tensor, batches: Sequence[Batch]) -> Tensor:
        """Returns each model's sum of the losses that show whether it has diverged."""
        total = vectors.new_zeros(len(vectors))
        for head, places in zip(self.heads, self._places, strict=True):
            if head.shows_divergence:
                total.index_add_(0, places, head.loss(vectors, rows, batches))
        return total

    def learn(self, vectors: Tensor, rows: Tensor, batches: Sequence[Batch]) -> Tensor:
        """Trains every head on a batch, and returns what `loss` would while they learn."""
        total = vectors.new_zeros(len(vectors))
        for head, places in zip(self.heads, self._places, strict=True):
            loss = head.learn(vectors, rows, batches)
            if head.shows_divergence:
                total.index_add_(0, places, loss)
        return total

    def frozen_allies(self, model: int) -> dict[str, Scorer]:
        """Returns one model's allies, by the names of their tasks."""
        return _scorers(self.allies, model)

    def frozen_adversaries(self, model: int) -> dict[str, Scorer]:
        """Returns one model's classifiers of secrets, by the names of those."""
        classifiers = (head for head in self.heads if isinstance(head, ClassifierHead))
        return _scorers((head for head in classifiers if head.target.is_secret), model)


def _grouped(declared: Sequence[Mapping[str, Any]]) -> list[tuple[str, Any, list[int]]]:
    """Returns each distinct declaration with its name, and the models that make it."""
    models: defaultdict[tuple[int, str, Any], list[int]] = defaultdict(list)
    for model, own in enumerate(declared):
        if not isinstance(own, Mapping):
            raise InputError("The method `networks` must return a dict from names to networks.")
        for place, (name, network) in enumerate(own.items()):
            if not isinstance(network, Classifier | Decoder | Head | nn.Module):
                raise InputError(
                    f"The network {name!r} must be an nn.Module, a Head, a Classifier or a "
                    f"Decoder, not {type(network).__name__}."
                )
            models[place, name, network].append(model)
    # Each model must draw its weights in the order of its own declarations.
    in_order = sorted(models, key=lambda key: key[0])
    return [(name, network, models[place, name, network]) for place, name, network in in_order]


def _target_named(name: str, sample: Sample) -> Target:
    targets = {each.name: each for each in sample.tasks + sample.secrets}
    if not isinstance(name, str):
        raise InputError("A Classifier takes the name of its target, as in secret.name.")
    if name not in targets:
        raise unknown("task or secret", name, targets)
    return targets[name]


def _scorers(heads: Iterable[ClassifierHead], model: int) -> dict[str, Scorer]:
    scorers: dict[str, Scorer] = {}
    for head in heads:
        if model in head.models:
            scorers |= head.scorers(model)
    return scorers
