"""Intervals for figures that are worked out from several scores.

Each score is drawn many times from its own interval, and the figure is worked out for each draw.
Records hold no rows, so the two sides of a comparison are drawn independently. They were scored on
the same rows, which makes these intervals wider than paired ones would be.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import ndtri

from veilbench.base.arrays import Floats
from veilbench.records.record import Estimate
from veilbench.records.shares import Span

DRAWS = 4000
TAIL = 0.025


class Sampler:
    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)
        self._normal = ndtri((np.arange(DRAWS) + 0.5) / DRAWS) / ndtri(1 - TAIL)

    def together(self, estimates: Iterable[Estimate | Span]) -> Floats:
        """Scores × draws. They err alike, so that their mean is no surer than one of them.

        The first draw of each is the score itself.
        """
        error = np.concatenate([[0], self._rng.permutation(self._normal)])
        reaches = (
            (e.value, np.where(error < 0, e.value - e.low, e.high - e.value)) for e in estimates
        )
        return np.array([value + error * reach for value, reach in reaches])

    def one(self, estimate: Estimate | Span) -> Floats:
        return np.asarray(self.together([estimate])[0])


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
