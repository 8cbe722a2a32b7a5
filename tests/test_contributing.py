"""The manual's steps for adding a method, followed on a small course with a board of its own."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import vl_convert
from builders import write_course
from made_boards import ROOT, publishing_script
from made_tables import people

import veilbench.defenses
from veilbench.datasets.courses import course
from veilbench.io import store
from veilbench.runner import catalog

pytestmark = pytest.mark.slow

# The board is made with these too, to save minutes.
QUICK = {
    "run": ["--attack", "linear", "--folds", "1"],
    "sweep": ["--attack", "linear", "--folds", "1", "--jobs", "1"],
    "export": ["--folds", "1"],
    "score": ["--attack", "linear"],
}
GRID = 'dataset = "mooc"\nattack = "linear"\nfolds = 1\ndefense = "laplace"\nset.epsilon = 50\n'


def block(heading, language, page="CONTRIBUTING.md"):
    text = (ROOT / page).read_text("utf-8").partition(f"\n## {heading}\n")[2]
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


@pytest.fixture
def follow(bench, home, fresh_catalog, monkeypatch):
    """Runs some lines. Gives what each command printed, by its name, and the last figure as SVG."""
    # Every run would learn each unseen task, and nothing here depends on them.
    monkeypatch.setattr(course, "UNSEEN_TASKS", {})
    write_course(home / "data/mooc/behavior-performance.txt", students=70)
    script, seen = publishing_script(home, monkeypatch), {}
    monkeypatch.setattr(script, "PAPERS", {})
    to_png = vl_convert.vegalite_to_png

    def drawn(spec, **options):
        seen["figure"] = vl_convert.vegalite_to_svg(spec)
        return to_png(spec, **options)

    def follow(lines):
        for line in lines.splitlines():
            program, first, *rest = shlex.split(line.replace(" --attack all", ""), comments=True)
            if program == "bench":
                done = bench([first, *rest, *QUICK.get(first, [])])
                assert done.status == 0, done.out + done.err
                seen[first] = seen.get(first, "") + " ".join(done.out.split())
            elif first == "scripts/publish.py":
                monkeypatch.setattr(sys, "argv", [first, *rest])
                script.main()
            else:
                runpy.run_path(first)
        return seen

    monkeypatch.setattr(vl_convert, "vegalite_to_png", drawn)
    (script.BOARDS / "mooc.toml").write_text(GRID)
    follow("bench sweep --grid BOARDS/mooc.toml --results first\npython scripts/publish.py first")
    return follow


def check_compared_and_drawn(seen, name, picture):
    assert re.search(rf"{re.escape(name)} .* laplace .* \(difference\) -?\d+% \(", seen["compare"])
    assert all(f">{each}<" in seen["figure"] for each in (name, "laplace"))
    assert Path(picture).read_bytes().startswith(b"\x89PNG")


def test_a_plug_in_is_compared_drawn_and_submitted(follow, home, monkeypatch):
    Path("coarse.py").write_text(block("As a plug-in", "python"))
    seen = follow(block("As a plug-in", "sh"))
    assert re.search(r"coarse \* .*levels=", seen["leaderboard"])
    check_compared_and_drawn(seen, "coarse *", "coarse.png")

    (home / "defenses").mkdir()
    Path("coarse.py").rename("defenses/coarse.py")
    folders = [*veilbench.defenses.__path__, str(home / "defenses")]
    monkeypatch.setattr(veilbench.defenses, "__path__", folders)
    catalog.defenses.cache_clear()
    assert "3 passed with a rerun" in follow(block("Submitting", "sh"))["verify"]
    names = [each.defense.name for each in store.load_all(home / "BOARDS")[0]]
    assert sorted(names) == ["coarse", "coarse", "coarse", "laplace"]
    assert "Of 4 records" in follow("bench verify BOARDS --no-rerun")["verify"]


def test_a_loss_gets_a_row_on_the_board(follow):
    shutil.copy(ROOT / "examples/ortho.py", "ortho.py")
    lines = block("2. Check it and score it", "sh", "docs/new-defense.md")
    lines = lines.replace("ortho:Ortho ", "ortho:Ortho --set epochs=1 ")
    assert re.search(r"ortho \* .*strength=", follow(lines)["leaderboard"])


def test_a_method_from_outside_is_compared_and_drawn(follow):
    check_compared_and_drawn(follow(block("From outside", "sh")), "blur (outside) *", "blur.png")


def test_a_dataset_is_named_by_its_class(follow):
    Path("survey.py").write_text(block("A dataset", "python"))
    people().to_csv("survey.csv", index=False)
    assert "laplace on survey" in follow(block("A dataset", "sh"))["run"]
