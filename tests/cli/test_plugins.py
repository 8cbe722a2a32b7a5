"""`bench check`, `bench new`, and how plug-ins are found."""

import json
import re
import sys

import pytest
from layout import assert_fits
from made_tables import people

import veilbench.attacks
import veilbench.defenses
from veilbench.core.spec import RunSpec
from veilbench.runner import catalog
from veilbench.runner.resolve import resolve

QUICK = "--attack linear --folds 1"


@pytest.mark.slow
@pytest.mark.parametrize("name", [*catalog.defenses(), *catalog.attackers()])
@pytest.mark.usefixtures("small_ensembles")
def test_every_built_in_keeps_the_contract(bench, name):
    done = bench(f"check {name}", wrap=True)
    assert_fits(done.out, 20)
    assert (done.status, done.out.count("ok  ") >= 3) == (0, True), done.out


@pytest.mark.parametrize(
    ("base", "body", "failure"),
    [
        ("Defense", "lambda v, rng: v - v.mean(axis=0)", "neighbours"),
        ("Defense", "lambda v, rng: v + np.random.default_rng().random(v.shape)", "same seed"),
        ("Defense", "lambda v, rng: v * np.inf", "finite"),
        ("Defense", "[(lambda v, rng: v) for (only,) in [given.secrets]][0]", "several secrets"),
        ("Attacker", "lambda v: np.zeros((len(v), given.classes))", "planted leak"),
        ("Attacker", "lambda v: v[:, :2]", "many classes"),
    ],
)
def test_check_names_what_a_plugin_gets_wrong(bench, home, fresh_catalog, base, body, failure):
    (home / "wrong.py").write_text(
        f"import numpy as np\nfrom veilbench import {base}\nclass Wrong({base}):\n"
        f"    name = 'wrong'\n    def fit(self, given):\n        return {body}\n"
    )
    done = bench("check wrong:Wrong")
    assert done.status == 1
    assert re.search(f"FAILED .*{failure}", done.out)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("defense", "blur"),
        ("attack", "near-mean"),
        pytest.param("defense --torch", "loss", marks=pytest.mark.slow),
    ],
)
def test_a_new_plugin_passes_the_check_that_is_printed(bench, home, fresh_catalog, kind, name):
    check = bench(f"new {kind} {name}").out.splitlines()[1].split(None, 1)[1]
    (path,) = home.glob("*.py")
    assert len(path.read_text().splitlines()) <= 40
    assert bench(check).status == 0
    path.write_text("mine")
    assert (bench(f"new {kind} {name}").status, path.read_text()) == (2, "mine")
    assert {bench(f"new {kind} {bad}").status for bad in ("../x", "gan", "json", "class")} == {2}


def test_a_new_defenses_release_can_be_saved(bench, fresh_catalog):
    bench("new defense blur")
    people().to_csv("rows.csv")
    bench(
        f"protect rows.csv --secret gender --defense blur:Blur {QUICK} --output a.csv --save kept"
    )
    apply = "protect rows.csv --load kept --output b.csv"
    refused = bench(apply)
    assert (refused.status, "--defense" in refused.err) == (2, True)
    assert bench(f"{apply} --defense blur:Blur").status == 0


def test_dropped_in_files_are_found_and_a_broken_one_stops_no_other(
    bench, small_course, home, fresh_catalog, monkeypatch
):
    bench("new defense blur")
    (home / "more").mkdir()
    (home / "more/broken.py").write_text("import nothing_of_the_kind")
    for package, folder in ((veilbench.defenses, home), (veilbench.attacks, home / "more")):
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(folder)])
    for found in (catalog.defenses, catalog.attackers):
        found.cache_clear()
    done = bench(f"run --defense blur {QUICK}")
    assert (done.status, "veilbench.attacks.broken" in done.err) == (0, True)
    (warning,) = resolve(RunSpec("blur")).warnings
    assert (warning.kind, "veilbench.attacks.broken" in warning.text) == ("missing-attacker", True)


def test_a_contributed_file_is_imported_only_when_it_may_be_needed(
    bench, home, fresh_catalog, monkeypatch
):
    bench("new defense heavy --torch")
    monkeypatch.setattr(veilbench.defenses, "__path__", [*veilbench.defenses.__path__, str(home)])
    catalog.defenses.cache_clear()
    assert resolve(RunSpec("gan")).defense.name == "gan"
    assert "veilbench.defenses.heavy" not in sys.modules
    assert resolve(RunSpec("heavy")).defense.trains_encoder
    assert bench("new attack near --torch").status == 2


def test_other_packages_add_plugins_by_entry_points(bench, home, fresh_catalog):
    bench("new defense blur")
    bench("new attack near")
    (home / "supply.py").write_text(
        "from made_tables import people\nfrom veilbench import Data\nclass Toy(Data):\n"
        "    name = 'toy'\n    def rows(self):\n"
        "        return {'data': people(), 'secret': 'gender', 'task': 'passed'}\n"
    )
    (info := home / "extra-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: extra\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[veilbench.defenses]\nblur = blur:Blur\nlost = lost:Lost\n"
        "[veilbench.attackers]\nnear = near:Near\n[veilbench.datasets]\ntoy = supply:Toy\n"
    )
    sys.path.append(str(home))
    for found in (catalog.defenses, catalog.attackers):
        found.cache_clear()
    done = bench("run --dataset toy --defense blur --attack near --folds 1 --json")
    assert json.loads(done.out)["leakage"]["gender"]["baselines"]["undefended"]["value"] > 0.8
    assert "lost:Lost" in done.err
    assert "near" not in [each.name for each in resolve(RunSpec("blur")).attackers]
