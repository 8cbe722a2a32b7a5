"""A dataset: inputs, the labels to keep, the labels to hide, and the person behind each row."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from veilbench.bench.arrays import Floats, Ints


class Inputs(Protocol):
    """Rows of one kind. Encoders know the kinds; the protocol only picks rows."""

    kind: ClassVar[str]

    def __len__(self) -> int: ...

    def take(self, rows: Ints) -> Self:
        """A copy of these rows that keeps no reference to the others."""

    def content(self) -> bytes:
        """Everything that can affect a result, for hashing."""


@dataclass(frozen=True)
class Table:
    kind: ClassVar[str] = "table"

    values: Floats
    columns: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Ints) -> Self:
        return replace(self, values=self.values[rows])

    def content(self) -> bytes:
        return repr((self.values.shape, self.columns)).encode() + self.values.tobytes()


def table_values(inputs: Inputs) -> Floats:
    if not isinstance(inputs, Table):
        raise TypeError(f"Expected a table, not {inputs.kind}.")
    return inputs.values


@dataclass(frozen=True)
class Labels:
    """One task or secret.

    `values` holds a class number per row or, for a set, a row of 0 and 1 with a column per
    entity. `unseen` labels are scored but never shown to the defense.
    """

    name: str
    values: Ints
    classes: int
    kind: Literal["class", "identity", "set"] = "class"
    unseen: bool = False
    # A teacher's probabilities, for a network to learn in place of the noisier `values`.
    soft: Floats | None = None

    def take(self, rows: Ints) -> Self:
        soft = None if self.soft is None else self.soft[rows]
        return replace(self, values=self.values[rows], soft=soft)

    def questions(self) -> list["Labels"]:
        """The labels as one-answer questions: a set becomes a yes or no for each entity."""
        if self.kind != "set":
            return [self]
        return [
            Labels(f"{self.name}[{entity}]", self.values[:, entity], 2, unseen=self.unseen)
            for entity in range(self.classes)
        ]

    def metric(self, secret: bool) -> str:
        """The name of its headline metric."""
        if self.kind == "identity":
            return "map@5"
        return "auc" if secret or self.kind == "set" or self.classes == 2 else "accuracy"

    def indicators(self) -> Floats:
        """A row of 0 and 1 per row, with a column per class or entity."""
        if self.kind == "set":
            return self.values.astype(np.float32)
        return np.asarray(self.values[:, None] == np.arange(self.classes), np.float32)


def number_by_appearance(names: ArrayLike) -> Ints:
    """Codes 0, 1, ... that do not depend on how the names are spelled."""
    _, first, codes = np.unique(np.asarray(names), return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def class_frequencies(values: Ints, classes: int) -> Floats:
    """Smoothed, so that a class absent from these rows is unlikely and not impossible."""
    counts = np.bincount(values, minlength=classes) + 0.5
    return np.asarray(counts / counts.sum())


@dataclass(frozen=True)
class Dataset:
    name: str
    inputs: Inputs
    tasks: tuple[Labels, ...]
    secrets: tuple[Labels, ...]
    person: Ints
    simulated: bool = False
    # Rows with equal numbers stay in one part of a split: identical texts, say.
    together: Ints | None = None
    # Something public about each row, which every model and baseline is given.
    context: Labels | None = None
    # How it was loaded, how its labels were made, and the rows left out for each reason.
    settings: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    dropped: Mapping[str, int] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def people(self) -> int:
        return len(np.unique(self.person))

    def sha256(self) -> str:
        digest = hashlib.sha256(self.inputs.content())
        digest.update(self.person.astype("<i8").tobytes())
        for group in (self.tasks, self.secrets):
            digest.update(repr([(t.name, t.kind, t.classes, t.unseen) for t in group]).encode())
            for labels in group:
                digest.update(labels.values.astype("<i8").tobytes())
        if self.together is not None:
            digest.update(b"together" + self.together.astype("<i8").tobytes())
        if self.context:
            digest.update(b"context" + self.context.values.astype("<i8").tobytes())
        return digest.hexdigest()
