"""`veilbench.audit` and `veilbench.protect`, and their results."""

import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_files import harmless, with_leak
from typer.main import get_command

import veilbench
from veilbench.cli.app import app

QUICK = {"attack": "linear", "folds": 1}
ABC = ["a", "b", "c"]


class Untrainable(veilbench.Defense):
    name = "untrainable"

    def fit(self, rows):
        pytest.fail("The training began.")


@pytest.mark.parametrize("command", ["audit", "protect"])
def test_every_flag_is_an_argument(command):
    names = {flag.name for flag in get_command(app).commands[command].params} - {
        "as_json",
        "verbose",
    }
    assert len(names) > 20
    for name in names:
        # An unknown argument would be a TypeError.
        with pytest.raises(ValueError, match=f"`{name}`"):
            getattr(veilbench, command)(**{"data": "rows.csv", name: object()})


@pytest.mark.parametrize(
    ("table", "as_array", "stopped_by"),
    [
        (harmless(), True, None),
        (harmless().sort_values("sex"), False, "row_order"),
        (with_leak(harmless(150, 12), 0.55), True, "whole_person"),
    ],
)
def test_vectors_get_the_verdict_of_the_command(bench, table, as_array, stopped_by):
    vectors, labels = table[ABC].to_numpy(), table.drop(columns=ABC)
    np.save("vectors.npy", vectors)
    labels.to_csv("labels.csv", index=False)
    flags = "--labels labels.csv --secret sex --attack linear --folds 1 --fail-above 0.75 --json"
    person = table.id.to_numpy() if "id" in table else None
    done = bench(f"audit vectors.npy {flags} {'' if person is None else '--person id'}")
    secret = {"sex": table.sex.to_numpy()}
    data = vectors if as_array else table[ABC]
    result = veilbench.audit(data, secret, person=person, fail_above=0.75, **QUICK)
    record = json.loads(done.out)
    assert result["verdict"]["result"] == record["verdict"]["result"]
    assert result.passed == (done.status == 0) == (stopped_by is None)
    assert result["leakage"]["sex"]["value"] == record["leakage"]["sex"]["value"] < 0.75
    stopping = {each["kind"] for each in result["verdict"]["findings"] if each["result"] != "pass"}
    assert stopped_by is None or stopped_by in stopping


def test_the_order_of_an_array_is_warned_of_and_stops_protect():
    table = harmless(300).sort_values("sex")
    vectors, secret = table[ABC].to_numpy(), table.sex.to_numpy()
    assert "disclosed" in veilbench.audit(vectors, secret, **QUICK)["warning_kinds"]
    with pytest.raises(ValueError, match="order"):
        veilbench.protect(vectors, secret, defense=Untrainable)


def test_a_result_is_a_dict_that_prints_and_reports_itself(home):
    name = "<b>\x1b[2J"
    with_leak(harmless(300)).rename(columns={"sex": name}).to_csv("rows.csv", index=False)
    result = veilbench.audit(Path("rows.csv"), name, fail_above={"*": 0.1, name: 1}, **QUICK)
    value = result["leakage"][name]["value"]
    assert result == json.loads(json.dumps(result))
    unpickled = pickle.loads(pickle.dumps(result))  # noqa: S301
    for same in (copy.copy(result), copy.deepcopy(result), unpickled):
        assert (same, same.passed, str(same)) == (result, True, repr(result))
    assert f"{value:.3f}" in str(result)
    assert len(str(result).splitlines()) <= 20
    assert "\x1b" not in str(result)
    assert "&lt;b&gt;" in result._repr_html_()
    assert "<b>" not in result._repr_html_()
    assert result.to_frame().set_index("kind").value["row"] == value

    # The report is of the file that was audited, whatever has become of it.
    result.save_report("before.html")
    Path("rows.csv").write_text("changed")
    result.save_report("after.html")
    assert Path("before.html").read_bytes() == Path("after.html").read_bytes()
    with pytest.raises(ValueError, match=r"rows\.csv"):
        result.save_report("rows.csv")


