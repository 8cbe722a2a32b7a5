import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics as reference

from veilbench.stats import metrics


def two_classes(evidence):
    return np.column_stack([np.zeros(len(evidence)), evidence])


def test_map_at_5_is_the_mean_reciprocal_rank_cut_at_five():
    scores = np.tile(-np.arange(8.0), (4, 1))
    assert metrics.map_at_5(scores, np.array([0, 1, 4, 5])).value == pytest.approx(1.7 / 4)


@given(st.lists(st.integers(0, 2), min_size=6, max_size=6), st.integers(0, 5))
def test_ties_get_the_mean_over_every_order(row, truth):
    orders = (
        sorted(range(6), key=lambda c: (-row[c], p[c])) for p in itertools.permutations(range(6))
    )
    ranks = np.array([order.index(truth) + 1 for order in orders])
    scores, answers = np.array([row], float), np.array([truth])
    assert metrics.map_at_5(scores, answers).value == pytest.approx(np.mean((ranks <= 5) / ranks))
    assert metrics.accuracy(scores, answers).value == pytest.approx(np.mean(ranks == 1))
    curve = [np.mean(ranks <= k) for k in range(1, 7)]
    assert metrics.top_k_curve(scores, answers) == pytest.approx(curve)


def test_metrics_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    truth = rng.choice(3, 900, p=(0.6, 0.3, 0.1))
    scores = rng.normal(size=(900, 3)) + np.eye(3)[truth]
    macro = reference.roc_auc_score(truth, softmax(scores, axis=1), multi_class="ovr")
    guesses = scores.argmax(axis=1)
    assert metrics.auc(scores, truth).value == pytest.approx(macro)
    assert metrics.macro_f1(scores, truth) == pytest.approx(
        reference.f1_score(truth, guesses, average="macro")
    )
    assert metrics.balanced_accuracy(scores, truth) == pytest.approx(
        reference.balanced_accuracy_score(truth, guesses)
    )
    tied, has = scores[:, 0].round(), (truth == 0).astype(int)
    assert metrics.auc(two_classes(tied), has).value == pytest.approx(
        reference.roc_auc_score(has, tied)
    )
    false, true, _ = reference.roc_curve(has, tied)
    assert metrics.tpr_at_1_percent_fpr(two_classes(tied), has) == pytest.approx(
        np.interp(0.01, false, true)
    )


def test_confident_scores_do_not_round_into_ties():
    assert metrics.auc(two_classes([800.0, 900.0]), np.array([0, 1])).value == 1


def test_auc_of_one_class_is_no_number():
    assert np.isnan(metrics.auc(two_classes([1.0, 2.0]), np.array([1, 1])).value)


def test_micro_f1_and_its_spread_agree_with_scikit_learn_and_a_bootstrap():
    rng = np.random.default_rng(0)
    truth = rng.random((3, 2000)) < 0.2
    margins = truth + rng.normal(size=truth.shape) - 0.7
    counts = sum(
        metrics.detections(np.column_stack([0 * margin, margin]), has.astype(int))
        for margin, has in zip(margins, truth, strict=True)
    )
    found = metrics.micro_f1(counts)
    assert found.value == pytest.approx(reference.f1_score(truth.T, margins.T > 0, average="micro"))
    again = [metrics.micro_f1(counts[:, rng.integers(2000, size=2000)]).value for _ in range(400)]
    assert np.linalg.norm(found.influence) == pytest.approx(np.std(again), rel=0.1)
