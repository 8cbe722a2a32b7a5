"""`bench protect`, with `--save` and `--load`."""

import json
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from builders import built_in_defenses, in_bags, rich_toy
from fresh_runs import fresh_run
from made_files import harmless
from made_tables import people
from scipy import stats

import veilbench
from veilbench.io.source import Source
from veilbench.release import fitting, output, saving
from veilbench.release.loading import apply_saved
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


def recorded(bench, line):
    done = bench(f"{line} --json")
    assert done.status == 0, done.err
    return json.loads(done.out)


def warnings_of(record, kind):
    pairs = zip(record["warning_kinds"], record["warnings"], strict=True)
    return " ".join(text for each, text in pairs if each == kind)


def applied(file="rows.csv", folder="release", kept=()):
    """Does the work of `--load`, whose warnings and guarantee are in no record."""
    return apply_saved(Source(str(file)), Path(folder), output.Output(Path("more.csv"), kept))


@pytest.mark.slow
def test_the_output_is_the_representation_in_order_with_the_kept_columns(bench, rows):
    assert bench(f"{FIT} --defense prediction --keep id --save release").status == 0
    out = pd.read_csv("out.csv", dtype={"id": str})
    assert (list(out), out.id.tolist()) == (["id", "z1"], rows.id.tolist())
    assert abs(np.corrcoef(out.z1, rows.passed)[0, 1]) > 0.6
    rows[list("dcba")][::-1].to_parquet("new.parquet", index=False)
    assert bench("protect new.parquet --load release --output new.npy").status == 0
    np.testing.assert_allclose(np.load("new.npy")[::-1, 0], out.z1)


@pytest.mark.slow
@pytest.mark.real_noise
def test_real_noise_ignores_the_seed_and_its_limits_are_stated(bench, rows, home):
    line = f"{FIT} --defense laplace --features a,b --set epsilon=37 --seed 1"
    record = recorded(bench, line)
    first = pd.read_csv("out.csv")
    assert "37" in warnings_of(record, "limited-guarantee")
    recorded(bench, line)
    assert list(first) == ["a", "b"]
    assert not np.isclose(first, pd.read_csv("out.csv"), rtol=1e-9).any()
    # Only estimated ranges need a δ.
    (home / "bounds.json").write_text('{"*": [-2, 4]}')
    declared = recorded(bench, f"{line} --set bounds=bounds.json")
    assert ["δ" in each["defense"]["guarantee"] for each in (record, declared)] == [True, False]


@pytest.mark.real_noise
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("defense", "settings"), [("laplace", {"epsilon": 50}), ("metric-noise", {})]
)
def test_each_kind_of_real_noise_works_on_words_and_missing_values(defense, settings):
    table = people()[list("abc")].assign(town=["Oslo", "Bergen"] * 150)
    table.loc[::9, "a"] = np.nan
    release = veilbench.Protector(defense, settings).fit(table)
    first, second = release.transform(table), release.transform(table)
    assert len(first) == len(table)
    assert np.isfinite(first).all()
    assert (first != second).mean() > 0.99


def test_real_laplace_noise_comes_from_opendp_at_the_right_scale():
    class Unused(noise.Unseeded):
        geometric = laplace = None

    whole = noise.with_discrete_laplace(np.full((2000, 2), 7), 1e6, Unused())
    fractional = noise.with_laplace(np.full((1000, 1), 7.0), 1e6, Unused())
    for drawn in (whole, fractional):
        assert stats.kstest(drawn.ravel(), stats.laplace(7, 1e6).cdf).pvalue > 1e-7


@pytest.mark.slow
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
    done = bench(f"{FIT} --defense memory:Memory --save release")
    assert (done.status, "memory" in done.err, (home / "release").exists()) == (2, True, False)


@pytest.mark.slow
def test_a_kept_secret_is_warned_of_and_a_formula_is_guarded(bench, rows):
    rows.assign(id="=cmd()").to_csv("rows.csv", index=False)
    record = recorded(bench, f"{FIT} --defense leace --keep gender,id")
    assert "gender" in warnings_of(record, "disclosed")
    assert record["fitted_rows"]["leakage"]["gender"]["value"] == 1
    assert set(pd.read_csv("out.csv").id) == {"'=cmd()"}


