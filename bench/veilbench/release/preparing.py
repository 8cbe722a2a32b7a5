"""Builds the datasets that `bench protect` fits and audits: from its input, and from its output."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from veilbench.core.bags import cut_into_bags
from veilbench.core.dataset import Dataset
from veilbench.core.defense import Defense
from veilbench.core.errors import InputError
from veilbench.core.inputs import Table, number_copies
from veilbench.core.progress import Stages
from veilbench.core.record import SideChannelKind
from veilbench.core.retrieval import Neighbours
from veilbench.core.spec import FOLDS
from veilbench.core.warnings import WarningKind
from veilbench.datasets.tables.features import Feature, encode_features
from veilbench.datasets.tables.groups import exact_cells
from veilbench.datasets.tables.recipient_view import (
    SharedFile,
    encode_side_channel,
    secrets_in_order,
    side_columns,
)
from veilbench.datasets.tables.roles import AssignedTable, Roles, assign_roles
from veilbench.io import cells
from veilbench.io.dataframe import Column, Frame
from veilbench.models.device import choose_device
from veilbench.release.fitting import released_values
from veilbench.release.singling_out import WrittenRows
from veilbench.release.sources import RowSource
from veilbench.release.text_embedding import PREFIX, TextEmbedding
from veilbench.stats.arrays import Ints, number_by_appearance, shuffle_groups
from veilbench.stats.rng import stream

SEPARATE_CHANNELS = (SideChannelKind.PERSON_ID, SideChannelKind.ROW_INDEX)


def read_features(
    source: RowSource, roles: Roles, encoder: str | None, device: str, stages: Stages
) -> tuple[Frame, AssignedTable, TextEmbedding | None]:
    """Reads a file and assigns its columns their roles. A text becomes a column of vectors."""
    if roles.text and not (encoder or "").startswith(PREFIX):
        raise InputError(
            "A defense acts on vectors. Beside --text, name the model that makes them, as in "
            "--encoder hf:sentence-transformers/all-MiniLM-L6-v2."
        )
    stages(f"Reading {source.name}")(0)
    frame = source.read(roles.named)
    hidden = frame.find(roles.recover) if roles.recover else None
    if hidden is not None and hidden in frame.find_all(roles.kept):
        raise InputError(
            f"{hidden.name} must not be read back, and --keep would write it as it is."
        )
    if not (roles.text and encoder):
        return frame, assign_roles(frame, roles, "release"), None
    column = frame.find(roles.text)
    text = TextEmbedding.of(column.name, encoder)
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
        values = cells.category_keys(frame.find(feature.column))
        chosen = defense.public_categories(feature.column, values, person, columns)
        if chosen is None:
            return feature
        keys = {cells.label_key(each) for each in chosen} - {""}
        return replace(feature, width=len(keys) + 1, categories=tuple(sorted(keys)))

    features = tuple(map(public, assigned.features))
    if features == assigned.features:
        return assigned
    table = encode_features(frame, features)
    return replace(
        assigned,
        features=features,
        table=table,
        dataset=replace(assigned.dataset, inputs=table.take(assigned.rows)),
        every_row=replace(assigned.every_row, inputs=table),
    )


def trial_dataset(assigned: AssignedTable, kept: Sequence[Column]) -> Dataset:
    """Returns the dataset on which a defense is cross-validated.

    With no task, utility is the share of neighbours kept. The linkage attack sees the kept columns.
    """
    data = assigned.dataset
    copied = None
    if kept:
        written = zip(
            *(cells.exact_texts(column.take(assigned.rows)) for column in kept), strict=True
        )
        copied = number_by_appearance(np.array([*map(repr, written)], object))
    return replace(data, tasks=data.tasks or (Neighbours.of_rows(len(data)),), copied=copied)


def as_written(
    written: WrittenRows, assigned: AssignedTable, roles: Roles, has_order: bool
) -> SharedFile:
    """Returns the protected file as the attackers who receive it see it.

    Kept columns join the released values. A kept id or row index is attacked on its own.
    """
    frame, data, values = written.frame, assigned.dataset, written.released.values
    every_row, notes = assigned.every_row, []
    if written.release.per_bag and not data.split_rules[-1].keeps_people_whole:
        # The rows of one released bag balance each other, so knowing some of them would mislead an
        # attacker about the others. Each person is therefore released again, in a few bags.
        bags = _bags_for_folds(every_row, written.release.min_bag_rows)
        values = released_values(written.release, written.table, bags)
        data, every_row = (
            replace(data, together=bags[assigned.rows]),
            replace(every_row, together=bags),
        )
        notes.append(
            "For this audit, the release was applied to each person's rows in several bags."
        )
    kept, secret = frame.find_all(written.kept), frame.find_all(roles.secrets)
    groups = side_columns(frame, roles, [each for each in kept if each not in secret])
    separate = {kind: columns for kind, columns in groups.items() if kind in SEPARATE_CHANNELS}
    encoded = {
        kind: encode_side_channel(frame, columns, assigned, kind)
        for kind, columns in separate.items()
    }
    warnings = [each for each in data.warnings if each.kind == WarningKind.UNSURE_MATCH]
    attacked_separately = [each for columns in separate.values() for each in columns]
    joined = [each for each in kept if each not in attacked_separately]
    if joined:
        shared = encode_side_channel(frame, joined, assigned, SideChannelKind.OTHER_COLUMNS)
        values = np.hstack([values, shared.seen.values]) if shared.seen else values
        warnings += shared.warnings
    left_over = written.grouping.left_over if written.grouping else None
    shows: dict[str, Any] = {"shows_sizes": left_over is None, "shows_order": has_order}
    data = replace(
        data,
        inputs=Table(values[assigned.rows]),
        cells=exact_cells([*kept, *written.readable], len(frame))[assigned.rows],
        notes=(*notes, *(f"The attackers also see the kept column {e.name}." for e in kept)),
        warnings=tuple(warnings),
        **shows,
    )
    return SharedFile(
        data,
        replace(every_row, inputs=Table(values), **shows),
        {kind: shared.seen for kind, shared in encoded.items() if shared.seen},
        assigned.unscored,
        secrets_in_order(assigned) if has_order else (),
        left_over=left_over,
    )


def _bags_for_folds(data: Dataset, min_rows: int) -> Ints:
    """Cuts each person's rows into bags of one size, so that most people have one for each fold."""
    size = max(int(np.median(np.bincount(data.person))) // FOLDS, min_rows)
    unit = np.arange(len(data)) if data.together is None else data.together
    order = shuffle_groups(unit, stream("audited bags"))
    return cut_into_bags(data.person[order], size)[np.argsort(order)]
