"""A label on the wrong row would hide any leak."""

import numpy as np
import pandas as pd
import pytest
from made_tables import people

import veilbench
from veilbench.base.errors import InputError
from veilbench.tables.formats import Source
from veilbench.tables.roles import Roles, assign_roles

ROWS = people().assign(id=[f"u{n}" for n in range(300)])
DATA, LABELS = ROWS[["id", "a", "b"]], ROWS[["id", "gender"]]
SHUFFLED = LABELS.sample(frac=1, random_state=0)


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
        (DATA, SHUFFLED.rename(columns={"id": "user"}), {}, "--on COLUMN"),
        (DATA.assign(key=DATA.id), SHUFFLED.assign(key=SHUFFLED.id), {}, "--on COLUMN"),
        (DATA[["a"]], SHUFFLED[["gender"]], {"index": True}, "--on COLUMN"),
        (DATA, SHUFFLED.assign(id="#" + SHUFFLED.id), {}, "Spell the ids alike"),
        (DATA, pd.concat([LABELS, LABELS[:1]]), {"on": "id"}, "line 302: id repeats"),
        (DATA[["a"]], LABELS[["gender"]][:299], {}, "row for row"),
    ],
)
def test_a_match_in_doubt_is_refused(join, data, labels, more, cause):
    with pytest.raises(InputError, match=cause):
        join(data, labels, **more)


def test_a_column_of_the_labels_without_a_role_is_warned_of(join):
    data = join(ROWS[["a"]], ROWS[["gender", "passed"]], features=None)
    assert ["passed of --labels has no role" in each.text for each in data.warnings] == [True]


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
    with pytest.raises(ValueError, match="cannot be aligned"):
        score(data, SHUFFLED.gender, **more)
