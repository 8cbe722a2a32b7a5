import dataclasses

import numpy as np
import pytest
from builders import arrays_in, built_in_defenses, cell, rich_toy, score, toy, unstratified
from scipy.stats import norm

from veilbench import Attacker, Defense
from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.core.inputs import Table
from veilbench.core.release import Release
from veilbench.core.secrets import Attribute, Identity
from veilbench.core.splits import make_splits
from veilbench.core.target import Task
from veilbench.evaluation.cross_validation import CrossValidation
from veilbench.evaluation.released_fold import release_rows
from veilbench.evaluation.scoring import EXTRA_METRICS, ExtraMetric
from veilbench.runner import catalog
from veilbench.runner.evaluate import evaluate_one


def with_other_rows(dataset, rows):
    """The same dataset, but for wild inputs and flipped labels in these rows."""
    values = dataset.inputs.values.copy()
    values[rows] = np.random.default_rng(9).normal(0, 1e6, values[rows].shape)

    def flipped(labels):
        answers = labels.values.copy()
        answers[rows] = 1 - answers[rows]
        return (dataclasses.replace(labels, values=answers),)

    changes = {"tasks": flipped(*dataset.tasks), "secrets": flipped(*dataset.secrets)}
    return dataclasses.replace(dataset, inputs=Table(values), **changes)


def identical(first, second):
    first, second = arrays_in(first), arrays_in(second)
    return len(first) == len(second) and all(map(np.array_equal, first, second))


def applying(function):
    class Applies(Defense):
        name = "applies"

        def fit(self, rows):
            return function

    return Applies()


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(set(built_in_defenses()) - {"none"}))
@unstratified()
@pytest.mark.usefixtures("small_ensembles")
def test_rows_outside_the_defenses_own_change_none_of_its_weights(name):
    data = toy(400)
    quick = {"epochs": 1} if "epochs" in catalog.defenses()[name].model_fields else {}
    run, split = cell(name, **quick), make_splits(data, 0)[0]

    def fit(dataset):
        return CrossValidation(dataset, run).fit(run.defense)

    others = np.concatenate([split.test, split.validation, split.held_out])
    assert identical(fit(data), fit(with_other_rows(data, others)))
    learns_nothing = name == "metric-noise"
    assert identical(fit(data), fit(with_other_rows(data, split.defense[:100]))) == learns_nothing


