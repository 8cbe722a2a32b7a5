"""The boosted trees that a real release holds, which are copied into plain arrays."""

import numpy as np
import pandas as pd
import pytest
from builders import rows_of, toy
from sklearn.ensemble import GradientBoostingClassifier

import veilbench
from veilbench.core.target import Task
from veilbench.models.boosting import BoostedTrees, TreeSum
from veilbench.runner import catalog


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("rows", [1, 3000])
def test_copied_trees_predict_what_scikit_learn_predicts(classes, rows):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(3000, 3))
    labels = np.digitize(values[:, 0] * values[:, 1], [0.2, 0.8][: classes - 1])
    values[rng.random(values.shape) < 0.1] = np.nan
    values[:20, 0] = 0.5
    edges = np.array([-np.inf, -1, 0, 0.5, 1])
    binned = np.where(np.isnan(values), 0, edges.searchsorted(values))
    model = GradientBoostingClassifier(n_estimators=12, random_state=0).fit(binned, labels)
    ours = TreeSum.of(model, [edges] * 3).predict_proba(values[:rows])
    np.testing.assert_allclose(ours, model.predict_proba(binned[:rows]), atol=1e-12)


def test_saveable_trees_are_as_accurate_as_the_others_and_read_missing_values():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(4000, 4))
    values[:, 3] = np.nan
    missing = rng.random(4000) < 0.3
    labels = (values[:, 0] + 2 * missing + rng.normal(size=4000) > 0.5).astype(int)
    values[missing, 1] = np.nan

    def accuracy(saveable):
        model = BoostedTrees.fit(values[:1000], Task("task", labels[:1000], 2), rng, 1, saveable)
        return np.mean(model(values[1000:]).argmax(axis=1) == labels[1000:])

    assert accuracy(saveable=True) > max(accuracy(saveable=False) - 0.015, 0.77)


@pytest.mark.parametrize("present", [[0], [2], [0, 2]])
def test_a_class_that_the_rows_lack_gets_no_probability(present):
    rng = np.random.default_rng(0)
    values, labels = rng.normal(size=(40, 2)), rng.choice(present, 40)
    probabilities = BoostedTrees.fit(values, Task("task", labels, 3), rng, 1, saveable=True)(values)
    assert probabilities[:, present].sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("name", ["prediction", "channel"])
def test_a_real_release_keeps_its_settings_but_does_not_share_a_benchmarks_key(name):
    benchmark = catalog.defenses()[name]()
    real = benchmark.for_real_release()
    assert (benchmark.saveable, real.saveable) == (False, True)
    assert real.model_dump() == benchmark.model_dump()
    assert real.outside_input() != benchmark.outside_input()


@pytest.mark.slow
def test_a_saved_prediction_gives_exactly_what_the_fitted_one_gives(home):
    rows = rows_of(toy(200))
    frame = pd.DataFrame(rows.values, columns=list("abcd"))
    protector = veilbench.Protector("prediction")
    protector.fit(frame, rows.tasks[0].values, sensitive_features=rows.secrets[0].values)
    protector.save(home / "release")
    loaded = veilbench.load(home / "release")
    np.testing.assert_array_equal(loaded.transform(frame), protector.transform(frame))
