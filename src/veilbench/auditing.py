"""A user's own rows, through the same protocol as any dataset."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from veilbench.bench.data.dataset import Dataset, Table
from veilbench.bench.progress import Stages, quietly
from veilbench.bench.protocol.cautions import NOTHING_TO_DEFEND
from veilbench.bench.protocol.splits import FOLDS
from veilbench.bench.records.record import Record
from veilbench.bench.sweep.single import run_one
from veilbench.planning import Request

# A large table's test fold is large too, so fewer folds give as narrow an interval.
VALUES_PER_AUDIT = 12_000_000
# What a text is taken to weigh, in values.
TEXT_VALUES = 384


def folds_for(dataset: Dataset) -> int:
    width = dataset.inputs.values.shape[1] if isinstance(dataset.inputs, Table) else TEXT_VALUES
    return int(np.clip(VALUES_PER_AUDIT // (len(dataset) * width), 1, FOLDS))


def audit_dataset(
    dataset: Dataset,
    attacks: Sequence[str],
    encoder: str | None = None,
    folds: int | None = None,
    seed: int = 0,
    device: str = "auto",
    stages: Stages = quietly,
    command: str = "",
) -> Record:
    kind = dataset.inputs.kind
    encoder = encoder or ("words" if kind == "text" else None)
    folds = folds_for(dataset) if folds is None else folds
    cell = Request("none", attacks, None, encoder, {}, folds, seed, kind).cell()
    record = run_one(replace(cell, command=command), dataset, device, stages)
    record.warnings = [each for each in record.warnings if NOTHING_TO_DEFEND not in each]
    return record