def test_protect_returns_the_file_that_it_writes_and_its_release(home):
    table = with_leak(harmless(600)).assign(row=np.arange(600)).sort_values("sex")
    options = {"defense": "leace", "keep": "row", "fail_above": 0.75, **QUICK}
    with pytest.raises(ValueError, match="order"):
        veilbench.protect(table, "sex", **options)
    done = veilbench.protect(
        table, "sex", order="shuffle", output="out.parquet", save="release", **options
    )
    assert done.passed
    pd.testing.assert_frame_equal(done.data, pd.read_parquet("out.parquet"))
    assert (done.data.row.to_numpy() == table.row.to_numpy()).mean() < 0.05
    sources, released = table.loc[done.data.row], done.data.drop(columns="row")
    np.testing.assert_allclose(done.release.transform(sources), released)
    np.testing.assert_allclose(veilbench.protect(sources[ABC], load="release").data, released)


def test_a_release_of_an_array_is_saved_alone_and_proved_on_the_held_out_rows(bench, home):
    table = with_leak(harmless(600))
    vectors = table[ABC].to_numpy()
    done = veilbench.protect(
        vectors, table.sex, defense="leace", unseen_only=True, save="release", **QUICK
    )
    assert (len(done.data), done["unseen_rows"]["dataset"]["rows"]) == (240, 240)
    assert not done.passed
    assert [path.name for path in home.iterdir()] == ["release"]
    np.save("rows.npy", vectors)
    assert bench("protect rows.npy --load release --output out.npy").status == 0
    np.testing.assert_allclose(done.release.transform(vectors), np.load("out.npy"))


@pytest.mark.parametrize(("rows", "leak", "verdict"), [(400, 2, "fail"), (100, 0, "inconclusive")])
def test_a_gate_that_does_not_pass_hands_out_nothing(home, rows, leak, verdict):
    table = with_leak(harmless(rows, seed=1), leak)
    done = veilbench.protect(
        table, "sex", defense="none", fail_above=0.7, output="out.csv", save="release", **QUICK
    )
    assert done["verdict"]["result"] == verdict
    assert (done.passed, done.data, done.release) == (False, None, None)
    assert not list(home.iterdir())
    assert table.b.to_numpy()[:1].tobytes() not in pickle.dumps(done)


def test_a_fit_that_fails_raises():
    class Broken(veilbench.Defense):
        name = "broken"

        def fit(self, rows):
            return 1 / 0

    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        veilbench.protect(harmless(300), "sex", defense=Broken, **QUICK)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"fail_above": True}, "`fail_above`"),
        ({"fail_above": {"sex": "0.6"}}, "`fail_above`"),
        ({"folds": 2.5}, "`folds`"),
        ({"secret": {"sex": 1}}, "`secret`"),
        ({"labels": "labels.csv"}, "`labels`"),
        ({"data": "rows.csv", "secret": np.zeros(300)}, "`secret`"),
        ({"save": "rows.csv/release"}, "rows.csv/release"),
    ],
)
def test_a_bad_argument_is_named_before_any_training(home, options, named):
    table = harmless(300)
    table.to_csv("rows.csv")
    with pytest.raises(ValueError, match=named):
        veilbench.protect(**{"data": table, "secret": "sex", "defense": Untrainable} | options)


def test_a_release_that_cannot_be_saved_is_refused_after_one_fit(home):
    class Closure(veilbench.Defense):
        name = "closure"

        def fit(self, rows):
            fits.append(len(rows.values))
            return lambda values, rng: values

    fits = []
    with pytest.raises(ValueError, match="cannot be saved"):
        veilbench.protect(harmless(300), "sex", defense=Closure, save="release")
    assert (fits, list(home.iterdir())) == ([300], [])
