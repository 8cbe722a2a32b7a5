"""What the loss of a `TorchDefense` is given beside the representation.

Each tensor is selected when it is first used, since most losses use few of them. PyTorch is
imported inside the methods, so that a defense can name these types without waiting for it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class TargetTensors:
    """One task or secret on all the rows that a model trains on."""

    name: str
    kind: str
    classes: int
    values: "Tensor"
    frequencies: "Tensor"
    chance_losses: "Tensor"


class Labels:
    """One task or secret on the rows of a batch.

    With a `kind` of "class" or "identity", each row has one of `classes` classes. With "set", each
    row has any number of `classes` members. `frequencies` holds the share of the training rows that
    have each class or member.
    """

    def __init__(self, column: TargetTensors, rows: "Tensor") -> None:
        self.name, self.kind, self.classes = column.name, column.kind, column.classes
        self.frequencies = column.frequencies
        self._column, self._rows = column, rows

    @cached_property
    def values(self) -> "Tensor":
        """Each row's class. For a set, 0 and 1 as rows × members."""
        return self._column.values.index_select(0, self._rows)

    @cached_property
    def indicators(self) -> "Tensor":
        """Floats that are 0 or 1, as rows × classes."""
        from torch.nn import functional

        if self.kind == "set":
            return self.values.float()
        return functional.one_hot(self.values, self.classes).float()

    @property
    def chance_loss(self) -> float:
        """The cross-entropy of guessing the `frequencies` for every row."""
        return self._column.chance_losses.index_select(0, self._rows).sum().item() / len(self._rows)

    def cross_entropy(self, logits: "Tensor", answers: "Tensor | None" = None) -> "Tensor":
        """Returns the mean loss of logits, given as rows × classes, against these labels.

        `answers` replaces the labels with probabilities in the shape of the logits.
        """
        from torch.nn import functional

        if self.kind == "set":
            answers = self.indicators if answers is None else answers
            return functional.binary_cross_entropy_with_logits(logits, answers)
        return functional.cross_entropy(logits, self.values if answers is None else answers)


@dataclass(frozen=True)
class BatchSource:
    """All the rows that one model trains on, and its networks."""

    tasks: list[TargetTensors]
    secrets: list[TargetTensors]
    person: "Tensor"
    networks: Mapping[str, Any]
    # Maps row numbers to what the encoder reads, and that to representations.
    inputs: Callable[["Tensor"], Any]
    encode: Callable[[Any], "Tensor"]


class Batch:
    """The labels and inputs of the rows of `z`, as tensors on its device.

    Attributes:
        rows: The number of each row among those that the model trains on.
        networks: What the defense declared in its method `networks`, by name.
    """

    def __init__(self, source: BatchSource, rows: "Tensor") -> None:
        self._source = source
        self.rows = rows
        self.networks = source.networks

    @cached_property
    def tasks(self) -> list[Labels]:
        """The tasks that the defense is told of."""
        return [Labels(column, self.rows) for column in self._source.tasks]

    @cached_property
    def secrets(self) -> list[Labels]:
        """The secrets that the defense is told of."""
        return [Labels(column, self.rows) for column in self._source.secrets]

    @cached_property
    def person(self) -> "Tensor":
        """A number for each row, which is equal for the rows of one person."""
        return self._source.person.index_select(0, self.rows)

    @cached_property
    def inputs(self) -> Any:
        """What the encoder reads: a tensor for vectors, and a `PaddedBatch` for sequences."""
        return self._source.inputs(self.rows)

    def encode(self, inputs: Any) -> "Tensor":
        """Encodes inputs in the form of `inputs`, such as an augmented copy, with gradients."""
        return self._source.encode(inputs)
