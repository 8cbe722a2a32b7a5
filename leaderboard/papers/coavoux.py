"""Coavoux, Narayan and Cohen 2018: Privacy-preserving Neural Representations of Text.

This file has the published figures, the experiments, the claims and the two tables of the authors'
slides for EMNLP 2018.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import NamedTuple

from veilbench.core.record import Leakage, Measured, Record, Utility
from veilbench.core.shares import Interval, Share, seed_margin_in_metric
from veilbench.datasets.blog import PAPER_TOPIC_SHARE

from ..tables import TextTable
from .experiments import (
    PROTOCOLS,
    UNDEFENDED,
    Claim,
    ClaimResult,
    ClaimVerdict,
    DefenseSetting,
    Experiment,
    ExperimentRecords,
    NoEvidenceError,
    RecordIndex,
    format_span,
    judge,
    paired_leak,
    paired_score,
)

# The authors sum the loss, and train for 20 epochs with one step for each text. The default
# schedule takes too few steps on a corpus as small as their blogs, so the batches are small too.
AUTHORS_SETTINGS = {"strength": 1, "summed": True, "batch": 16, "epochs": 20}
DEFENSES = {
    "classifier": DefenseSetting("adv-classifier", AUTHORS_SETTINGS),
    "generation": DefenseSetting("adv-generation", AUTHORS_SETTINGS),
}
MODELS = ("standard", *DEFENSES)
SECRETS = ("gender", "age")
# A few authors write much of the blogs, so one fold of them says little.
FOLDS = {"blog": 5}
# The paper keeps only the posts that have one clear topic.
SETTINGS = {"blog": {"topic_share": PAPER_TOPIC_SHARE}}
STAND_INS = {
    "b2w": "b2w, a stand-in for Trustpilot",
    "trustpilot-sample": "a small stand-in sample of Trustpilot",
}


class AccuracyAndPrivacy(NamedTuple):
    """Two scores in points. For a defense, they are changes from the undefended model."""

    accuracy: float
    privacy: float


# The slides' second table, in the order of `MODELS`.
PUBLISHED_RESULTS = {
    corpus: {model: AccuracyAndPrivacy(*pair) for model, pair in zip(MODELS, pairs, strict=True)}
    for corpus, pairs in {
        "trustpilot-de": ((85.1, 32.2), (-0.6, -0.3), (-1.3, 0.6)),
        "trustpilot-dk": ((82.6, 28.1), (-0.2, 4.4), (-0.1, 6.0)),
        "trustpilot-fr": ((75.1, 41.1), (-0.8, 0.7), (-1.4, -6.4)),
        "trustpilot-uk": ((87.0, 39.3), (-0.5, 0.9), (-0.2, 0.2)),
        "trustpilot-us": ((85.0, 33.9), (-0.1, 2.6), (-0.2, 1.8)),
        "ag-news": ((76.5, 33.7), (-14.5, 14.5), (0.2, -7.8)),
        "dw-news": ((44.3, 78.3), (-5.7, 21.7), (5.9, 13.1)),
        "blog": ((58.3, 40.8), (-0.8, 3.4), (1.1, 0.9)),
    }.items()
}
# The slides' first table. For gender and for age, it has the most frequent label's accuracy, the
# attacker's, and the gain. Germany's are as printed, although its gains are not the differences.
PUBLISHED_ATTACKS = {
    "trustpilot-dk": ((61.6, 62.0, 0.4), (58.4, 63.4, 5.0)),
    "trustpilot-fr": ((61.0, 61.0, 0.0), (50.1, 60.6, 10.5)),
    "trustpilot-de": ((75.2, 75.2, 0.4), (50.9, 58.6, 7.9)),
    "trustpilot-uk": ((58.8, 59.9, 1.1), (56.7, 61.8, 5.1)),
    "trustpilot-us": ((63.5, 64.7, 1.2), (63.7, 63.9, 0.2)),
}
LEAK_CLAIMS = {"ag-news": "AG news reveals its entities", "blog": "a blog reveals its secrets"}
TRADE_OFF_CLAIMS = {
    ("ag-news", "classifier"): "On AG news the classifier trades accuracy for privacy one for one",
    ("blog", "classifier"): "On the blogs adv-classifier helps a little",
    ("blog", "generation"): "On the blogs adv-generation helps a little",
}
POINTS = "+z.1f"
CONFIRMED = (ClaimVerdict.HOLDS, ClaimVerdict.IN_DIRECTION)


def experiments(is_present: Callable[[str], bool]) -> list[Experiment]:
    """Returns an experiment for each corpus that is present, and stand-ins for Trustpilot."""
    defenses = (UNDEFENDED, *DEFENSES.values())
    found = [
        Experiment(name, name, defenses, FOLDS.get(name, 1), SETTINGS.get(name, {}))
        for name in PUBLISHED_RESULTS
        if is_present(name)
    ]
    if not any(map(is_present, PUBLISHED_ATTACKS)):
        found += [
            Experiment(f"{name} (stand-in)", name, defenses, stand_in=description)
            for name, description in STAND_INS.items()
            if is_present(name)
        ]
    if found:
        return found
    title = "reviews-sim (simulated)"
    return [Experiment(title, "reviews-sim", defenses, stand_in="simulated reviews")]


def _in_points(share: Share | Interval) -> Interval:
    return Interval(100 * share.value, 100 * share.low, 100 * share.high)


def _task(record: Record) -> Utility:
    return next(each for each in record.utility.values() if not each.unseen)


def _task_accuracy(record: Record) -> Share:
    task = _task(record)
    # A task of two classes has its interval on AUC. Only the simulated reviews have such a task.
    if task.metric != "accuracy":
        shift = task.also["accuracy"] - task.value
        return Share(Interval(task.value + shift, task.low + shift, task.high + shift))
    return paired_score(record, task)


def _attack_accuracy(attack: Leakage | Measured, seed_variance: float = 0) -> Share:
    """Returns the attacker's accuracy or, for entities, its F1. Privacy is 1 minus this."""
    if attack.guessed is None:
        raise NoEvidenceError("A record lacks the interval of the attacker's accuracy")
    return Share.unscaled(attack.guessed, attack.pairing.get("guessed"), seed_variance)


