from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from builders import lesson
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from veilbench.attacks.linear import Linear


@pytest.mark.parametrize("classes", [2, 5])
def test_without_early_stopping_it_is_logistic_regression(classes):
    rng = np.random.default_rng(0)
    answers = rng.choice(classes, 2000, p=softmax(np.arange(classes)))
    given = lesson(rng.normal(size=(2000, 3)) + 0.4 * answers[:, None], answers, classes)
    rising = count(-1000)
    scorer = Linear().fit(replace(given, grade=lambda scores: next(rising)))
    exact = LogisticRegression(C=1e9, tol=1e-8, max_iter=1000).fit(given.values, given.answers)
    found = softmax(scorer(given.validation), axis=1)
    np.testing.assert_allclose(found, exact.predict_proba(given.validation), atol=0.005)