@pytest.mark.parametrize(
    ("flags", "status", "named"),
    [
        ("--defense none --output rows.csv", 2, "rows.csv"),
        ("--defense none --output link.csv", 2, "link.csv"),
        ("--defense none --output new/../rows.csv", 2, "rows.csv"),
        ("--defense none --output here/rows.csv", 2, "rows.csv"),
        ("--defense none --output twin.csv", 2, "twin.csv"),
        ("--defense none --output new.csv --save ./new.csv", 2, "--save"),
        ("--defense none --output out.txt", 2, ".csv"),
        ("--defense none --save rows.csv", 2, "rows.csv"),
        ("--defense gan --set epochs=1 --set learning_rate=1e30", 1, "diverged"),
        ("--load release", 2, "--load"),
    ],
)
def test_a_refusal_changes_no_file(bench, rows, home, flags, status, named):
    (home / "link.csv").symlink_to("rows.csv")
    (home / "here").symlink_to(".")
    (home / "twin.csv").hardlink_to("rows.csv")
    (home / "out.csv").write_text("earlier")
    before = contents(home)
    done = bench(f"{FIT} {flags}")
    assert (done.status, named in done.err) == (status, True)
    assert contents(home) == before


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.iterdir()}


@pytest.mark.slow
def test_sigterm_leaves_no_partial_file(bench, rows, home, monkeypatch):
    def interrupted(partial, *rest):
        partial.write_text("half")
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(output, "write_rows", interrupted)
    before = contents(home)
    assert bench(f"{FIT} --defense none").status == 143
    assert contents(home) == before


@pytest.mark.slow
def test_load_states_epsilon_only_for_what_it_covers(bench, rows, home):
    rows.assign(town=["Oslo", "Voss"] * 150).to_csv("rows.csv", index=False)
    bench(f"{FIT} --defense laplace --set epsilon=37 --features a,town --save release")
    line = "protect rows.csv --load release --output more.csv"
    assert "ε = 37" in bench(line).err
    # Its ranges were estimated privately, so the fitted rows need no warning.
    assert applied().warnings == []
    with_kept = applied(kept=["gender"])
    assert with_kept.guarantee.startswith("None")
    assert ["gender" in each for each in with_kept.warnings] == [True]

    stored = json.loads((home / "release/release.json").read_text())
    stored["release"]["fields"]["settings"]["json"]["epsilon"] = 0.1
    (home / "release/release.json").write_text(json.dumps(stored))
    done = bench(line)
    assert (done.status, "epsilon" in done.err) == (2, True)


@pytest.mark.slow
def test_load_warns_of_fitted_rows_that_no_guarantee_covers(bench, rows):
    bench(f"{FIT} --defense leace --features a,b,c,d --save release")
    people(seed=1).to_csv("new.csv", index=False)
    assert (len(applied().warnings), len(applied("new.csv").warnings)) == (1, 0)


CENTRE = """
from dataclasses import dataclass
from veilbench import Defense

@dataclass(frozen=True)
class Centred:
    def __call__(self, values, rng):
        return values - values.mean(axis=0)

class Centre(Defense):
    name = "centre-bags"
    per_bag = True

    def fit(self, rows):
        return Centred()
"""


def test_a_per_bag_release_gets_each_persons_rows_together(bench, home, fresh_catalog):
    def write(name, seed):
        table = harmless(100, 4, seed)
        table.to_csv(name, index=False)
        return table[[*"abc"]] - table.groupby("id")[[*"abc"]].transform("mean")

    (home / "centring.py").write_text(CENTRE)
    flags = "--defense centring:Centre --output out.csv"
    fit = f"protect rows.csv --secret sex --features a,b,c --attack linear --folds 1 {flags}"
    centred = write("rows.csv", 0)
    assert bench(f"{fit} --person id --save release").status == 0
    np.testing.assert_allclose(pd.read_csv("out.csv"), centred, atol=1e-9)
    centred = write("new.csv", 1)
    assert bench(f"protect new.csv --load release {flags}").status == 0
    np.testing.assert_allclose(pd.read_csv("out.csv"), centred, atol=1e-9)

    # Without people, each row would be a bag of its own.
    centred.to_csv("new.csv", index=False)
    for line, named in ((fit, "--person"), (f"protect new.csv --load release {flags}", "'id'")):
        done = bench(line)
        assert (done.status, named in done.err) == (2, True)
    release = veilbench.load("release", "centring:Centre")
    with pytest.raises(ValueError, match="'id'"):
        release.transform(centred)
    np.testing.assert_allclose(release.transform(harmless(100, 4, 1)), centred, atol=1e-9)


