"""The claims of the slides."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

from veilbench.core.shares import Span

from ..experiments import UNDEFENDED, Experiment, Results
from ..verdicts import Claim, Finding, Verdict, judge, spelled
from .measures import accuracy, all_guessed, attack_auc, guessed, points, task_of
from .plan import ATTACKS, DEFENSES, RESULTS, SECRETS, Pair

POINTS = "+z.1f"
FIRST, SECOND = "the first table", "the second table"
CONFIRMED = (Verdict.HOLDS, Verdict.IN_DIRECTION)
LEAKS = {"ag-news": "AG news reveals its entities", "blog": "a blog reveals its secrets"}
TRADE_OFFS = {
    ("ag-news", "classifier"): "On AG news the classifier trades accuracy for privacy one for one",
    ("blog", "classifier"): "On the blogs adv-classifier helps a little",
    ("blog", "generation"): "On the blogs adv-generation helps a little",
}


def claims(experiments: Sequence[Experiment]) -> list[Claim]:
    def run(*names: str) -> list[Experiment]:
        return [each for each in experiments if each.dataset in names]

    stand_ins = [each for each in experiments if each.stand_in][:1]
    reviews, found = run(*ATTACKS) or stand_ins, []
    for number, secret in enumerate(SECRETS):
        gains = [figures[number][2] for figures in ATTACKS.values()]
        published = f"{min(gains):+g} to {max(gains):+g} points over the most frequent label"
        text = f"An undefended representation of a review reveals {secret}"
        test = partial(_beats_majority, secret)
        found.append(Claim(text, FIRST, published, reviews, test, "Trustpilot"))
    for corpus, what in LEAKS.items():
        text = f"An undefended representation of {what}"
        found.append(Claim(text, "the conclusion", "No figure", run(corpus), _leaks, corpus))
    text = "The defenses improve privacy at a mostly small cost"
    general = Claim(text, SECOND, "By corpus", run(*RESULTS), _mostly_improve)
    found.append(general)
    if stand_ins:
        found.append(replace(general, text=f"{text}, on reviews", on=stand_ins))
    for (corpus, defense), text in TRADE_OFFS.items():
        pair, test = RESULTS[corpus][defense], partial(_improves, defense)
        published = f"Privacy {pair.privacy:{POINTS}}, accuracy {pair.accuracy:{POINTS}}"
        found.append(Claim(text, SECOND, published, run(corpus), test, corpus))
    return found


def _beats_majority(secret: str, *corpora: Results) -> Finding:
    """On the mean of the corpora."""
    leaks = [each.record(UNDEFENDED).leakage[secret] for each in corpora]
    gains = (guessed(leak).minus(guessed(leak.baselines["chance"])) for leak in leaks)
    gain, auc = points(Span.mean(gains)), Span.mean(leaks)
    number, names = SECRETS.index(secret), [each.experiment.dataset for each in corpora]
    published = fmean([ATTACKS[name][number][2] for name in names if name in ATTACKS] or [0])
    beside = f" against {published:{POINTS}} on these countries" * bool(published)
    measured = f"{spelled(gain, POINTS)} points{beside}, at AUC {spelled(auc, '.3f')}"
    found = judge(gain, measured, published or None)
    if found.verdict not in CONFIRMED and auc.low > 0.5:
        return replace(
            found, verdict=Verdict.IN_DIRECTION, reason="The AUC shows a leak that accuracy hides"
        )
    return found


def _leaks(corpus: Results) -> Finding:
    record = corpus.record(UNDEFENDED)
    name, leak = max(record.leakage.items(), key=lambda e: (e[1].validation or e[1]).value)
    found = Span.mean([leak])
    measured = (
        f"AUC {spelled(found, '.3f')} on {name}; the task's label alone gives {leak.label_only:.3f}"
    )
    return judge(found, measured, None, none=0.5)


def _mostly_improve(*corpora: Results) -> Finding:
    """Each defense on each corpus has a vote, so that no single gain carries the claim."""
    cells = {
        f"{each.experiment.dataset}, {name}": _improves(name, each)
        for each in corpora
        for name in DEFENSES
    }
    measured = "Privacy: " + "; ".join(
        f"{cell} {spelled(found.estimate, POINTS)}"
        for cell, found in cells.items()
        if found.estimate
    )
    votes = Counter(found.verdict for found in cells.values())
    if 2 * votes[Verdict.HOLDS] > len(cells):
        verdict = Verdict.HOLDS
    elif 2 * sum(votes[each] for each in CONFIRMED) > len(cells):
        verdict = Verdict.IN_DIRECTION
    else:
        verdict = Verdict.FAILS if 2 * votes[Verdict.FAILS] >= len(cells) else Verdict.UNTESTED
    tally = "; ".join(f"{each}: {votes[each]}" for each in Verdict if votes[each])
    return Finding(verdict, f"It takes a majority of these {len(cells)} ({tally})", measured)


def _improves(defense: str, corpus: Results) -> Finding:
    before, after = corpus.record(UNDEFENDED), corpus.record(DEFENSES[defense])
    gained = points(all_guessed(before).minus(all_guessed(after)))
    cost = points(accuracy(after).minus(accuracy(before)))
    leak = attack_auc(after).minus(attack_auc(before))
    measured = (
        f"Privacy {spelled(gained, POINTS)}, accuracy {spelled(cost, POINTS)}; "
        f"attack AUC from {attack_auc(before).value:.3f} to {attack_auc(after).value:.3f}"
    )
    published = RESULTS.get(corpus.experiment.dataset, {}).get(defense, Pair(0, 0))
    found = judge(gained, measured, published.privacy if published.privacy > 0 else None)
    if found.verdict not in CONFIRMED:
        return found

    def instead(verdict: Verdict, reason: str) -> Finding:
        return Finding(verdict, reason, measured, gained)

    task, dearer = task_of(after), cost.high < published.accuracy
    if task.low <= task.floor:
        return instead(Verdict.FAILS, "The task is no better than guessing")
    if dearer and cost.high < -gained.high:
        return instead(Verdict.FAILS, "It costs more than was published, and more than it gains")
    if corpus.protocol == "strict" and leak.high >= 0:
        opening = "The paper's measure improves, but the attack's AUC"
        if leak.value >= 0:
            return instead(Verdict.FAILS, f"{opening} does not fall")
        return instead(Verdict.UNTESTED, f"{opening} is not clearly lower")
    if dearer:
        reason = "Privacy improves, at a higher cost than was published"
        return instead(Verdict.IN_DIRECTION, reason)
    return found
