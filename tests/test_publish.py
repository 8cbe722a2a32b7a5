"""scripts/publish.py, on a copy of some published records."""

import importlib
import sys
from pathlib import Path

import pytest

from veilbench.leaderboard.papers.coavoux import plan
from veilbench.leaderboard.papers.experiments import UNDEFENDED, Evidence
from veilbench.leaderboard.published import published_records
from veilbench.records import store
from veilbench.records.record import SCORING

(PAPERS_BLOG,) = (each for each in plan.experiments("blog".__eq__) if each.dataset == "blog")


def test_the_reproduction_of_blog_finds_its_records_and_asks_for_the_papers_filter():
    evidence, wanted = Evidence(published_records()), PAPERS_BLOG.requests()
    assert {evidence.find(each).dataset.rows for each in wanted} == {1824}
    assert all("--set topic_share=0.8" in each.cell().command for each in wanted)


@pytest.fixture
def publish(home, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "scripts")
    script = importlib.import_module("publish")
    for name in ("BOARDS", "REPRODUCTION"):
        (home / name).mkdir()
        monkeypatch.setattr(script, name, home / name)
    (home / "new").mkdir()
    monkeypatch.setattr(script, "renew", lambda: None)
    monkeypatch.setattr(script, "published_records", list)
    monkeypatch.setattr(sys, "argv", ["publish.py", "new"])
    return script


def test_a_changed_default_loses_no_record(publish, home):
    old = Evidence(published_records()).find(PAPERS_BLOG.request(UNDEFENDED, "strict"))
    old.command = "bench run --dataset blog --defense none --attack all"
    store.save(old, publish.BOARDS)
    (publish.BOARDS / "blog.toml").write_text('dataset = "blog"\ndefense = "none"')

    def keys_after_publishing():
        with pytest.raises(SystemExit, match="still lack a record"):
            publish.main()
        folders = publish.BOARDS, publish.REPRODUCTION
        return [[each.key for each in store.load_all(folder)[0]] for folder in folders]

    assert keys_after_publishing() == [[old.key], []]
    facts = old.dataset.model_copy(update={"settings": {"topic_share": 0.0}})
    new = old.model_copy(update={"dataset": facts, "key": "0" * 16, "scoring": SCORING})
    store.save(new, home / "new")
    assert keys_after_publishing() == [[new.key], [old.key]]
