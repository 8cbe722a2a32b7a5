"""Text datasets: prepared once, cached with the `datasets` library, and then labelled."""

import hashlib
import json
import shutil
import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.core.inputs import Texts, cleaned, number_identical
from veilbench.core.secrets import Attribute, Entities
from veilbench.core.target import Secret, Task
from veilbench.datasets.loader import FromFiles, Loader, LoadOptions
from veilbench.io.arrow import quiet_datasets
from veilbench.io.folders import cache_folder
from veilbench.io.hashes import content_sha256
from veilbench.io.text import explained
from veilbench.stats.arrays import Bools, Ints, number_by_appearance

# Raise this when a change to the code changes a prepared corpus.
PREPARATION = 2


@dataclass
class Corpus:
    """Rows with a `text`, perhaps an `author`, and their labels; and what was left out, and why."""

    rows: list[dict[str, Any]] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def add(self, text: str, **labels: object) -> None:
        """A row is dropped for its first label that is a `Missing`, or for having no text."""
        reasons = [value.reason for value in labels.values() if isinstance(value, Missing)]
        if (text := cleaned(text)) and not reasons:
            self.rows.append({"text": text, **labels})
        else:
            self.dropped[reasons[0] if reasons else "no text"] += 1

    def keep(self, wanted: Iterable[bool], otherwise: str) -> None:
        kept = [row for row, keep in zip(self.rows, wanted, strict=True) if keep]
        self.dropped.update({otherwise: len(self.rows) - len(kept)})
        self.rows = kept

    def column(self, name: str) -> list[Any]:
        return [row[name] for row in self.rows]

    def check_not_empty(self, name: object) -> None:
        if not self.rows:
            reasons = "; ".join(f"{n:,}: {why}" for why, n in self.dropped.most_common() if n)
            raise InputError(f"No usable row is left in {name}. Dropped: {reasons or 'none'}.")


@dataclass(frozen=True)
class Missing:
    reason: str


def set_aside(keys: Sequence[str], one_in: int) -> Bools:
    """A fixed share of the keys. Labels are defined on these rows, which are then never scored."""
    digests = (hashlib.sha256(key.casefold().encode()).digest() for key in keys)
    return np.array([int.from_bytes(digest[:4]) % one_in == 0 for digest in digests], bool)


class TextLoader(Loader):
    tasks: ClassVar[tuple[str, ...]]
    unseen: ClassVar[tuple[str, ...]] = ()
    secrets: ClassVar[tuple[str, ...]]

    @property
    def kind(self) -> str:
        return "text"

    def shown(self, row: dict[str, Any]) -> str:
        return str(row["text"])

    def labelled(self, corpus: Corpus) -> Dataset:
        def classes(name: str) -> Ints:
            return np.unique(corpus.column(name), return_inverse=True)[1]

        def secret(name: str) -> Secret:
            if (values := np.array(corpus.column(name))).ndim == 2:
                return Entities(name, values, values.shape[1])
            return Attribute.of(name, classes(name))

        identical = number_identical(corpus.column("text"))
        has_authors = "author" in corpus.rows[0]
        no_authors = "There are no author ids, so each distinct text counts as a person."
        return Dataset(
            self.name,
            Texts(tuple(map(self.shown, corpus.rows))),
            tasks=tuple(Task.of(n, classes(n), n in self.unseen) for n in self.tasks + self.unseen),
            secrets=tuple(map(secret, self.secrets)),
            person=number_by_appearance(corpus.column("author")) if has_authors else identical,
            together=identical,
            notes=(*corpus.notes, *[no_authors] * (not has_authors)),
            dropped={reason: rows for reason, rows in corpus.dropped.most_common() if rows},
        )


class Demographic(TextLoader):
    secrets = ("gender", "age")

    demo: bool = False
    """The paper's +demo: put tokens for gender and age before each text."""

    def shown(self, row: dict[str, Any]) -> str:
        tokens = f"gender_{row['gender']} age_{row['age']} " if self.demo else ""
        return tokens + str(row["text"])


class CorpusFromFiles(TextLoader, FromFiles):
    """Subclasses write `prepare`, which is given every file that matches."""

    def prepare(self, paths: list[Path], options: LoadOptions) -> Corpus:
        raise NotImplementedError

    def build(self, options: LoadOptions) -> Dataset:
        paths = self.paths()
        place = ", ".join(map(str, paths))
        with explained(place):
            source = list(map(content_sha256, paths))
        settings = self.model_dump(exclude={"source", "demo"})
        key = hashlib.sha256(repr((source, settings, PREPARATION)).encode()).hexdigest()
        folder = cache_folder() / "prepared" / f"{self.name}-{key[:16]}"
        if (corpus := _load(folder)) is None:
            options.stages(f"Preparing {self.name}")(0)
            with explained(place):
                corpus = self.prepare(paths, options)
            corpus.check_not_empty(place)
            _save(corpus, folder)
        return self.labelled(corpus)


def _load(folder: Path) -> Corpus | None:
    if not folder.exists():
        return None
    try:
        table = quiet_datasets().Dataset.load_from_disk(str(folder), keep_in_memory=True)
        dropped, notes = json.loads(table.info.description)
        return Corpus(table.to_list(), Counter(dropped), notes)
    except (OSError, ValueError, KeyError):
        shutil.rmtree(folder, ignore_errors=True)
        return None


def _save(corpus: Corpus, folder: Path) -> None:
    """A cache that cannot be written costs time, and nothing else."""
    info = quiet_datasets().DatasetInfo(description=json.dumps([corpus.dropped, corpus.notes]))
    partial = folder.with_name(f".{uuid.uuid4().hex}.partial")
    with suppress(OSError):
        quiet_datasets().Dataset.from_list(corpus.rows, info=info).save_to_disk(str(partial))
        partial.rename(folder)
    shutil.rmtree(partial, ignore_errors=True)
