"""An audit attacks everything that the recipient of a file gets."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_files import GATED, QUICK, audited, harmless, reasons, with_leak, with_task

import veilbench


def task_that_copies_the_secret(table):
    return table.assign(ward=table.sex.map({"f": "east", "m": "west"})), "--task ward"


def id_with_a_telling_letter(table):
    return table.assign(id=[f"{n}{sex.upper()}" for n, sex in enumerate(table.sex)]), ""


def ids_given_out_by_class(table):
    return table.assign(id=table.sex.rank(method="first").astype(int)), ""


def index_of_a_sorted_table(table):
    index = pd.Series(table.sex.rank(method="first").astype(int) - 1, name="Unnamed: 0")
    return pd.concat([index, table], axis=1), ""


def sorted_rows(table):
    return table.sort_values("sex"), ""


def alternating_rows(table):
    return table.assign(sex=np.tile(["f", "m"], len(table) // 2)), ""


def more_rows_for_one_class(table):
    table = table.assign(id=range(len(table)))
    repeated = table.loc[table.index.repeat(np.where(table.sex == "f", 4, 2))]
    return repeated.sample(frac=1, random_state=0), ""


def leak_where_the_task_is_missing(table):
    table, is_new = with_task(table), np.arange(len(table)) % 3 == 0
    table.loc[is_new, ["a", "passed"]] = with_leak(table, 6).assign(passed="")[is_new]
    return table, "--task passed"


def column_that_marks_rare_classes(table):
    is_rare = np.random.default_rng(1).permutation(len(table)) < 60
    rare = [f"other {n}" for n in np.cumsum(is_rare) // 3]
    return table.assign(sex=np.where(is_rare, rare, table.sex), a=table.a + 9 * is_rare), ""


@pytest.mark.parametrize(
    ("spoil", "channel"),
    [
        (task_that_copies_the_secret, "task_columns"),
        (id_with_a_telling_letter, "person_id"),
        (ids_given_out_by_class, "person_id"),
        (index_of_a_sorted_table, "row_index"),
        (sorted_rows, "row_order"),
        (alternating_rows, "row_order"),
        (more_rows_for_one_class, "row_count"),
        (leak_where_the_task_is_missing, "unlabelled_rows"),
        (column_that_marks_rare_classes, "rare_classes"),
    ],
)
def test_each_side_channel_is_a_finding_of_its_own_and_fails_the_gate(bench, spoil, channel):
    table, flags = spoil(harmless(600))
    done = audited(bench, table, f"{GATED} {flags}")
    leak = done.record["leakage"]["sex"]
    assert (done.status, reasons(done)[channel]) == (1, "fail")
    assert leak["side_channels"][channel]["value"] > 0.95
    assert leak["value"] < 0.75


@pytest.mark.slow
def test_a_harmless_file_with_a_task_ids_and_several_rows_passes(bench):
    done = audited(bench, with_task(harmless(1000, 2)), f"{GATED} --task passed")
    assert (done.status, done.record["verdict"]["result"]) == (0, "pass")
    assert set(done.record["leakage"]["sex"]["side_channels"]) == {
        "task_columns",
        "person_id",
        "row_order",
        "row_count",
        "whole_file",
    }


@pytest.mark.slow
def test_a_task_and_a_feature_that_leak_only_together_fail(bench):
    table = harmless()
    table["ward"] = np.where((table.a > 0) ^ (table.sex == "f"), "east", "west")
    done = audited(
        bench, table, "--secret sex --attack trees --folds 1 --task ward --fail-above .7"
    )
    assert reasons(done) == {"whole_file": "fail"}


def test_a_saved_index_does_not_change_the_score_of_the_features(bench):
    table = with_leak(harmless(150), 1)
    indexed = table.reset_index(names="Unnamed: 0")
    plain, other = (audited(bench, each, QUICK).record for each in (table, indexed))
    assert plain["leakage"]["sex"]["value"] == other["leakage"]["sex"]["value"]
    assert "row_index" in other["leakage"]["sex"]["side_channels"]


def test_rows_that_lack_the_secret_and_look_different_are_not_passed(bench):
    table = harmless(1500)
    is_unknown = np.random.default_rng(1).random(1500) < 0.3
    table = table.assign(a=table.a + 8 * is_unknown, sex=table.sex.mask(is_unknown))
    assert reasons(audited(bench, table)) == {"missing_secret": "inconclusive"}


def test_with_features_the_other_columns_are_named_and_not_attacked(bench):
    table = harmless().assign(title=lambda rows: rows.sex.map({"f": "Ms", "m": "Mr"}))
    done = audited(bench, table, f"{GATED} --features a,b --report report.html")
    assert (done.status, done.record["verdict"]["not_examined"]) == (0, ["c", "title"])
    assert "c, title" in done.err
    assert "c, title" in Path("report.html").read_text("utf-8")


def test_arrays_in_python_have_no_order_and_their_labels_are_not_shared():
    table = harmless().sort_values("sex")
    how = {"task": table.sex.to_numpy() == "f", "attack": "linear", "folds": 1, "fail_above": 0.7}
    record = veilbench.audit(table[["a", "b"]].to_numpy(), table.sex.to_numpy(), **how)
    assert record["verdict"]["result"] == "pass"
    assert record["leakage"]["secret"]["side_channels"] == {}


def test_a_repeating_id_that_is_not_named_as_the_person_blocks_the_gate(bench):
    done = audited(bench, harmless(200, 3).rename(columns={"id": "user_id"}))
    assert (done.status, "unnamed-person" in done.record["warning_kinds"]) == (1, True)


@pytest.mark.slow
def test_a_rotation_of_independent_columns_does_not_hide_a_leak():
    rng = np.random.default_rng(0)
    columns = rng.uniform(size=(2500, 16))
    rotation = np.linalg.qr(rng.normal(size=(16, 16)))[0]
    stripes = (columns[:, 0] * 8).astype(int) % 2
    record = veilbench.audit(columns @ rotation, stripes, attack="trees", folds=1)
    assert record["leakage"]["secret"]["value"] > 0.85
