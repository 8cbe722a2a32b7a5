"""Columns that a user would want to be told about."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
import pyarrow as pa

from veilbench.core.target import Target
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.io import cells
from veilbench.io.frame import Column
from veilbench.io.parsing import folded
from veilbench.stats.arrays import Ints

LEAST_PEOPLE = 20
NEARLY_ALL = 0.98
_INDEX = re.compile(r"unnamed:_0(\.\d+)?|_?index(_level_0)?_?|level_0|idx|row(_?(id|num(ber)?))?|#")
_ID = re.compile(
    r"(^|_)(u?u?id|e_?mail)$|(user|author|student|person|learner|customer)(_?name|id)?$"
)


def looks_like_an_id(name: str) -> bool:
    return bool(_ID.search(folded(name)))


def is_row_index(column: Column) -> bool:
    if not ((column.name == "1" and not column.named) or _INDEX.fullmatch(folded(column.name))):
        return False
    texts = cells.texts(column)
    return all(map(str.isdecimal, texts)) and len(set(texts)) == len(texts)


def is_empty(column: Column) -> bool:
    if isinstance(column.cells, np.ndarray):
        return False
    start = Column(column.name, column.cells[:20])
    return all(all(map(cells.is_missing, cells.texts(part))) for part in (start, column))


def may_be_text_or_whole(column: Column) -> bool:
    """Reading every column of an embedding as text would take minutes."""
    if isinstance(column.cells, np.ndarray) or pa.types.is_nested(column.cells.type):
        return False
    start = cells.texts(Column(column.name, column.cells[:50]))
    fractions = sum(bool(re.match(r"\W*[\d\s]*[.,]\d", text)) for text in start)
    return fractions < len(start) / 2 or len(set(start)) < len(start) / 2


def suspicions(
    columns: Sequence[Column],
    features: Sequence[Column],
    secrets: Sequence[Target],
    rows: Ints,
    has_person: bool,
) -> Iterator[RunWarning]:
    """`rows` are those of the table that the secrets belong to."""
    used, suspect = set(features), WarningKind.SUSPECT_COLUMN
    for column in filter(may_be_text_or_whole, columns):
        keys = np.array(cells.ids(column), object)[rows].tolist()
        groups, filled = len(set(keys) - {""}), sum(map(bool, keys))
        if groups < 2:
            continue
        fixed = [secret for secret in secrets if _determines(keys, secret)]
        named_so = looks_like_an_id(column.name) and not column.coded
        prose = sum(key.count(" ") for key in keys) > 3 * filled
        repeats = groups >= LEAST_PEOPLE and groups < NEARLY_ALL * filled
        if not has_person and repeats and not prose and (named_so or len(fixed) == len(secrets)):
            yield suspect(
                f"People seem to repeat: if {column.name} names them, add --person. Otherwise an "
                "attacker can get by on recognising a person, and the intervals are too narrow."
            )
        if column not in used:
            continue
        if not has_person and repeats and named_so and fixed:
            yield WarningKind.UNNAMED_PERSON(
                f"Rows with the same {column.name} have the same {fixed[0].name}, and cannot be "
                "attacked together until it is named as --person."
            )
        if prose and groups > filled / 2:
            yield suspect(
                f"{column.name} looks like free text, whose words are read only with --text."
            )
        elif named_so or (groups > NEARLY_ALL * filled and "." not in "".join(keys[:20])):
            yield suspect(
                f"{column.name} looks like an id. If it is not shared, name the --features."
            )
        elif fixed:
            yield WarningKind.COPY(
                f"{column.name} looks like a copy of {fixed[0].name}: it gives it away alone."
            )


def _determines(keys: list[str], secret: Target) -> bool:
    """Whether rows that share a value nearly always share the secret, far beyond luck."""
    keys, answers = [*compress(keys, secret.labelled)], secret.values[secret.labelled]
    pairs = Counter(zip(keys, answers.tolist(), strict=True))
    commonest: dict[str, int] = {}
    for (key, _), count in pairs.items():
        commonest[key] = max(commonest.get(key, 0), count)
    repeats, wrong = len(keys) - len(commonest), len(keys) - sum(commonest.values())
    by_luck = repeats * (1 - np.bincount(answers).max() / len(keys))
    return bool(by_luck >= 5 and wrong <= 0.05 * by_luck)
