"""Records that cannot join a published board say why, and none is left out silently."""

import json

import pytest
from made_records import made, save_all

from veilbench.core.record import SCORING
from veilbench.core.warnings import WarningKind
from veilbench.leaderboard import selection
from veilbench.leaderboard.boards import boards_of
from veilbench.leaderboard.joining import advice
from veilbench.leaderboard.page import page
from veilbench.leaderboard.ranking import answer, rank


def current(defense, kept=0.9, leak=0.0, folds=5, flags="", **more):
    record = made(defense, kept, leak, **more)
    record.scoring, record.folds, record.key = SCORING, folds, f"{defense}{kept}{folds}"
    record.command = f"bench run --dataset course --defense {defense} --attack all {flags}".strip()
    return record


def outside(name="theirs", **more):
    record = current(name, **more)
    record.defense.made_outside = True
    record.command = f"bench score out --name {name} --attack all"
    return record


@pytest.fixture
def published(home, monkeypatch):
    save_all(home / "boards", current("gan", 0.5), current("laplace", 0.2))
    monkeypatch.setattr(selection, "BOARDS", home / "boards")


def test_a_field_of_one_has_no_winner():
    (board,) = boards_of([(current("mine"), True), (current("none", 1, 1), True)])
    ranking = rank(board)
    assert ([place.rank for place in ranking.places], ranking.winners) == ([None], [])
    assert "mine * is the only defense, so there is no winner. It keeps 90%" in answer(ranking)


def test_a_quick_run_is_told_why_it_is_apart_and_how_to_join(bench, published, home):
    flags = "--set levels=4 --folds 1 --seed 3"
    quick = current("mine", folds=1, flags=flags, levels=4).model_copy(update={"seed": 3})
    save_all(home / "results", quick)
    command = "bench run --dataset course --defense mine --attack all --seed 3 --set levels=4"
    for asked in ("", "--format csv", "--format markdown", "--results results", "--output a.svg"):
        done = bench(f"leaderboard {asked}")
        assert f"\n  {command}\n" in done.out + done.err
        assert "it has 1 fold where the board has 5 folds" in " ".join(
            (done.out + done.err).split()
        )
    assert "mine *" in (home / "a.svg").read_text()
    done = bench("compare mine gan")
    assert (done.status, command in done.err) == (2, True)
    assert json.loads(bench("leaderboard --format json").out)["boards"][1]["to_join"] == [command]


def test_the_command_takes_the_boards_data_and_encoder_and_the_records_defense():
    board = current("gan", flags="--encoder lstm --set alpha=1 --set units=8 --folds 2", alpha=1)
    board.folds = 2
    mine = current("mine", flags="--set units=4 --set source=here --set defense.size=2", size=2)
    assert advice([mine], [board]).commands == [
        "bench run --dataset course --defense mine --attack all --encoder lstm --folds 2 "
        "--set units=8 --set source=here --set defense.size=2"
    ]


def test_vectors_from_outside_are_exported_again_only_if_they_must_be(home):
    board, weak = current("gan"), outside()
    weak.leakage["student"].undefended.by_model, weak.attacks = {"knn": 0.5}, ["knn"]
    weak.command = "bench score out --name theirs --attack knn"
    assert advice([weak], [board]).commands == ["bench score out --name theirs --attack all"]
    (home / "course-export").mkdir()
    first, _, last = advice([outside(folds=1)], [board]).commands
    assert first == "bench export --dataset course --output course-export-new"
    assert last == "bench score course-export-new --name theirs --attack all"


def test_no_command_is_promised_where_none_would_join():
    mine, old, other = current("mine"), current("gan"), current("gan")
    old.scoring, other.dataset.sha256 = SCORING - 1, "0"
    elsewhere = current("gan", dataset="shop")
    for board, cause in ((old, "No run of today"), (other, "copy"), (elsewhere, "no published")):
        reason, commands = advice([mine], [board])
        assert (cause in reason, list(commands)) == (True, [])
    assert advice([mine], [current("gan")]) is None


def test_a_figure_names_the_records_that_it_lacks(bench, published, home):
    many = (current("many", number / 10, level=number) for number in range(9))
    earlier = current("mine", 0.7).model_copy(update={"created": "2000"})
    save_all(home / "results", current("mine"), earlier, current("quick", folds=1), *many)
    said = bench("leaderboard --output a.svg").err
    assert all(name in (home / "a.svg").read_text() for name in ("mine *", "gan"))
    for part in ("Not in the figure: quick *", "many * has 9 settings", "1 record (mine *)"):
        assert part in said


def test_a_comparison_says_when_it_passes_over_the_users_run(bench, published, home):
    save_all(home / "results", current("gan"), current("laplace", folds=1))
    said = bench("compare gan laplace").err
    assert "Yours is 'gan *'" in said
    assert "laplace cannot join" in said


def test_rows_from_outside_are_marked_and_doubted_everywhere(bench, published, home):
    theirs = outside()
    theirs.set_cautions([WarningKind.LEAKED_LABELS("Too good.")])
    save_all(home / "results", theirs, current("theirs", 0.1))
    for style in ("table", "markdown", "latex"):
        said = " ".join(bench(f"leaderboard --format {style}").out.split())
        assert all(part in said for part in ("theirs (outside)", "probably leaked", "Too good."))
    rows = json.loads(bench("leaderboard --format json").out)["boards"][0]["rows"]
    assert [row["made_outside"] for row in rows if row["defense"] == "theirs"] == [True, False]
    assert "probably leaked into theirs" in bench("leaderboard --output a.svg").err
    assert "theirs (outside) *" in (home / "a.svg").read_text()
    assert "made_outside" in bench("leaderboard --format csv").out
    said = " ".join(bench("compare results/0.json boards/0.json").out.split())
    assert "theirs (outside) is better" in said
    assert "but labels have probably leaked into theirs" in said


def test_the_page_describes_each_defense_as_text():
    theirs = outside()
    theirs.defense.description, theirs.defense.paper = "<script>a</script>", "<i>Their paper"
    (board,) = boards_of([(theirs, True), (current("leace"), False)])
    html = page([rank(board)])
    for part in ("&lt;script&gt;a&lt;/script&gt;", "From: &lt;i&gt;Their paper", "Belrose et al."):
        assert part in html
