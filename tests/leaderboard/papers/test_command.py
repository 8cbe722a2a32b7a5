"""`bench reproduce`."""

import json
from dataclasses import replace

import pytest
from layout import assert_fits

from veilbench.io import store
from veilbench.leaderboard.papers import report as papers
from veilbench.leaderboard.papers.experiments import RecordIndex
from veilbench.leaderboard.published import published_records

FILES = {
    "mooc": [
        "figure-2.csv",
        *(f"figure-{n}.{s}" for n in range(2, 7) for s in ("svg", "png", "pdf")),
    ],
    "text": ["table-1.csv", "table-2.csv"],
}


@pytest.mark.slow
@pytest.mark.parametrize("paper", FILES)
def test_the_published_records_answer_every_cell_and_give_every_file(bench, home, paper):
    done = bench(f"reproduce {paper} --published --output out --json")
    assert done.status == 0
    assert {path.name for path in home.glob("out/*")} == {
        *FILES[paper],
        f"{paper}.md",
        f"{paper}.json",
    }
    assert json.loads(done.out) == json.loads((home / f"out/{paper}.json").read_text())
    assert all(
        c[p]["measured"] for c in json.loads(done.out)["claims"] for p in ("paper", "strict")
    )
    index = RecordIndex(published_records())
    for experiment in papers.PAPERS[paper].judged_by(published_records()).experiments:
        assert all(map(index.find, experiment.specs()))


@pytest.mark.slow
def test_without_data_it_runs_on_a_simulation_gives_no_verdict_and_resumes(
    bench, home, monkeypatch
):
    text = papers.PAPERS["text"]

    def small(has):
        tiny = {"task_epochs": 1, "units": 2, "most_steps": 8}
        return [
            replace(each, settings=tiny, defenses=each.defenses[:1])
            for each in text.experiments(has)
        ]

    monkeypatch.setitem(papers.PAPERS, "text", replace(text, experiments=small))
    done = bench("reproduce text --jobs 1 --json")
    claims = json.loads(done.out)["claims"]
    assert done.status == 0
    assert {c[p]["verdict"] for c in claims for p in ("paper", "strict")} == {
        "cannot be tested here"
    }
    assert claims[0]["stand_in"] in claims[0]["strict"]["reason"]
    assert "reviews-sim (simulated) | Our protocol" in (home / "reproduction/text.md").read_text()
    assert sorted(r.protocol for r in store.load_all(home / "results")[0]) == ["paper", "strict"]
    assert [run["done"] for run in json.loads(bench("reproduce text --dry-run --json").out)] == [
        True,
        True,
    ]
    short, full = (bench(f"reproduce text {flag}", wrap=True).out for flag in ("", "--verbose"))
    assert "cannot be tested here" in short
    assert ("Published" in short, "Published" in full) == (False, True)
    assert_fits(short + full)
    boards = json.loads(bench("leaderboard --results results --format json").out)["boards"]
    assert len({board["answer"] for board in boards}) == 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("reproduce moc", "'mooc'"),
        ("reproduce text --published --folds 2", "--folds"),
        ("reproduce text --folds 6", "6"),
        ("reproduce text --output taken", "taken"),
        ("run --defense gan --attack all --protocol paper", "--attack mlp"),
        ("sweep --defense gan --protocol papers", "'paper'"),
    ],
)
def test_bad_usage_is_refused_before_any_work(bench, home, line, cause):
    (home / "taken").write_text("mine")
    done = bench(line)
    assert (done.status, cause in done.err) == (2, True)
    assert [path.name for path in home.iterdir()] == ["taken"]
