"""Records that cannot join a published board say why, and none is left out silently."""

import json

import pytest
from made_boards import defense_rows
from made_records import as_external, changed, made, save_all, with_spec, with_warnings

from veilbench.core.record import SCORING
from veilbench.core.spec import RunSpec
from veilbench.core.warnings import WarningKind
from veilbench.leaderboard import selection
from veilbench.leaderboard.published import join_advice


def current(defense, kept=0.9, folds=5, seed=0, encoder=None, given=None, **more):
    """Makes a record of today's scoring version. `given` holds the settings of its spec."""
    record = made(defense, kept, 0, **more)
    record = changed(record, scoring=SCORING, folds=folds, seed=seed, key=f"{defense}{kept}{folds}")
    return with_spec(record, RunSpec(defense, ["all"], "course", encoder, given or {}, folds, seed))


@pytest.fixture
def published(home, monkeypatch):
    save_all(home / "boards", current("gan", 0.5), current("laplace", 0.2))
    monkeypatch.setattr(selection, "BOARDS", home / "boards")


@pytest.fixture
def quick_run(published, home):
    """Saves a run of one fold, and returns the command that would join the board."""
    save_all(home / "results", current("mine", folds=1, seed=3, given={"levels": "4"}, levels=4))
    return "bench run --dataset course --defense mine --attack all --set levels=4 --seed 3"


@pytest.mark.parametrize("flags", ["", "--format csv", "--format markdown", "--results results"])
def test_a_quick_run_is_told_why_it_is_apart_and_how_to_join(bench, quick_run, flags):
    done = bench(f"leaderboard {flags}")
    assert f"\n  {quick_run}\n" in done.out + done.err
    (board,) = json.loads(bench("leaderboard --format json").out)["boards"][1:]
    assert board["to_join"] == [quick_run]
    reason = board["notes"][-1]
    assert all(folds in reason for folds in ("1 fold", "5 folds"))
    assert reason in " ".join((done.out + done.err).split())


def test_a_comparison_with_a_quick_run_is_refused_with_the_command_to_join(bench, quick_run):
    done = bench("compare mine gan")
    assert (done.status, quick_run in done.err) == (2, True)


def test_the_command_takes_the_boards_data_and_encoder_and_the_records_defense():
    board = current("gan", folds=2, encoder="lstm", given={"alpha": "1", "units": "8"}, alpha=1)
    mine = current("mine", given={"units": "4", "source": "here", "defense.size": "2"}, size=2)
    assert join_advice([mine], [board]).commands == [
        "bench run --dataset course --defense mine --attack all --encoder lstm "
        "--set units=8 --set source=here --set defense.size=2 --folds 2"
    ]


def test_external_vectors_are_exported_again_only_if_they_must_be(home):
    board, weak = current("gan"), as_external(current("theirs"), attacks=["knn"])
    weak = changed(weak, {"leakage.student.baselines.undefended.by_model": {"knn": 0.5}})
    assert join_advice([weak], [board]).commands == ["bench score out --name theirs --attack all"]
    (home / "course-export").mkdir()
    first, _, last = join_advice([as_external(current("theirs", folds=1))], [board]).commands
    assert first == "bench export --dataset course --output course-export-new"
    assert last == "bench score course-export-new --name theirs --attack all"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"scoring": SCORING - 1}, f"version {SCORING - 1}"),
        ({"dataset.sha256": "0"}, "bench data list"),
        ({"dataset.name": "shop"}, "shop"),
    ],
)
def test_no_command_is_promised_where_none_would_join(change, cause):
    mine, board = current("mine"), current("gan")
    assert join_advice([mine], [board]) is None
    reason, commands = join_advice([mine], [changed(board, change)])
    assert (cause in reason, list(commands)) == (True, [])


@pytest.mark.slow
def test_a_figure_shows_the_users_board_and_names_the_records_that_it_lacks(bench, quick_run, home):
    assert quick_run in bench("leaderboard --output a.svg").err
    assert "mine *" in (home / "a.svg").read_text()
    many = (current("many", number / 10, level=number) for number in range(9))
    earlier = changed(current("mine", 0.7), created="2000")
    save_all(home / "results", current("mine"), earlier, current("quick", folds=1), *many)
    notices = bench("leaderboard --output a.svg").err
    drawn = (home / "a.svg").read_text()
    assert [name in drawn for name in ("mine *", "gan", "quick")] == [True, True, False]
    assert all(name in notices for name in ("quick *", "many *", "(mine *)"))


def test_a_comparison_names_the_users_runs_that_it_does_not_use(bench, published, home):
    save_all(home / "results", current("gan"), current("laplace", folds=1))
    notices = bench("compare gan laplace").err
    assert "'gan *'" in notices
    assert "--defense laplace" in notices


@pytest.fixture
def warning(bench, published, home):
    """Saves external vectors whose labels have leaked, and returns what must be said of them."""
    theirs = with_warnings(as_external(current("theirs")), WarningKind.LEAKED_LABELS("Too good."))
    save_all(home / "results", theirs, current("theirs", 0.1))
    (board,) = json.loads(bench("leaderboard --format json").out)["boards"]
    external, own = (row for row in board["rows"] if row["defense"] == "theirs")
    assert (external["made_outside"], own["made_outside"], own["doubt"]) == (True, False, "")
    assert "theirs" in external["doubt"]
    assert defense_rows(board)["gan"]["yours"] is False
    return external["doubt"]


def test_external_vectors_are_marked_and_their_warnings_shown_in_every_text(bench, warning):
    for style in ("table", "markdown", "latex"):
        printed = " ".join(bench(f"leaderboard --format {style}").out.split())
        assert all(part in printed for part in ("theirs (outside)", warning, "Too good."))
    assert warning in bench("leaderboard --format csv").out
    compared = json.loads(bench("compare results/0.json boards/0.json --json").out)
    assert all(part in compared["answer"] for part in ("theirs (outside)", warning))


@pytest.mark.slow
def test_external_vectors_are_marked_in_a_figure(bench, warning, home):
    assert warning in bench("leaderboard --output a.svg").err
    assert "theirs (outside) *" in (home / "a.svg").read_text()


@pytest.mark.slow
def test_the_page_describes_each_defense_as_text(bench, home):
    credits = {"defense.description": "<script>a</script>", "defense.paper": "<i>Their paper"}
    save_all(home / "runs", changed(as_external(current("theirs")), credits), current("leace"))
    html = bench("leaderboard --results runs --format html").out
    for part in (r"\u003cscript>a\u003c/script>", r"\u003ci>Their paper", "Belrose et al."):
        assert part in html
