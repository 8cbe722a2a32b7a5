"""The claims of the slides."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

from veilbench.records.record import Protocol

from ...points import Span
from ..experiments import UNDEFENDED, Evidence, Experiment, NoEvidenceError
from ..uncertainty import Sampler, span
from ..verdicts import Claim, Finding, Verdict, judge, spelled
from .measures import accuracy, attack_auc, guessed, privacy, task_of
from .plan import ATTACKS, DEFENSES, RESULTS, SECRETS, Pair

POINTS = "+z.1f"
FIRST, SECOND = "the first table", "the second table"
CONFIRMED = (Verdict.HOLDS, Verdict.IN_DIRECTION)


@dataclass(frozen=True)
class Corpora:
    """Those that bear on a claim and were run, or what stands in for them."""

    run: Sequence[Experiment]
    evidence: Evidence
    if_absent: str

    def each(self) -> Sequence[Experiment]:
        if not self.run:
            raise NoEvidenceError(self.if_absent)
        return self.run


def claims(experiments: Sequence[Experiment], evidence: Evidence) -> list[Claim]:
    def corpora(title: str, *names: str) -> Corpora:
        run = [each for each in experiments if each.dataset in names]
        return Corpora(run, evidence, f"The data of {title} is not here")

    news, blogs = corpora("ag-news", "ag-news"), corpora("blog", "blog")
    every, reviews = corpora("the paper", *RESULTS), corpora("Trustpilot", *ATTACKS)
    stand_ins = replace(reviews, run=[each for each in experiments if each.stand_in][:1])

    def claim(on: Corpora, *said: str, test: Callable[[Corpora, Protocol], Finding]) -> Claim:
        text, where, published = said
        return Claim(text, where, published, partial(test, on), "".join(e.stand_in for e in on.run))

    def one_defense(on: Corpora, corpus: str, defense: str, text: str) -> Claim:
        pair = RESULTS[corpus][defense]
        published = f"Privacy {pair.privacy:{POINTS}}, accuracy {pair.accuracy:{POINTS}}"
        return claim(
            on, text, SECOND, published, test=lambda c, p: _improves(c, c.each()[0], defense, p)
        )

    found = []
    for number, secret in enumerate(SECRETS):
        gains = [figures[number][2] for figures in ATTACKS.values()]
        published = f"{min(gains):+g} to {max(gains):+g} points over the most frequent label"
        text = f"An undefended representation of a review reveals {secret}"
        on = reviews if reviews.run else stand_ins
        found.append(claim(on, text, FIRST, published, test=partial(_beats_majority, secret)))
    for on, what in ((news, "AG news reveals its entities"), (blogs, "a blog reveals its secrets")):
        text = f"An undefended representation of {what}"
        found.append(claim(on, text, "the conclusion", "No figure", test=_leaks))
    general = "The defenses improve privacy at a mostly small cost"
    found.append(claim(every, general, SECOND, "By corpus", test=_mostly_improve))
    if stand_ins.run:
        found.append(
            claim(stand_ins, f"{general}, on reviews", SECOND, "By corpus", test=_mostly_improve)
        )
    return [
        *found,
        one_defense(
            news,
            "ag-news",
            "classifier",
            "On AG news the classifier trades accuracy for privacy one for one",
        ),
        *(
            one_defense(blogs, "blog", name, f"On the blogs {defense.defense} helps a little")
            for name, defense in DEFENSES.items()
        ),
    ]


def _beats_majority(secret: str, corpora: Corpora, protocol: Protocol) -> Finding:
    """On the mean of the corpora."""
    leaks = [
        corpora.evidence.scored(e, UNDEFENDED, protocol).leakage[secret] for e in corpora.each()
    ]
    sampler, auc = Sampler(), Span.mean(leaks)
    gain = span(
        sampler.together(map(guessed, leaks)).mean(axis=0)
        - sampler.together(guessed(leak.baselines["chance"]) for leak in leaks).mean(axis=0)
    )
    number, names = SECRETS.index(secret), [each.dataset for each in corpora.run]
    published = fmean([ATTACKS[name][number][2] for name in names if name in ATTACKS] or [0])
    beside = f" against {published:{POINTS}} on these countries" * bool(published)
    measured = f"{spelled(gain, POINTS)} points{beside}, at AUC {spelled(auc, '.3f')}"
    found = judge(gain, measured, published or None)
    if found.verdict not in CONFIRMED and auc.low > 0.5:
        return replace(
            found, verdict=Verdict.IN_DIRECTION, reason="The AUC shows a leak that accuracy hides"
        )
    return found


def _leaks(corpora: Corpora, protocol: Protocol) -> Finding:
    record = corpora.evidence.scored(corpora.each()[0], UNDEFENDED, protocol)
    name, leak = max(record.leakage.items(), key=lambda e: (e[1].validation or e[1]).value)
    found = Span.mean([leak])
    measured = (
        f"AUC {spelled(found, '.3f')} on {name}; the task's label alone gives {leak.label_only:.3f}"
    )
    return judge(found, measured, None, none=0.5)


def _mostly_improve(corpora: Corpora, protocol: Protocol) -> Finding:
    """Each defense on each corpus has a vote, so that no single gain carries the claim."""
    cells = {
        f"{each.dataset}, {name}": _improves(corpora, each, name, protocol)
        for each in corpora.each()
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


def _improves(corpora: Corpora, corpus: Experiment, defense: str, protocol: Protocol) -> Finding:
    before, after = (
        corpora.evidence.scored(corpus, t, protocol) for t in (UNDEFENDED, DEFENSES[defense])
    )
    sampler = Sampler()
    gained, cost, leak = (
        span(sampler.one(read(after)) - sampler.one(read(before)))
        for read in (privacy, accuracy, attack_auc)
    )
    measured = (
        f"Privacy {spelled(gained, POINTS)}, accuracy {spelled(cost, POINTS)}; "
        f"attack AUC from {attack_auc(before).value:.3f} to {attack_auc(after).value:.3f}"
    )
    published = RESULTS[corpus.dataset][defense] if corpus.dataset in RESULTS else Pair(0, 0)
    found = judge(gained, measured, published.privacy if published.privacy > 0 else None)
    task, dearer = task_of(after), cost.high < published.accuracy
    unmoved = protocol == "strict" and leak.high >= 0
    objections = [
        (task.low <= task.floor, Verdict.FAILS, "The task is no better than guessing"),
        (
            dearer and cost.high < -gained.high,
            Verdict.FAILS,
            "It costs more than was published, and more than it gains",
        ),
        (
            unmoved and leak.value >= 0,
            Verdict.FAILS,
            "The paper's measure improves, but the attack's AUC does not fall",
        ),
        (
            unmoved,
            Verdict.UNTESTED,
            "The paper's measure improves, but the attack's AUC is not clearly lower",
        ),
        (dearer, Verdict.IN_DIRECTION, "Privacy improves, at a higher cost than was published"),
    ]
    for applies, verdict, reason in objections if found.verdict in CONFIRMED else ():
        if applies:
            return replace(found, verdict=verdict, reason=reason)
    return found
