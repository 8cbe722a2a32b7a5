"""An identity and an attribute as secrets together."""

import numpy as np
import pandas as pd
import pytest

import veilbench
from veilbench import Defense

QUICK = {"person": "user", "task": "passed", "attack": "knn", "folds": 2}


def recognisable(rows_each):
    """Each person is easy to recognise, and nothing else in a row tells of their gender."""
    rng, user = np.random.default_rng(0), np.repeat(np.arange(len(rows_each)), rows_each)
    values = rng.normal(size=(len(rows_each), 4))[user] + 0.1 * rng.normal(size=(len(user), 4))
    gender, passed = rng.integers(2, size=len(rows_each))[user], rng.integers(2, size=len(user))
    return pd.DataFrame(values).assign(user=user, gender=gender, passed=passed)


def audit(frame, *secrets):
    unused = {"user", "gender"} - {"user", *secrets}
    return veilbench.audit(frame.drop(columns=[*unused]), list(secrets), **QUICK)


@pytest.mark.slow
@pytest.mark.parametrize("rows_each", [[8] * 80, [1] * 200 + [8] * 25])
def test_each_scores_as_it_does_alone(rows_each):
    frame = recognisable(rows_each)
    both, user, gender = (
        audit(frame, "user", "gender"),
        audit(frame, "user"),
        audit(frame, "gender"),
    )
    # An id that is no secret is shared, and so is attacked.
    assert "person_id" in gender["leakage"]["gender"].pop("side_channels")
    assert "person_id" not in both["leakage"]["gender"].pop("side_channels")
    assert both["leakage"]["gender"] == gender["leakage"]["gender"]
    assert both["leakage"]["user"] == user["leakage"]["user"]
    assert both["utility"] == gender["utility"]
    assert both["leakage"]["gender"]["low"] < 0.5 < 0.9 < both["leakage"]["user"]["value"]
    assert any("user" in note for note in set(both["notes"]) - set(gender["notes"]))


@pytest.mark.parametrize("how", ["run", "sweep"])
def test_the_defense_is_fitted_for_each_rule_and_told_of_both_secrets(home, how):
    fits = []

    class Course(veilbench.Data):
        name = "course"

        def rows(self):
            return {"data": recognisable([10] * 50), "secret": ["user", "gender"], "person": "user"}

    class Watch(Defense):
        name = "watch"

        def fit(self, rows):
            fits.append((len(set(rows.person)), [each.name for each in rows.secrets]))
            return lambda values, rng: values

    alone = {"jobs": 1} if how == "sweep" else {}
    getattr(veilbench, how)(Watch, "knn", dataset=Course, folds=1, **alone)
    assert fits == [(30, ["user", "gender"]), (50, ["user", "gender"])]


@pytest.mark.parametrize(
    ("rows_each", "cause"),
    [
        ([20] * 18, "18"),
        ([1] * 90 + [5] * 4, r"\b20\b.*user"),
    ],
)
def test_a_secret_that_its_rule_cannot_score_is_refused(rows_each, cause):
    with pytest.raises(ValueError, match=cause):
        audit(recognisable(rows_each), "user", "gender")
