"""scripts/publish.py, on a copy of some published records."""

import sys
from functools import cache

import pytest
from made_boards import publishing_script
from made_records import changed, with_spec

from veilbench.core.record import SCORING, DefenseInfo
from veilbench.core.spec import RunSpec, ScoreSpec
from veilbench.io import store
from veilbench.leaderboard.papers import coavoux
from veilbench.leaderboard.papers.experiments import UNDEFENDED, RecordIndex
from veilbench.leaderboard.published import BOARDS, REPRODUCTION
from veilbench.runner.catalog import defenses
from veilbench.runner.grids import read_grids, specs_of

NONE_ON_MOOC = "bench run --dataset mooc --defense none "
(PAPERS_BLOG,) = (
    each for each in coavoux.experiments(lambda name: name == "blog") if each.dataset == "blog"
)


@cache
def as_of_today(folder):
    """Returns published records as if today's code had made them."""
    return [
        changed(
            each, {"scoring": SCORING, "defense.version": defenses()[each.defense.name].version}
        )
        for each in store.load_all(folder)[0]
    ]


def test_the_reproduction_of_blog_finds_its_records_and_asks_for_the_papers_filter():
    index, wanted = RecordIndex(as_of_today(REPRODUCTION)), PAPERS_BLOG.specs()
    assert {index.find(each).dataset.rows for each in wanted} == {5056}
    assert all(each.settings["topic_share"] == 0.8 for each in wanted)


@pytest.fixture
def publish(home, monkeypatch):
    script = publishing_script(home, monkeypatch)
    (home / "new").mkdir()
    monkeypatch.setattr(sys, "argv", ["publish.py", "new"])
    return script


def test_an_installed_copy_says_that_it_does_not_read_a_checkout(bench, home):
    assert "pip install -e" not in bench("--help").err
    (home / "bench/veilbench").mkdir(parents=True)
    (home / "bench/veilbench/__init__.py").touch()
    assert "pip install -e" in bench("--help").err


def test_nothing_is_published_into_an_installed_copy(publish, home, monkeypatch):
    monkeypatch.setattr(publish, "CHECKOUT", home / "elsewhere")
    with pytest.raises(SystemExit, match="pip install -e"):
        publish.main()


def test_a_changed_default_loses_no_record(publish, home):
    old = RecordIndex(as_of_today(REPRODUCTION)).find(PAPERS_BLOG.spec(UNDEFENDED, "strict"))
    old = with_spec(old, RunSpec("none", dataset="blog"))
    store.save(old, publish.BOARDS)
    (publish.BOARDS / "blog.toml").write_text('dataset = "blog"\ndefense = "none"')

    def keys_after_publishing():
        with pytest.raises(SystemExit, match="bench run --dataset"):
            publish.main()
        folders = publish.BOARDS, publish.REPRODUCTION
        return [[each.key for each in store.load_all(folder)[0]] for folder in folders]

    assert keys_after_publishing() == [[old.key], []]
    new = changed(old, {"dataset.settings": {"topic_share": 0.0}, "key": "0" * 16})
    store.save(new, home / "new")
    assert keys_after_publishing() == [[new.key], [old.key]]


@pytest.fixture
def theirs(publish, monkeypatch):
    """Returns a record of external vectors, for a board that has only `none`."""
    (none,) = (each for each in as_of_today(BOARDS) if each.command.startswith(NONE_ON_MOOC))
    store.save(none, publish.BOARDS)
    (publish.BOARDS / "mooc.toml").write_text('dataset = "mooc"\ndefense = "none"')
    monkeypatch.setattr(publish, "PAPERS", {})
    about = {"description": "Does nothing.", "paper": "None yet", "vectors_sha256": "0" * 64}
    facts = DefenseInfo(name="theirs", made_outside=True, **about)
    record = changed(none, defense=facts, key="1" * 16)
    return with_spec(record, ScoreSpec("/home/me/out", "theirs", dataset="/home/me/rows.toml"))


