"""What `bench protect` writes and saves gives away nothing that it did not audit."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_files import GATED, QUICK, harmless, protected, reasons, with_leak, with_task
from safetensors.numpy import load_file

import veilbench

LAPLACE = f"{QUICK} --defense laplace --save release"


def saved_numbers(folder="release"):
    found = []
    json.loads(Path(folder, "release.json").read_text(), parse_float=found.append)
    arrays = (a for path in Path(folder).glob("*.safetensors") for a in load_file(path).values())
    return np.concatenate([np.array(found, float), *(each.ravel() for each in arrays)])


def ordered(table, how):
    is_f, noise = table.sex == "f", np.random.default_rng(1).normal(size=len(table))
    keys = {
        "sorted": is_f,
        "drifting": is_f + noise,
        "in batches": 2 * (table.index // 40) + is_f,
        "alternating": table.groupby("sex").cumcount() * 2 + is_f,
    }
    return table.iloc[np.argsort(np.asarray(keys[how]), kind="stable")]


@pytest.mark.parametrize("how", ["sorted", "drifting", "in batches", "alternating"])
def test_an_order_that_gives_the_secret_away_is_refused(bench, how):
    done = protected(bench, ordered(harmless(600), how), f"{QUICK} --defense leace")
    assert (done.status, Path("out.csv").exists()) == (2, False)
    assert "--order shuffle" in done.err


@pytest.mark.slow
def test_a_shuffle_keeps_each_row_whole_and_ignores_the_seed(bench):
    table, orders = ordered(harmless(), "sorted"), []
    for _ in range(2):
        assert protected(bench, table, f"{GATED} --defense none --order shuffle").status == 0
        written = pd.read_csv("out.csv")
        assert sorted(written.to_numpy().tolist()) == sorted(table[[*"abc"]].to_numpy().tolist())
        orders.append(written.a.tolist())
    assert orders[0] != orders[1]


@pytest.mark.slow
def test_a_kept_order_is_written_but_fails_a_gate(bench):
    table = ordered(harmless(), "sorted")
    done = protected(bench, table, f"{GATED} --defense none --order keep")
    assert (done.status, reasons(done)["row_order"]) == (1, "fail")
    assert protected(bench, table, f"{QUICK} --defense none --order keep").status == 0
    assert pd.read_csv("out.csv").a.tolist() == table.a.tolist()


@pytest.mark.slow
def test_rows_that_are_grouped_by_person_keep_their_order(bench):
    table = harmless(100, 10).sort_values("id")
    assert protected(bench, table, f"{QUICK} --defense none").status == 0
    assert pd.read_csv("out.csv").a.tolist() == table.a.tolist()


def test_a_saved_release_checks_the_order_of_a_later_file(bench):
    assert protected(bench, harmless(300), f"{QUICK} --defense leace --save release").status == 0
    later = ordered(harmless(300, seed=1), "sorted")
    assert protected(bench, later, "--load release").status == 2
    assert protected(bench, later, "--load release --order shuffle").status == 0


@pytest.mark.slow
def test_rows_without_a_task_label_are_fitted_on(bench):
    table = with_task(harmless())
    table[:700] = with_leak(table[:700], 5).assign(passed=None)
    assert protected(bench, table, f"{QUICK} --task passed --defense leace").status == 0
    means = pd.read_csv("out.csv").groupby(table.sex).mean()
    np.testing.assert_allclose(means.loc["f"], means.loc["m"], atol=1e-4)


def test_a_column_of_the_labels_with_no_role_is_not_released(bench):
    table = harmless(300)
    table[["sex"]].assign(income=table.c * 1000).to_csv("labels.csv", index=False)
    done = protected(bench, table[["a", "b"]], f"{QUICK} --labels labels.csv --defense none")
    assert (done.status, list(pd.read_csv("out.csv"))) == (0, ["a", "b"])


@pytest.mark.slow
@pytest.mark.parametrize("defense", ["laplace", "none", "mondrian"])
def test_a_value_of_one_person_with_many_rows_names_no_column(bench, defense):
    table = harmless(200, 8)
    table["doctor"] = np.where(table.id < 190, "Surgery", "Dr " + table.id.astype(str))
    assert protected(bench, table, f"{QUICK} --defense {defense} --save release").status == 0
    for path in ("out.csv", "release/release.json"):
        text = Path(path).read_text().lower()
        assert ("surgery" in text, "dr 19" in text) == (True, False)


@pytest.mark.slow
def test_one_outlier_does_not_set_the_noise_of_laplace(bench):
    table = harmless(2000).assign(a=lambda rows: 50 + 5 * rows.a, debt=0.0)
    table.loc[5, ["a", "debt"]] = 9e6
    assert protected(bench, table, f"{LAPLACE} --set epsilon=40").status == 0
    written = pd.read_csv("out.csv")
    assert written.abs().max().max() < 300
    assert np.corrcoef(written.a[6:], table.a[6:])[0, 1] > 0.5


def test_laplace_takes_declared_categories_whoever_has_them(bench):
    Path("bounds.json").write_text('{"town": ["Oslo", "Bodø"], "*": [-3, 3]}', "utf-8")
    table = harmless(300).assign(town=np.random.default_rng(1).choice(["Oslo", "Bergen"], 300))
    assert protected(bench, table, f"{LAPLACE} --set bounds=bounds.json").status == 0
    assert [name for name in pd.read_csv("out.csv") if "=" in name] == ["town=bodø", "town=oslo"]


def test_laplace_refuses_bounds_that_two_people_would_set(bench):
    done = protected(bench, harmless(300), f"{LAPLACE} --set bounds=observed")
    assert (done.status, Path("out.csv").exists()) == (2, False)


@pytest.mark.slow
def test_mondrian_releases_no_mean_of_fewer_than_k_people(bench):
    table = harmless(100, 10)
    table["bonus"] = np.where(table.id < 3, 4321.0, np.nan)
    how = f"{QUICK} --defense mondrian --set k=5 --output out.npy"
    assert protected(bench, table, how).status == 0
    assert 4321 not in np.load("out.npy")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("defense", "settings"),
    [
        *((name, {}) for name in ("fare", "laplace", "mondrian", "leace")),
        *(pytest.param(name, {}, marks=pytest.mark.slow) for name in ("prediction", "channel")),
        *(
            pytest.param(name, {"epochs": 1}, marks=pytest.mark.slow)
            for name in ("gan", "bottleneck", "hsic")
        ),
    ],
)
def test_a_saved_release_holds_no_persons_value(home, defense, settings):
    values = np.random.default_rng(0).normal(size=(400, 4))
    values[::7, 2], values[1:, 3] = np.nan, 0
    release = veilbench.Protector(defense, settings, random_state=0)
    release.fit(values, values[:, 0] > 0, sensitive_features=values[:, 1] > 0).save("release")
    personal = values[np.nan_to_num(values) != 0].astype(np.float32)
    with np.errstate(over="ignore"):
        saved = saved_numbers().astype(np.float32)
    # One of a network's many weights may equal a value by chance.
    assert np.isin(personal, saved).sum() <= 1
    # Only the first person has a value in the last column.
    assert np.float32(values[0, 3]) not in saved


@pytest.mark.slow
def test_a_range_in_a_record_does_not_name_the_number_of_one_person(bench):
    table = harmless(200, 10)
    table["sex"] = np.where(table.id == 0, 987_654, 1000 + table.id)
    done = protected(
        bench, table.assign(a=table.a + 20 * (table.id < 5)), f"{QUICK} --defense none"
    )
    assert (done.status, "987654" in done.out) == (0, False)
