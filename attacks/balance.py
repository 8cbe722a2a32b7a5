"""The attack on erased rows, for an attacker who holds the whole file.

Erasure gives every class the same mean on the very rows that it was fitted on. The class sums of
the unknown rows must then cancel those of the known rows, which is one equation for each column.
"""

from collections.abc import Iterator

import numpy as np

from veilbench.core.attacker import Attacker
from veilbench.core.threat_models import Attempt, WholeFile
from veilbench.stats.arrays import to_float32
from veilbench.stats.preprocessing import MissingValues

# As shares of the mean squared singular value. The larger ones suit a balance that is not exact.
RIDGES = (1e-10, 1e-3, 1e-1)


class Balance(Attacker):
    """Solves for the secrets that give every class the same mean, as erasure leaves them."""

    name = "balance"
    threat_model = WholeFile

    def attack(self, threat: WholeFile) -> Iterator[Attempt]:
        released = threat.released
        values = np.vstack([released.known[0], released.validation, released.test])
        values = MissingValues.fit(values)(values)
        values -= values.mean(axis=0)
        values /= np.maximum(np.abs(values).max(axis=0), 1e-300)
        known, unknown = np.split(values, [len(threat.answers)])
        one_hot = np.asarray(threat.answers[:, None] == np.arange(threat.classes), np.float32)
        imbalance = known.T @ (one_hot - one_hot.mean(axis=0, dtype=np.float64))
        left, singular_values, right = np.linalg.svd(unknown, full_matrices=False)
        if not singular_values.any():
            return
        for ridge in RIDGES:
            inverse = singular_values / (singular_values**2 + ridge * np.mean(singular_values**2))
            # Near a probability of one half, a logit moves four times as far as the probability.
            scores = to_float32(-4 * (left * inverse) @ (right @ imbalance) + threat.log_prior)
            validation, test = np.split(scores, [len(released.validation)])
            yield Attempt(self.name, validation, test, "least squares on the whole file")
