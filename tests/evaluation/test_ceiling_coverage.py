"""Releases whose best possible attacker is known, through the real splits."""

import numpy as np
import pytest
from builders import cell

from veilbench import Defense
from veilbench.core.dataset import Dataset
from veilbench.core.inputs import Table
from veilbench.core.secrets import Attribute, Entities, Identity
from veilbench.evaluation.ceilings import Ceiling, ceilings
from veilbench.evaluation.cross_validation import CrossValidation
from veilbench.stats.ceilings import Bound

pytestmark = pytest.mark.slow

TRIALS = 100
MIN_COVERAGE = 0.97


def first_column(values, rng):
    return values[:, 0]


class Passes(Defense):
    name = "passes"

    def fit(self, rows):
        return first_column


class Memorises(Defense):
    """Perfectly private on its own rows, which column 1 tells apart."""

    name = "memorises"

    def fit(self, rows):
        own = rows.values[:, 1]
        return lambda values, rng: np.where(np.isin(values[:, 1], own), 0, values[:, 0])


def table(released, secret, person, together=None):
    values = Table(np.c_[released, np.arange(len(person))].astype(float))
    return Dataset("made", values, (), (secret,), person, together=together)


def hint(has, rng):
    """Right 70% of the time, whatever the class, which makes the best AUC 0.7."""
    return has ^ (rng.random(len(has)) < 0.3)


def two_classes(rng, share=0.5, rows=1500):
    has = rng.random(rows) < share
    return table(hint(has, rng), Attribute("secret", has * 1, 2), np.arange(rows)), 0.7


def repeated_people(rng):
    """All of a person's rows are released alike, so they are worth one."""
    has, person = rng.random(600) < 0.5, np.repeat(np.arange(600), rng.integers(1, 60, 600))
    return table(hint(has, rng)[person], Attribute("secret", has[person] * 1, 2), person), 0.7


def people_who_change_class(rng):
    person = np.repeat(np.arange(900), 6)
    has = np.tile(np.arange(6), 900) >= rng.integers(7, size=900)[person]
    wrong = (rng.random(900) < 0.3)[person]
    # Who is wrongly hinted at does not depend on the class.
    return table(has ^ wrong, Attribute("secret", has * 1, 2), person), 0.7


def many_classes(rng):
    """The class, or half of the time a random one: 0.75 for each against the rest."""
    truth = rng.choice(4, 3000, p=[0.6, 0.25, 0.12, 0.03])
    released = np.where(rng.random(3000) < 0.5, truth, rng.integers(4, size=3000))
    # The other values are less likely from the class than from the rest, but unequally so.
    shares = np.array([0.6, 0.25, 0.12, 0.03])
    emits, best = np.eye(4) / 2 + 1 / 8, []
    for label in range(4):
        inside, outside = emits[label], np.delete(shares, label) @ np.delete(emits, label, 0)
        outside /= outside.sum()
        best.append(np.maximum(np.outer(inside, outside), np.outer(outside, inside)).sum() / 2)
    return table(released, Attribute("secret", truth, 4), np.arange(3000)), np.mean(best)


def a_set(rng):
    named = rng.random((2000, 2)) < [0.4, 0.1]
    released = hint(named[:, 0], rng) + 2 * hint(named[:, 1], rng)
    return table(released, Entities("secret", named * 1, 2), np.arange(2000)), 0.7


def identity(rng, copies=1):
    """Each of five people has five values, with these chances. No value has two equally likely."""
    chances = np.array([0.6, 0.25, 0.1, 0.04, 0.01])
    person = np.repeat(np.arange(5), 300)
    released = (person + rng.choice(5, 1500, p=chances)) % 5
    unit = np.repeat(np.arange(1500), copies)
    secret = Identity.of("secret", person[unit])
    best = chances @ (1 / np.arange(1, 6))
    return table(released[unit], secret, person[unit], unit), best


CASES = {
    "two classes": (two_classes, Passes),
    "a rare class": (lambda rng: two_classes(rng, 0.03, 4000), Passes),
    "repeated people": (repeated_people, Passes),
    "people who change class": (people_who_change_class, Passes),
    "many classes": (many_classes, Passes),
    "a set": (a_set, Passes),
    "identity": (identity, Passes),
    "identity, with copied rows": (lambda rng: identity(rng, 4), Passes),
    "a defense that memorises its rows": (two_classes, Memorises),
}


def gaps(case):
    """Yields how far the ceiling lies above the truth in each trial."""
    (make, defense), rng = CASES[case], np.random.default_rng(0)
    run = cell(defense())
    for _ in range(TRIALS):
        data, truth = make(rng)
        cv = CrossValidation(data, run)
        found = ceilings(data, cv.release(cv.fit(run.defense)))["secret"]
        yield (found.value if isinstance(found, Ceiling) else 1) - truth


@pytest.fixture(autouse=True)
def no_spot_checks(monkeypatch):
    monkeypatch.setattr("veilbench.core.release.Release.may_mix_rows", lambda *given: False)


@pytest.mark.parametrize("case", CASES)
def test_the_ceiling_covers_the_truth_and_is_near_it(case):
    found = np.array([*gaps(case)])
    assert np.mean(found >= 0) >= MIN_COVERAGE
    assert np.median(found) < 0.21


@pytest.mark.parametrize("case", CASES)
def test_it_would_not_without_its_margin(case, monkeypatch):
    monkeypatch.setattr(Bound, "margin", lambda self, risk: 0.0)
    assert np.mean(np.array([*gaps(case)]) >= 0) < 0.93


def test_a_rare_person_with_very_many_rows_does_not_break_the_ceiling():
    """Each person counts once, so the truth is that of one row of a random person."""
    rng, run, found = np.random.default_rng(0), cell(Passes()), []
    for _ in range(TRIALS // 4):
        has, is_heavy = rng.random(1000) < 0.5, rng.random(1000) < 0.003
        # The few heavy people give nothing away, and would pull a mean over rows down.
        person = np.repeat(np.arange(1000), np.where(is_heavy, 500, 1))
        released = np.where(is_heavy, 0, hint(has, rng))
        data = table(released[person], Attribute("secret", has[person] * 1, 2), person)
        cv = CrossValidation(data, run)
        ceiling = ceilings(data, cv.release(cv.fit(run.defense)))["secret"]
        found.append(ceiling.value if isinstance(ceiling, Ceiling) else 1)
    assert min(found) >= 0.7


def test_it_would_not_if_a_persons_rows_counted_apart(monkeypatch):
    monkeypatch.setattr("veilbench.evaluation.ceilings.units", lambda data: np.arange(len(data)))
    assert np.mean(np.array([*gaps("people who change class")]) >= 0) < MIN_COVERAGE
