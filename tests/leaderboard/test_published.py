"""The form of every published record. A submission passes with no edit here."""

import pytest
from builders import built_in_defenses

from veilbench.io import store
from veilbench.leaderboard.boards import boards_of
from veilbench.leaderboard.entries import Grids, objections
from veilbench.leaderboard.joining import standards
from veilbench.leaderboard.published import BOARDS, REPRODUCTION
from veilbench.leaderboard.record_validation import flaws, mismatches
from veilbench.runner import catalog
from veilbench.runner.grids import read_grids, specs_of

WANTED = specs_of([grid for path in BOARDS.glob("*.toml") for grid in read_grids(path)])


@pytest.fixture(scope="module")
def records():
    return store.load_all(BOARDS)[0]


@pytest.mark.parametrize("folder", [BOARDS, REPRODUCTION], ids=["boards", "papers"])
def test_each_file_is_a_whole_record_under_its_own_name(folder):
    records, skipped = store.load_all(folder)
    assert not skipped
    assert {each.command: found for each in records if (found := [*flaws(each)])} == {}
    others = {path for path in folder.rglob("*") if path.suffix != ".toml"}
    assert others == {store.path_of(each, folder) for each in records}


def newest(records):
    latest = max(each.scoring for each in records)
    return [each for each in records if each.scoring == latest]


def test_the_boards_are_their_grids_and_fit_submissions(records):
    grids = Grids(WANTED)
    asked = [each for each in records if grids.name_its_defense(each)]
    assert sorted(each.command for each in asked) == sorted(e.cell().command for e in WANTED)
    assert {(r.protocol, len(r.attacks)) for r in asked} == {("strict", 6)}
    boards = standards(asked)
    assert len(boards) == len(list(BOARDS.glob("*.toml")))
    # One of an earlier scoring version stays, and the board names it as left out.
    for record in newest(records):
        check = mismatches if grids.name_its_defense(record) else objections
        assert [*check(record, boards)] == [], record.command


def test_each_of_todays_boards_has_every_defense_that_fits_with_equally_many_settings(records):
    for_vectors = {"project", "quantize", "metric-noise"}
    asked = filter(Grids(WANTED).name_its_defense, newest(records))
    for board in boards_of((each, False) for each in asked):
        fitting = set(built_in_defenses()) - {"none"}
        if board.first.dataset.inputs == "table":
            fitting -= for_vectors
        elif "words" in board.first.leakage:
            fitting = {*for_vectors, "laplace", "adv-generation"}
        assert set(board.curves) == fitting, board.title
        assert len({len(points) for points in board.curves.values()}) == 1, board.title


@pytest.mark.parametrize("name", catalog.defenses())
def test_each_defense_has_a_description_and_a_paper(name):
    assert catalog.defenses()[name].credits().keys() == {"description", "paper"}
