"""What `bench check` finds in a described table, short of scoring it."""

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
from veilbench.datasets.described import Described, built_in_tables, is_description, users_table
from veilbench.io.roles import AssignedTable
from veilbench.runner import catalog
from veilbench.runner.resolve import check_keys, settings_for, valid_keys
from veilbench.stats.arrays import Floats, Ints, to_float32
from veilbench.stats.rng import stream

MOST_SHOWN_CLASSES = 6
MOST_TRIED_ROWS, MOST_LEAVES, LEAST_LEAF_ROWS = 10_000, 64, 5
# A column gives a label away if, in this share of the rows, it tells it this surely.
LEAST_TOLD_SHARE, SURELY = 0.25, 0.98
# Of the rows outside the commonest class.
LEAST_OTHERS_TOLD = 0.1


@dataclass(frozen=True)
class Examined:
    facts: list[str]
    warnings: list[str]
    # For each check, what is wrong, or None.
    results: dict[str, str | None]


def described(name: str, settings: Mapping[str, str]) -> Described | None:
    """A user's description or a built-in one. None for the name of anything else."""
    if name in (*catalog.defenses(), *catalog.attackers()):
        return None
    cls = users_table(Path(name)) if is_description(name) else built_in_tables().get(name)
    if cls is None:
        return None
    check_keys(settings, valid_keys({"dataset": cls}))
    return cls.configured(settings_for(settings, "dataset", cls))


def examine(loader: Described) -> Examined:
    """A table that cannot be read raises, as it would in a run."""
    assigned = loader.assigned()
    dataset = assigned.dataset
    failure = attempt(lambda: _check_splits(dataset))
    return Examined(
        list(_facts(assigned)),
        [*(each.text for each in dataset.warnings), *_giveaways(assigned)],
        {"can be read": None, "can be split into five folds": failure.reason if failure else None},
    )


def _check_splits(dataset: Dataset) -> None:
    for part in by_split_rule(dataset):
        check_scorable(part)


def _facts(assigned: AssignedTable) -> Iterator[str]:
    dataset, width = assigned.dataset, sum(each.width for each in assigned.features)
    yield (
        f"{dataset.name}: {len(dataset):,} rows, {dataset.people:,} people, "
        f"{count(len(assigned.features), 'feature')} ({count(width, 'number')} a row)"
    )
    for reason, rows in dataset.dropped.items():
        yield f"Dropped {count(rows, 'row')}: {reason}."
    for goal in (*dataset.tasks, *dataset.secrets):
        yield f"{'Secret' if goal.is_secret else 'Task'} {goal.name}: {_classes(goal)}."
    yield from dataset.notes


def _classes(goal: Target) -> str:
    if isinstance(goal, Identity):
        return f"which of {goal.classes:,} people a row is from"
    shares, names = np.bincount(goal.values) / len(goal.values), getattr(goal, "class_names", ())
    shown = [
        f"{shares[each]:.0%} {names[each] if names else ''}".strip()
        for each in np.argsort(-shares, kind="stable")[:MOST_SHOWN_CLASSES]
    ]
    more = ", ..." * (len(shares) > len(shown))
    return f"{len(shares):,} class{'es' * (len(shares) > 1)} ({', '.join(shown)}{more})"


def _giveaways(assigned: AssignedTable) -> Iterator[str]:
    dataset, end = assigned.dataset, 0
    goals = [each for each in (*dataset.tasks, *dataset.secrets) if not isinstance(each, Identity)]
    rows = stream("giveaways").permutation(len(dataset))[:MOST_TRIED_ROWS]
    if assigned.table is None or len(rows) < 4 * LEAST_LEAF_ROWS:
        return
    values = assigned.table.values[assigned.rows[rows]]
    for feature in assigned.features:
        own = values[:, end : (end := end + feature.width)]
        for goal in goals if feature.kind != "vector" else ():
            if (share := _told_share(own, goal.values[rows])) >= LEAST_TOLD_SHARE:
                yield (
                    f"{feature.column} alone gives {goal.name} away in {share:.0%} of rows. If it "
                    "is made from that label, or would not be shared, leave it out."
                )


def _told_share(values: Floats, answers: Ints) -> float:
    """Learned on half the rows and tried on the rest, so that luck and ids tell nothing."""
    from sklearn.tree import DecisionTreeClassifier

    values, half = to_float32(values), len(values) // 2
    tree = DecisionTreeClassifier(
        max_leaf_nodes=MOST_LEAVES, min_samples_leaf=LEAST_LEAF_ROWS, random_state=0
    )
    odds = tree.fit(values[:half], answers[:half]).predict_proba(values[half:])
    sure = odds.max(axis=1) >= SURELY
    guesses, truth = tree.classes_[odds.argmax(axis=1)][sure], answers[half:][sure]
    if not sure.any() or np.mean(guesses == truth) < SURELY:
        return 0
    # Being sure of a class that nearly everyone is in takes no help from the column.
    commonest = np.bincount(answers).argmax()
    others_told = np.sum((guesses == truth) & (truth != commonest))
    is_telling = others_told > LEAST_OTHERS_TOLD * np.sum(answers[half:] != commonest)
    return float(sure.mean()) if is_telling else 0
