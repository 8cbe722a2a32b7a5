"""Measures how much each column of a table reveals of a secret, with small random forests."""

import numpy as np

from veilbench.core.inputs import Table
from veilbench.core.record import ColumnEffect
from veilbench.core.target import Target
from veilbench.models.boosting import class_probabilities
from veilbench.stats.arrays import Floats, Ints, number_by_appearance
from veilbench.stats.preprocessing import RankTransform
from veilbench.stats.rng import stream

MAX_ROWS, MAX_CLASSES, TREES = 10_000, 100, 40
# The rows in a leaf, as a multiple of the square root of all rows. A forest on one column needs
# larger leaves than one on many.
LEAF_ALONE, LEAF_TOGETHER = 1.0, 0.2


def feature_importance(
    table: Table, secret: Target, rows: Ints, unit: Ints, seed: int
) -> list[ColumnEffect]:
    """Returns each column's effect, the largest first.

    A column is tested alone, which finds one that repeats another, and by permutation among all
    columns, which finds one that leaks only with another. Each half of `rows` trains the forests
    that are tested on the other half.
    """
    from sklearn.ensemble import RandomForestClassifier

    commonest = np.argsort(-np.bincount(secret.values[rows]), kind="stable")[:MAX_CLASSES]
    rows = rows[np.isin(secret.values[rows], commonest)][:MAX_ROWS]
    answers, rng = number_by_appearance(secret.values[rows]), stream("blaming", seed)
    values = RankTransform.fit(table.values[rows])(table.values[rows])
    first = rng.permutation(unit.max() + 1)[unit[rows]] % 2 == 0
    sources, classes = np.array(table.sources), int(answers.max()) + 1
    columns = {name: np.flatnonzero(sources == name) for name in dict.fromkeys(table.sources)}

    def effects(train: Ints, test: Ints) -> Floats:
        """Returns columns × 2: the score of the column alone, and its permutation importance."""

        def forest(own: Floats, leaf: float) -> RandomForestClassifier:
            leaf_rows = max(round(leaf * len(train) ** 0.5 / classes**0.5 * 2**0.5), 1)
            model = RandomForestClassifier(
                TREES, min_samples_leaf=leaf_rows, max_features=0.5, random_state=seed % 2**32
            )
            return model.fit(own[train], answers[train])

        def share(model: RandomForestClassifier, own: Floats) -> float:
            scores = np.log(class_probabilities(model, classes, own) + 1e-6)
            return (secret.score(scores, answers[test]).value - chance) / (1 - chance)

        log_prior = np.tile(
            np.log(np.bincount(answers[train], minlength=classes) + 0.5), (len(test), 1)
        )
        chance = secret.score(log_prior, answers[test]).value
        whole = forest(values, LEAF_TOGETHER)
        intact, found = share(whole, values[test]), []
        for own in columns.values():
            shuffled = values[test]
            shuffled[:, own] = rng.permutation(shuffled[:, own])
            alone = share(forest(values[:, own], LEAF_ALONE), values[test][:, own])
            found.append((alone, intact - share(whole, shuffled)))
        return np.nan_to_num(found)

    halves = np.flatnonzero(first), np.flatnonzero(~first)
    mean = ((effects(*halves) + effects(*halves[::-1])) / 2).clip(0, 1).round(4).tolist()
    found = (
        ColumnEffect(column=name, effect=max(alone, together), alone=alone, together=together)
        for name, (alone, together) in zip(columns, mean, strict=True)
    )
    return sorted(found, key=lambda each: -each.effect)
