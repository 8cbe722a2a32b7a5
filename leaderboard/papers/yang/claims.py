"""The paper's claims. Its percentages are read as relative, and privacy as MAP@5."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from statistics import fmean

from veilbench.core.shares import Span
from veilbench.stats.arrays import Floats

from ..experiments import UNDEFENDED, Experiment, NoEvidenceError, Results, Trial, leak_of, paired
from ..uncertainty import Sampler, best_within, span
from ..verdicts import Claim, Finding, Verdict, judge, spelled
from . import plan
from .plan import ALPHAS, NAMED_GAN, SECRET, SIZES, STRONGEST_NOISE, TASK

PERCENT, SCORE = "+z.0%", ".3f"
# Places among the experiments of the plan.
EVERYONE, REGULARS, EVEN, MIXED = range(4)


class Scores:
    """One experiment's scores under one protocol, as draws from their intervals."""

    def __init__(self, results: Results) -> None:
        self.record, self._sampler = results.record, Sampler()

    def auc(self, trials: Iterable[Trial]) -> Floats:
        records = map(self.record, trials)
        return self._sampler.together(paired(each, each.utility[TASK]) for each in records)

    def leak(self, trials: Iterable[Trial]) -> Floats:
        return self._sampler.together(leak_of(self.record(trial), SECRET) for trial in trials)


Test = Callable[[Scores], Finding]
_DECLARED: list[tuple[int, Claim]] = []


def claim(on: int, where: str, text: str, published: str) -> Callable[[Test], Test]:
    """Declares the claim that a function tests. The report keeps the order of this file."""

    def declare(test: Test) -> Test:
        declared = Claim(text, where, published, [], lambda results: test(Scores(results)))
        _DECLARED.append((on, declared))
        return test

    return declare


def claims(experiments: Sequence[Experiment]) -> list[Claim]:
    return [replace(declared, on=[experiments[on]]) for on, declared in _DECLARED]


def _change(metric: str, new: Floats, old: Floats, published: float | None) -> Finding:
    """Relative, and averaged over the points."""
    change = span((new / old.clip(1e-9) - 1).mean(axis=0))
    sides = f"{new[:, 0].mean():{SCORE}} against {old[:, 0].mean():{SCORE}}"
    return judge(change, f"{metric} {spelled(change, PERCENT)}: {sides}", published)


@claim(EVERYONE, "IV-B", "Laplace noise at ε 1e3 leaves no utility", "AUC 0.5009")
def _noise_alone(scores: Scores) -> Finding:
    utility = scores.record(STRONGEST_NOISE).utility[TASK]
    found, raw = Span.mean([utility]), utility.undefended.value
    measured = f"AUC {spelled(found, SCORE)}; raw features {raw:{SCORE}}"
    return judge(found, measured, 0.5009, none=max(raw, 0.501))


@claim(EVERYONE, "IV-A", "The sensitivity is large", "Of the order of 1e4")
def _sensitivity(scores: Scores) -> Finding:
    found = scores.record(STRONGEST_NOISE).defense.found["sensitivity"]
    alike = found > 0 and math.floor(math.log10(found)) == 4
    verdict, reason = (Verdict.HOLDS, "The same") if alike else (Verdict.FAILS, "Another")
    return Finding(
        verdict, f"{reason} order of magnitude", f"{found:,.0f}", Span(found, found, found)
    )


@claim(EVERYONE, "IV-B", "The GAN predicts quiz results better than that noise", "AUC +20%")
def _over_noise(scores: Scores) -> Finding:
    return _change("AUC", scores.auc([NAMED_GAN]), scores.auc([STRONGEST_NOISE]), 0.2)


@claim(EVERYONE, "IV-B", "The GAN predicts them better than raw features", "Slightly")
def _over_raw(scores: Scores) -> Finding:
    return _change("AUC", scores.auc([NAMED_GAN]), scores.auc([UNDEFENDED]), None)


@claim(EVERYONE, "IV-B", "The GAN hides identity better than raw features", "Recovery −40%")
def _hides(scores: Scores) -> Finding:
    found = _change("MAP@5", scores.leak([NAMED_GAN]), scores.leak([UNDEFENDED]), -0.4)
    kept = scores.record(NAMED_GAN).utility[TASK].value
    return replace(found, measured=f"{found.measured}, at a quiz AUC of {kept:{SCORE}}")