@pytest.mark.slow
@unstratified()
def test_test_rows_change_no_attackers_weights_and_no_choice(monkeypatch):
    data, fitted, mlp = toy(400), [], catalog.attackers()["mlp"]
    fit_many = mlp.fit_many
    monkeypatch.setattr(mlp, "fit_many", lambda *a: fitted.append(fit_many(*a)) or fitted[-1])
    changed = with_other_rows(data, make_splits(data, 0)[0].test)
    one, other = (score(d, "laplace", "all").leakage["secret"] for d in (data, changed))
    assert identical(fitted[: len(fitted) // 2], fitted[len(fitted) // 2 :])
    assert (one.chosen, one.validation) == (other.chosen, other.validation)
    assert one.value != other.value


def test_plugins_get_copies_of_their_own_rows_and_no_unseen_label():
    data, seen = rich_toy(300), []

    class Vandal(Defense):
        name = "vandal"

        def fit(self, rows):
            seen.append(rows)
            for array in arrays_in(rows):
                assert array.base is None
                array[...] = 0
            return lambda values, rng: values

    before = data.sha256()
    CrossValidation(data, cell()).fit(Vandal())
    assert data.sha256() == before
    assert len(seen[0].values) == len(make_splits(data, 0)[0].defense) == pytest.approx(180, abs=2)
    assert [each.name for each in seen[0].tasks + seen[0].secrets] == [
        "pass",
        "topic",
        "gender",
        "region",
        "entities",
    ]


def test_a_random_release_draws_known_rows_afresh_and_test_rows_once():
    split, rng = make_splits(toy(100), 0)[0], np.random.default_rng(0)
    numbers = np.arange(100.0)[:, None]
    noisy = release_rows(Release(lambda x, rng: x + rng.random(x.shape)), numbers, split, rng)
    assert noisy.known.shape == (8, 70, 1)
    assert len(np.unique(noisy.known)) == 8 * 70
    assert (noisy.known[:, :, 0].astype(int) == split.known).all()
    assert (noisy.test[:, 0].astype(int) == split.test).all()
    assert release_rows(Release(), numbers, split, rng).known.shape == (1, 70, 1)


def test_an_attacker_that_memorises_wins_no_choice():
    class Memoriser(Attacker):
        name = "memoriser"

        def fit(self, lesson):
            known = {row.tobytes(): n for row, n in zip(lesson.values, lesson.answers, strict=True)}
            return lambda values: np.eye(2)[[known.get(row.tobytes(), 0) for row in values]]

    run = cell()
    run = dataclasses.replace(run, attackers=(Memoriser(), *run.attackers))
    leak = evaluate_one(run, toy()).leakage["secret"]
    assert (leak.attack, leak.by_attack["memoriser"]) == ("linear", 0.5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "disguise",
    [lambda x: 1e-9 * x + 1, lambda x: 1e200 * x, lambda x: 1e-200 * x, lambda x: np.exp(20 * x)],
)
def test_mlp_is_not_fooled_by_scale(disguise):
    leak = score(toy(), applying(lambda x, rng: disguise(x)), "mlp").leakage["secret"]
    assert leak.value > leak.undefended.value - 0.02 > 0.87


@pytest.mark.slow
def test_a_constant_release_scores_chance_with_a_warning():
    record = score(toy(), applying(lambda x, rng: np.zeros(len(x))), "all")
    assert record.leakage["secret"].value == record.utility["task"].value == 0.5
    assert record.warning_kinds == ["no-utility"]


@pytest.mark.parametrize(
    ("release", "reason"),
    [
        (lambda x, rng: x * np.nan, "NaN"),
        (lambda x, rng: x + np.inf, "inf"),
        (lambda x, rng: x[1:], "(139, 4)"),
        (lambda x, rng: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_broken_release_is_a_failed_run(release, reason):
    record = evaluate_one(cell(applying(release)), toy(200))
    assert (record.status, record.leakage, record.utility) == ("failed", {}, {})
    assert reason in record.error


@pytest.mark.slow
def test_the_label_only_baseline_finds_what_the_label_gives_away():
    data = toy(4000)
    task = data.secrets[0].values ^ (np.random.default_rng(3).random(4000) < 0.25)
    data = dataclasses.replace(data, tasks=(Task("task", task, 2),))
    leak = score(data, folds=5).leakage["secret"]
    assert (leak.chance, leak.label_only) == (0.5, pytest.approx(0.75, abs=0.02))


@pytest.mark.slow
def test_pooling_adds_up_the_evidence_of_a_persons_rows():
    rng, person = np.random.default_rng(0), np.repeat(np.arange(600), 20)
    secret = rng.integers(2, size=600)[person]
    values = rng.normal(size=(len(person), 1)) + 0.3 * secret[:, None]
    data = Dataset("pools", Table(values), (), (Attribute("secret", secret, 2),), person)
    pooled = score(data, folds=5).leakage["secret"].pooled
    best = {rows: norm.cdf(0.3 * np.sqrt(rows / 2)) for rows in (1, 5, 20)}
    assert {rows: each.value for rows, each in pooled.items()} == pytest.approx(best, abs=0.03)


@pytest.mark.parametrize(("rows_each", "sizes"), [(5, [1]), (15, [1, 3]), (40, [1, 5, 8])])
def test_pools_are_only_as_large_as_the_test_rows_allow(rows_each, sizes):
    person = np.repeat(np.arange(20), rows_each)
    values = np.random.default_rng(0).normal(size=(len(person), 2))
    data = Dataset("pools", Table(values), (), (Identity("who", person, 20),), person)
    assert list(score(data).leakage["who"].pooled) == sizes


def test_data_without_a_leak_is_flagged():
    data = toy()
    record = score(dataclasses.replace(data, inputs=Table(data.inputs.values[:, [0, 2]])))
    assert "nothing-to-defend" in record.warning_kinds


def test_a_score_below_chance_is_flagged():
    class Contrary(Attacker):
        name, views = "contrary", ("as-is",)

        def fit(self, lesson):
            return lambda values: np.outer(values[:, 1], [1, -1])

    record = evaluate_one(dataclasses.replace(cell(), attackers=(Contrary(),)), toy())
    assert "below-chance" in record.warning_kinds


def test_an_aimed_attacker_joins_all_for_its_own_defense_alone(linear_tasks, monkeypatch):
    class Decoder(Attacker):
        name, aimed_at, views = "decoder", "laplace", ("as-is",)

        def fit(self, lesson):
            assert lesson.defense.epsilon == 500
            return lambda values: np.outer(values[:, 1], [-1, 1])

    known = {"linear": catalog.attackers()["linear"], "decoder": Decoder}
    monkeypatch.setattr(catalog, "attackers", lambda: known)
    leak = score(toy(), "laplace", "all", epsilon=500).leakage["secret"]
    assert leak.by_attack["decoder"] > 0.85
    assert "decoder" not in leak.undefended.by_model
    assert [each.name for each in cell("gan", "all").attackers] == ["linear"]
    with pytest.raises(InputError, match="laplace"):
        cell("gan", "decoder")


def test_a_new_metric_takes_one_function_and_one_line(monkeypatch):
    def error_rate(scores, truth):
        return float(np.mean(scores.argmax(axis=1) != truth))

    monkeypatch.setitem(EXTRA_METRICS, "error_rate", ExtraMetric(error_rate))
    record = score(toy(300), "leace")
    for entry in (record.utility["task"], record.leakage["secret"].undefended):
        assert entry.also["error_rate"] == pytest.approx(1 - entry.also["accuracy"])


def test_people_with_one_row_and_a_lone_typo_do_not_stop_pooling():
    rng, person = np.random.default_rng(0), np.r_[np.repeat(np.arange(200), 20), 200:600]
    secret = rng.integers(2, size=600)[person]
    secret[0] ^= 1
    values = Table(rng.normal(size=(len(person), 1)))
    data = Dataset("uneven", values, (), (Attribute("secret", secret, 2),), person)
    assert list(score(data).leakage["secret"].pooled) == [1, 5, 20]
