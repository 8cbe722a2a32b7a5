"""What every defense and attacker must do, as checks that say what is wrong."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from veilbench.bench.arrays import Floats
from veilbench.bench.attacker import Attacker
from veilbench.bench.data.dataset import Dataset, Labels, Table
from veilbench.bench.defense import Fitted, Scorer
from veilbench.bench.errors import InputError
from veilbench.bench.protocol.cell import Cell
from veilbench.bench.protocol.guesses import as_logits
from veilbench.bench.protocol.outcomes import Failure, attempt
from veilbench.bench.protocol.question import Question
from veilbench.bench.protocol.released import checked_release
from veilbench.bench.protocol.study import Study
from veilbench.bench.seeds import stream

ROWS, WIDTH, MANY_CLASSES = 1000, 6, 40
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
    tasks, secrets = [Labels("task", task, 2)], [Labels("secret", secret, 2)]
    if rich:
        tasks.append(Labels("topic", many % 3, 3))
        secrets += [Labels("many", many, MANY_CLASSES), Labels("set", np.c_[*entities], 2, "set")]
    return Dataset("contract", Table(values), tuple(tasks), tuple(secrets), np.arange(ROWS))


def _same(first: Floats, second: Floats) -> bool:
    return first.shape == second.shape and np.allclose(first, second, 1e-4, 1e-5, equal_nan=True)


def _ignores_neighbours(apply: Callable[[Floats], Floats], rows: Floats) -> bool:
    """The first row meets the same random draws in any company."""
    companies = (rows[20:], 5 * rows[20:] + 3, np.repeat(rows[-1:], len(rows) - 20, axis=0))
    firsts = [[apply(np.vstack([row, others]))[0] for others in companies] for row in rows[:20]]
    return all(_same(own[0], other) for own in firsts for other in own[1:])


def defense_checks(cell: Cell) -> dict[str, Check]:
    rows = _dataset().inputs.values[:200]  # type: ignore[attr-defined]

    def fit(rich: bool = False) -> Fitted:
        return Study(_dataset(rich=rich), cell).fit(cell.defense)[0]

    def release(fitted: Fitted, values: Floats) -> Floats:
        vectors = fitted.encode(Table(values)) if fitted.encode else values.copy()
        return checked_release(fitted.release, vectors, stream("release"))

    def finite(rich: bool) -> None:
        fitted = fit(rich)
        many, one = release(fitted, rows), release(fitted, rows[:1])
        _require(many.shape[1] == one.shape[1], "The width depends on the number of rows.")

    def repeatable() -> None:
        advice = "Take all randomness from rows.rng in fit, and from rng in the release."
        _require(_same(release(fit(), rows), release(fit(), rows)), advice)

    def independent() -> None:
        fitted, advice = fit(), "Learn statistics in fit, not from the rows being released."
        _require(_ignores_neighbours(lambda values: release(fitted, values), rows), advice)

    return {
        "a vector of finite values, or gaps, for each row": lambda: finite(False),
        "many classes, several tasks and several secrets": lambda: finite(True),
        "the same seed gives the same release": repeatable,
        "a row's release does not depend on its neighbours": independent,
    }


def attacker_checks(cell: Cell, attacker: Attacker) -> dict[str, Check]:
    cell = replace(cell, attackers=(attacker,), blend=False)

    def fit(secret: int = 0) -> tuple[Scorer, Floats]:
        study = Study(_dataset(rich=True), cell)
        (released,), labels = study.release(study.fit(cell.defense)), study.dataset.secrets[secret]
        question = Question(released, labels, "auc", ("contract",), cell.defense)
        lesson = question.lesson(attacker, question.candidates(attacker)[0], 1.0)
        (scorer,) = attacker.fit_many([lesson])
        scores = np.asarray(scorer(rows := lesson.validation.copy()))
        as_logits(scores, len(rows), labels.classes, attacker.name)
        _require(not np.isposinf(scores).any(), "Its scores hold infinite values.")
        return scorer, rows

    def repeatable() -> None:
        (first, rows), (second, _) = fit(), fit()
        _require(_same(first(rows), second(rows)), "Take all randomness from lesson.rng.")

    def auc_on(leak: float) -> float:
        study = Study(replace(_dataset(leak), tasks=()), cell)
        return (
            study.examine(study.release(study.no_defense), cell.attackers, cell.defense)
            .leakage["secret"]
            .value
        )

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
            _ignores_neighbours(*fit()), "Learn statistics in fit, not from the rows being scored."
        ),
    }
    # One that is aimed at a defense need not understand undefended rows.
    general = {"it finds a planted leak": finds, "it finds no leak in noise": stays_calm}
    return checks if attacker.aimed_at else checks | general


def run_checks(checks: dict[str, Check]) -> Iterator[tuple[str, str | None]]:
    """Each check's title, and what is wrong if it fails."""
    for title, check in checks.items():
        result = attempt(check)
        yield title, result.reason if isinstance(result, Failure) else None
