"""Every file in examples/ runs, and prints its scores."""

import re
import runpy
from pathlib import Path

import pytest

from veilbench.datasets.courses import course

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
@pytest.mark.parametrize("file", sorted(ROOT.glob("examples/*.py")), ids=lambda file: file.name)
def test_an_example_runs(file, home, capsys, monkeypatch):
    # The simulated course has five unseen tasks, which would take most of the time.
    monkeypatch.setattr(course, "UNSEEN_TASKS", {})
    runpy.run_path(str(file), run_name="__main__")
    assert re.search(r"0\.\d\d", capsys.readouterr().out)
