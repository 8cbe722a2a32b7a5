"""Tests how labels are matched to rows. A label on the wrong row would hide any leak."""

import numpy as np
import pandas as pd
import pytest
from made_tables import people

import veilbench
from veilbench.core.errors import InputError
from veilbench.datasets.tables.roles import Roles, assign_roles
from veilbench.io.source import Source

ROWS = people().assign(id=[f"u{n}" for n in range(300)])
DATA, LABELS = ROWS[["id", "a", "b"]], ROWS[["id", "gender"]]
SHUFFLED = LABELS.sample(frac=1, random_state=0)
RENAMED = SHUFFLED.rename(columns={"id": "user"})
NUMBERED = SHUFFLED[["gender"]].assign(no=SHUFFLED.index)


@pytest.fixture
def join(tmp_path):
    def call(data, labels, on=None, features=("a",), index=False):
        data.to_csv(tmp_path / "rows.csv", index=index)
        labels.to_csv(tmp_path / "labels.csv", index=index)
        source = Source(str(tmp_path / "rows.csv"), str(tmp_path / "labels.csv"), on=on)
        return assign_roles(source.read(["gender"]), Roles(["gender"], features=features)).dataset

    return call


def pairs(data):
    (secret,) = data.secrets
    return dict(
        zip(data.inputs.values[:, 0], np.take(secret.class_names, secret.values), strict=True)
    )


@pytest.mark.parametrize("on", [None, "ID"])
@pytest.mark.parametrize("labels", [LABELS, SHUFFLED, SHUFFLED[:250]], ids=len)
def test_labels_follow_a_shared_id(join, labels, on):
    data = join(DATA, labels, on)
    assert pairs(data) == dict(ROWS.loc[labels.index, ["a", "gender"]].to_numpy())
    assert sum(data.dropped.values()) == 300 - len(labels)


def test_one_label_serves_all_the_rows_of_a_person(join):
    assert len(join(pd.concat([DATA, DATA]), SHUFFLED)) == 600


@pytest.mark.parametrize(
    ("data", "labels", "more", "cause"),
    [
        (DATA, RENAMED, {}, "--on"),
        (DATA.assign(key=DATA.id), SHUFFLED.assign(key=SHUFFLED.id), {}, "--on"),
        (DATA[["a"]], SHUFFLED[["gender"]], {"index": True}, "--on"),
        (DATA, SHUFFLED.assign(id="#" + SHUFFLED.id), {}, r"\bid\b"),
        (DATA, pd.concat([LABELS, LABELS[:1]]), {"on": "id"}, r"302.*\bid\b"),
        (DATA.assign(n=range(300)), RENAMED.assign(n=range(300)), {}, "--on"),
        (DATA, RENAMED.replace("u7", "someone"), {}, "--on"),
        (DATA.assign(id=DATA.id.str[:3]), RENAMED.assign(user=RENAMED.user.str[:3]), {}, "--on"),
        (ROWS[["a"]].assign(no=range(300)), NUMBERED.astype({"no": float}), {}, "--on"),
        (ROWS[["a"]].assign(no=[f"{n:06}" for n in range(300)]), NUMBERED, {}, "--on"),
        (ROWS[["a"]].assign(no=DATA.id), NUMBERED, {}, r"\bno\b"),
        (DATA, SHUFFLED.replace("u7", "U7"), {}, "u7.*U7"),
        (DATA[["a"]], LABELS[["gender"]][:299], {}, "299"),
    ],
)
def test_a_match_in_doubt_is_refused(join, data, labels, more, cause):
    with pytest.raises(InputError, match=cause):
        join(data, labels, **more)


def test_a_column_of_the_labels_without_a_role_is_warned_of(join):
    data = join(ROWS[["a"]], ROWS[["gender", "passed"]], features=None)
    (warning,) = data.warnings
    assert warning.kind == "suspect-column"
    assert "passed" in warning.text


def score(data, secret, **more):
    record = veilbench.audit(data, secret, attack="linear", folds=1, **more)
    return record["leakage"]["gender"]["value"]


def test_pandas_objects_are_aligned_by_their_index():
    expected = score(ROWS[["a"]], ROWS.gender)
    assert expected > 0.85
    for secret in (SHUFFLED.gender, SHUFFLED[["gender"]], {"gender": SHUFFLED.gender}):
        assert score(ROWS[["a"]], secret) == expected


@pytest.mark.parametrize(
    ("data", "more"),
    [
        (ROWS.set_index("id")[["a"]], {}),
        (ROWS[["a"]].to_numpy(), {"task": ROWS.passed}),
    ],
)
def test_indexes_that_cannot_be_aligned_are_refused(data, more):
    with pytest.raises(ValueError, match="to_numpy"):
        score(data, SHUFFLED.gender, **more)


def test_measurements_that_share_their_values_are_not_taken_for_ids(join):
    marks, ages = np.random.default_rng(0).integers(20, 70, (2, 300))
    assert len(join(ROWS[["a"]].assign(mark=marks), ROWS[["gender"]].assign(age=ages))) == 300


@pytest.mark.parametrize(("order", "status"), [(ROWS.index, 1), (SHUFFLED.index, 0)])
@pytest.mark.slow
def test_labels_with_a_shuffled_index_pass_only_if_they_can_be_learned(bench, order, status):
    np.save("rows.npy", ROWS.loc[order, ["a", "b"]])
    SHUFFLED[["gender"]].to_csv("labels.csv")
    flags = "--secret gender --attack linear --fail-above 0.99"
    done = bench(f"audit rows.npy --labels labels.csv {flags}")
    assert done.status == status
    assert "labels.csv" in done.out
    assert "No leak" not in done.out


@pytest.mark.parametrize("data", [ROWS[["a"]], ROWS[["a"]].to_numpy()], ids=["fresh", "none"])
def test_python_callers_are_told_of_a_match_in_doubt(data):
    def kinds(secret):
        return veilbench.audit(data, secret, attack="linear", folds=1)["warning_kinds"]

    assert (kinds(SHUFFLED.gender), kinds(ROWS.gender)) == (["unsure-match"], [])


def test_shuffled_data_beside_labels_on_a_fresh_index_is_a_match_in_doubt():
    data, labels = ROWS.loc[SHUFFLED.index, ["a"]], SHUFFLED.gender.reset_index(drop=True)
    record = veilbench.audit(data, labels, attack="linear", folds=1, fail_above=0.99)
    assert (record["warning_kinds"], record["verdict"]["result"]) == (["unsure-match"], "fail")
