"""Intervals for figures that are worked out from several scores.

Each score is drawn many times, and the figure is worked out for each draw. Scores that were taken
on the same rows are drawn together, so the noise that they share cancels. Records without pairing
are drawn independently, which gives wider intervals.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import ndtri

from veilbench.core.shares import Share, Span, resampled
from veilbench.stats.arrays import Floats

DRAWS = 4000
TAIL = 0.025


class Sampler:
    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)
        self._normal = ndtri((np.arange(DRAWS) + 0.5) / DRAWS) / ndtri(1 - TAIL)

    def together(self, scores: Iterable[Share]) -> Floats:
        """Scores × draws. The first draw of each is the score itself."""
        estimates = list(scores)
        if all(each.noise for each in estimates):
            drawn = resampled(estimates, self._rng, DRAWS, rows=np.random.default_rng(1))
            return np.column_stack([[each.value for each in estimates], drawn])
        # They err alike, so that their mean is no surer than one of them.
        error = np.concatenate([[0], self._rng.permutation(self._normal)])
        reaches = (
            (e.value, np.where(error < 0, e.value - e.low, e.high - e.value)) for e in estimates
        )
        return np.array([value + error * reach for value, reach in reaches])


def span(draws: Floats) -> Span:
    low, high = np.quantile(draws[1:], (TAIL, 1 - TAIL))
    value = float(draws[0])
    return Span(value, min(float(low), value), max(float(high), value))


def best_within(limits: Floats, costs: Floats, gains: Floats) -> Floats:
    """The most that a curve gains for each limit on its cost. All are points × draws.

    It is read between its points, and is level past its ends.
    """
    order = np.argsort(costs, axis=0)
    costs, gains = (np.take_along_axis(each, order, axis=0) for each in (costs, gains))
    draws = zip(limits.T, costs.T, np.maximum.accumulate(gains).T, strict=True)
    return np.array([np.interp(*draw) for draw in draws]).T