SLOW_TO_FIT = ("bottleneck", "channel", "prediction")
DEFENSES = [
    pytest.param(name, marks=pytest.mark.slow if name in SLOW_TO_FIT else ())
    for name in built_in_defenses()
]


@pytest.mark.parametrize("name", DEFENSES)
@pytest.mark.usefixtures("small_ensembles")
def test_every_release_saves_and_loads(tmp_path, fixed_noise, name):
    data, cls = in_bags(rich_toy(300)), catalog.defenses()[name]
    data.inputs.values[::9, 0] = np.nan
    defense = (cls(epochs=1) if cls.trains_encoder else cls()).for_real_release()
    made = fitting.fit_real_release(defense, data)
    saved = saving.SavedRelease.of(defense, made, data.inputs, features=(), columns=0)
    for _ in range(2):
        saving.write(saving.packed(saved, cls), tmp_path)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".safetensors"]
    loaded = saving.load(tmp_path, catalog.defenses())
    assert cls(**loaded.settings).for_real_release() == defense
    before, after = (
        fitting.released_values(each, data.inputs, data.person) for each in (made, loaded.release)
    )
    np.testing.assert_allclose(after, before, atol=1e-6)


@pytest.mark.parametrize(
    "saved", sorted(FIXTURES.parent.glob("release-*/*/")), ids=lambda e: "/".join(e.parts[-2:])
)
def test_each_format_gives_what_it_gave(bench, fixed_noise, saved):
    done = bench(f"protect {saved.parent}/rows.csv --load {saved} --output out.csv --json")
    # A proof of format 2 cannot recognise rounded rows, so it vouches for no file.
    has_proof = '"part": "proof"' in (saved / "release.json").read_text("utf-8")
    is_proved = has_proof and saved.parent.name != "release-format-2"
    record = json.loads(done.out or "{}")
    assert (done.status, "leakage" in record) == (0, has_proof)
    if has_proof:
        assert record["file_is_proved"] == is_proved
        assert all(each["ceiling"] < 1 for each in record["leakage"].values())
    expected = pd.read_csv(saved / "expected.csv")
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("release.json", b'"format": 1', b'"format": 99', "99"),
        ("release.json", b'"projection"', b'"os.system"', "os.system"),
        ("release.json", b'"column": "a"', b'"column": "e"', "'e'"),
        ("*.safetensors", b"F64", b"F32", ".safetensors"),
    ],
)
def test_a_release_that_cannot_be_used_is_named(bench, home, file, old, new, named):
    (path,) = shutil.copytree(FIXTURES / "inlp", home / "release").glob(file)
    path.write_bytes(path.read_bytes().replace(old, new))
    done = bench(f"protect {FIXTURES}/rows.csv --load release --output out.csv")
    assert (done.status, named in done.err) == (2, True)


@pytest.mark.slow
def test_a_kept_task_is_attacked_too(bench, rows):
    line = f"{FIT} --defense laplace --set epsilon=0.1 --task a --keep a --fail-above 0.75"
    assert bench(line).status == 1


@pytest.mark.slow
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
    assert (done.status, "epsilon" in done.err) == (2, True)


@pytest.mark.slow
def test_a_kept_column_in_a_guessed_code_page_is_warned_of(bench, rows):
    rows.assign(town="Győr").to_csv("rows.csv", index=False, encoding="cp1250")
    line = f"{FIT} --defense none --keep town --json"
    assert "--encoding" in bench(line).err
    assert "--encoding" not in bench(f"{line} --encoding cp1250").err


@pytest.mark.slow
def test_applying_a_matrix_loads_nothing_that_trains(home):
    line = ["protect", FIXTURES / "rows.csv", "--load", FIXTURES / "inlp", "--output", "out.csv"]
    assert {"torch", "sklearn", "scipy.special"} & fresh_run(*line).modules == set()