def _mean_attack_accuracy(record: Record) -> Share:
    """Returns the mean over the secrets, with the variance between seeds in its interval."""
    shares = []
    for leak in record.leakage.values():
        seed_variance = 0.0
        if pairing := leak.pairing.get("guessed"):
            chance = _attack_accuracy(leak.baselines["chance"]).value
            seed_variance = seed_margin_in_metric(
                pairing,
                leak.undefended.pairing.get("guessed"),
                _attack_accuracy(leak).value - chance,
                _attack_accuracy(leak.undefended).value - chance,
                record.defense.depends_on_luck,
            )
        shares.append(_attack_accuracy(leak, seed_variance))
    return Share.mean(shares)


def _mean_attack_auc(record: Record) -> Share:
    return Share.mean([paired_leak(record, secret) for secret in record.leakage])


def claims(experiments: Sequence[Experiment]) -> list[Claim]:
    def on(*corpora: str) -> list[Experiment]:
        return [each for each in experiments if each.dataset in corpora]

    stand_ins = [each for each in experiments if each.stand_in][:1]
    reviews = on(*PUBLISHED_ATTACKS) or stand_ins
    found = []
    for secret in SECRETS:
        gains = [_published_gain(corpus, secret) for corpus in PUBLISHED_ATTACKS]
        published = f"{min(gains):+g} to {max(gains):+g} points over the most frequent label"
        text = f"An undefended representation of a review reveals {secret}"
        test = partial(_test_beats_majority, secret)
        found.append(Claim(text, "the first table", published, reviews, test, "Trustpilot"))
    for corpus, ending in LEAK_CLAIMS.items():
        text = f"An undefended representation of {ending}"
        found.append(Claim(text, "the conclusion", "No figure", on(corpus), _test_leaks, corpus))
    text = "The defenses improve privacy at a mostly small cost"
    general = Claim(text, "the second table", "By corpus", on(*PUBLISHED_RESULTS), _test_majority)
    found.append(general)
    if stand_ins:
        found.append(replace(general, text=f"{text}, on reviews", experiments=stand_ins))
    for (corpus, defense), text in TRADE_OFF_CLAIMS.items():
        change, test = PUBLISHED_RESULTS[corpus][defense], partial(_test_improves, defense)
        published = f"Privacy {change.privacy:{POINTS}}, accuracy {change.accuracy:{POINTS}}"
        found.append(Claim(text, "the second table", published, on(corpus), test, corpus))
    return found


def _published_gain(corpus: str, secret: str) -> float:
    return PUBLISHED_ATTACKS[corpus][SECRETS.index(secret)][2]


