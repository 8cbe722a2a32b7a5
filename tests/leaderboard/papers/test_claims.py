"""Verdicts on records with chosen scores."""

from functools import cache

import pytest
from made_records import changed, estimate, record_of, with_score

from veilbench.core.record import Attention
from veilbench.leaderboard.papers.report import PAPERS, ReproductionReport

HOLDS, DIRECTION, FAILS, UNTESTED = (
    "holds",
    "holds in direction",
    "does not hold",
    "cannot be tested here",
)
NOISE = {1e3: (0.5, 0.03), 1e4: (0.52, 0.1), 1e5: (0.54, 0.2), 1e6: (0.56, 0.25), 1e7: (0.6, 0.3)}


def results(report, start):
    (found,) = (each for claim, each in report.results if claim.text.startswith(start))
    return found


def verdicts(report, start):
    return tuple(each.verdict for each in results(report, start).values())


@cache
def course_records(is_real):
    """The GAN is all that the paper says under its protocol, and leaks far more under ours."""
    experiments, records = PAPERS["mooc"].experiments(lambda name: is_real), []
    for spec in (each for experiment in experiments for each in experiment.specs()):
        record = record_of(spec)
        auc, leak = NOISE.get(spec.settings.get("epsilon"), (0.6, 0.3))
        if spec.defense == "gan" and spec.protocol == "paper":
            auc, leak = 0.65 + (spec.settings.get("size", 9) - 9) / 100, 0.1
        elif spec.defense == "gan":
            auc, leak = 0.56, 0.25
        updates = {
            "utility.cfa": with_score(record.utility["cfa"], auc, 0.004),
            "leakage.student": with_score(record.leakage["student"], leak, 0.004),
            "leakage.student.own_adversary": None,
            "defense.found": {"sensitivity": 18_000},
            "attention": Attention(by_position=[1], rows=[30], by_tenth=[0.05] * 5 + [0.15] * 5),
        }
        records.append(changed(record, updates))
    return experiments, records


def course_report(is_real=True, change=lambda record: record):
    """`change` returns a record to use in place of each, or None to leave it out."""
    experiments, records = course_records(is_real)
    return ReproductionReport(PAPERS["mooc"], experiments, list(filter(None, map(change, records))))


@pytest.fixture(scope="module")
def course():
    return course_report()


@pytest.mark.parametrize(
    ("claim", "expected", "sizes"),
    [
        ("Laplace noise", (HOLDS, HOLDS), (0.5, 0.5)),
        ("The sensitivity", (HOLDS, HOLDS), (18_000, 18_000)),
        ("The GAN predicts quiz", (HOLDS, DIRECTION), (0.3, 0.12)),
        ("The GAN predicts them", (HOLDS, FAILS), (1 / 12, -1 / 15)),
        ("The GAN hides", (HOLDS, DIRECTION), (-2 / 3, -1 / 6)),
        ("At equal privacy", (HOLDS, FAILS), (0.635 / 0.52 - 1, 0)),
        ("At equal utility", (HOLDS, FAILS), (-2 / 3, 0)),
        ("A larger size keeps more of the task", (HOLDS, UNTESTED), (0.71 / 0.58 - 1, 0)),
    ],
)
def test_each_protocol_is_judged_by_its_own_records(course, claim, expected, sizes):
    assert verdicts(course, claim) == expected
    assert [e.estimate.value for e in results(course, claim).values()] == pytest.approx(sizes)


def test_the_best_setting_is_chosen_on_validation_rows():
    def lucky_on_test(record):
        if record.defense.name != "gan" or record.defense.settings["alpha"] != 1:
            return record
        task = with_score(record.utility["cfa"], 0.9, 0.05, validation=0.5)
        return changed(record, {"utility.cfa": task})

    assert verdicts(course_report(change=lucky_on_test), "The GAN's best") == (HOLDS, FAILS)


def test_simulated_data_gives_figures_and_no_verdict(course):
    later = results(course, "Later events")["strict"]
    assert (later.verdict, "75%" in later.measured) == (UNTESTED, True)
    for _, found in course_report(is_real=False).results:
        for each in found.values():
            assert (each.verdict, bool(each.measured)) == (UNTESTED, True)
            assert "simulated" in each.reason


def test_a_failed_or_absent_cell_is_named():
    def damaged(record):
        if record.protocol == "paper":
            return None
        return changed(record, status="failed") if record.defense.name == "none" else record

    report = course_report(change=damaged)
    paper, strict = results(report, "The GAN hides").values()
    assert (paper.verdict, strict.verdict) == (UNTESTED, UNTESTED)
    assert "bench run --dataset mooc-all --defense gan" in paper.reason
    assert "bench run --dataset mooc-all --defense none" in strict.reason
    assert verdicts(report, "The GAN predicts quiz")[1] == DIRECTION


