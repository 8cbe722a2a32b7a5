"""Unlabelled texts, where the task is retrieval and the secret is the words of the text."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import Field

from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.core.inputs import Texts, cleaned, number_identical
from veilbench.core.retrieval import Neighbours, Search
from veilbench.core.spec import FOLDS
from veilbench.core.target import Target
from veilbench.core.words import number_near_copies, words_of
from veilbench.datasets.corpus import Corpus
from veilbench.datasets.loader import FileLoader, LoadOptions
from veilbench.datasets.news import AgNews
from veilbench.io.parsing import number
from veilbench.io.readers.text import (
    decode_stream,
    explain_read_errors,
    members,
    plain_path,
    read_all,
)

MINI_LM = "hf:sentence-transformers/all-MiniLM-L6-v2"
DOCUMENTS_FILE = "cran.all.1400"
QUERIES_FILE = "cran.qry"
JUDGEMENTS_FILE = "cranqrel"
CRANFIELD_FILES = (DOCUMENTS_FILE, QUERIES_FILE, JUDGEMENTS_FILE)
BEST_GRADE = 1
WEAKEST_GRADE = 4


def _words_dataset(name: str, texts: list[str], task: Target, dropped: dict[str, int]) -> Dataset:
    """Builds a dataset whose secret is the words of each text."""
    secret = words_of("words", texts)
    copies = number_near_copies(secret)
    return Dataset(
        name,
        Texts(tuple(texts)),
        tasks=(task,),
        secrets=(secret,),
        person=copies,
        together=copies,
        notes=("There are no author ids, so a text and its near copies count as a person.",),
        dropped={reason: count for reason, count in dropped.items() if count},
    )


class AgWords(AgNews):
    """The openings of distinct news articles, whose neighbours should stay and words should not."""

    name = "ag-words"
    default_encoder = MINI_LM

    words: int = Field(24, ge=0)
    """Keep so many of each text's first words; 0 for all."""

    def label_people(self, corpus: Corpus, options: LoadOptions) -> Corpus:
        """Returns the corpus unchanged, because this dataset does not use the entities."""
        return corpus

    def to_dataset(self, corpus: Corpus) -> Dataset:
        texts = [" ".join(text.split()[: self.words or None]) for text in corpus.column("text")]
        first_rows = np.unique(number_identical(texts), return_index=True)[1]
        distinct = [texts[row] for row in first_rows]
        dropped = {**corpus.dropped, "a copy of another text": len(texts) - len(distinct)}
        return _words_dataset(self.name, distinct, Neighbours.of_rows(len(distinct)), dropped)


class Cranfield(FileLoader):
    """Abstracts on aeronautics, with real queries and people's judgements of their answers."""

    name = "cranfield"
    origin = "The Cranfield collection (Cleverdon and others), from the University of Glasgow."
    terms = "Distributed for research. No licence is stated."
    patterns = ("cranfield/*.tar*", "cranfield/*.tgz", "cranfield/*.zip", "cranfield")
    default_encoder = MINI_LM

    @property
    def kind(self) -> str:
        return "text"

    def read(self, path: Path, options: LoadOptions) -> Dataset:
        files = _read_files(path)
        documents = list(_entries(files[DOCUMENTS_FILE]))
        queries = [text for _, text in _entries(files[QUERIES_FILE])]
        all_ids = {document_id for document_id, _ in documents}
        kept_ids = [document_id for document_id, text in documents if text]
        texts = [text for _, text in documents if text]
        row_of = {document_id: row for row, document_id in enumerate(kept_ids)}
        if len(row_of) != len(texts):
            raise InputError(f"In {path}, two documents of {DOCUMENTS_FILE} have one number.")

        relevant = np.zeros((len(queries), len(texts)), np.float32)
        for query, document in _relevant_pairs(files[JUDGEMENTS_FILE], path):
            # The judgements refer to a query by its position in the file, and not by its id.
            if not 1 <= query <= len(queries) or document not in all_ids:
                raise InputError(
                    f"In {path}, {JUDGEMENTS_FILE} judges document {document} for query {query}, "
                    f"but there are {len(documents):,} documents and {len(queries):,} queries."
                )
            if document in row_of:
                relevant[query - 1, row_of[document]] = 1
        answered = np.flatnonzero(relevant.any(axis=1))
        if len(answered) < 2 * FOLDS:
            raise InputError(f"In {path}, {len(answered)} queries with an answer are too few.")

        search = Search(
            "search",
            np.arange(len(texts)),
            1,
            queries=Texts(tuple(queries), role="query").take(answered),
            relevant=relevant[answered],
        )
        dataset = _words_dataset(self.name, texts, search, {"no text": len(documents) - len(texts)})
        note = f"{len(answered)} queries. Grades {BEST_GRADE} to {WEAKEST_GRADE} count as relevant."
        inputs = Texts(tuple(texts), role="document")
        return replace(dataset, inputs=inputs, notes=(*dataset.notes, note))


def _read_files(path: Path) -> dict[str, str]:
    """Returns the text of the collection's three files, by name."""
    with explain_read_errors(path):
        files = {
            plain_path(name).name.lower(): read_all(decode_stream(stream, name), name)
            for name, stream in members(path, lambda file: file.name.lower() in CRANFIELD_FILES)
        }
    if missing := [name for name in CRANFIELD_FILES if name not in files]:
        raise InputError(f"{path} lacks {', '.join(missing)}.")
    return files


def _entries(text: str) -> Iterator[tuple[int, str]]:
    """Yields the id and the text of each document or query.

    An entry starts with a line `.I ID`, and its text is everything after its first `.W` line.
    A few texts contain further field markers, which are removed.
    """
    pieces = re.split(r"(?im)^\s*\.I[ \t]+(\d{1,9})\s*$", text)
    for entry_id, entry in zip(pieces[1::2], pieces[2::2], strict=True):
        parts = re.split(r"(?im)^[ \t]*\.W\s*$", entry, maxsplit=1)
        body = parts[1] if len(parts) == 2 else ""
        yield int(entry_id), cleaned(re.sub(r"(?im)^[ \t]*\.[TABW]\s*$", " ", body))


def _relevant_pairs(text: str, path: Path) -> Iterator[tuple[int, int]]:
    """Yields each query and document that were judged relevant to each other.

    The grade −1 is left out, because the publisher does not explain it.
    """
    for line_number, line in enumerate(text.splitlines(), 1):
        fields = [number(field) for field in re.findall(r'[^\s,;|"]+', line)]
        if not fields:
            continue
        if len(fields) != 3 or not all(field.is_integer() for field in fields):
            raise InputError(
                f"In {path}, line {line_number} of {JUDGEMENTS_FILE} is not three whole "
                "numbers: a query, a document and a grade."
            )
        query, document, grade = fields
        if BEST_GRADE <= grade <= WEAKEST_GRADE:
            yield int(query), int(document)
