import dataclasses

import numpy as np
import pytest
from builders import score, toy

from veilbench.core.secrets import Attribute
from veilbench.core.target import SplitRule


class Lopsided(Attribute):
    """A kind that the protocol has never met."""

    title = "lopsided"
    split_rule = SplitRule(True, lambda person, unit, stratum, rng: unit % 10)

    @property
    def metric(self):
        return "accuracy"

    def log_prior(self, known):
        return np.log([0.9, 0.1])


def test_the_protocol_takes_the_split_the_metric_and_chance_from_the_target():
    data = toy(500)
    values = data.secrets[0].values
    data = dataclasses.replace(data, secrets=(Lopsided.of("secret", values),))
    leak = score(data).leakage["secret"]
    assert (leak.goal, leak.metric) == ("lopsided", "accuracy")
    assert leak.chance == pytest.approx(np.mean(values[::5] == 0))
    assert leak.value > 0.75
