from pathlib import Path

import pytest
from made_records import made, save_all

from veilbench.core.record import SCORING
from veilbench.core.warnings import WarningKind
from veilbench.io import store
from veilbench.leaderboard.boards import boards_of
from veilbench.leaderboard.ranking import rank
from veilbench.leaderboard.tables import AREA, board_table


def record(defense, scoring=SCORING, version=1, **settings):
    one = made(defense, 0.9, 0, **settings)
    one.scoring, one.defense.version = scoring, version
    return one


def test_released_records_count_as_version_1():
    released = store.load(Path(__file__).parents[1] / "fixtures/record-format-1.json")
    assert "scoring" not in released.model_fields_set
    assert (released.scoring, released.defense.version) == (1, 1)


@pytest.mark.parametrize("style", ["table", "markdown", "csv", "json", "latex"])
def test_a_board_ranks_one_scoring_version_and_says_what_it_left_out(bench, home, style):
    others = record("other", SCORING + 1), record("other", SCORING + 1, size=2)
    save_all(home / "results", record("today"), *others)
    done = bench(f"leaderboard --results results --format {style}")
    note = f"Left out: 2 records of scoring version {SCORING + 1} (other)"
    said = " ".join((done.out + done.err).split())
    assert (note in said, "other" in said.replace(note, ""), "today" in said) == (True, False, True)


def test_the_published_records_stand_and_ones_own_of_another_version_are_named():
    (board,) = boards_of([(record("theirs", SCORING - 1), False), (record("mine"), True)])
    assert list(board.curves) == ["theirs"]
    assert ("(mine *)" in board.notes[-2], "--results" in board.notes[-1]) == (True, True)


def test_a_curve_holds_one_version_of_its_defense():
    records = record("gan", size=1), record("gan", version=2, size=2), record("laplace")
    (board,) = boards_of((each, False) for each in records)
    assert {name: len(points) for name, points in board.curves.items()} == {"gan": 1, "laplace": 1}
    assert "1 record of defense version 1 (gan)" in board.notes[-1]


def test_a_curve_holds_one_state_of_a_plug_ins_source():
    before, after = record("mine", size=1), record("mine", size=2)
    before.defense.source_sha256, after.defense.source_sha256 = "a", "b"
    after.created = "2100" + after.created[4:]
    (board,) = boards_of([(after, True), (before, True)])
    assert [len(points) for points in board.curves.values()] == [1]
    assert "Left out: 1 record" in board.notes[-1]


def test_warnings_are_shown_by_their_kind_whatever_their_words():
    one = record("gan")
    doubt = "A copy of the undefended data, which may be useless."
    one.set_cautions([WarningKind.NO_UTILITY("Reworded."), WarningKind.OTHER_COPY(doubt)])
    assert board_table(rank(*boards_of([(one, False)]), 0.1)).notes == [AREA, f"gan: {doubt}"]
