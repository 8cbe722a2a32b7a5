"""Scores on the real data."""

import numpy as np
import pytest
from builders import score
from sklearn.linear_model import Ridge

from veilbench.core.spec import RunSpec
from veilbench.datasets.mooc import SimulatedMooc
from veilbench.evaluation.cross_validation import CrossValidation
from veilbench.io import store
from veilbench.leaderboard.published import BOARDS
from veilbench.runner.evaluate import evaluate_one
from veilbench.runner.resolve import resolve

pytestmark = pytest.mark.slow
# One process runs these, so that they share the record of the GAN.
on_mooc = pytest.mark.xdist_group("mooc")


@pytest.fixture(scope="module")
def gan(real_mooc):
    record = evaluate_one(resolve(RunSpec("gan", ["mlp"])), real_mooc.labelled).model_dump()
    return record["utility"]["cfa"], record["leakage"]["student"]


def examine(dataset, name, attack="mlp", folds=5, **settings):
    """Scores a defense without its baselines and the unseen tasks, which take as long again."""
    run = resolve(RunSpec(name, [attack], settings=settings, folds=folds))
    found = CrossValidation(dataset.labelled, run).examine(run.defense)
    return found.utility["cfa"], found.leakage["student"]


def undefended(score):
    return score["baselines"]["undefended"]["value"]


@on_mooc
def test_undefended(gan):
    utility, leak = gan
    assert undefended(utility) >= 0.595
    assert undefended(leak) >= 0.31
    assert leak["chance"] == pytest.approx(0.028, abs=0.002)
    assert leak["label_only"] == pytest.approx(0.040, abs=0.003)


@on_mooc
def test_the_gan_hides_much_of_one_row_and_little_of_a_whole_person(gan):
    utility, leak = gan
    assert utility["value"] >= 0.565
    assert leak["value"] <= 0.6 * undefended(leak)
    assert leak["whole_person"]["low"] > 2 * leak["value"]


@on_mooc
def test_the_simulated_course_resembles_the_real_one(gan):
    utility, leak = examine(SimulatedMooc().load(), "none")
    assert utility.value == pytest.approx(undefended(gan[0]), abs=0.02)
    assert leak.value == pytest.approx(undefended(gan[1]), abs=0.03)


def test_the_papers_laplace_destroys_the_task(real_mooc):
    utility, _ = examine(real_mooc, "laplace", "digits", 3, bounds="observed", epsilon=1000)
    assert 0.48 <= utility.value <= 0.53


def test_bottleneck_holds_under_all_at_its_defaults(real_mooc):
    utility, leak = examine(real_mooc, "bottleneck", "all")
    assert len(leak.by_model) > 6
    assert utility.value >= 0.59
    assert 0.035 < leak.value <= 0.057


@pytest.mark.parametrize("name", ["mooc", "adult", "oulad", "epm", "b2w", "ag-news"])
def test_the_readers_give_the_rows_of_the_published_records(real, name):
    published = {r.dataset.sha256 for r in store.load_all(BOARDS)[0] if r.dataset.name == name}
    (sha256,) = published
    assert real(name).extends(sha256)


def test_an_undefended_lstm_on_ag_news(real):
    record = score(real("ag-news"))
    assert record.utility["topic"].value >= 0.71
    assert record.leakage["entities"].value >= 0.8


def test_attention_on_epm(real):
    record = score(real("epm").labelled, attack="gaussian", encoder="lstm-attention", folds=2)
    assert record.utility["grade"].value >= 0.6
    leak = record.leakage["student"]
    # This is what five random guesses score among 107 students.
    assert leak.chance == pytest.approx(0.0213, abs=0.0001)
    assert leak.low > 1.5 * leak.chance


def test_oulad(real):
    assert 0.88 < score(real("oulad").labelled, attack="gaussian").utility["pass"].value < 0.94


def test_words_are_read_from_real_embeddings_better_than_by_ridge_regression(real):
    data = real("ag-words").narrowed(np.arange(2500))
    run = resolve(RunSpec("none", dataset="ag-words", folds=1))
    cv = CrossValidation(data, run)
    vectors, (split,), (words,) = cv.encoded(0), cv.splits, data.secrets
    known, test = (words.bags[rows].toarray() for rows in (split.known, split.test))
    scores = Ridge().fit(vectors[split.known], known).predict(vectors[split.test])
    named = np.argsort(-scores, axis=1)[:, :14]
    ridge = 2 * np.take_along_axis(test, named, axis=1).sum() / (named.size + test.sum())
    assert cv.examine(run.defense).leakage["words"].value > ridge + 0.05 > 0.45