def _auc_at_equal_leak(
    scores: Scores, own: Sequence[Trial], rival: Sequence[Trial], published: float | None
) -> Finding:
    theirs = best_within(scores.leak(own), scores.leak(rival), scores.auc(rival))
    return _change("AUC", scores.auc(own), theirs, published)


@claim(REGULARS, "IV-C", "At equal privacy the GAN beats Laplace, for α over 0.5", "AUC +20%")
def _at_equal_privacy(scores: Scores) -> Finding:
    gans = [plan.gan(alpha, size) for size in SIZES for alpha in ALPHAS if alpha > 0.5]
    return _auc_at_equal_leak(scores, gans, plan.NOISE_CURVE, 0.2)


@claim(REGULARS, "IV-C", "At equal utility the GAN leaks less than Laplace", "MAP@5 −30%")
def _at_equal_utility(scores: Scores) -> Finding:
    noise = plan.NOISE_CURVE
    theirs = -best_within(-scores.auc([NAMED_GAN]), -scores.auc(noise), -scores.leak(noise))
    return _change("MAP@5", scores.leak([NAMED_GAN]), theirs, -0.3)


@claim(REGULARS, "IV-C", "The GAN's best AUC is high, at size 9 or more", "AUC 0.7")
def _best_auc(scores: Scores) -> Finding:
    def on_validation(trial: Trial) -> float:
        utility = scores.record(trial).utility[TASK]
        return utility.validation.value if utility.validation else 0

    best = max((plan.gan(a, size) for size in SIZES[2:] for a in ALPHAS), key=on_validation)
    found = Span.mean([scores.record(best).utility[TASK]])
    setting = "size {size} and α {alpha}".format_map(best.settings)
    return judge(found, f"AUC {spelled(found, SCORE)}, at {setting}", 0.7, none=None)


def _by_size(metric: str, read: Callable[[Iterable[Trial]], Floats]) -> Finding:
    large, small = (
        read([plan.gan(alpha, size) for alpha in ALPHAS]).mean(axis=0, keepdims=True)
        for size in (SIZES[-1], SIZES[0])
    )
    return _change(f"Size {SIZES[-1]} against {SIZES[0]}, {metric}", large, small, None)


@claim(REGULARS, "IV-C", "A larger size keeps more of the task", "No figure")
def _task_by_size(scores: Scores) -> Finding:
    return _by_size("AUC", scores.auc)


@claim(REGULARS, "IV-C", "A larger size keeps more of the identity", "No figure")
def _identity_by_size(scores: Scores) -> Finding:
    return _by_size("MAP@5", scores.leak)


@claim(EVEN, "IV-D", "Raw events give a better trade-off than the nine features", "No figure")
def _events_over_features(scores: Scores) -> Finding:
    events = plan.events_curve(plan.LAST_STATE)
    measured = _auc_at_equal_leak(scores, events, plan.GAN_ON_FEATURES, None).measured
    video = scores.record(events[0]).utility[TASK].floor
    return _only_shown(f"{measured}. Both sides have the video, which alone gives {video:{SCORE}}")


def _attention(alphas: Sequence[float], scores: Scores) -> Finding:
    with_it, without = (
        scores.auc(plan.gan_on_events(alpha, encoder) for alpha in alphas)
        for encoder in (plan.ATTENTION, plan.LAST_STATE)
    )
    return _only_shown(_change("AUC", with_it, without, None).measured)


@claim(EVEN, "IV-D", "Attention helps on 7 to 9 events", "AUC up to +20%, at α 0.25")
def _attention_on_even(scores: Scores) -> Finding:
    return _attention([0.25], scores)


@claim(MIXED, "IV-D", "Attention does not help on 3 to 15 events", "No gain")
def _attention_on_mixed(scores: Scores) -> Finding:
    return _attention(ALPHAS, scores)


@claim(EVEN, "IV-E", "Later events get more attention", "No figure")
def _later_events(scores: Scores) -> Finding:
    weights = [scores.record(trial).attention for trial in plan.events_curve(plan.ATTENTION)]
    if not (later := [sum(each.by_tenth[5:]) for each in weights if each]):
        raise NoEvidenceError("There are too few rows to average their attention")
    return _only_shown(f"The later half of a viewing gets {fmean(later):.0%} of the weight")


def _only_shown(measured: str) -> Finding:
    return Finding(Verdict.UNTESTED, "It needs the paper's events", measured)
