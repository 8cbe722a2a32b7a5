import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from builders import rows_of, score, toy
from hypothesis import given, settings
from hypothesis import strategies as st
from made_tables import students

from veilbench.core.inputs import Table
from veilbench.defenses.mondrian import Mondrian

PROTECT = (
    "protect rows.csv --secret gender --person id --defense mondrian --attack linear --folds 1"
)


def fitted(values, person, **settings):
    rows = replace(rows_of(toy(len(values))), inputs=Table(values), values=values, person=person)
    return Mondrian(**settings).fit(rows)


def test_it_cuts_at_medians_and_gives_each_groups_mean():
    values = np.arange(8.0)[:, None]
    released = fitted(values, np.arange(8), k=2)(np.array([[-9.0], [2], [4.5], [99]]), None)
    assert released.ravel().tolist() == [0.5, 2.5, 4.5, 6.5]


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(1, 12), st.integers(1, 4), st.booleans())
def test_every_group_has_k_people_and_none_could_be_cut_again(seed, k, rows_each, for_task):
    rng = np.random.default_rng(seed)
    values, person = rng.integers(6, size=(120, 3)).astype(float), np.arange(120) // rows_each
    values[rng.random(values.shape) < 0.1] = np.nan
    boxes = fitted(values, person, k=k, for_task=for_task).boxes(values)
    for box in set(boxes):
        who, own = person[boxes == box], np.nan_to_num(values[boxes == box], nan=-1)
        assert len(set(who)) >= k
        sides = (column > cut for column in own.T for cut in set(column))
        assert all(min(len(set(who[e])), len(set(who[~e]))) < k for e in sides)


def test_neither_a_cut_nor_a_mean_is_one_persons_value():
    values = np.array([[np.nan], [np.nan], [61234], [70621], [75072], [79113]])
    release = fitted(values, np.arange(6), k=3)
    assert release.threshold[0] == 70000
    assert np.isnan(release(values, None)[:3]).all()


@pytest.mark.slow
def test_large_groups_get_a_ceiling():
    leak = score(toy(3000), "mondrian", k=400, for_task=True).leakage["secret"]
    assert leak.value <= leak.ceiling < leak.undefended.value


def holds(text, value):
    """Checks that a released range or set is true of the original value."""
    if text == "any":
        return True
    if pd.isna(value):
        return "missing" in text
    ends = dict(re.findall(r"(over|up to) ([-\d.]+)", text))
    if not ends:
        return text == "not missing" or value in text.split(" | ")
    low, high = (None if e not in ends else type(value)(ends[e]) for e in ("over", "up to"))
    return (low is None or value > low) and (high is None or value <= high)


def table(seed):
    frame, rng = students(seed=seed).drop(columns="passed"), np.random.default_rng(seed)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=400), "D")
    gaps = frame.score.where(rng.random(400) < 0.8) - 60
    return frame.assign(age=frame.age.astype(float), score=gaps, joined=days.strftime("%Y-%m-%d"))


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_file_has_the_original_columns_as_true_ranges_and_sets(bench, suffix):
    read = {"csv": pd.read_csv, "parquet": pd.read_parquet}[suffix]
    for name, seed in (("rows", 0), ("new", 1)):
        table(seed).to_csv(f"{name}.csv", index=False)
    assert bench(f"{PROTECT} --output a.{suffix} --save saved --fail-above unique=0").status == 0
    assert read(f"a.{suffix}").value_counts().min() >= 10
    # The user is warned that k does not hold for new rows.
    assert re.search(r"\bk\b", bench(f"protect new.csv --load saved --output b.{suffix}").err)
    odd = table(1).assign(region="Paris", age=np.nan)
    odd.to_csv("odd.csv", index=False)
    bench("protect odd.csv --load saved --output c.csv")
    for name in ("region", "age"):
        assert all(holds(each, np.nan) for each in pd.read_csv("c.csv")[name])
    for written, source in ((read(f"a.{suffix}"), table(0)), (read(f"b.{suffix}"), table(1))):
        assert list(written) == ["region", "age", "score", "joined"]
        for name in written:
            assert written[name].nunique() > 1
            assert all(map(holds, written[name], source[name]))
