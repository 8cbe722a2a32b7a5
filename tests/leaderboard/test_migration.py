"""An old record gets the keys that it lacks when it is loaded."""

import json

import pytest
from made_records import FIXTURE

from veilbench.core.record import Record
from veilbench.core.spec import RunSpec, ScoreSpec
from veilbench.io import store


def loaded(**keys):
    return Record.model_validate(json.loads(FIXTURE.read_text()) | keys)


def test_a_record_of_the_first_release_has_todays_keys():
    record = store.load(FIXTURE)
    leak = record.leakage["student"]
    assert (record.scoring, record.defense.version, leak.goal) == (1, 1, "identity")
    assert record.spec == RunSpec("gan", ["mlp", "linear"], "mooc-sim", folds=2)
    adversary = leak.own_adversary_estimate
    assert adversary.value == leak.own_adversary
    assert adversary.high - adversary.low == pytest.approx(leak.high - leak.low)


@pytest.mark.parametrize(
    "spec",
    [
        RunSpec("my:Own", ["mlp"], "my data.toml", "hf:a/b", {"k": "a=b c"}, 1, 7, "paper"),
        ScoreSpec("my folder", "theirs", ["all"], "rows.toml", 2, "It's new.", "None yet"),
    ],
)
def test_the_spec_is_recovered_from_the_command(spec):
    assert loaded(command=spec.command).spec == spec


@pytest.mark.parametrize(
    "command",
    [
        "",
        "bench audit rows.csv --secret sex",
        "other run --defense gan",
        "bench run --defense",
        "bench run --defense 'gan",
        "bench run --defense gan --folds many",
        "bench run --defense gan --name theirs",
        "bench score out --name theirs --set k=1",
    ],
)
def test_any_other_command_gives_no_spec(command):
    assert loaded(command=command).spec is None


def test_old_warnings_get_their_kinds():
    warnings = ["Utility is at chance: the release may be useless.", "Something else."]
    assert loaded(warnings=warnings).warning_kinds == ["no-utility", ""]
