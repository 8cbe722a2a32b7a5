"""Data without a leak, for counting false alarms."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.inputs import Table
from veilbench.core.secrets import Attribute, Identity
from veilbench.core.spec import FileSpec
from veilbench.core.target import Secret
from veilbench.datasets.tables.in_memory import frame_and_roles
from veilbench.datasets.tables.roles import assign_roles
from veilbench.release.audit import Auditor
from veilbench.report.findings import leaks
from veilbench.stats.arrays import Floats, Ints, Rng
from veilbench.stats.rng import stream


def _dataset(values: Floats, person: Ints, secret: Secret) -> Dataset:
    return Dataset("no leak", Table(values), (), (secret,), person, simulated=True)


def _as_a_file(**columns: object) -> Dataset:
    return assign_roles(*frame_and_roles(columns, "secret"), "audit").dataset


def _independent(rng: Rng) -> Dataset:
    values = rng.normal(size=(600, 6))
    return _dataset(values, np.arange(600), Attribute("secret", rng.integers(2, size=600), 2))


def _wide(rng: Rng) -> Dataset:
    secret = Attribute("secret", rng.integers(2, size=150), 2)
    return _dataset(rng.normal(size=(150, 160)), np.arange(150), secret)


def _repeated_people(rng: Rng) -> Dataset:
    """Each person is easy to recognise, which says nothing about their secret."""
    person = np.repeat(np.arange(80), rng.integers(2, 16, 80))
    values = rng.normal(size=(80, 6))[person] + 0.2 * rng.normal(size=(len(person), 6))
    return _dataset(values, person, Attribute("secret", rng.integers(2, size=80)[person], 2))


def _identities(rng: Rng) -> Dataset:
    person = np.repeat(np.arange(30), rng.integers(10, 40, 30))
    return _dataset(rng.normal(size=(len(person), 6)), person, Identity("secret", person, 30))


def _few_rows_each(rng: Rng) -> Dataset:
    person = np.repeat(np.arange(150), 3)
    return _dataset(rng.normal(size=(len(person), 4)), person, Identity("secret", person, 150))


def _many_classes(rng: Rng) -> Dataset:
    secret = [f"unit {each}" for each in rng.integers(20, size=1200)]
    return _as_a_file(values=rng.normal(size=(1200, 4)), secret=secret)


def _a_number(rng: Rng) -> Dataset:
    return _as_a_file(values=rng.normal(size=(1000, 4)), secret=rng.lognormal(size=1000))


def _mixed_spellings(rng: Rng) -> Dataset:
    def spelled(*forms: str) -> list[str]:
        return [str(form).format(rng.integers(1, 9)) for form in rng.choice(forms, 600)]

    return _as_a_file(
        price=spelled("${}.00", "€{}.00", "{}", "N/A", "None"),
        agreed=spelled("Yes", "yes", "No", "NO"),
        day=spelled("2024-05-0{}T10:00:00+01:00", "2024-05-0{}T04:00:00-05:00"),
        secret=spelled("x", "y"),
    )


NO_LEAKS: dict[str, Callable[[Rng], Dataset]] = {
    "independent rows": _independent,
    "more columns than rows": _wide,
    "repeated people": _repeated_people,
    "identities": _identities,
    "identities with three rows each": _few_rows_each,
    "many classes": _many_classes,
    "a number": _a_number,
    "mixed spellings": _mixed_spellings,
}


class NullAudit(NamedTuple):
    """Whether the 95% intervals include chance, and whether the verdict finds no leak."""

    score_covers: bool
    most_exposed_covers: bool
    is_calm: bool


def trial(kind: str, folds: int, seed: int, attacks: Sequence[str] = ("all",)) -> NullAudit:
    auditor = Auditor(FileSpec(attacks=attacks, folds=folds, seed=seed))
    record = auditor.score_rows(auditor.run_of(), NO_LEAKS[kind](stream("no leak", kind, seed)))
    leak = record.leakage["secret"]
    score, exposed = (e.low <= leak.chance <= e.high for e in (leak, leak.most_exposed or leak))
    return NullAudit(score, exposed, not leaks(record, "secret"))
