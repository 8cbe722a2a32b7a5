"""From a file to the rows that `bench protect` fits and audits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.defense import Defense
from veilbench.core.errors import InputError
from veilbench.core.inputs import number_copies
from veilbench.core.progress import Stages
from veilbench.core.retrieval import Neighbours
from veilbench.io import cells
from veilbench.io.features import Feature, encode_features
from veilbench.io.formats import Source
from veilbench.io.frame import Column, Frame
from veilbench.io.roles import AssignedTable, Roles, assign_roles
from veilbench.models.device import choose_device
from veilbench.release.text_embedding import PREFIX, TextEmbedding
from veilbench.stats.arrays import number_by_appearance


def prepared(
    source: Source, roles: Roles, encoder: str | None, device: str, stages: Stages
) -> tuple[Frame, AssignedTable, TextEmbedding | None]:
    """A text is embedded first, and its vectors are then a column like any other."""
    if roles.text and not (encoder or "").startswith(PREFIX):
        raise InputError(
            "A defense acts on vectors. Beside --text, name the model that makes them, as in "
            "--encoder hf:sentence-transformers/all-MiniLM-L6-v2."
        )
    stages(f"Reading {source.name}")(0)
    frame = source.read(roles.named)
    if roles.recover and (hidden := frame.find(roles.recover)) in map(frame.find, roles.kept):
        raise InputError(
            f"{hidden.name} must not be read back, and --keep would write it as it is."
        )
    if not (roles.text and encoder):
        return frame, assign_roles(frame, roles, "release"), None
    text = TextEmbedding.of((column := frame.find(roles.text)).name, encoder)
    frame = text.added_to(frame, choose_device(device), stages("Embedding the texts"))
    features = [text.feature, *(roles.features or ())]
    assigned = assign_roles(frame, replace(roles, text=None, features=features), "release")
    data, texts = assigned.dataset, cells.texts(column.take(assigned.rows))
    together = number_copies(texts) if data.together is None else data.together
    notes = (*data.notes, f"{column.name} is embedded by {encoder}.")
    return frame, replace(assigned, dataset=replace(data, together=together, notes=notes)), text


def with_public_categories(
    frame: Frame, assigned: AssignedTable, defense: Defense
) -> AssignedTable:
    """Encodes the columns of text again, if the defense says which values may name columns.

    All other values then share one column, so that the width says nothing of any one value.
    """
    person, columns = assigned.every_row.person, len(assigned.features)

    def public(feature: Feature) -> Feature:
        if feature.kind != "category":
            return feature
        values = cells.ids(frame.find(feature.column))
        if (chosen := defense.public_categories(feature.column, values, person, columns)) is None:
            return feature
        keys = [*dict.fromkeys(filter(None, map(cells.label_key, chosen)))]
        return replace(feature, width=len(keys) + 1, categories=tuple(sorted(keys)))

    if (features := tuple(map(public, assigned.features))) == assigned.features:
        return assigned
    table = encode_features(frame, features)
    return replace(
        assigned,
        features=features,
        table=table,
        dataset=replace(assigned.dataset, inputs=table.take(assigned.rows)),
        every_row=replace(assigned.every_row, inputs=table),
    )


def for_trial(assigned: AssignedTable, kept: Sequence[Column]) -> Dataset:
    """With no task, the release is judged by its neighbours. Kept columns help to link it."""
    data = assigned.dataset
    copied = None
    if kept:
        written = zip(*(cells.texts(column.take(assigned.rows)) for column in kept), strict=True)
        copied = number_by_appearance(np.array([*map(repr, written)], object))
    return replace(data, tasks=data.tasks or (Neighbours.of_rows(len(data)),), copied=copied)
