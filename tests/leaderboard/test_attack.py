"""`bench attack`, against a small board of its own."""

import json
from pathlib import Path

import numpy as np
import pytest
from layout import assert_fits
from made_tables import people

import veilbench
from veilbench.leaderboard import selection

PLUG_INS = """
import numpy as np
import pandas as pd
from veilbench import Attacker, Data

class Table(Data):
    name = "table"
    def rows(self):
        return {"data": pd.read_csv("rows.csv"), "secret": "gender", "task": "passed"}

class Blind(Attacker):
    name = "blind"
    def fit(self, lesson):
        return lambda values: np.zeros((len(values), lesson.classes))

class Aimed(Blind):
    name, aimed_at = "aimed", "leace"

class Broken(Attacker):
    name = "broken"
    def fit(self, lesson):
        return 1 / 0
"""


@pytest.fixture
def published(home, fresh_catalog):
    """Publishes a board of the linear attacker, which misses a secret in a column's spread."""
    table = people(1200, leak=0.7)
    table.assign(c=table.c * np.where(table.gender == "Weiblich", 8, 1)).to_csv("rows.csv")
    Path("mine.py").write_text(PLUG_INS)
    options = {"dataset": "mine:Table", "folds": 2, "seed": 3, "results": selection.BOARDS}
    records = (
        veilbench.run("none", "linear", **options),
        veilbench.run("leace", "linear", settings={"tolerance": 0.02}, **options),
    )
    return {each["defense"]["name"]: each["leakage"]["gender"]["value"] for each in records}


def test_an_attacker_meets_each_row_at_its_setting_folds_and_seed(bench, published):
    def scores(line):
        done = bench(f"attack {line} --dataset table --jobs 1 --json")
        rows = json.loads(done.out)
        assert all(row["published"] == published[row["defense"]] for row in rows)
        return done.status, {row["defense"]: row["value"] for row in rows}

    assert scores("linear") == (0, pytest.approx(published))
    assert scores("mine:Blind --only none") == (0, {"none": 0.5})
    assert scores("mine:Aimed") == (0, {"leace": 0.5})
    assert scores("mine:Broken --only leace") == (1, {})
    assert bench("attack linear --dataset table --only gan").status == 2

    for path in selection.BOARDS.iterdir():
        path.write_text(json.dumps(json.loads(path.read_text()) | {"scoring": 4}))
    done = bench("attack gaussian --dataset table --only leace --jobs 1 --verbose", wrap=True)
    assert_fits(done.out + done.err)
    assert "beats it" in done.out
    assert "version 4" in done.err
