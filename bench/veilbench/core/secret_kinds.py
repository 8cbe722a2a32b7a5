"""Finds the class of a secret from its entry in a record. A new kind is listed here."""

from veilbench.core.record import Leakage
from veilbench.core.secrets import Attribute, Entities, Identity
from veilbench.core.target import Secret
from veilbench.core.words import Words

SECRETS = {kind.title: kind for kind in (Attribute, Entities, Identity, Words)}


def kind_of(leak: Leakage) -> type[Secret]:
    """Returns the class of a record's secret. A kind that is unknown here reads as an attribute."""
    return SECRETS.get(leak.goal, Attribute)
