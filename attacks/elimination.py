"""The attack on rows that were normalised person by person, when the secret is identity.

Centring, warping or transport gives every person's rows the same distribution. What a person's
known rows have too much of, their other rows must then lack. So a row belongs to the person whose
known rows it resembles least, and an ordinary classifier scores below chance.
"""

from collections.abc import Iterator

import numpy as np

from veilbench.core.attacker import Attacker
from veilbench.core.threat_models import Attempt, WholeFile
from veilbench.stats.arrays import Floats, Ints, count_pairs
from veilbench.stats.preprocessing import MissingValues

# Each column is cut into this many bins of equal count. Few bins suit a release with added noise.
BIN_COUNTS = (2, 4, 32)


class Elimination(Attacker):
    """Names the person whose known rows lack values like this row's."""

    name = "elimination"
    threat_model = WholeFile

    def attack(self, threat: WholeFile) -> Iterator[Attempt]:
        if not threat.is_identity:
            return
        known, validation, test = threat.released
        values = np.vstack([*known, validation, test])
        values = MissingValues.fit(values)(values)
        person = np.tile(threat.answers, len(known))
        for count in BIN_COUNTS:
            scores = np.tile(threat.log_prior.astype(np.float32), (len(validation) + len(test), 1))
            for column in values.T:
                edges = np.quantile(column, np.arange(1, count) / count)
                known_bins, bins = np.split(edges.searchsorted(column), [len(person)])
                scores -= _excess(known_bins, person, count, threat.classes)[bins]
            parts = np.split(scores, [len(validation)])
            yield Attempt(self.name, parts[0], parts[1], f"what {count} bins of each column lack")


def _excess(bins: Ints, person: Ints, count: int, people: int) -> Floats:
    """Returns, as bins × people, the share by which a person's rows exceed their expected count."""
    counts = count_pairs(bins, person, (count, people))
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(person)
    return np.asarray((counts - expected) / np.maximum(expected, 1e-9), np.float32)
