"""The paper's corpora and figures, and the corpora that stand in for those that are absent."""

from collections.abc import Callable
from typing import NamedTuple

from veilbench.datasets.blog import PAPERS_SHARE

from ..experiments import UNDEFENDED, Experiment, Trial

# The paper gives its adversaries no weight, which is a weight of 1.
DEFENSES = {
    "classifier": Trial("adv-classifier", {"strength": 1}),
    "generation": Trial("adv-generation", {"strength": 1}),
}
SECRETS = ("gender", "age")
# A few authors write much of the blogs, so one fold of them says little.
FOLDS = {"blog": 5}
# The paper keeps only the posts that have one clear topic.
SETTINGS = {"blog": {"topic_share": PAPERS_SHARE}}


class Pair(NamedTuple):
    """In points. For a defense, the change from the undefended model."""

    accuracy: float
    privacy: float


# From the authors' slides for EMNLP 2018: the undefended model, the classifier and generation.
RESULTS = {
    name: dict(zip(("standard", *DEFENSES), (Pair(*pair) for pair in pairs), strict=True))
    for name, pairs in {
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
# For gender and for age: the most frequent label's accuracy, the attacker's, and its gain.
# Germany's are as printed, although the gains are not the differences.
ATTACKS = {
    "trustpilot-dk": ((61.6, 62.0, 0.4), (58.4, 63.4, 5.0)),
    "trustpilot-fr": ((61.0, 61.0, 0.0), (50.1, 60.6, 10.5)),
    "trustpilot-de": ((75.2, 75.2, 0.4), (50.9, 58.6, 7.9)),
    "trustpilot-uk": ((58.8, 59.9, 1.1), (56.7, 61.8, 5.1)),
    "trustpilot-us": ((63.5, 64.7, 1.2), (63.7, 63.9, 0.2)),
}
STAND_INS = {
    "b2w": "b2w, a stand-in for Trustpilot",
    "trustpilot-sample": "a small stand-in sample of Trustpilot",
}


def experiments(has: Callable[[str], bool]) -> list[Experiment]:
    trials = (UNDEFENDED, *DEFENSES.values())
    found = [
        Experiment(name, name, trials, FOLDS.get(name, 1), SETTINGS.get(name, {}))
        for name in RESULTS
        if has(name)
    ]
    if not any(map(has, ATTACKS)):
        found += [
            Experiment(f"{name} (stand-in)", name, trials, stand_in=what)
            for name, what in STAND_INS.items()
            if has(name)
        ]
    simulated = "reviews-sim (simulated)", "reviews-sim", trials
    return found or [Experiment(*simulated, stand_in="simulated reviews")]
