"""The targets that need no labels, through the whole protocol."""

import dataclasses
import functools

import numpy as np
import pytest
from builders import score, toy
from made_texts import texts_and_vectors
from scipy.stats import ortho_group
from sklearn.metrics import ndcg_score
from sklearn.neighbors import NearestNeighbors

from veilbench import Defense
from veilbench.core.dataset import Dataset
from veilbench.core.inputs import Table
from veilbench.core.retrieval import Neighbours, Search
from veilbench.core.splits import make_splits
from veilbench.core.words import number_near_copies, words_of
from veilbench.report.findings import findings, worst

ROWS = 800
RELEASES = {
    "rotated": lambda values, rng: values @ ortho_group.rvs(48, random_state=0),
    "shrunk": lambda values, rng: np.c_[1e-6 * values, np.sin(1e4 * values[:, :2])],
    "bent": lambda values, rng: np.exp(30 * values),
    "half": lambda values, rng: values[:, :24],
    "noisy": lambda values, rng: values + rng.normal(0, 0.1, values.shape),
    "noise": lambda values, rng: rng.normal(size=values.shape),
    "constant": lambda values, rng: 0 * values[:, :1],
}


class Fixed(Defense):
    name = "fixed"
    how: str

    def fit(self, rows):
        assert rows.tasks == rows.secrets == ()
        return RELEASES[self.how]


@functools.cache
def embedded():
    texts, vectors = texts_and_vectors(ROWS)
    targets = (Neighbours.of_rows(ROWS),), (words_of("body", texts),)
    return Dataset("embedded", Table(vectors), *targets, np.arange(ROWS))


@functools.cache
def under(how):
    return score(embedded(), Fixed(how=how))


def test_words_are_read_back_far_better_than_by_naming_the_commonest():
    leak = under("half").leakage["body"]
    assert leak.metric == "word-f1"
    assert leak.chance < 0.25
    assert leak.undefended.value > 0.75
    assert leak.chance + 0.2 < leak.low < leak.value < leak.undefended.value
    assert (
        leak.undefended.parts["names"].value > 0.5 > leak.baselines["chance"].parts["names"].value
    )


def test_a_random_rotation_protects_nothing():
    record = under("rotated")
    leak = record.leakage["body"]
    assert leak.value == pytest.approx(leak.undefended.value, abs=0.02)
    assert (record.utility["neighbours"].value, record.link.by_attack["least-squares"]) == (1, 1)


@pytest.mark.parametrize("how", ["shrunk", "bent"])
def test_a_disguise_protects_nothing(how):
    leak = under(how).leakage["body"]
    assert leak.value > leak.undefended.value - 0.1
    assert under(how).link.value == 1


@pytest.mark.parametrize("how", ["noise", "constant"])
def test_unrelated_vectors_stay_at_the_baselines(how):
    record = under(how)
    leak, link = record.leakage["body"], record.link
    assert leak.value == pytest.approx(leak.chance, abs=0.02)
    assert worst(findings(record, "body")) is None
    assert (link.candidates, link.low <= 1 / 160) == (160, True)
    assert record.utility["neighbours"].value == pytest.approx(10 / (ROWS - 1), abs=0.012)


def test_an_attacker_is_trained_on_the_noise():
    leak = under("noisy").leakage["body"]
    assert leak.chance + 0.25 < leak.value < leak.undefended.value - 0.1


@pytest.mark.slow
def test_a_defense_that_hides_only_its_own_rows_is_found_out():
    class Memorises(Defense):
        name = "memorises"

        def fit(self, rows):
            own = rows.values[:, 0]
            return lambda values, rng: np.where(
                np.isin(values[:, :1], own), values[:, ::-1], values
            )

    texts, vectors = texts_and_vectors(2500)
    data = Dataset("e", Table(vectors), (), (words_of("body", texts),), np.arange(2500))
    assert score(data, Memorises()).leakage["body"].value > 0.65


def test_recall_agrees_with_scikit_learn():
    vectors, test = embedded().inputs.values, make_splits(embedded(), 0)[0].test
    utility = under("half").utility["neighbours"]
    wanted = NearestNeighbors(n_neighbors=10).fit(vectors).kneighbors()[1]
    for distance, value in utility.by_model.items():
        found = (
            NearestNeighbors(n_neighbors=10, metric=distance).fit(vectors[:, :24]).kneighbors()[1]
        )
        kept = [len(set(wanted[row]) & set(found[row])) / 10 for row in test]
        assert value == pytest.approx(np.mean(kept))


def test_rows_that_repeat_cost_an_unchanged_release_no_neighbours():
    values = Table(np.random.default_rng(0).integers(3, size=(300, 2)) * 1.0)
    data = dataclasses.replace(toy(300), inputs=values, tasks=(Neighbours.of_rows(300),))
    assert score(data).utility["neighbours"].value == 1


@pytest.mark.slow
def test_ndcg_agrees_with_scikit_learn():
    data, rng = embedded(), np.random.default_rng(0)
    vectors = data.inputs.values
    queries = vectors[:50] + rng.normal(0, 0.1, (50, 48))
    relevant = (vectors[:50] @ vectors.T > 0.5) * 1.0
    search = Search("search", np.arange(ROWS), 1, queries=Table(queries), relevant=relevant)
    found = score(dataclasses.replace(data, tasks=(search,)), folds=5).utility["search"]
    assert found.value == pytest.approx(ndcg_score(relevant, queries @ vectors.T, k=10))
    assert found.chance == pytest.approx(ndcg_score(relevant, 0 * relevant, k=10))


def test_a_few_values_link_only_as_far_as_they_part_the_candidates():
    link = score(toy(1000), "prediction", bins=4).link
    assert (link.candidates, link.value) == (200, pytest.approx(4 / 200))


def test_content_words_names_and_rare_words():
    secret = words_of(
        "body", ["The cat met Ada. Dogs bark at 42.", "A dog, a CAT and Ada.", "我爱猫"]
    )
    assert {*secret.vocabulary} == {"cat", "met", "ada", "dogs", "bark", "42", "dog", *"我爱猫"}
    assert np.array(secret.vocabulary)[secret.kinds["names"]].tolist() == ["ada"]
    with pytest.raises(ValueError, match="body"):
        words_of("body", ["the of", "and"])


def test_near_copies_are_one_unit_and_a_template_is_not():
    texts, _ = texts_and_vectors(300)
    copies = [text.upper() for text in texts[:5]] + [f"{text} extra" for text in texts[5:40]]
    unit = number_near_copies(words_of("body", texts + copies))
    assert (unit[300:].tolist(), len(set(unit)) > 290) == (unit[:40].tolist(), True)
    letters = [f"Dear customer{n}, your parcel left our depot early today" for n in range(100)]
    assert len(set(number_near_copies(words_of("body", letters)))) == 100
