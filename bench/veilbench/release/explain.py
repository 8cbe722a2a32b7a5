"""Finds where a leak lies: in which columns (`--explain`), and in which rows (`--risks`)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.core.inputs import Table
from veilbench.core.progress import Stages
from veilbench.core.record import ColumnEffect, Estimate, Left, Record
from veilbench.core.splits import make_splits, units
from veilbench.evaluation.feature_importance import feature_importance
from veilbench.report.audit_verdict import leaks
from veilbench.report.columns import MOST_EXPLAINED

# How many of the columns that leak most are dropped at each step.
DROP_COUNTS = (0, 1, 2, 3, 5, 8, 16, 32, 64, 128)

AuditFirstFold = Callable[[Dataset], Record]


def check_explainable(dataset: Dataset) -> Table:
    """Returns the dataset's table, or raises if `--explain` cannot rank its columns."""
    if not isinstance(table := dataset.inputs, Table):
        raise InputError("--explain ranks the columns of a table, and cannot be used with --text.")
    if not dataset.labelled.secrets:
        raise InputError("--explain ranks columns by what they leak. Name a --secret.")
    if (count := len(set(table.sources))) > MOST_EXPLAINED:
        raise InputError(
            f"--explain takes up to {MOST_EXPLAINED} columns, not {count:,}. Name the --features, "
            "or give an embedding as one column of lists."
        )
    return table


def explain(
    dataset: Dataset, seed: int, audit: AuditFirstFold, stages: Stages
) -> tuple[dict[str, list[ColumnEffect]], dict[str, list[Left]]]:
    """For each secret, ranks the columns, and scores what is left as the worst are dropped.

    The test rows of the first fold score each step, and have no part in the ranking.
    """
    columns, dropping = {}, dict[str, list[Left]]()
    for secret in dataset.labelled.secrets:
        progress = stages(f"Finding the columns that leak {secret.name}")
        progress(0)
        data = dataset.about(secret, dataset.labelled.tasks)
        table, split = check_explainable(data), make_splits(data, seed)[0]
        rows = np.concatenate([split.known, split.validation])
        columns[secret.name] = feature_importance(table, data.secrets[0], rows, units(data), seed)
        steps = dropping[secret.name] = []
        for step in _drop_steps(data, table, columns[secret.name], audit):
            steps.append(step)
            progress(len(steps) / len(DROP_COUNTS))
        progress(1)
    return columns, dropping


def _drop_steps(
    dataset: Dataset, table: Table, ranked: Sequence[ColumnEffect], audit: AuditFirstFold
) -> Iterator[Left]:
    """Drops more and more of the ranked columns, until no leak is found.

    Each step trains new attackers, because the remaining columns may carry the same information.
    """
    name = dataset.secrets[0].name
    for count in sorted({min(each, len(ranked) - 1) for each in DROP_COUNTS}):
        left = table.only({each.column for each in ranked[count:]})
        found = audit(replace(dataset, inputs=left))
        if found.status != "ok":
            raise InputError(f"--explain failed without {count} columns. {found.error}")
        yield Left(
            dropped=count,
            leak=_estimate(found.leakage[name]),
            leaks=leaks(found, name),
            utility={task: _estimate(score) for task, score in found.utility.items()},
        )
        if count and not leaks(found, name):
            return


def _estimate(score: Estimate) -> Estimate:
    return Estimate(value=score.value, low=score.low, high=score.high)