def _test_beats_majority(secret: str, *corpora: ExperimentRecords) -> ClaimResult:
    """Tests that the attacker beats the most frequent label, on the mean of the corpora."""
    leaks = [each.record(UNDEFENDED).leakage[secret] for each in corpora]
    gains = (
        _attack_accuracy(leak).minus(_attack_accuracy(leak.baselines["chance"])) for leak in leaks
    )
    gain, auc = _in_points(Interval.mean(gains)), Interval.mean(leaks)
    names = [each.experiment.dataset for each in corpora]
    published = fmean([_published_gain(n, secret) for n in names if n in PUBLISHED_ATTACKS] or [0])
    measured = f"{format_span(gain, POINTS)} points"
    if published:
        measured += f" against {published:{POINTS}} on these countries"
    result = judge(gain, f"{measured}, at AUC {format_span(auc, '.3f')}", published or None)
    if result.verdict not in CONFIRMED and auc.low > 0.5:
        reason = "The AUC shows a leak that accuracy hides"
        return replace(result, verdict=ClaimVerdict.IN_DIRECTION, reason=reason)
    return result


def _test_leaks(corpus: ExperimentRecords) -> ClaimResult:
    """Tests that the secret which leaks most on validation rows is above chance on test rows."""
    leakage = corpus.record(UNDEFENDED).leakage
    name = max(leakage, key=lambda each: (leakage[each].validation or leakage[each]).value)
    auc = Interval.mean([leakage[name]])
    measured = (
        f"AUC {format_span(auc, '.3f')} on {name}; the task's label alone gives "
        f"{leakage[name].label_only:.3f}"
    )
    return judge(auc, measured, None, null=0.5)


def _test_majority(*corpora: ExperimentRecords) -> ClaimResult:
    """Gives each defense on each corpus one vote, so that no single gain decides the claim."""
    results = {
        f"{each.experiment.dataset}, {name}": _test_improves(name, each)
        for each in corpora
        for name in DEFENSES
    }
    measured = "Privacy: " + "; ".join(
        f"{title} {format_span(result.estimate, POINTS)}"
        for title, result in results.items()
        if result.estimate
    )
    votes = Counter(result.verdict for result in results.values())
    if 2 * votes[ClaimVerdict.HOLDS] > len(results):
        verdict = ClaimVerdict.HOLDS
    elif 2 * sum(votes[each] for each in CONFIRMED) > len(results):
        verdict = ClaimVerdict.IN_DIRECTION
    elif 2 * votes[ClaimVerdict.FAILS] >= len(results):
        verdict = ClaimVerdict.FAILS
    else:
        verdict = ClaimVerdict.UNTESTED
    tally = "; ".join(f"{each}: {votes[each]}" for each in ClaimVerdict if votes[each])
    return ClaimResult(verdict, f"It takes a majority of these {len(results)} ({tally})", measured)


def _test_improves(defense: str, corpus: ExperimentRecords) -> ClaimResult:
    """Tests that a defense gains the published privacy, at no more than the published cost."""
    before, after = corpus.record(UNDEFENDED), corpus.record(DEFENSES[defense])
    privacy = _in_points(_mean_attack_accuracy(before).minus(_mean_attack_accuracy(after)))
    accuracy = _in_points(_task_accuracy(after).minus(_task_accuracy(before)))
    auc_before, auc_after = _mean_attack_auc(before), _mean_attack_auc(after)
    measured = (
        f"Privacy {format_span(privacy, POINTS)}, accuracy {format_span(accuracy, POINTS)}; "
        f"attack AUC from {auc_before.value:.3f} to {auc_after.value:.3f}"
    )
    no_figure = AccuracyAndPrivacy(0, 0)
    published = PUBLISHED_RESULTS.get(corpus.experiment.dataset, {}).get(defense, no_figure)
    result = judge(privacy, measured, published.privacy if published.privacy > 0 else None)

    def instead(verdict: ClaimVerdict, reason: str) -> ClaimResult:
        return replace(result, verdict=verdict, reason=reason)

    task, auc_change = _task(after), auc_after.minus(auc_before)
    costs_more = accuracy.high < published.accuracy
    if task.low <= task.floor:
        return instead(ClaimVerdict.FAILS, "The task is no better than guessing")
    if costs_more and accuracy.high < -privacy.high:
        reason = "It costs more than was published, and more than it gains"
        return instead(ClaimVerdict.FAILS, reason)
    if result.verdict not in CONFIRMED:
        return result
    if corpus.protocol == "strict" and auc_change.high >= 0:
        opening = "The paper's measure improves, but the attack's AUC"
        if auc_change.value >= 0:
            return instead(ClaimVerdict.FAILS, f"{opening} does not fall")
        return instead(ClaimVerdict.UNTESTED, f"{opening} is not clearly lower")
    if costs_more:
        reason = "Privacy improves, at a higher cost than was published"
        return instead(ClaimVerdict.IN_DIRECTION, reason)
    return result


