import json
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from builders import built_in_defenses, rich_toy
from fresh_runs import fresh_run
from made_tables import people
from scipy import stats

from veilbench.release import fitting, output, saving
from veilbench.release.fitting import fit_protection
from veilbench.runner import catalog
from veilbench.stats import rng as noise

FIXTURES = Path(__file__).parent.parent / "fixtures/release-format-1"
FIT = "protect rows.csv --secret gender --task passed --attack linear --folds 1 --output out.csv"


@pytest.fixture
def rows(home):
    frame = people().assign(id=[f"{n:04}" for n in range(300)])
    frame.loc[3, "gender"] = None
    frame.to_csv("rows.csv", index=False)
    return frame


def test_the_output_is_the_representation_in_order_with_the_kept_columns(bench, rows):
    done = bench(f"{FIT} --defense prediction --keep id --save release")
    out = pd.read_csv("out.csv", dtype={"id": str})
    assert (list(out), out.id.tolist()) == (["id", "z1"], rows.id.tolist())
    assert abs(np.corrcoef(out.z1, rows.passed)[0, 1]) > 0.6
    for part in ("has not seen", "The rows as written", "carry no guarantee", "kept column id"):
        assert part in " ".join(done.out.split())
    rows[list("dcba")][::-1].to_parquet("new.parquet", index=False)
    assert bench("protect new.parquet --load release --output new.npy").status == 0
    np.testing.assert_allclose(np.load("new.npy")[::-1, 0], out.z1)


def test_real_noise_ignores_the_seed_and_is_explained(bench, rows, home):
    line = f"{FIT} --defense laplace --features a,b --set epsilon=2 --seed 1"
    said = " ".join(bench(line).out.split())
    first = pd.read_csv("out.csv")
    assert "n × ε" in said
    assert "Estimating the ranges costs" in said
    (home / "bounds.json").write_text('{"*": [-2, 4]}')
    assert "Estimating" not in bench(f"{line} --set bounds=bounds.json").out
    bench(line)
    assert list(first) == ["a", "b"]
    assert not np.isclose(first, pd.read_csv("out.csv"), rtol=1e-9).any()


def test_real_laplace_noise_comes_from_opendp_at_the_right_scale():
    class Unused(noise.Unseeded):
        geometric = laplace = None

    whole = noise.with_discrete_laplace(np.full((2000, 2), 7), 1e6, Unused())
    fractional = noise.with_laplace(np.full((1000, 1), 7.0), 1e6, Unused())
    for drawn in (whole, fractional):
        assert stats.kstest(drawn.ravel(), stats.laplace(7, 1e6).cdf).pvalue > 1e-7


def test_a_defense_that_remembers_its_rows_is_caught_by_the_second_audit(bench, rows, home):
    (home / "memory.py").write_text(
        "from veilbench import Defense\n"
        "class Memory(Defense):\n    name = 'memory'\n    def fit(self, rows):\n"
        "        seen = dict(zip(rows.values[:, 0], rows.secrets[0].values))\n"
        "        return lambda values, rng: [[seen.get(v, 0.5)] for v in values[:, 0]]\n"
    )
    done = bench(f"{FIT} --defense memory:Memory --json --fail-above 0.8")
    record = json.loads(done.out)
    assert record["leakage"]["gender"]["value"] == 0.5
    assert record["fitted_rows"]["leakage"]["gender"]["value"] == 1
    assert (done.status, (home / "out.csv").exists()) == (1, False)
    assert "cannot be saved" in bench(f"{FIT} --defense memory:Memory --save release").err


def test_a_kept_secret_is_warned_of_and_a_formula_is_guarded(bench, rows):
    rows.assign(id="=cmd()").to_csv("rows.csv", index=False)
    said = " ".join(bench(f"{FIT} --defense leace --keep gender,id").out.split())
    assert "--keep writes gender as it is" in said
    assert set(pd.read_csv("out.csv").id) == {"'=cmd()"}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--defense none --output rows.csv", "is an input"),
        ("--defense none --output link.csv", "is an input"),
        ("--defense none --output new/../rows.csv", "is an input"),
        ("--defense none --output here/rows.csv", "is an input"),
        ("--defense none --output twin.csv", "is an input"),
        ("--defense none --output new.csv --save ./new.csv", "--save"),
        ("--defense none --output out.txt", "must end in"),
        ("--defense none --save rows.csv", "takes a folder"),
        ("--defense gan --set epochs=1 --set learning_rate=1e30", "diverged"),
        ("--load release", "takes only"),
    ],
)
def test_a_refusal_changes_no_file(bench, rows, home, flags, cause):
    (home / "link.csv").symlink_to("rows.csv")
    (home / "here").symlink_to(".")
    (home / "twin.csv").hardlink_to("rows.csv")
    (home / "out.csv").write_text("earlier")
    before = contents(home)
    done = bench(f"{FIT} {flags}")
    assert (done.status > 0, cause in done.err) == (True, True)
    assert contents(home) == before


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def test_sigterm_leaves_no_partial_file(bench, rows, home, monkeypatch):
    def interrupted(partial, *rest):
        partial.write_text("half")
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(output, "write_rows", interrupted)
    before = contents(home)
    assert bench(f"{FIT} --defense none").status == 143
    assert contents(home) == before


