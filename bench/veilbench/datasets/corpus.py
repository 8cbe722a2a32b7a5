"""The base classes of text datasets, and the cache of prepared corpora."""

import hashlib
import json
import shutil
import uuid
from collections import Counter
from collections.abc import Iterable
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
from veilbench.datasets.loader import FileLoader, Loader, LoadOptions
from veilbench.io.cache import cache_folder, content_sha256
from veilbench.io.readers.text import explain_read_errors
from veilbench.io.readers.typed_formats import quiet_datasets
from veilbench.stats.arrays import Ints, number_by_appearance

# Raise this when a change to the code changes a prepared corpus, so that old caches are not used.
CACHE_VERSION = 4


@dataclass(frozen=True)
class MissingLabel:
    """Stands in for a label that a row lacks. The row is dropped, and counted under `reason`."""

    reason: str


@dataclass
class Corpus:
    """Labelled texts, with the number of rows that were dropped for each reason.

    Each row has the key `text`, a key for each label, and `author` if authors are known.
    """

    rows: list[dict[str, Any]] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def add(self, text: str, **labels: object) -> None:
        """Adds a row, or counts it as dropped if it has a `MissingLabel` or no text."""
        for label in labels.values():
            if isinstance(label, MissingLabel):
                self.dropped[label.reason] += 1
                return
        if text := cleaned(text):
            self.rows.append({"text": text, **labels})
        else:
            self.dropped["no text"] += 1

    def keep(self, mask: Iterable[bool], drop_reason: str) -> None:
        """Keeps the rows where `mask` is true, and counts the others under `drop_reason`."""
        kept = [row for row, keep in zip(self.rows, mask, strict=True) if keep]
        self.dropped[drop_reason] += len(self.rows) - len(kept)
        self.rows = kept

    def column(self, name: str) -> list[Any]:
        return [row[name] for row in self.rows]

    def drop_counts(self) -> dict[str, int]:
        """Returns the reasons that dropped at least one row, with the most frequent first."""
        return {reason: count for reason, count in self.dropped.most_common() if count}

    def check_not_empty(self, name: object) -> None:
        if not self.rows:
            reasons = "; ".join(f"{count:,}: {why}" for why, count in self.drop_counts().items())
            raise InputError(f"No usable row is left in {name}. Dropped: {reasons or 'none'}.")


class TextLoader(Loader):
    """Turns a `Corpus` into a dataset. A subclass names the labels that are tasks and secrets."""

    tasks: ClassVar[tuple[str, ...]]
    unseen_tasks: ClassVar[tuple[str, ...]] = ()
    secrets: ClassVar[tuple[str, ...]]

    @property
    def kind(self) -> str:
        return "text"

    def input_text(self, row: dict[str, Any]) -> str:
        """Returns the text that the encoder is given for a row."""
        return str(row["text"])

    def to_dataset(self, corpus: Corpus) -> Dataset:
        """Builds the dataset. Identical texts are kept in the same part of every split."""
        identical = number_identical(corpus.column("text"))
        notes = list(corpus.notes)
        if "author" in corpus.rows[0]:
            person = number_by_appearance(corpus.column("author"))
        else:
            person = identical
            notes.append("There are no author ids, so each distinct text counts as a person.")
        return Dataset(
            self.name,
            Texts(tuple(map(self.input_text, corpus.rows))),
            tasks=tuple(
                Task.of(name, _class_numbers(corpus, name), name in self.unseen_tasks)
                for name in self.tasks + self.unseen_tasks
            ),
            secrets=tuple(_secret(corpus, name) for name in self.secrets),
            person=person,
            together=identical,
            notes=tuple(notes),
            dropped=corpus.drop_counts(),
        )


def _class_numbers(corpus: Corpus, name: str) -> Ints:
    return np.unique(corpus.column(name), return_inverse=True)[1]


def _secret(corpus: Corpus, name: str) -> Secret:
    """Returns a multi-label secret if each row holds a list, and otherwise an attribute."""
    values = np.array(corpus.column(name))
    if values.ndim == 2:
        return Entities(name, values, values.shape[1])
    return Attribute.of(name, _class_numbers(corpus, name))


class DemographicLoader(TextLoader):
    """Loads texts whose secrets are the author's gender and age."""

    secrets = ("gender", "age")

    demo: bool = False
    """The paper's +demo: put tokens for gender and age before each text."""

    def input_text(self, row: dict[str, Any]) -> str:
        tokens = f"gender_{row['gender']} age_{row['age']} " if self.demo else ""
        return tokens + str(row["text"])


class CorpusLoader(TextLoader, FileLoader):
    """Prepares a corpus from files. A built-in one is cached until its files or settings change."""

    def prepare(self, paths: list[Path], options: LoadOptions) -> Corpus:
        """Reads the corpus from all the paths that matched."""
        raise NotImplementedError

    def build(self, options: LoadOptions) -> Dataset:
        paths = self.paths()
        listed_paths = ", ".join(map(str, paths))
        with explain_read_errors(listed_paths):
            hashes = list(map(content_sha256, paths))
        # `demo` is applied after the corpus is prepared, so it is not part of the key.
        settings = self.model_dump(exclude={"source", "demo"})
        key = hashlib.sha256(repr((hashes, settings, CACHE_VERSION)).encode()).hexdigest()
        folder = cache_folder() / "prepared" / f"{self.name}-{key[:16]}"
        corpus = None if self.reads_users_data else _read_cache(folder)
        if corpus is None:
            options.stages(f"Preparing {self.name}")(0)
            with explain_read_errors(listed_paths):
                corpus = self.prepare(paths, options)
            corpus.check_not_empty(listed_paths)
            if not self.reads_users_data:
                _write_cache(corpus, folder)
        return self.to_dataset(corpus)


def _read_cache(folder: Path) -> Corpus | None:
    """Returns the cached corpus, or None if there is none. A damaged cache is deleted."""
    if not folder.exists():
        return None
    try:
        table = quiet_datasets().Dataset.load_from_disk(str(folder), keep_in_memory=True)
        dropped, notes = json.loads(table.info.description)
        return Corpus(table.to_list(), Counter(dropped), notes)
    except (OSError, ValueError, KeyError):
        shutil.rmtree(folder, ignore_errors=True)
        return None


def _write_cache(corpus: Corpus, folder: Path) -> None:
    """Saves the corpus atomically. A failure is ignored, since it only slows the next run."""
    info = quiet_datasets().DatasetInfo(description=json.dumps([corpus.dropped, corpus.notes]))
    partial = folder.with_name(f".{uuid.uuid4().hex}.partial")
    with suppress(OSError):
        quiet_datasets().Dataset.from_list(corpus.rows, info=info).save_to_disk(str(partial))
        partial.rename(folder)
    shutil.rmtree(partial, ignore_errors=True)