def tables(experiments: Sequence[Experiment], index: RecordIndex) -> dict[str, TextTable]:
    """Returns the two tables of the slides, with our rows under the published ones."""
    return {
        "table-1": _attack_table(experiments, index),
        "table-2": _defense_table(experiments, index),
    }


def _attack_table(experiments: Sequence[Experiment], index: RecordIndex) -> TextTable:
    kinds = ("Most frequent", "Attacker", "AUC")
    headers = [f"{kind}: {secret}" for kind in kinds for secret in SECRETS]
    published = {
        corpus: [f"{majority:.1f}" for majority, _, _ in by_secret]
        + [_with_gain(attacker, gain) for _, attacker, gain in by_secret]
        for corpus, by_secret in PUBLISHED_ATTACKS.items()
    }
    about_authors = [each for each in experiments if not each.dataset.endswith("-news")]
    return TextTable(
        "Table 1. What an undefended representation reveals",
        "Accuracy in points, with the attacker's gain over the most frequent label.",
        ["Corpus", "From", *headers],
        _rows(about_authors, index, published, _attack_cells, len(headers)),
    )


def _defense_table(experiments: Sequence[Experiment], index: RecordIndex) -> TextTable:
    kinds = AccuracyAndPrivacy._fields
    headers = [f"{model.capitalize()}: {kind}" for model in MODELS for kind in kinds]
    headers.append("Attack AUC of the three")
    published = {
        corpus: [f"{score:.1f}" for score in by_model["standard"]]
        + [f"{change:+.1f}" for defense in DEFENSES for change in by_model[defense]]
        for corpus, by_model in PUBLISHED_RESULTS.items()
    }
    return TextTable(
        "Table 2. What the defenses change",
        "In points. Privacy is 100 minus the attacker's accuracy or, for entities, its F1. "
        "It can rise while the leak stays, so read the AUC too. The slides' Trustpilot rows "
        "here and in their first table disagree, and they do not say which had "
        "+demo. Ours have none. A corpus with no row of ours was not at hand.",
        ["Corpus", "From", *headers],
        _rows(experiments, index, published, _defense_cells, len(headers)),
    )


def _rows(
    experiments: Sequence[Experiment],
    index: RecordIndex,
    published: Mapping[str, list[str]],
    cells_of: Callable[[ExperimentRecords], list[str]],
    width: int,
) -> list[list[str]]:
    """Returns, for each corpus, the published row and then our row under each protocol."""
    rows = []
    for corpus in dict.fromkeys([*published, *(each.dataset for each in experiments)]):
        if corpus in published:
            padding = [""] * (width - len(published[corpus]))
            rows.append([corpus, "Published", *published[corpus], *padding])
        for experiment in (each for each in experiments if each.dataset == corpus):
            for protocol, title in PROTOCOLS.items():
                try:
                    cells = cells_of(ExperimentRecords(index, experiment, protocol))
                except NoEvidenceError:
                    cells = ["no result"] * width
                rows.append([experiment.title, title, *cells])
    return rows


def _with_gain(attacker: float, gain: float) -> str:
    return f"{attacker:.1f} ({gain:+z.1f})"


def _attack_cells(records: ExperimentRecords) -> list[str]:
    leaks = [records.record(UNDEFENDED).leakage[secret] for secret in SECRETS]
    majorities = [100 * _attack_accuracy(leak.baselines["chance"]).value for leak in leaks]
    attackers = [100 * _attack_accuracy(leak).value for leak in leaks]
    cells = [f"{majority:.1f}" for majority in majorities]
    for majority, attacker in zip(majorities, attackers, strict=True):
        cells.append(_with_gain(attacker, attacker - majority))
    return cells + [f"{leak.value:.3f}" for leak in leaks]


def _defense_cells(records: ExperimentRecords) -> list[str]:
    runs = [records.record(setting) for setting in (UNDEFENDED, *DEFENSES.values())]
    standard, *defended = (
        AccuracyAndPrivacy(
            100 * _task_accuracy(each).value, 100 * (1 - _mean_attack_accuracy(each).value)
        )
        for each in runs
    )
    cells = [f"{score:.1f}" for score in standard]
    for scores in defended:
        cells += [f"{new - old:+z.1f}" for new, old in zip(scores, standard, strict=True)]
    return [*cells, ", ".join(f"{_mean_attack_auc(each).value:.3f}" for each in runs)]
