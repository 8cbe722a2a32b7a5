"""The rule that turns an interval and a published figure into a verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from veilbench.core.record import Protocol
from veilbench.core.shares import Span

from .experiments import Evidence, Experiment, NoEvidenceError, Results


class Verdict(StrEnum):
    HOLDS = "holds"
    IN_DIRECTION = "holds in direction"
    FAILS = "does not hold"
    UNTESTED = "cannot be tested here"


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    reason: str
    measured: str = ""
    estimate: Span | None = None


@dataclass(frozen=True)
class Claim:
    text: str
    where: str
    published: str
    on: Sequence[Experiment]
    # Takes the results of each of those experiments.
    test: Callable[..., Finding]
    # Named when there are no experiments.
    needs: str = "the paper"

    @property
    def stand_in(self) -> str:
        return "".join(each.stand_in for each in self.on)

    def finding(self, evidence: Evidence, protocol: Protocol) -> Finding:
        if not self.on:
            return Finding(Verdict.UNTESTED, f"The data of {self.needs} is not here")
        try:
            found = self.test(*(Results(evidence, each, protocol) for each in self.on))
        except NoEvidenceError as lack:
            return Finding(Verdict.UNTESTED, str(lack))
        if self.stand_in:
            reason = f"Measured on {self.stand_in}, which is no verdict on the paper"
            return replace(found, verdict=Verdict.UNTESTED, reason=reason)
        return found


def judge(found: Span, measured: str, published: float | None, none: float | None = 0) -> Finding:
    """`none` is the figure if there is no effect. Without a `published` one, the claim is that
    ours lies above it; without `none`, that ours reaches the published one."""
    sign = -1 if published is not None and none is not None and published < none else 1
    worst, best = sorted((sign * found.low, sign * found.high))

    def finding(verdict: Verdict, reason: str) -> Finding:
        return Finding(verdict, reason, measured, found)

    confirmed = none is None or worst > sign * none
    if published is None:
        if confirmed:
            return finding(Verdict.HOLDS, "The whole interval lies on the claimed side")
        if none is not None and best <= none:
            return finding(Verdict.FAILS, "The whole interval lies on the other side")
        return finding(Verdict.UNTESTED, "Too little data: the interval lies on both sides")
    reached = best >= sign * published
    if reached and confirmed:
        short = ", though the estimate does not" * (sign * found.value < sign * published)
        return finding(Verdict.HOLDS, f"The interval reaches the published figure{short}")
    if reached:
        # Or the less data there was, the more claims would hold.
        reason = "Too little data: the interval covers both the published figure and no effect"
        return finding(Verdict.UNTESTED, reason)
    if confirmed and none is not None:
        return finding(Verdict.IN_DIRECTION, "There is an effect, but less than was published")
    return finding(Verdict.FAILS, "The interval falls short of the published figure")


def spelled(found: Span, style: str) -> str:
    value, low, high = (format(end, style) for end in found)
    return f"{value} ({low} to {high})"
