"""What saves time must lose no leak."""

from dataclasses import replace

import numpy as np
import pytest
from builders import cell, score, toy

from veilbench import Attacker, Defense
from veilbench.contest.question import _sample
from veilbench.data.dataset import Dataset, Table
from veilbench.goals.attribute import Attribute
from veilbench.numerics.scores import auc
from veilbench.protocol.study import Study


def dataset(values, secret):
    secrets = (Attribute.of("secret", secret.astype(np.int64)),)
    return Dataset("made", Table(values * 1.0), (), secrets, np.arange(len(secret)))


def few_values(rows=6000):
    rng = np.random.default_rng(0)
    value = rng.integers(16, size=rows)
    chances = rng.uniform(0.1, 0.9, 16)[value]
    return dataset(rng.normal(size=(16, 3))[value], rng.random(rows) < chances), chances


@pytest.mark.parametrize("attack", ["all", "mlp", "trees"])
def test_few_values_are_counted_and_that_is_the_best_possible(attack):
    data, chances = few_values()
    test = Study(data, cell()).splits[0].test
    best = auc(np.c_[0 * chances, chances][test], data.secrets[0].values[test]).value
    leak = score(data, attack=attack).leakage["secret"]
    assert leak.value == pytest.approx(best, abs=0.01)
    assert set(leak.by_attack) >= {each.name for each in cell(attack=attack).attackers}
    assert attack == "all" or "counts" in leak.chosen[0]


def test_a_linear_attacker_stays_linear_and_a_users_attacker_is_still_fitted():
    class Product(Attacker):
        name = "product"

        def fit(self, lesson):
            return lambda values: np.c_[values[:, 0] * values[:, 1], np.zeros(len(values))]

    signs = np.random.default_rng(0).choice([-1, 1], (3000, 2))
    own = cell(attack="linear,knn")
    own = replace(own, attackers=(*own.attackers, Product()))
    found = Study(dataset(signs, signs.prod(axis=1) < 0), own).undefended.leakage["secret"].by_model
    assert (found["linear"] < 0.8, found["knn"], found["product"]) == (True, 1, 1)


def test_the_sign_of_a_zero_is_counted():
    secret = np.random.default_rng(0).random(1000) < 0.5
    data = dataset(np.where(secret, 0.0, -0.0)[:, None], secret)
    assert score(data, attack="all").leakage["secret"].value == 1


def test_counts_come_from_the_held_out_rows_when_a_defense_turns_its_own_around():
    class Turns(Defense):
        name = "turns"

        def fit(self, rows):
            own = rows.values[:, 0]
            return lambda v, rng: 1.0 * ((v[:, 1] > 1) ^ np.isin(v[:, 0], own))[:, None]

    leak = score(toy(), Turns(), "mlp").leakage["secret"]
    assert (leak.value > 0.78, leak.chosen) == (True, ["mlp (counts, held-out rows)"])


def test_a_small_sample_keeps_enough_of_a_rare_class():
    answers = (np.arange(50_000) % 100 == 0).astype(int)
    assert np.bincount(answers[_sample(answers, 4000, 2)]).tolist() == [3960, 500]


def test_a_view_that_tells_nothing_on_a_small_sample_is_tried_on_a_large_one():
    sizes = []

    class Slow(Attacker):
        name, is_slow, views = "slow", True, ("ranks", "whitened")

        def fit(self, lesson):
            sizes.append((len(lesson.values), lesson.effort < 1))
            return lambda values: np.c_[np.zeros(len(values)), values[:, 0]]

    def rough_sizes(gap):
        rng = np.random.default_rng(0)
        secret = rng.integers(2, size=20_000)
        data = dataset(rng.normal(size=(20_000, 2)) + gap * secret[:, None], secret)
        sizes.clear()
        assert Study(data, replace(cell(), attackers=(Slow(),))).undefended.leakage
        return {rows for rows, is_rough in sizes if is_rough}

    assert (rough_sizes(gap=1), rough_sizes(gap=0)) == ({4000}, {4000, 14_000})