def test_load_states_epsilon_only_for_what_it_covers(bench, rows, home):
    rows.assign(town=["Oslo", "Voss"] * 150).to_csv("rows.csv", index=False)
    bench(f"{FIT} --defense laplace --set epsilon=2 --features a,town --save release")

    def said(flags=""):
        return " ".join(
            bench(f"protect rows.csv --load release --output o.csv {flags}").err.split()
        )

    for part in ("ε = 2 for each row that the defense was not", "very rows", "estimated privately"):
        assert part in said()
    assert "Guarantee: None for the file" in said("--keep gender")
    assert "written unchanged: gender" in said("--keep gender")
    stored = home / "release/release.json"
    stored.write_text(
        re.sub(r"(= |epsilon=)2(\.0)?", r"\g<1>0.1", stored.read_text("utf-8")), "utf-8"
    )
    assert "was edited" in said()


@pytest.fixture
def fixed_noise(monkeypatch):
    monkeypatch.setattr(fitting, "Unseeded", lambda: np.random.default_rng(0))


@pytest.mark.parametrize("name", built_in_defenses())
def test_every_release_saves_and_loads(tmp_path, fixed_noise, name):
    data, cls = rich_toy(300), catalog.defenses()[name]
    data.inputs.values[::9, 0] = np.nan
    made, _ = fit_protection(cls(**{"epochs": 1} if cls.trains_encoder else {}), data)
    for _ in range(2):
        saving.write(saving.packed(saving.Saved(name, "", None, "", (), 0, made), cls), tmp_path)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".safetensors"]
    loaded = saving.load(tmp_path, catalog.defenses()).protection
    np.testing.assert_allclose(loaded(data.inputs).values, made(data.inputs).values, atol=1e-6)


@pytest.mark.parametrize(
    "saved", sorted(FIXTURES.parent.glob("release-*/*/")), ids=lambda e: "/".join(e.parts[-2:])
)
def test_each_format_gives_what_it_gave(bench, fixed_noise, saved):
    done = bench(f"protect {saved.parent}/rows.csv --load {saved} --output out.csv")
    # A proof of format 2 cannot recognise rounded rows, so it vouches for no file.
    has_proof = '"part": "proof"' in (saved / "release.json").read_text("utf-8")
    is_proved = has_proof and saved.parent.name != "release-format-2"
    assert (done.status, "ceilings hold" in done.err) == (0, is_proved)
    assert ("at most 0." in done.err) == has_proof
    expected = pd.read_csv(saved / "expected.csv")
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("release.json", b'"format": 1', b'"format": 99', "upgrade Veilbench"),
        ("release.json", b'"projection"', b'"os.system"', "is damaged"),
        ("release.json", b'"column": "a"', b'"column": "e"', "Unknown column"),
        ("*.safetensors", b"F64", b"F32", "its hash"),
    ],
)
def test_a_release_that_cannot_be_used_is_named(bench, home, file, old, new, cause):
    (path,) = shutil.copytree(FIXTURES / "inlp", home / "release").glob(file)
    path.write_bytes(path.read_bytes().replace(old, new))
    done = bench(f"protect {FIXTURES}/rows.csv --load release --output out.csv")
    assert (done.status, cause in done.err) == (2, True)


def test_a_kept_task_is_attacked_too(bench, rows):
    line = f"{FIT} --defense laplace --set epsilon=0.1 --task a --keep a --fail-above 0.75"
    assert bench(line).status == 1


def test_rows_without_a_header_line_up_when_their_labels_are_gone(bench, rows):
    rows[["gender", "a", "b"]].to_csv("rows.csv", index=False, header=False)
    quick = "--attack linear --folds 1 --output out.csv"
    bench(f"protect rows.csv --secret 1 --defense none {quick} --save release")
    for columns, status in ((list("abcd"), 2), (["a", "b"], 0)):
        rows[columns].to_csv("new.csv", index=False, header=False)
        assert bench("protect new.csv --load release --output more.csv").status == status
    assert pd.read_csv("more.csv").equals(pd.read_csv("out.csv"))


def test_an_epsilon_that_is_no_number_is_named(bench, home):
    stored = shutil.copytree(FIXTURES / "laplace", home / "release") / "release.json"
    stored.write_text(re.sub(r'"epsilon": [\d.]+', '"epsilon": "a"', stored.read_text()))
    done = bench(f"protect {FIXTURES}/rows.csv --load release --output out.csv")
    assert (done.status, "is damaged" in done.err) == (2, True)


def test_a_kept_column_in_a_guessed_code_page_is_warned_of(bench, rows):
    rows.assign(town="Győr").to_csv("rows.csv", index=False, encoding="cp1250")
    line = f"{FIT} --defense none --keep town --json"
    assert "--encoding" in bench(line).err
    assert "--encoding" not in bench(f"{line} --encoding cp1250").err


def test_applying_a_matrix_loads_nothing_that_trains(home):
    line = ["protect", FIXTURES / "rows.csv", "--load", FIXTURES / "inlp", "--output", "out.csv"]
    assert {"torch", "sklearn", "scipy.special"} & fresh_run(*line).modules == set()
