import importlib
import inspect
import sys

import pytest
from builders import cell, toy

import veilbench.defenses
from veilbench import Defense
from veilbench.core import versions
from veilbench.core.spec import RunSpec
from veilbench.defenses.gan import Gan
from veilbench.evaluation.recording import Recorder
from veilbench.runner import catalog
from veilbench.runner.resolve import resolve


def key(*names, **settings):
    return Recorder(cell(*names, **settings), toy(60), "").without_scores().key


def test_a_built_in_is_keyed_by_versions_and_by_no_file(monkeypatch):
    monkeypatch.setattr(versions, "source_sha256", None)
    gan, laplace = key("gan"), key("laplace")
    monkeypatch.setattr(Gan, "version", Gan.version + 1)
    assert (key("gan") == gan, key("laplace") == laplace) == (False, True)
    assert Recorder(cell("gan"), toy(60), "").without_scores().defense.version == Gan.version
    monkeypatch.setattr(versions, "SCORING", versions.SCORING + 1)
    assert key("laplace") != laplace


def test_each_built_in_defense_declares_its_version():
    built_in = [cls for cls in catalog.defenses().values() if versions.is_built_in(cls)]
    assert len(built_in) == len(veilbench.defenses.BUILT_IN)
    assert all(vars(cls)["version"] >= 1 for cls in built_in)


def test_a_copy_of_a_built_in_is_keyed_by_its_source(tmp_path, monkeypatch):
    source = inspect.getsource(sys.modules[Gan.__module__]).replace('"gan"', '"mine"')
    (tmp_path / "mine.py").write_text(source)
    monkeypatch.setattr(veilbench.defenses, "__path__", [str(tmp_path)])
    mine = importlib.import_module("veilbench.defenses.mine").Gan()
    before = key(mine)
    assert key(mine) == before
    (tmp_path / "mine.py").write_text(source.replace("1 - self.alpha", "2 - self.alpha"))
    assert key(mine) != before
    del sys.modules["veilbench.defenses.mine"]


@pytest.mark.filterwarnings("error")
def test_a_plugin_may_have_a_setting_named_version():
    class Own(Defense):
        name = "own"
        version: str = "a"

    record = Recorder(
        resolve(RunSpec(Own, settings={"version": "b"})), toy(60), ""
    ).without_scores()
    assert record.defense.settings == {"version": "b"}
