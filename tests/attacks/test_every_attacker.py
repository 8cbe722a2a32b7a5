import numpy as np
import pytest
from builders import cell, lesson, rich_toy, score
from simulations.no_leaks import NO_LEAKS, trial
from simulations.self_test import CASES

from veilbench.runner.catalog import attackers
from veilbench.stats.metrics import map_at_5


@pytest.mark.slow
@pytest.mark.parametrize("name", attackers())
def test_each_finds_several_secrets_and_sets_of_entities(name):
    leakage = score(rich_toy(), "none", name).leakage
    assert list(leakage) == ["gender", "region", "entities", "age"]
    assert min(leak.value for leak in leakage.values()) > 0.85


@pytest.mark.slow
@pytest.mark.parametrize("name", attackers())
def test_each_handles_thousands_of_classes_some_never_seen(name):
    rng, classes = np.random.default_rng(0), 2000
    answers = np.concatenate(
        [np.tile(np.arange(classes - 10), 3), rng.integers(classes, size=1990)]
    )
    values = (
        rng.integers(10, size=(classes, 8))[answers]
        - 4.3
        + 0.03 * rng.normal(size=(len(answers), 8))
    )
    given = lesson(values / 3, answers, classes)
    (scorer,) = attackers()[name]().fit_many([given])
    assert map_at_5(scorer(given.validation), answers[len(given.values) :]).value > 0.3


@pytest.mark.parametrize("name", attackers())
def test_each_copes_with_a_single_class_and_constant_values(name):
    given = lesson(np.ones((40, 2)), np.zeros(40, int), 2)
    (scorer,) = attackers()[name]().fit_many([given])
    scores = scorer(given.validation)
    assert (scores[:, 0] > scores[:, 1]).all()


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_all_comes_near_the_best_possible_score(case):
    found, best = case.run(cell(attack="all"))
    assert best > 0.78
    assert found.value == pytest.approx(best, abs=0.025)


@pytest.mark.slow
@pytest.mark.parametrize("kind", NO_LEAKS)
def test_choosing_among_attackers_and_classes_raises_few_false_alarms(kind):
    """benchmarks/false_alarms.py runs the same trials with every attacker."""
    trials = [trial(kind, 1, seed, ["gaussian", "knn"]) for seed in range(10)]
    assert np.sum(trials, axis=0).min() >= 8
