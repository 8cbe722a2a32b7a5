"""The claims of the slides. Where several corpora bear on one, it is judged on their mean."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

from veilbench.bench.records.record import Protocol, Record
from veilbench.leaderboard.points import Span
from veilbench.reproduction.coavoux.measures import accuracy, attack_auc, guessed, privacy
from veilbench.reproduction.coavoux.plan import ATTACKS, DEFENSES, RESULTS, SECRETS, Pair
from veilbench.reproduction.experiments import (
    UNDEFENDED,
    Evidence,
    Experiment,
    NoEvidenceError,
    Trial,
)
from veilbench.reproduction.uncertainty import Sampler, span
from veilbench.reproduction.verdicts import Claim, Finding, Verdict, judge, spelled

POINTS = "+.1f"
FIRST, SECOND = "the first table", "the second table"


@dataclass(frozen=True)
class Corpora:
    """Those of the `wanted` ones that were run, or what stands in for them."""

    wanted: str
    run: Sequence[Experiment]
    evidence: Evidence

    @property
    def stand_in(self) -> str:
        return self.run[0].stand_in if self.run else ""

    def records(self, trial: Trial, protocol: Protocol) -> list[Record]:
        if not self.run:
            raise NoEvidenceError(f"The data of {self.wanted} is not here")
        return [self.evidence.scored(each, trial, protocol) for each in self.run]

    def published(self, defenses: Sequence[str]) -> Pair:
        names = [each.dataset for each in self.run if not each.stand_in]
        names = names or [name for name in RESULTS if name.startswith(self.wanted.lower())]
        pairs = [RESULTS[name][defense] for name in names or RESULTS for defense in defenses]
        return Pair(*map(fmean, zip(*pairs, strict=True)))


def claims(experiments: Sequence[Experiment], evidence: Evidence) -> list[Claim]:
    def corpora(wanted: str, *names: str) -> Corpora:
        return Corpora(wanted, [e for e in experiments if e.dataset in names], evidence)

    news, blogs = corpora("ag-news", "ag-news"), corpora("blog", "blog")
    every, reviews = corpora("any of the corpora", *RESULTS), corpora("Trustpilot", *ATTACKS)
    reviews = replace(reviews, run=reviews.run or [e for e in experiments if e.stand_in][:1])

    def claim(on: Corpora, *said: str, test: Callable[[Corpora, Protocol], Finding]) -> Claim:
        text, where, published = said
        return Claim(text, where, published, partial(test, on), on.stand_in)

    def defense(on: Corpora, text: str, *defenses: str) -> Claim:
        pair = on.published(defenses)
        published = f"Privacy {pair.privacy:{POINTS}}, accuracy {pair.accuracy:{POINTS}}"
        return claim(on, text, SECOND, published, test=partial(_improves, defenses))

    found = []
    for number, secret in enumerate(SECRETS):
        gains = [figures[number][2] for figures in ATTACKS.values()]
        published = f"{min(gains):+g} to {max(gains):+g} points over the most frequent label"
        text = f"An undefended representation of a review reveals {secret}"
        found.append(claim(reviews, text, FIRST, published, test=partial(_beats_majority, secret)))
    for on, what in ((news, "AG news reveals its entities"), (blogs, "a blog reveals its secrets")):
        text = f"An undefended representation of {what}"
        found.append(claim(on, text, "the conclusion", "No figure", test=_leaks))
    over = " and ".join(each.dataset for each in every.run) or "all corpora"
    found.append(
        defense(
            every,
            f"The defenses improve privacy at a mostly small cost: the mean over {over}",
            *DEFENSES,
        )
    )
    if reviews.stand_in:
        found.append(defense(reviews, "They do so on reviews", *DEFENSES))
    return [
        *found,
        defense(
            news, "On AG news the classifier trades accuracy for privacy one for one", "classifier"
        ),
        defense(blogs, "On the blogs the classifier helps a little", "classifier"),
        defense(blogs, "On the blogs generation helps a little", "generation"),
    ]


def _beats_majority(secret: str, corpora: Corpora, protocol: Protocol) -> Finding:
    leaks = [record.leakage[secret] for record in corpora.records(UNDEFENDED, protocol)]
    sampler = Sampler()
    gain = span(
        sampler.together(map(guessed, leaks)).mean(axis=0)
        - sampler.together(guessed(leak.baselines["chance"]) for leak in leaks).mean(axis=0)
    )
    number, names = SECRETS.index(secret), [each.dataset for each in corpora.run]
    published = fmean([ATTACKS[name][number][2] for name in names if name in ATTACKS] or [0])
    measured = f"{spelled(gain, POINTS)} points, at AUC {spelled(Span.mean(leaks), '.3f')}"
    return judge(gain, measured, published or None)


def _leaks(corpora: Corpora, protocol: Protocol) -> Finding:
    (record,) = corpora.records(UNDEFENDED, protocol)
    found, label = attack_auc(record), fmean(leak.label_only for leak in record.leakage.values())
    measured = f"Attack AUC {spelled(found, '.3f')}; the task's label alone gives {label:.3f}"
    return judge(found, measured, None, none=0.5)


def _improves(defenses: Sequence[str], corpora: Corpora, protocol: Protocol) -> Finding:
    before = corpora.records(UNDEFENDED, protocol)
    after = [r for name in defenses for r in corpora.records(DEFENSES[name], protocol)]
    sampler = Sampler()

    def change(read: Callable[[Record], Span]) -> Span:
        new, old = (sampler.together(map(read, each)).mean(axis=0) for each in (after, before))
        return span(new - old)

    gained, cost, published = change(privacy), change(accuracy), corpora.published(defenses)
    aucs = (fmean(attack_auc(record).value for record in each) for each in (before, after))
    measured = f"Privacy {spelled(gained, POINTS)}, accuracy {spelled(cost, POINTS)}; "
    measured += "attack AUC from {:.3f} to {:.3f}".format(*aucs)
    found = judge(gained, measured, published.privacy if published.privacy > 0 else None)
    if found.verdict == Verdict.HOLDS and cost.high < published.accuracy:
        reason = "The privacy is reached, but at a higher cost than was published"
        return replace(found, verdict=Verdict.IN_DIRECTION, reason=reason)
    return found
