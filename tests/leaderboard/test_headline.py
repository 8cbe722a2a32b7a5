"""The README's table."""

import importlib

import pytest
from made_boards import ROOT, rankings
from made_records import made


@pytest.fixture
def headline(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return importlib.import_module("headline")


def test_each_defense_of_the_papers_shows_its_utility_only_within_the_budget(headline):
    records = [
        made("hsic", 0.9, 0, dataset="mooc"),
        made("gan", 0.7, 0, dataset="mooc"),
        made("laplace", 0.6, 0.3, val_leak=0, dataset="mooc"),
        made("adv-classifier", 0.01, 0, dataset="mooc"),
        made("adv-generation", 1, 0.8, dataset="mooc"),
        made("decluster", 1, 0.8, dataset="mooc"),
    ]
    table, _ = headline.headline_block(rankings(*records))
    (row,) = table.splitlines()[2:]
    expected = ["hsic 90%", "70%", "60% !", headline.USELESS, headline.OVER, headline.OVER]
    assert row.strip("| ").split(" | ")[2:] == expected