def test_under_our_protocol_a_stronger_own_adversary_counts_and_warnings_are_shown():
    def outdone(record):
        if record.defense.name == "gan":
            record = changed(record, {"leakage.student.own_adversary": 0.3})
        if record.dataset.name == "mooc-all":
            record = changed(record, warnings=["An odd copy."])
        return record

    report = course_report(change=outdone)
    assert verdicts(report, "The GAN hides") == (HOLDS, FAILS)
    assert "An odd copy. (6 records)" in report.markdown()


def text_report(present, cost=0.0, gain=0.1, auc=0.6, only=lambda spec: True, majority=0.6):
    """Undefended, the attack has an AUC of 0.75 and an accuracy of 0.7."""
    experiments, records = PAPERS["text"].experiments(present.__contains__), []
    for spec in (each for experiment in experiments for each in experiment.specs()):
        record, is_defended = record_of(spec), spec.defense != "none" and only(spec)
        accuracy, guessed, leak_auc = (
            (0.8 - cost, 0.7 - gain, auc) if is_defended else (0.8, 0.7, 0.75)
        )
        task = with_score(record.utility["cfa"], accuracy, 0.004)
        task = changed(task, {"chance": 0.25, "also.accuracy": accuracy})
        attack = {
            "own_adversary": None,
            "guessed": estimate(guessed, 0.004),
            "baselines.chance.guessed": estimate(majority, 0.004),
        }
        leak = changed(with_score(record.leakage["student"], leak_auc, 0.01), attack)
        records.append(
            changed(record, {"utility.cfa": task, "leakage": {"gender": leak, "age": leak}})
        )
    return ReproductionReport(PAPERS["text"], experiments, records)


@pytest.mark.parametrize(
    ("cost", "gain", "verdict"),
    [
        (0.145, 0.145, HOLDS),
        (0.3, 0.35, DIRECTION),
        (0, 0.05, DIRECTION),
        (0.145, 0, FAILS),
        (0.3, 0.145, FAILS),
        (0.55, 0.6, FAILS),
    ],
)
def test_privacy_is_weighed_against_its_cost(cost, gain, verdict):
    assert verdicts(text_report({"ag-news"}, cost, gain), "On AG news") == (verdict, verdict)


@pytest.mark.parametrize(("cost", "verdict"), [(0, UNTESTED), (0.25, FAILS)])
def test_a_large_cost_decides_a_claim_whose_gain_is_unclear(cost, verdict):
    report = text_report({"blog"}, cost, gain=0.004)
    assert verdicts(report, "On the blogs adv-generation") == (verdict, verdict)


@pytest.mark.parametrize(("auc", "verdict"), [(0.8, FAILS), (0.745, UNTESTED)])
def test_under_our_protocol_the_auc_must_fall_too(auc, verdict):
    assert verdicts(text_report({"ag-news"}, gain=0.2, auc=auc), "On AG news") == (HOLDS, verdict)


def test_one_gain_does_not_carry_the_general_claim():
    def one(spec):
        return (spec.dataset, spec.defense) == ("ag-news", "adv-classifier")

    both, claim = {"ag-news", "blog"}, "The defenses improve"
    assert verdicts(text_report(both, gain=0.5, only=one), claim) == (FAILS, FAILS)
    assert verdicts(text_report(both, cost=-0.02), claim) == (HOLDS, HOLDS)


def test_a_leak_that_accuracy_hides_is_still_a_leak():
    report = text_report({"trustpilot-fr"}, majority=0.7)
    assert verdicts(report, "An undefended representation of a review reveals age")[1] == DIRECTION


def test_only_the_papers_corpora_give_verdicts():
    claim = "An undefended representation of a review reveals age"
    real, stand_in = text_report({"trustpilot-fr", "b2w"}), text_report({"b2w"})
    assert verdicts(real, claim) == (HOLDS, HOLDS)
    assert {e.verdict for _, found in stand_in.results for e in found.values()} == {UNTESTED}
    assert results(stand_in, claim)["strict"].measured.startswith("+10.0 (")
    assert "blog" in results(real, "On the blogs adv-generation")["paper"].reason


def test_the_slides_tables_have_our_rows_under_the_published():
    tables = text_report({"trustpilot-fr"}, cost=0.02).tables
    first, second = ([r[1:] for r in t.rows if r[0] == "trustpilot-fr"] for t in tables.values())
    assert first[0][:5] == ["Published", "61.0", "50.1", "61.0 (+0.0)", "60.6 (+10.5)"]
    assert first[2][:5] == ["Our protocol", "60.0", "60.0", "70.0 (+10.0)", "70.0 (+10.0)"]
    assert second[1][1:7] == ["80.0", "30.0", "-2.0", "+10.0", "-2.0", "+10.0"]
