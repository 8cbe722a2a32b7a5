"""The form of every published record. A submission passes with no edit here."""

import importlib

import pytest
from made_boards import ROOT, boards

from veilbench.core.versions import is_built_in
from veilbench.io import store
from veilbench.leaderboard.published import (
    BOARDS,
    REPRODUCTION,
    for_the_papers,
    published_records,
    reference_records,
)
from veilbench.leaderboard.record_validation import board_problems, form_problems
from veilbench.leaderboard.search import grid_problems
from veilbench.runner import catalog
from veilbench.runner.grids import read_grids, specs_of
from veilbench.runner.resolve import resolve


@pytest.fixture(scope="module")
def wanted():
    return specs_of([grid for path in BOARDS.glob("*.toml") for grid in read_grids(path)])


@pytest.fixture
def publish(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return importlib.import_module("publish")


@pytest.fixture(scope="module")
def records():
    return store.load_all(BOARDS)[0]


@pytest.mark.parametrize("folder", [BOARDS, REPRODUCTION], ids=["boards", "papers"])
def test_each_file_is_a_whole_record_under_its_own_name(folder):
    records, skipped = store.load_all(folder)
    assert not skipped
    for record in records:
        assert list(form_problems(record)) == [], record.command
    others = {path for path in folder.rglob("*") if path.suffix != ".toml"}
    assert others == {store.path_of(each, folder) for each in records}


def newest(records):
    latest = max(each.scoring for each in records)
    return [each for each in records if each.scoring == latest]


@pytest.mark.slow
def test_the_boards_are_their_grids_and_fit_submissions(records, wanted, publish):
    in_grids = publish.GridDefenses(wanted)
    asked = [each for each in records if each in in_grids]
    assert sorted(each.command for each in asked) == sorted(resolve(e).spec.command for e in wanted)
    assert {(r.protocol, len(r.attacks)) for r in asked} == {("strict", 6)}
    references = reference_records(asked)
    assert len(references) == len(list(BOARDS.glob("*.toml")))
    # A submission of an earlier scoring version may stay, since its board leaves it out.
    for record in newest(records):
        check = board_problems if record in in_grids else publish.submission_problems
        assert [*check(record, references)] == [], record.command


@pytest.mark.slow
def test_each_board_gives_its_defenses_equally_many_settings_that_span_the_budget(
    records, wanted, publish
):
    in_grids = publish.GridDefenses(wanted)
    for board in boards(*(each for each in records if each in in_grids)):
        assert len({len(points) for points in board.curves.values()}) == 1, board.title
        assert list(grid_problems([each for each, _ in board.records])) == [], board.title


def test_each_built_in_defense_is_planned_for_some_board(publish):
    plans = importlib.import_module("renew_boards").PLANS
    assert plans.keys() >= {path.stem for path in BOARDS.glob("*.toml")}
    planned = {name for plan in plans.values() for name in plan.defenses}
    built_in = {name for name, cls in catalog.defenses().items() if is_built_in(cls)}
    assert planned == built_in - {"none"}


def test_a_renewal_publishes_the_scored_records_and_drops_the_failed(
    publish, records, tmp_path, monkeypatch
):
    script = importlib.import_module("renew_boards")
    monkeypatch.setattr(script.subprocess, "run", lambda *_, **__: None)
    scored = store.save(records[0], tmp_path / "adult")
    store.save(records[1].model_copy(update={"status": "failed"}), tmp_path / "adult")
    script.renew("adult", tmp_path)
    assert list((tmp_path / "adult").iterdir()) == [scored]


@pytest.mark.slow
def test_no_claim_of_a_paper_rests_on_two_scoring_versions():
    assert len({each.scoring for each in for_the_papers(published_records())}) == 1


@pytest.mark.parametrize("name", catalog.defenses())
def test_each_defense_has_a_description_and_a_paper(name):
    assert catalog.defenses()[name].credits().keys() == {"description", "paper"}
