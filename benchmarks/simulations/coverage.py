"""Whether 95% intervals are right, by gathering made-up data again and again.

The splits, metrics and intervals are the real ones. The model guesses by the nearest class mean,
which learns from its rows as the attackers do, in a thousandth of their time. The truth is a
figure's mean over the trials, and its true spread is how far the trials scatter.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.inputs import Table, table_values
from veilbench.core.record import Leakage, Measured
from veilbench.core.secrets import Attribute, Identity
from veilbench.core.shares import NORMAL_REACH, Share, Span
from veilbench.core.splits import Split, make_splits, units
from veilbench.core.target import Secret, Target, Task
from veilbench.evaluation.scoring import estimated, pairing
from veilbench.stats.arrays import Floats, Rng
from veilbench.stats.rng import stream

KINDS = ("identity", "attribute", "task")
Release = Callable[[Floats, Rng], Floats]


def _noisy(scale: float, luck: float = 0) -> Release:
    """With `luck`, each fit comes out with another amount of noise."""
    return lambda values, rng: values + rng.normal(0, scale * rng.lognormal(0, luck), values.shape)


RELEASES: dict[str, Release] = {
    "undefended": lambda values, rng: values,
    "a leak": lambda values, rng: values[:, :2],
    "a noisy leak": _noisy(1),
    # The same in every fold, which makes their errors most alike.
    "no leak": lambda values, rng: np.sin(1e6 * values),
    "only noise": lambda values, rng: rng.normal(size=values.shape),
    "luck": _noisy(1, luck=0.25),
}


def gathered(kind: str, rng: Rng) -> tuple[Dataset, Target]:
    """An attribute is of 2,000 new people each time, and so is a task of 100.

    Identity is of the same 100 people. They have 20 to 80 rows, and so do those of a task.
    """
    person = np.repeat(np.arange(100), np.linspace(20, 80, 100).astype(int))
    secret: Secret = Identity.of("secret", person)
    goal: Target = secret
    if kind == "identity":
        signs = stream("people").normal(size=(100, 3))[person]
    elif kind == "task":
        goal = Task("task", 1 * (rng.random(len(person)) < rng.beta(4, 2, 100)[person]), 2)
        signs = 0.5 * goal.values[:, None] + 0.3 * rng.normal(size=(100, 3))[person]
    else:
        person = np.repeat(np.arange(2000), rng.integers(1, 4, 2000))
        goal = secret = Attribute("secret", 1 * (rng.random(2000) < 0.3)[person], 2)
        signs = 0.8 * goal.values[:, None] + 0.5 * rng.normal(size=(2000, 3))[person]
    return Dataset(kind, Table(signs + rng.normal(size=signs.shape)), (), (secret,), person), goal


def _guesses(goal: Target, values: Floats, split: Split) -> Floats:
    known, answers = values[split.known], goal.values[split.known]
    sums = np.column_stack([np.bincount(answers, each, goal.classes) for each in known.T])
    means = sums / (np.bincount(answers, minlength=goal.classes)[:, None] + 1)
    nearness: Floats = values[split.test] @ means.T - np.sum(means**2, 1) / 2
    return nearness + goal.blind_guess(split.known)


def trial(kind: str, folds: int, number: int) -> dict[str, Span]:
    data, goal = gathered(kind, rng := stream("coverage", kind, number))
    splits, sampling = make_splits(data, number)[:folds], goal.sampling(data.person, units(data))

    def measured(release: Release) -> Measured:
        guesses = (_guesses(goal, release(table_values(data.inputs), rng), e) for e in splits)
        marked = [
            (goal.score(own, goal.values[split.test]), split.test)
            for own, split in zip(guesses, splits, strict=True)
        ]
        found, paired = estimated(marked, sampling, folds), pairing([[e] for e in marked], sampling)
        return Measured(**dict(found or {}), pairing={"test": paired} if paired else {})

    scores = {name: measured(release) for name, release in RELEASES.items()}
    baselines = {"chance": measured(lambda values, rng: 0 * values)}
    baselines["undefended"] = scores.pop("undefended")
    floors = dict.fromkeys(("chance", "label_only"), baselines["chance"].value)
    about = {"metric": goal.metric, "attack": "", "by_attack": {}, "baselines": baselines} | floors
    shares = {
        name: Share.of([Leakage.model_validate(dict(own) | about)], by_luck=name == "luck")
        for name, own in scores.items()
    }
    first = shares["a leak"]
    return {
        **{f"score, {name}": Span.mean([e]) for name, e in scores.items() if name != "luck"},
        **{f"share, {name}": each.span for name, each in shares.items()},
        **{f"difference, {name}": first.minus(e) for name, e in shares.items() if e is not first},
    }


class Coverage(NamedTuple):
    covered: float
    # The mean width, against that which the true spread calls for.
    width: float


def coverage(spans: Sequence[Span]) -> Coverage:
    values, lows, highs = np.array(spans).T
    covered = np.mean((lows <= values.mean()) & (values.mean() <= highs))
    needed = 2 * NORMAL_REACH * values.std(ddof=1)
    return Coverage(float(covered), float(np.mean(highs - lows) / needed))
