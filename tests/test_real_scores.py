"""Scores on the real data."""

import numpy as np
import pytest
from builders import score
from sklearn.linear_model import Ridge

from veilbench.datasets.mooc import SimulatedMooc
from veilbench.evaluation.baselines import chance, label_only
from veilbench.evaluation.cross_validation import CrossValidation
from veilbench.io import store
from veilbench.leaderboard.published import BOARDS
from veilbench.runner.resolve import Request

# One process runs these, so that they share the undefended scores.
on_mooc = pytest.mark.xdist_group("mooc")


@pytest.fixture(scope="module")
def study(real_mooc):
    return CrossValidation(real_mooc, Request("none", ["mlp"]).cell())


def examine(study, name, attack="mlp", **settings):
    found = CrossValidation(
        study.dataset, cell := Request(name, [attack], settings=settings).cell()
    ).examine(cell.defense)
    return found.utility["cfa"].value, found.leakage["student"].value


@on_mooc
def test_undefended(study):
    assert study.undefended.utility["cfa"].value >= 0.595
    assert study.undefended.leakage["student"].value >= 0.31
    assert chance(study).leakage["student"].value == pytest.approx(0.028, abs=0.002)
    assert label_only(study)["student"].value == pytest.approx(0.040, abs=0.003)


@on_mooc
def test_the_papers_laplace_destroys_the_task(study):
    utility, _ = examine(study, "laplace", "digits", bounds="observed", epsilon=1000)
    assert 0.48 <= utility <= 0.53


@on_mooc
def test_gan(study):
    utility, leakage = examine(study, "gan")
    assert utility >= 0.565
    assert leakage <= 0.6 * study.undefended.leakage["student"].value


def test_bottleneck_holds_under_all_at_its_defaults(real_mooc):
    cell = Request("bottleneck").cell()
    found = CrossValidation(real_mooc, cell).examine(cell.defense)
    assert len(found.leakage["student"].by_model) > len(cell.attackers) >= 6
    assert found.utility["cfa"].value >= 0.59
    assert 0.035 < found.leakage["student"].value <= 0.057


@on_mooc
def test_the_simulated_course_resembles_the_real_one(study):
    real, made = study.undefended, CrossValidation(SimulatedMooc().load(), study.cell).undefended
    assert made.utility["cfa"].value == pytest.approx(real.utility["cfa"].value, abs=0.02)
    assert made.leakage["student"].value == pytest.approx(real.leakage["student"].value, abs=0.03)


@pytest.mark.parametrize("name", ["mooc", "oulad", "epm", "b2w", "ag-news"])
def test_the_readers_give_the_rows_of_the_published_records(real, name):
    published = {r.dataset.sha256 for r in store.load_all(BOARDS)[0] if r.dataset.name == name}
    assert published == {real(name).sha256()}


def test_an_undefended_lstm_on_ag_news(real):
    record = score(real("ag-news"))
    assert record.utility["topic"].value >= 0.71
    assert record.leakage["entities"].value >= 0.8


def test_attention_on_epm(real):
    record = score(real("epm"), attack="gaussian", encoder="lstm-attention", folds=2)
    assert record.utility["grade"].value >= 0.6
    assert record.leakage["student"].low > 3 * record.leakage["student"].chance


def test_oulad(real):
    assert 0.88 < score(real("oulad"), attack="gaussian").utility["pass"].value < 0.94


def test_words_are_read_from_real_embeddings_better_than_by_ridge_regression(real):
    data = real("ag-words").narrowed(np.arange(2500))
    cell = Request("none", dataset="ag-words", folds=1).cell()
    study = CrossValidation(data, cell)
    vectors, (split,), (words,) = study._undefended_vectors[0], study.splits, data.secrets
    known, test = (words.bags[rows].toarray() for rows in (split.known, split.test))
    scores = Ridge().fit(vectors[split.known], known).predict(vectors[split.test])
    named = np.argsort(-scores, axis=1)[:, :14]
    ridge = 2 * np.take_along_axis(test, named, axis=1).sum() / (named.size + test.sum())
    assert study.undefended.leakage["words"].value > ridge + 0.05 > 0.45
