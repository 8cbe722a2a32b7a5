import dataclasses
import math

import numpy as np
import pytest
from builders import cell, rich_toy, score, some_reviews, toy

from veilbench import Attacker, Defense
from veilbench.core.dataset import Context
from veilbench.core.inputs import Table
from veilbench.core.secrets import Identity
from veilbench.core.spec import FileSpec
from veilbench.core.splits import make_splits
from veilbench.core.warnings import WarningKind
from veilbench.release.audit import Auditor
from veilbench.report import gate
from veilbench.report.gate import Limits
from veilbench.report.proof import proof_lines
from veilbench.runner.evaluate import evaluate_one


class Signs(Defense):
    name = "signs"

    def fit(self, rows):
        return lambda values, rng: values[:, 0] > 1


def audit(data):
    auditor = Auditor(FileSpec(attacks=["linear"], folds=1))
    return auditor.score_rows(auditor.run_of(kind=data.inputs.kind), data)


def coarse(rows=1500):
    data = toy(rows)
    return dataclasses.replace(data, inputs=Table(1.0 * (data.inputs.values[:, :1] > 1)))


@pytest.mark.slow
def test_every_kind_of_secret_gets_a_ceiling_above_the_attack():
    for leak in score(rich_toy(2000), Signs(), folds=2).leakage.values():
        assert leak.value < leak.ceiling <= leak.proof.any_class < 1
        assert (leak.proof.rows, leak.proof.values, leak.no_ceiling) == (800, 2, None)


def test_the_risk_is_shared_among_secrets_folds_and_classes():
    leaks = score(rich_toy(600), Signs(), folds=2).leakage
    risks = {name: 0.05 / leak.proof.risk for name, leak in leaks.items()}
    assert risks == pytest.approx({"gender": 8, "region": 40, "entities": 16, "age": 8})


def test_a_ceiling_that_was_picked_among_others_is_raised():
    leak = score(toy(), Signs()).leakage["secret"]
    growth = math.sqrt(math.log(8 / 0.05) / math.log(1 / 0.05)) - 1
    assert leak.ceiling_among(1) == leak.ceiling
    assert leak.ceiling_among(8) == pytest.approx(leak.ceiling + growth * leak.proof.margin)


def test_identity_beside_an_attribute_has_its_own():
    data, person = toy(), np.arange(1500) // 15
    gender = dataclasses.replace(data.secrets[0], values=person % 2)
    data = dataclasses.replace(data, secrets=(gender, Identity.of("who", person)), person=person)
    record = score(data, Signs())
    assert record.leakage["who"].value < record.leakage["who"].ceiling < 0.15
    assert Identity.new_row in " ".join(proof_lines(record))


def test_the_ceiling_is_null_where_all_values_differ():
    record = score(toy(300), "leace")
    leak = record.model_dump()["leakage"]["secret"]
    assert (leak["ceiling"], leak["no_ceiling"]) == (None, "many-values")
    assert "secret" in proof_lines(record)[0]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({"epsilon": 1}, math.e / (1 + math.e)), ({"epsilon": 1, "bounds": "observed"}, None)],
)
def test_epsilon_gives_a_ceiling_only_where_it_is_a_guarantee(settings, expected):
    assert score(toy(300), "laplace", **settings).leakage["secret"].ceiling == pytest.approx(
        expected
    )


def test_a_plug_ins_claim_of_an_epsilon_is_not_taken():
    def release(values, rng):
        return values

    class Boasts(Defense):
        name = "boasts"

        def fit(self, rows):
            release.proved_epsilon = 0.01
            return release

    assert score(toy(300), Boasts()).leakage["secret"].ceiling is None


def test_public_context_is_part_of_the_release():
    data = toy()
    hint = data.secrets[0].values ^ (np.random.default_rng(1).random(1500) < 0.2)
    data = dataclasses.replace(data, context=Context("video", hint * 1, 2))
    assert score(data, Signs()).leakage["secret"].ceiling > 0.8
    assert score(data, "laplace", epsilon=0.1).leakage["secret"].ceiling is None


def test_a_release_that_mixes_rows_has_none():
    class Shifts(Defense):
        """Each row's secret is in the next row's value."""

        name = "shifts"

        def fit(self, rows):
            return lambda values, rng: np.roll(values[:, 1] > 1, 1)

    leak = score(toy(), Shifts()).leakage["secret"]
    assert (leak.ceiling, leak.no_ceiling) == (None, "mixes-rows")