def test_a_submission_needs_no_grid_and_stays_until_a_later_run_replaces_it(publish, theirs, home):
    def after_publishing(*records):
        for path in (home / "new").iterdir():
            path.unlink()
        for record in records:
            store.save(record, home / "new")
        publish.main()
        found = store.load_all(publish.BOARDS)[0]
        assert not any("/home/me" in each.to_json() for each in found)
        return [(each.key, each.command) for each in found if each.defense.made_outside]

    command = "bench score mooc-export --name theirs --attack all"
    assert after_publishing(theirs) == after_publishing() == [(theirs.key, command)]
    later = theirs.model_copy(update={"key": "2" * 16, "created": "9999"})
    (publish.BOARDS / "more.toml").write_text('dataset = "mooc"\ndefense = "gan"')
    assert after_publishing(later) == [(later.key, command)]
    with pytest.raises(SystemExit, match="name theirs is"):
        after_publishing(changed(later, {"defense.paper": "Someone else's"}))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"defense.paper": ""}, "--paper"),
        ({"encoder.name": "other"}, "encoder other"),
        ({"leakage.student.ceiling": 0.5}, "ceiling"),
        ({"leakage.student.value": 0.01}, "student"),
        ({"command": "touch file"}, "spec"),
    ],
)
def test_an_unfit_submission_changes_nothing(publish, theirs, home, change, cause):
    store.save(changed(theirs, change), home / "new")
    before = set(publish.BOARDS.iterdir())
    with pytest.raises(SystemExit, match=cause):
        publish.main()
    assert set(publish.BOARDS.iterdir()) == before


def test_a_board_of_an_earlier_scoring_version_is_renewed_whole_or_not_at_all(
    publish, home, monkeypatch
):
    monkeypatch.setattr(publish, "PAPERS", {})
    (publish.BOARDS / "b.toml").write_text(
        'dataset = "mooc"\ndefense = "prediction"\nset.bins = [2, 4]'
    )
    index = RecordIndex(as_of_today(BOARDS))
    new = [index.find(each) for each in specs_of(read_grids(publish.BOARDS / "b.toml"))]
    for number, record in enumerate(new):
        old = {"scoring": 1, "key": str(number) * 16, "created": "2020"}
        store.save(record.model_copy(update=old), publish.BOARDS)
    for record, versions in zip(new, ([1, 1], [SCORING, SCORING]), strict=True):
        store.save(record, home / "new")
        publish.main()
        assert [each.scoring for each in store.load_all(publish.BOARDS)[0]] == versions


def test_a_defense_new_to_an_older_board_waits_for_the_rest_of_it(publish, home, monkeypatch):
    monkeypatch.setattr(publish, "PAPERS", {})
    grid = publish.BOARDS / "b.toml"
    grid.write_text('dataset = "mooc"\ndefense = "prediction"\nset.bins = [2, 4]')
    published = as_of_today(BOARDS)
    new = [RecordIndex(published).find(each) for each in specs_of(read_grids(grid))]
    for number, record in enumerate(new):
        old = {"scoring": 1, "key": str(number) * 16, "created": "2020"}
        store.save(record.model_copy(update=old), publish.BOARDS)
    newcomer = next(e for e in published if (e.dataset.name, e.defense.name) == ("mooc", "hsic"))
    for record in (new[0], newcomer):
        store.save(record, home / "new")
    with pytest.raises(SystemExit, match="version 1"):
        publish.main()
    assert [each.scoring for each in store.load_all(publish.BOARDS)[0]] == [1, 1]


def test_a_run_that_no_grid_asks_for_makes_no_board_for_a_submission(publish, theirs, home):
    (none,) = store.load_all(publish.BOARDS)[0]
    other = none.encoder.model_copy(update={"settings": {"size": 3}})
    for record in (none.model_copy(update={"key": "3" * 16}), theirs):
        store.save(record.model_copy(update={"encoder": other}), home / "new")
    with pytest.raises(SystemExit, match="size=3"):
        publish.main()
    assert [each.key for each in store.load_all(publish.BOARDS)[0]] == [none.key]
