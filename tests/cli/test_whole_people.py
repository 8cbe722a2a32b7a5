"""All of a person's rows are attacked together."""

import numpy as np
import pandas as pd
import pytest
from made_files import GATED, audited, harmless, protected, reasons, with_leak
from scipy.stats import norm

import veilbench


def audit(table, secret="sex", attack="linear", folds=1):
    """Passes the features and the labels apart, so that no time goes into the side channels."""
    features = table.drop(columns=["sex", "id"], errors="ignore").to_numpy()
    person = table.id.to_numpy() if "id" in table else None
    secrets = {secret: table[secret].to_numpy()}
    record = veilbench.audit(features, secrets, person=person, attack=attack, folds=folds)
    return record["leakage"][secret]


@pytest.mark.slow
def test_a_faint_shift_reaches_its_best_possible_auc_over_many_rows():
    """All 60 rows allow an AUC of 0.97, where 20 of them allow 0.87 and one allows 0.6."""
    leak = audit(with_leak(harmless(300, 60), 0.35).drop(columns=["b", "c"]), folds=2)
    whole = leak["whole_person"]
    assert whole["value"] == pytest.approx(norm.cdf(0.35 * 60**0.5 / 2**0.5), abs=0.05)
    assert (whole["rows"], whole["chance"], whole["ceiling"]) == (60, 0.5, None)
    assert leak["value"] < 0.63


def test_a_secret_in_the_spread_of_a_persons_rows_is_found():
    """A single row is standard normal in both classes."""
    table = harmless(300, 12)
    own = np.random.default_rng(1).normal(size=300)[table.id]
    leak = audit(table.assign(a=table.a.mask(table.sex == "f", 0.96 * own + 0.28 * table.a)))
    assert leak["whole_person"]["value"] > 0.97
    assert leak["value"] < 0.62


@pytest.mark.slow
def test_a_secret_in_a_correlation_within_people_is_found():
    table = harmless(300, 20)
    sign = np.where(table.sex == "f", 1, -1)
    leak = audit(table.assign(b=0.6 * sign * table.a + 0.8 * table.b))
    assert leak["whole_person"]["value"] > 0.97


@pytest.mark.slow
def test_a_trend_over_a_persons_rows_is_found_in_a_file(bench):
    table = harmless(300, 12)
    rising = table.groupby("id").a.transform(lambda own: np.sort(own.to_numpy()))
    done = audited(bench, table.assign(a=table.a.mask(table.sex == "f", rising)))
    assert reasons(done)["whole_person"] == "fail"


@pytest.mark.slow
def test_people_are_named_by_their_spread_after_their_means_are_removed():
    table = harmless(30, 200).drop(columns="sex")
    table[["a", "b", "c"]] *= np.exp(np.random.default_rng(1).normal(size=(30, 3)))[table.id]
    # One fold tests only 30 bags, and its score has an error of about 0.05.
    whole = audit(table, "id", folds=5)["whole_person"]
    assert whole["value"] > 0.85
    assert whole["chance"] == pytest.approx(sum(1 / rank for rank in range(1, 6)) / 30, abs=0.01)


@pytest.mark.slow
def test_people_who_can_be_recognised_do_not_leak_an_unrelated_secret():
    table = harmless(400, 6)
    table[["a", "b", "c"]] += 5 * np.random.default_rng(1).normal(size=(400, 3))[table.id]
    whole = audit(table, attack="linear,knn", folds=5)["whole_person"]
    assert whole["low"] < 0.5 < whole["high"]


def test_with_one_row_each_there_is_no_such_score():
    assert "whole_person" not in audit(harmless(200))


def test_the_limit_on_unique_judges_the_set_of_a_persons_rows(bench):
    """Each of 15 people visits a pair of six shops that nobody else does."""
    pairs = [(a, b) for a in range(6) for b in range(a)]
    table = pd.DataFrame({"id": np.repeat(range(15), 2), "shop": np.ravel(pairs)})
    done = audited(bench, table, "--known shop --fail-above unique=0.5")
    (finding,) = done.record["verdict"]["findings"]
    assert (done.status, finding["value"], done.record["exposure"]["unique_people"]) == (1, 1, 0)


@pytest.mark.slow
def test_the_limit_on_link_judges_whole_people(bench):
    table = harmless(100, 30)
    table[["a", "b", "c"]] += 3 * np.random.default_rng(1).normal(size=(100, 3))[table.id]
    how = "--secret sex --attack linear --folds 1 --defense metric-noise --set sigma=1.5"
    done = protected(bench, table, f"{how} --fail-above link=0.3")
    link = done.record["link"]
    assert (done.status, reasons(done)) == (1, {"whole_person": "fail"})
    assert link["value"] < 0.2 < 0.7 < link["whole_person"]["value"]


@pytest.mark.slow
def test_auto_does_not_choose_what_only_single_rows_allow(bench, monkeypatch):
    few = [("none", {}), ("leace", {})]
    monkeypatch.setattr("veilbench.release.auto.candidates", lambda data: iter(few))
    done = protected(bench, with_leak(harmless(1000, 8), 0.5), f"{GATED} --defense auto")
    tried = {each["defense"]: each for each in done.record["tried"]}
    assert (done.status, tried["none"]["within"], tried["leace"]["chosen"]) == (0, False, True)
    assert done.record["leakage"]["sex"]["baselines"]["undefended"]["high"] < 0.7
