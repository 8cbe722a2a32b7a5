"""A printed command asks for exactly what its specification says."""

import json
import shlex

import pytest
from made_tables import people

QUICK = "--attack linear --folds 1 --json"


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "run --defense laplace --set epsilon=2.50 --seed 3 --dataset mooc",
        "audit --secret gender --task passed --features a,b --fail-above gender=1 "
        "-- '-my rows.csv'",
        "protect --secret gender --defense project --set size=2 --keep a --order shuffle "
        "--output 'o k.csv' -- '-my rows.csv'",
    ],
    ids=lambda line: line.split()[0],
)
def test_the_printed_command_gives_the_same_spec(bench, small_course, line):
    people(120).to_csv("-my rows.csv", index=False)
    action, *words = shlex.split(line)
    first = json.loads(bench([action, *QUICK.split(), *words]).out)
    again = json.loads(bench([*shlex.split(first["command"])[1:], "--json"]).out)
    assert first["spec"]["action"] == action
    assert again["spec"] | {"file": None} == first["spec"] | {"file": None}
    assert (again["command"], again["key"]) == (first["command"], first["key"])
