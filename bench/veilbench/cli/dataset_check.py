"""Examines a described table for `bench check`, without running a defense or an attacker on it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.errors import attempt
from veilbench.core.formatting import count
from veilbench.core.secrets import Identity
from veilbench.core.splits import by_split_rule, check_scorable
from veilbench.core.target import Target
from veilbench.datasets.described import (
    DescribedTable,
    built_in_tables,
    is_description,
    users_table,
)
from veilbench.datasets.tables.roles import AssignedTable
from veilbench.runner import catalog
from veilbench.runner.resolve import check_keys, settings_for, valid_keys
from veilbench.stats.arrays import Floats, Ints, to_float32
from veilbench.stats.rng import stream

MAX_SHOWN_CLASSES = 6

# To find a feature that gives a label away, a small tree is fitted to each feature alone.
MAX_SAMPLED_ROWS = 10_000
MAX_LEAVES = 64
MIN_LEAF_ROWS = 5
# The tree must predict this share of the rows, with this confidence and accuracy.
MIN_REVEALED_SHARE = 0.25
MIN_CONFIDENCE = 0.98
# It must also predict more than this share of the rows outside the majority class.
MIN_MINORITY_SHARE = 0.1


@dataclass(frozen=True)
class DatasetCheck:
    """The lines that `bench check` prints for a table."""

    facts: list[str]
    warnings: list[str]
    # The problem that each check found, or None if it passed.
    results: dict[str, str | None]


def find_described_table(name: str, settings: Mapping[str, str]) -> DescribedTable | None:
    """Returns the loader of a user's or a built-in description, or None for any other name."""
    if name in (*catalog.defenses(), *catalog.attackers()):
        return None
    cls = users_table(Path(name)) if is_description(name) else built_in_tables().get(name)
    if cls is None:
        return None
    check_keys(settings, valid_keys({"dataset": cls}))
    return cls.configured(settings_for(settings, "dataset", cls))


def check_dataset(loader: DescribedTable) -> DatasetCheck:
    """Loads a table and checks it. A table that cannot be read raises an error, as in a run."""
    assigned = loader.assigned()
    dataset = assigned.dataset
    failure = attempt(lambda: _check_splits(dataset))
    return DatasetCheck(
        list(_facts(assigned)),
        [*(warning.text for warning in dataset.warnings), *_label_leakage_warnings(assigned)],
        {"can be read": None, "can be split into five folds": failure.reason if failure else None},
    )


def _check_splits(dataset: Dataset) -> None:
    for part in by_split_rule(dataset):
        check_scorable(part)


def _facts(assigned: AssignedTable) -> Iterator[str]:
    dataset = assigned.dataset
    width = sum(feature.width for feature in assigned.features)
    yield (
        f"{dataset.name}: {len(dataset):,} rows, {dataset.people:,} people, "
        f"{count(len(assigned.features), 'feature')} ({count(width, 'number')} a row)"
    )
    for reason, rows in dataset.dropped.items():
        yield f"Dropped {count(rows, 'row')}: {reason}."
    for target in (*dataset.tasks, *dataset.secrets):
        role = "a secret" if target.is_secret else "an unseen task" if target.unseen else "a task"
        yield f"{target.name} is {role}: {_describe_classes(target)}."
    yield from dataset.notes


def _describe_classes(target: Target) -> str:
    if isinstance(target, Identity):
        return f"which of {target.classes:,} people a row is from"
    shares = np.bincount(target.values[target.labelled]) / target.labelled.sum()
    names = getattr(target, "class_names", ())
    shown = [
        f"{shares[label]:.0%} {names[label] if names else ''}".strip()
        for label in np.argsort(-shares, kind="stable")[:MAX_SHOWN_CLASSES]
    ]
    if len(shares) > MAX_SHOWN_CLASSES:
        shown.append("...")
    noun = "classes" if len(shares) > 1 else "class"
    return f"{len(shares):,} {noun} ({', '.join(shown)})"


def _label_leakage_warnings(assigned: AssignedTable) -> Iterator[str]:
    """Warns of each feature that gives a task or a secret away without help from the others."""
    dataset = assigned.dataset.labelled
    targets = [
        each for each in (*dataset.tasks, *dataset.secrets) if not isinstance(each, Identity)
    ]
    rows = stream("giveaways").permutation(len(dataset))[:MAX_SAMPLED_ROWS]
    if assigned.table is None or len(rows) < 4 * MIN_LEAF_ROWS:
        return
    values = assigned.table.values[assigned.rows[rows]]
    start = 0
    for feature in assigned.features:
        block = values[:, start : start + feature.width]
        start += feature.width
        if feature.kind == "vector":
            continue
        for target in targets:
            share = _revealed_share(block, target.values[rows])
            if share >= MIN_REVEALED_SHARE:
                yield (
                    f"{feature.column} alone gives {target.name} away in {share:.0%} of rows. If "
                    "it is made from that label, or would not be shared, leave it out."
                )


def _revealed_share(values: Floats, labels: Ints) -> float:
    """Returns the share of rows whose label a tree predicts with near certainty from the values.

    The tree is fitted on half of the rows and tested on the rest, so that it cannot memorise ids.
    """
    from sklearn.tree import DecisionTreeClassifier

    values = to_float32(values)
    half = len(values) // 2
    tree = DecisionTreeClassifier(
        max_leaf_nodes=MAX_LEAVES, min_samples_leaf=MIN_LEAF_ROWS, random_state=0
    )
    probabilities = tree.fit(values[:half], labels[:half]).predict_proba(values[half:])
    is_confident = probabilities.max(axis=1) >= MIN_CONFIDENCE
    truth = labels[half:][is_confident]
    is_correct = tree.classes_[probabilities.argmax(axis=1)][is_confident] == truth
    if not is_confident.any() or np.mean(is_correct) < MIN_CONFIDENCE:
        return 0
    # If nearly everyone is in one class, the tree can be sure of it without using the feature.
    majority = np.bincount(labels).argmax()
    minority_revealed = np.sum(is_correct & (truth != majority))
    if minority_revealed <= MIN_MINORITY_SHARE * np.sum(labels[half:] != majority):
        return 0
    return float(is_confident.mean())
