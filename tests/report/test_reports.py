from pathlib import Path

import pytest
from rich.console import Console

from veilbench.core.record import Estimate
from veilbench.io import store
from veilbench.report.listing import listing
from veilbench.report.summary import summary
from veilbench.report.verdict import verdict


@pytest.fixture
def record():
    """Leakage runs from a floor of 0.1 to 0.5 undefended; utility from 0.5 to 0.7."""
    record = store.load(Path(__file__).parent.parent / "fixtures/record-format-1.json")
    leak, use = record.leakage["student"], record.utility["cfa"]
    leak.chance, leak.label_only, leak.pooled = 0.05, 0.1, {}
    for estimate, value in (
        (leak, 0.2),
        (leak.undefended, 0.5),
        (use, 0.65),
        (use.undefended, 0.7),
    ):
        move(estimate, value)
    return record


def move(estimate, value):
    estimate.value, estimate.low, estimate.high = value, value - 0.04, value + 0.04


def printed(renderable):
    console = Console(width=120)
    with console.capture() as capture:
        console.print(renderable)
    return capture.get()


def test_the_sentence_gives_the_leak_share_and_the_utility_kept(record):
    assert "student still leaks, at 25% of the undefended level" in verdict(record)
    assert "75% of the utility for cfa is kept" in verdict(record)


def test_no_leak_found_comes_with_what_the_interval_allows(record):
    move(leak := record.leakage["student"], 0.12)
    leak.chance = leak.baselines["chance"].value = 0.1
    assert "no leak of student was found, though up to 15% of the undefended" in verdict(record)


def test_a_leak_within_that_of_the_label_is_still_a_disclosure(record):
    move(record.leakage["student"], 0.12)
    assert "student is disclosed, if only as far as the task label may reveal it" in verdict(record)


def test_a_leak_that_needs_pooling_is_not_called_no_leak(record):
    leak = record.leakage["student"]
    move(leak, 0.05)
    leak.pooled = {5: Estimate(value=0.9, low=0.8, high=1)}
    assert "leaks once 5 of a person's rows are pooled" in verdict(record)
    assert "no leak" not in verdict(record)


def test_names_stay_text(record):
    record.defense.name = "[red]x\x1b[2J:smile:"
    for renderable in (summary(record), listing([record])):
        assert "[red]x\\x1b[2J:smile:" in printed(renderable)


def test_records_under_other_attackers_get_a_table_of_their_own(record):
    other = record.model_copy(deep=True)
    other.attacks, other.leakage["student"].undefended.by_model = ["knn"], {"knn": 0.5}
    assert printed(listing([record, record])).count("attacked by") == 1
    assert printed(listing([record, other])).count("attacked by") == 2


def test_neither_a_better_own_adversary_nor_a_score_below_chance_reads_as_no_leak(record):
    move(leak := record.leakage["student"], 0.05)
    leak.own_adversary = 0.4
    assert "leaks to the defense's own adversary (0.400" in verdict(record)
    leak.own_adversary, leak.high = None, 0.04
    assert "may itself be a leak" in verdict(record)


def test_no_leak_found_in_few_rows_says_that_all_of_it_may_remain(record):
    move(leak := record.leakage["student"], 0.12)
    leak.chance, leak.high = 0.12, 0.9
    assert "with so few rows all of the undefended leak may remain" in verdict(record)
