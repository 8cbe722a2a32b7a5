"""A run repeats, whichever generator a plug-in draws from."""

import random
import warnings

import numpy as np
import pytest
import torch
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression

import veilbench

pytestmark = pytest.mark.usefixtures("linear_tasks")

DRAWS = {
    "torch": lambda count: torch.randn(count).numpy(),
    "numpy": lambda count: np.random.normal(size=count),  # noqa: NPY002
    "random": lambda count: np.array([random.gauss() for _ in range(count)]),
    "none": np.ones,
}


class Projection(veilbench.Defense):
    name = "projection"

    generator: str = "none"

    def fit(self, rows):
        draw = DRAWS[self.generator]
        weights = draw(rows.values.shape[1])
        return lambda values, rng: (values @ weights + draw(len(values)))[:, None]


def run(generator):
    how = {"dataset": "mooc", "settings": {"generator": generator}, "folds": 1, "results": None}
    return veilbench.run(Projection, "linear", **how)


@pytest.mark.slow
@pytest.mark.parametrize("generator", DRAWS)
def test_the_same_seed_gives_the_same_scores_and_luck_is_noticed(small_course, generator):
    first = run(generator)
    DRAWS[generator](3)
    assert run(generator)["leakage"] == first["leakage"]
    assert first["defense"]["depends_on_luck"] == (generator != "none")


def test_a_run_leaves_the_global_generators_as_they_were(small_course):
    before = torch.get_rng_state(), random.getstate()
    run("torch")
    assert torch.equal(torch.get_rng_state(), before[0])
    assert random.getstate() == before[1]


@pytest.mark.slow
def test_the_default_protector_serves_an_easy_task_on_every_seed():
    rows, task = load_wine(return_X_y=True)
    coin = np.random.default_rng(1).integers(2, size=len(task))
    for seed in range(4):
        with warnings.catch_warnings(action="error", category=UserWarning):
            fitted = veilbench.Protector(random_state=seed).fit(rows, task, sensitive_features=coin)
        model = LogisticRegression(C=100).fit(fitted.transform(rows), task)
        assert model.score(fitted.transform(rows), task) > 0.85


class Unreliable(veilbench.Defense):
    """Its first fits release only noise."""

    name = "unreliable"
    may_collapse = True

    failures: int = 0

    def fit(self, rows):
        FITS.append(kept := len(FITS) >= self.failures)
        return lambda values, rng: values if kept else rng.normal(size=values.shape)


FITS = []


@pytest.mark.parametrize(("failures", "fits", "warned"), [(0, 1, 0), (2, 3, 0), (9, 4, 1)])
def test_a_fit_that_loses_the_task_is_repeated(recwarn, failures, fits, warned):
    FITS.clear()
    veilbench.Protector(Unreliable, {"failures": failures}).fit(*load_wine(return_X_y=True))
    assert (len(FITS), sum("unreliable" in str(each.message) for each in recwarn)) == (fits, warned)
