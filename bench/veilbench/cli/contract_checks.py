"""What every defense and attacker must do, as checks that say what is wrong."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from veilbench.core.attacker import Attacker
from veilbench.core.dataset import Dataset
from veilbench.core.defense import Defense
from veilbench.core.errors import InputError, attempt
from veilbench.core.inputs import Table, table_values
from veilbench.core.plugin import Plugin, find
from veilbench.core.release import Release, Scorer, is_row_independent, same
from veilbench.core.secrets import Attribute, Entities
from veilbench.core.spec import RunSpec
from veilbench.core.target import Task
from veilbench.evaluation.cross_validation import CrossValidation
from veilbench.evaluation.predictions import as_logits
from veilbench.evaluation.problem import Problem
from veilbench.evaluation.run import Run
from veilbench.runner import catalog
from veilbench.runner.resolve import resolve
from veilbench.stats.arrays import Floats
from veilbench.stats.rng import stream

ROWS, WIDTH, MANY_CLASSES = 1000, 6, 40
ROWS_PER_BAG = 10
# The best possible is 0.92, and a test fold's error in noise is 0.04.
LEAST_PLANTED_AUC, MOST_NOISE_GAP = 0.75, 0.15

Check = Callable[[], None]


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise InputError(otherwise)


def _dataset(leak: float = 2.0, rich: bool = False) -> Dataset:
    rng = stream("contract")
    task, secret, *entities = rng.integers(2, size=(4, ROWS))
    many, values = rng.integers(MANY_CLASSES, size=ROWS), rng.normal(size=(ROWS, WIDTH))
    values[:, :3] += np.column_stack([2 * task, leak * secret, leak * many])
    tasks, secrets = [Task("task", task, 2)], [Attribute("secret", secret, 2)]
    if rich:
        tasks.append(Task("topic", many % 3, 3))
        secrets += [Attribute("many", many, MANY_CLASSES), Entities("set", np.c_[*entities], 2)]
    return Dataset("contract", Table(values), tuple(tasks), tuple(secrets), np.arange(ROWS))


def defense_checks(run: Run) -> dict[str, Check]:
    rows = table_values(_dataset().inputs)[:200]

    def fit(rich: bool = False) -> Release:
        return CrossValidation(_dataset(rich=rich), run).fit(run.defense)[0]

    def release(fitted: Release, values: Floats) -> Floats:
        with run.defense.seeded(rng := stream("release")):
            return fitted.apply(Table(values), rng, np.arange(len(values)) // ROWS_PER_BAG)

    def finite(rich: bool) -> None:
        fitted = fit(rich)
        many, one = release(fitted, rows), release(fitted, rows[:1])
        _require(many.shape[1] == one.shape[1], "The width depends on the number of rows.")

    def repeatable() -> None:
        advice = "Take all randomness from rows.rng in fit, and from rng in the release."
        _require(same(release(fit(), rows), release(fit(), rows)), advice)

    def independent() -> None:
        fitted, advice = fit(), "Learn statistics in fit, not from the rows being released."
        _require(is_row_independent(lambda values: release(fitted, values), rows), advice)

    checks: dict[str, Check] = {
        "a vector of finite values, or gaps, for each row": lambda: finite(False),
        "many classes, several tasks and several secrets": lambda: finite(True),
        "the same seed gives the same release": repeatable,
    }
    if not run.defense.per_bag:
        checks["a row's release does not depend on its neighbours"] = independent
    return checks


def attacker_checks(run: Run, attacker: Attacker) -> dict[str, Check]:
    run = replace(run, attackers=(attacker,), blend=False)

    def fit(secret: int = 0) -> tuple[Scorer, Floats]:
        cv = CrossValidation(_dataset(rich=True), run)
        (released,), goal = cv.release(cv.fit(run.defense)), cv.dataset.secrets[secret]
        question = Problem(released, goal, ("contract",), run.defense)
        lesson = question.lesson(attacker, question.candidates(attacker)[0], 1.0)
        (scorer,) = attacker.fit_many([lesson])
        scores = np.asarray(scorer(rows := lesson.validation.copy()))
        as_logits(scores, len(rows), goal.classes, attacker.name)
        _require(not np.isposinf(scores).any(), "Its scores hold infinite values.")
        return scorer, rows

    def repeatable() -> None:
        (first, rows), (second, _) = fit(), fit()
        _require(same(first(rows), second(rows)), "Take all randomness from lesson.rng.")

    def auc_on(leak: float) -> float:
        cv = CrossValidation(replace(_dataset(leak), tasks=()), run)
        return cv.examine(run.defense).leakage["secret"].value

    def finds() -> None:
        found = auc_on(2.0)
        _require(found > LEAST_PLANTED_AUC, f"It scores AUC {found:.2f} where 0.92 is possible.")

    def stays_calm() -> None:
        found = auc_on(0.0)
        _require(abs(found - 0.5) < MOST_NOISE_GAP, f"It scores AUC {found:.2f} on pure noise.")

    def scores(secret: int) -> None:
        fit(secret)

    checks = {
        "a score for each row and class": lambda: scores(0),
        "many classes, among several secrets": lambda: scores(1),
        "the same seed gives the same scores": repeatable,
        "a row's scores do not depend on its neighbours": lambda: _require(
            is_row_independent(*fit()), "Learn statistics in fit, not from the rows being scored."
        ),
    }
    # One that is aimed at a defense need not understand undefended rows.
    general = {"it finds a planted leak": finds, "it finds no leak in noise": stays_calm}
    return checks if attacker.aimed_at else checks | general


def check_plugin(name: str, settings: Mapping[str, Any]) -> dict[str, str | None]:
    """By each check's title: what is wrong, if it fails."""
    known: dict[str, type[Plugin]] = {**catalog.attackers(), **catalog.defenses()}
    cls = find(name, known, Plugin, "defense or attacker")
    if issubclass(cls, Attacker):
        spec = RunSpec(cls.aimed_at or "none", ["linear"], settings=settings, folds=1)
        checks = attacker_checks(resolve(spec), cls.configured({}))
    elif issubclass(cls, Defense):
        checks = defense_checks(resolve(RunSpec(cls, ["linear"], settings=settings, folds=1)))
    else:
        raise InputError(f"{name} is neither a defense nor an attacker.")
    results = {title: attempt(check) for title, check in checks.items()}
    return {title: failure.reason if failure else None for title, failure in results.items()}
