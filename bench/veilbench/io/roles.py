"""From a table, and the role that the user gives each column, to a dataset."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.core.inputs import Table, Texts, cleaned, number_identical
from veilbench.core.secrets import Attribute, Identity
from veilbench.core.splits import LEAST_ROWS
from veilbench.core.target import UNLABELLED, Secret, Task
from veilbench.core.vocabulary import blind_spots, number_near_copies, words_of
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.core.words import Words
from veilbench.io import cells, labels
from veilbench.io.features import Feature
from veilbench.io.frame import Column, Frame
from veilbench.io.groups import people_of
from veilbench.io.input_checks import suspicions
from veilbench.io.parsing import folded
from veilbench.io.raw_cells import Labelled, go_together
from veilbench.io.shared import Purpose, shared_columns
from veilbench.io.vectors import vectors
from veilbench.stats.arrays import Bools, Ints, number_by_appearance
from veilbench.stats.microaggregation import microaggregated


@dataclass(frozen=True)
class Roles:
    secrets: Sequence[str] = ()
    tasks: Sequence[str] = ()
    person: str | None = None
    features: Sequence[str] | None = None
    text: str | None = None
    # A text to be rebuilt from the features.
    recover: str | None = None
    # What an outsider knows. They stay features.
    known: Sequence[str] = ()
    # Written beside a release, so not features unless named.
    kept: Sequence[str] = ()
    # Never features, but still looked at for signs that people repeat.
    unshared: Sequence[str] = ()
    bins: int = labels.BINS
    unbinned: Sequence[str] = ()
    least_class_size: int = labels.LEAST_CLASS_SIZE

    @property
    def named(self) -> list[str]:
        given = (self.person, self.text, self.recover, *(self.features or ()), *self.kept)
        return [*self.secrets, *self.tasks, *self.known, *filter(None, given)]


@dataclass(frozen=True)
class AssignedTable:
    """`dataset` holds the frame's `rows` that can be scored, and `table` every row's features."""

    dataset: Dataset
    rows: Ints
    features: tuple[Feature, ...]
    table: Table | None
    # Every row of the frame, with the tasks and secrets that are labels.
    every_row: Dataset
    # By secret: each row's number among the classes that are too rare to score, or UNLABELLED.
    rare: Mapping[str, Ints] = field(default_factory=dict)
    # The columns that the inputs were made from.
    columns: Sequence[Column] = ()


def assign_roles(frame: Frame, roles: Roles, purpose: Purpose = "benchmark") -> AssignedTable:
    """A benchmark leaves out each row that lacks any label. A user's own file keeps a row as long
    as it has one secret, and an audit also gets what tidying the features erased."""
    if roles.bins < 0 or roles.bins == 1:
        raise InputError(f"--bins takes 2 or more, or 0 for no bins; not {roles.bins}.")
    person, text = (frame.find(name) if name else None for name in (roles.person, roles.text))
    secrets, tasks = (frame.find_all(names) for names in (roles.secrets, roles.tasks))
    for both in (task for task in tasks if task in secrets):
        raise InputError(f"{both.name} cannot be both a task and a secret.")
    secrets, on_identity, warned = _scorable(frame, roles, secrets, person)
    everyone = people_of(frame, roles.person)
    if purpose == "audit" and roles.known and not (secrets or tasks or roles.recover):
        bare = Table(np.zeros((len(frame), 0))), (), (), everyone
        dataset = Dataset(frame.title, *bare, notes=on_identity, warnings=frame.warnings)
        return AssignedTable(dataset, np.arange(len(frame)), (), None, dataset)
    holders = everyone if person and purpose != "benchmark" else None
    found = {each: _classes(frame, each, roles, each is person, holders) for each in secrets}
    found |= {each: _classes(frame, each, roles, each is person) for each in tasks}
    # A field of an object goes by the name that the user gave it.
    for name in (*roles.secrets, *roles.tasks):
        if (column := frame.find(name)) in found and folded(column.name).endswith(
            f".{folded(name)}"
        ):
            found[column].name = column.name[-len(name) :]
    recover = frame.find(roles.recover) if roles.recover else None
    if recover and (recover in found or recover in frame.find_all(roles.features or ())):
        raise InputError(f"{recover.name} is to be recovered, so cannot be a label or a feature.")
    hidden_texts = _texts_to_recover(frame, recover) if recover else []
    texts = [cleaned(cell) for cell in cells.texts(text)] if text else []

    needed = {found[each].name: found[each].keys for each in secrets}
    if purpose == "benchmark":
        needed = {each.name: each.keys for each in found.values()}
        needed |= {person.name: cells.ids(person)} if person else {}
    elif needed:
        any_of = zip(*needed.values(), *([hidden_texts] if recover else []), strict=True)
        needed = {" or ".join(needed): ["".join(keys) for keys in any_of]}
    if text:
        needed[text.name] = ["" if cells.is_missing(each) else each for each in texts]
    # A row without a text can still leak another secret.
    if recover and not secrets:
        needed[recover.name] = hidden_texts
    kinds = [Identity if secret is person else Attribute for secret in secrets]
    rows, dropped = _usable_rows(frame, needed, everyone, [*kinds, *[Words] * bool(recover)])
    who = number_by_appearance(everyone[rows])

    def secret(column: Column) -> Secret:
        own = found[column]
        if column is person:
            return Identity.of(own.name, who)
        keys = dict.fromkeys(own.keys[row] for row in rows)
        names = tuple(own.titles[key] for key in keys if key)
        # A record names the most exposed range, and its ends must not be one person's numbers.
        amounts = None
        if own.amounts is not None:
            amounts = microaggregated(own.amounts[rows, None], who)[:, 0]
        values = _numbered(own.keys, rows)
        return Attribute(own.name, values, len(names), class_names=names, amounts=amounts)

    hidden = tuple(map(secret, secrets))
    taken = {*secrets, *tasks, person, text, recover, *frame.find_all(roles.kept)}
    named = None if roles.features is None and not text else frame.find_all(roles.features or ())
    others = [column for column in frame.columns if column not in taken]
    unshared = {column for column in others if column.name in roles.unshared}
    candidates = [column for column in others if column not in unshared]
    labelled = Labelled(hidden, rows)
    shared = shared_columns(frame, candidates, named, text, labelled, purpose, everyone)
    seen, warnings = shared.seen, shared.warnings
    every_input: Table | Texts
    if text:
        every_input = Texts(tuple(texts), seen.values if seen else None)
    elif seen:
        every_input = seen
    else:
        raise InputError(
            f"{frame.title} has no column left to use as a feature. For text, add --text COLUMN."
        )
    inputs = every_input if len(rows) == len(frame) else every_input.take(rows)
    if hidden:
        read = zip(shared.columns, shared.features, strict=True)
        embeddings = {column for column, feature in read if feature.kind == "vector"}
        looked_at = [c for c in dict.fromkeys([*others, *shared.columns]) if c not in embeddings]
        warnings += suspicions(looked_at, shared.columns, hidden, rows, person is not None)
    if text:
        warnings += _telling_blanks(text.name, needed[text.name], [found[e] for e in secrets])
    together = number_identical(inputs.values) if isinstance(inputs, Texts) else None
    if recover:
        words = words_of(recover.name, [hidden_texts[row] for row in rows])
        # Beside other secrets, the words get a split of their own.
        hidden, together = (*hidden, words), together if hidden else number_near_copies(words)
        warnings += blind_spots(words)
    dataset = Dataset(
        frame.title,
        inputs,
        tasks=tuple(Task.of(found[e].name, _numbered(found[e].keys, rows)) for e in tasks),
        secrets=hidden,
        person=who,
        together=together,
        notes=(*shared.notes, *(e for each in found.values() for e in each.notes), *on_identity),
        dropped=dropped,
        warnings=(*frame.warnings, *warned, *warnings),
    )
    every = np.arange(len(frame))
    every_row = Dataset(
        frame.title,
        every_input,
        tasks=tuple(Task.of(found[e].name, _numbered(found[e].keys, every)) for e in tasks),
        secrets=tuple(each.spread(rows, len(frame)) for each in dataset.labelled.secrets),
        person=everyone,
        together=number_identical(texts) if text else None,
    )
    rare = {found[e].name: _numbered(found[e].rare, every) for e in secrets if found[e].rare}
    read_columns = [*filter(None, [text]), *shared.columns, *shared.empty]
    return AssignedTable(
        dataset, rows, shared.features, shared.table, every_row, rare, read_columns
    )


def _numbered(keys: list[str], rows: Ints) -> Ints:
    """The class of each of these rows, in order of appearance. An empty key has none."""
    numbers = {"": UNLABELLED}
    return np.array([numbers.setdefault(keys[row], len(numbers) - 1) for row in rows.tolist()])


def _scorable(
    frame: Frame, roles: Roles, secrets: list[Column], person: Column | None
) -> tuple[list[Column], tuple[str, ...], list[RunWarning]]:
    """The secrets, notes and warnings. Recognising someone takes a second row of theirs."""
    if person is None or person not in secrets:
        return secrets, (), []
    again = int(Identity.split_rule.scorable(people_of(frame, roles.person)).sum())
    if 2 * again >= len(frame):
        return secrets, (), []
    few = f"Only {again:,} of {len(frame):,} rows have another row of the same {person.name}"
    if roles.known:
        note = f"{few}, so no attacker learns to recognise people. --known counts who stands out."
        return [each for each in secrets if each is not person], (note,), []
    advice = "Name what an outsider knows, with --known A,B: that needs no second row."
    if again < LEAST_ROWS:
        raise InputError(f"{few}, too few to learn to recognise people. {advice}")
    return secrets, (), [WarningKind.FEW_SCORED(f"{few}, and the rest are not tested. {advice}")]


def _texts_to_recover(frame: Frame, column: Column) -> list[str]:
    if vectors(frame, column) is not None or cells.numbers(frame, column) is not None:
        raise InputError(f"--recover takes a column of text, and {column.name} holds numbers.")
    return ["" if cells.is_missing(each) else each for each in map(cleaned, cells.texts(column))]


def _usable_rows(
    frame: Frame, needed: Mapping[str, list[str]], person: Ints, kinds: Sequence[type[Secret]]
) -> tuple[Ints, dict[str, int]]:
    """And how many were dropped for each reason."""
    usable, dropped = np.ones(len(frame), bool), dict[str, int]()
    for name, keys in needed.items():
        usable = _without(usable, list(map(bool, keys)), f"no usable {name}", dropped)
    if kinds:
        # A row stays as long as any secret can be scored on it.
        who = np.where(usable, person + 1, 0)
        scorable = np.any([kind.split_rule.scorable(who) for kind in kinds], axis=0)
        usable = _without(usable, scorable.tolist(), "a person's only row", dropped)
    if not usable.any():
        raise InputError(f"No row of {frame.title} is left. Dropped: {'; '.join(dropped)}.")
    return np.flatnonzero(usable), dropped


def _telling_blanks(
    name: str, texts: list[str], secrets: Sequence[labels.Classes]
) -> Iterator[RunWarning]:
    """A row without text cannot be scored, though that it has none may be the leak."""
    for secret in secrets if not all(texts) else ():
        pairs = [(bool(text), key) for text, key in zip(texts, secret.keys, strict=True) if key]
        if go_together(*zip(*pairs, strict=True)):
            yield WarningKind.PARTLY_READ(
                f"Rows with an empty {name} are left out, and being empty tells of {secret.name}."
            )


def _classes(
    frame: Frame, column: Column, roles: Roles, is_person: bool, holders: Ints | None = None
) -> labels.Classes:
    if is_person:
        return labels.Classes(column.name, cells.ids(column))
    bins = 0 if column.name in roles.unbinned else roles.bins
    return labels.classes(frame, column, bins, roles.least_class_size, holders)


def _without(usable: Bools, passes: list[bool], reason: str, dropped: dict[str, int]) -> Bools:
    if lost := int(np.sum(usable & ~np.array(passes))):
        dropped[reason] = lost
    return np.asarray(usable & np.array(passes))