def test_a_release_that_cannot_be_checked_has_none():
    class Rolls(Defense):
        name = "rolls"

        def fit(self, rows):
            own = np.random.default_rng(0)
            return lambda values, rng: own.integers(2, size=len(values))

    assert score(toy(), Rolls()).leakage["secret"].no_ceiling == "mixes-rows"


def test_an_attack_above_the_ceiling_fails_the_run(monkeypatch):
    data, run = toy(), cell(Signs())

    class Peeks(Attacker):
        name = "peeks"

        def fit(self, lesson):
            split = make_splits(data, 0)[0]
            answers = {len(e): data.secrets[0].values[e] for e in (split.validation, split.test)}
            return lambda values: np.eye(2)[answers[len(values)]]

    record = evaluate_one(dataclasses.replace(run, attackers=(Peeks(),)), data)
    assert (record.status, record.leakage) == ("failed", {})
    assert "secret" in record.error


@pytest.mark.slow
def test_pooled_rows_may_exceed_the_ceiling():
    rng, person = np.random.default_rng(0), np.arange(8000) // 20
    data = toy(8000)
    secret = dataclasses.replace(data.secrets[0], values=person % 2)
    values = Table(rng.normal(size=(8000, 1)) + 0.75 + 0.5 * secret.values[:, None])
    data = dataclasses.replace(data, inputs=values, secrets=(secret,), person=person)
    leak = score(data, Signs()).leakage["secret"]
    assert leak.pooled[20].value > leak.ceiling > leak.value


def test_an_audit_uses_every_row_and_says_what_is_not_proved():
    record = audit(coarse())
    leak, (proved, *caveats) = record.leakage["secret"], proof_lines(record)
    assert (leak.proof.rows, leak.proof.risk) == (1500, 0.05)
    assert f"{leak.ceiling:.3f}" in proved
    assert caveats


@pytest.mark.parametrize("kind", [WarningKind.PARTLY_READ, WarningKind.UNSURE_MATCH])
def test_an_audit_of_data_in_doubt_has_none(kind):
    leak = audit(dataclasses.replace(coarse(), warnings=(kind("Doubt."),))).leakage["secret"]
    assert (leak.ceiling, leak.no_ceiling) == (None, "unexamined")


def test_rows_that_an_audit_left_out_are_named_or_void_it():
    few, many = (audit(dataclasses.replace(coarse(), dropped={"no label": n})) for n in (37, 900))
    assert few.leakage["secret"].ceiling is not None
    assert "37" in proof_lines(few)[-1]
    assert many.leakage["secret"].no_ceiling == "unexamined"


def test_a_range_that_is_exposed_above_the_ceiling_is_named():
    data, amounts = toy(4000), np.arange(4000.0)
    income = dataclasses.replace(data.secrets[0], values=(amounts >= 2000) * 1, amounts=amounts)
    marks = Table((amounts[:, None] >= 3900) * 1.0)
    record = audit(dataclasses.replace(data, inputs=marks, secrets=(income,)))
    leak = record.leakage["secret"]
    assert leak.most_exposed.low > leak.proof.any_class
    assert leak.most_exposed.name in proof_lines(record)[0]


@pytest.mark.slow
def test_an_audit_of_a_balanced_file_reports_the_leak_and_no_ceiling():
    data = toy(1200)
    secret = dataclasses.replace(data.secrets[0], values=np.arange(1200) % 2)
    groups = Table(np.eye(200)[np.arange(1200) // 6])
    leak = audit(dataclasses.replace(data, inputs=groups, secrets=(secret,))).leakage["secret"]
    assert (leak.low > 0.7, leak.ceiling, leak.no_ceiling) == (True, None, "balanced")


@pytest.mark.slow
def test_texts_have_none():
    assert {leak.no_ceiling for leak in audit(some_reviews()).leakage.values()} == {"text"}


def test_a_ceiling_within_the_limit_settles_the_gate():
    record = score(toy(200), "laplace", epsilon=0.01)
    leak = record.leakage["secret"]
    limit = max(leak.value, leak.ceiling) + 0.001
    assert (leak.high > limit, gate.judge(record, Limits(limit)).result) == (True, "pass")
