"""Texts with no labels, whose secret is their own words: `ag-words` and `cranfield`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import Field

from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.core.inputs import Texts, cleaned, number_identical
from veilbench.core.retrieval import Neighbours, Search
from veilbench.core.spec import FOLDS
from veilbench.core.target import Target
from veilbench.core.vocabulary import number_near_copies, words_of
from veilbench.datasets.corpus import Corpus
from veilbench.datasets.loader import FromFiles, LoadOptions
from veilbench.datasets.news import AgNews
from veilbench.io.archives import members, plain_path
from veilbench.io.parsing import number
from veilbench.io.text import decoded, explained, whole

MINI_LM = "hf:sentence-transformers/all-MiniLM-L6-v2"
CRANFIELD_FILES = ("cran.all.1400", "cran.qry", "cranqrel")
BEST_GRADE, WEAKEST_GRADE = 1, 4


def _of_texts(name: str, texts: list[str], task: Target, dropped: dict[str, int]) -> Dataset:
    secret = words_of("words", texts)
    copies = number_near_copies(secret)
    note = "There are no author ids, so a text and its near copies count as a person."
    return Dataset(
        name,
        Texts(tuple(texts)),
        (task,),
        (secret,),
        copies,
        together=copies,
        notes=(note,),
        dropped={reason: rows for reason, rows in dropped.items() if rows},
    )


class AgWords(AgNews):
    """The openings of distinct news articles, whose neighbours should stay and words should not."""

    name = "ag-words"
    default_encoder = MINI_LM

    words: int = Field(24, ge=0)
    """Keep so many of each text's first words; 0 for all."""

    def label_people(self, corpus: Corpus, options: LoadOptions) -> Corpus:
        return corpus

    def labelled(self, corpus: Corpus) -> Dataset:
        texts = [" ".join(text.split()[: self.words or None]) for text in corpus.column("text")]
        first = np.unique(number_identical(texts), return_index=True)[1]
        dropped = {**corpus.dropped, "a copy of another text": len(texts) - len(first)}
        distinct = [texts[row] for row in first]
        return _of_texts(self.name, distinct, Neighbours.of_rows(len(first)), dropped)


class Cranfield(FromFiles):
    """Abstracts on aeronautics, with real queries and people's judgements of their answers."""

    name = "cranfield"
    origin = "The Cranfield collection (Cleverdon and others), from the University of Glasgow."
    terms = "Distributed for research. No licence is stated."
    patterns: ClassVar = ("cranfield/*.tar*", "cranfield/*.tgz", "cranfield/*.zip", "cranfield")
    default_encoder = MINI_LM

    @property
    def kind(self) -> str:
        return "text"

    def read(self, path: Path, options: LoadOptions) -> Dataset:
        documents, queries, judgements = _files(path)
        every = list(_entries(documents))
        places = {key: at for at, (key, _) in enumerate(each for each in every if each[1])}
        asked = [text for _, text in _entries(queries)]
        if len(places) != sum(bool(text) for _, text in every):
            raise InputError(f"In {path}, two documents of {CRANFIELD_FILES[0]} have one number.")
        numbers = {key for key, _ in every}
        relevant = np.zeros((len(asked), len(places)), np.float32)
        for query, document in _relevant_pairs(judgements, path):
            # The judgements count the queries by position, whatever their own numbers.
            if not 1 <= query <= len(asked) or document not in numbers:
                raise InputError(
                    f"In {path}, {CRANFIELD_FILES[2]} judges document {document} for query "
                    f"{query}, but there are {len(every):,} documents and {len(asked):,} queries."
                )
            if document in places:
                relevant[query - 1, places[document]] = 1
        if len(judged := np.flatnonzero(relevant.any(axis=1))) < 2 * FOLDS:
            raise InputError(f"In {path}, {len(judged)} queries with an answer are too few.")
        rows, given = np.arange(len(places)), Texts(tuple(asked)).take(judged)
        search = Search("search", rows, 1, queries=given, relevant=relevant[judged])
        texts = [text for _, text in every if text]
        data = _of_texts(self.name, texts, search, {"no text": len(every) - len(texts)})
        note = f"{len(judged)} queries. Grades {BEST_GRADE} to {WEAKEST_GRADE} count as relevant."
        return replace(data, notes=(*data.notes, note))


def _files(path: Path) -> list[str]:
    with explained(path):
        found = {
            plain_path(name).name.lower(): whole(decoded(stream, name), name)
            for name, stream in members(path, lambda each: each.name.lower() in CRANFIELD_FILES)
        }
    if lacking := [name for name in CRANFIELD_FILES if name not in found]:
        raise InputError(f"{path} lacks {', '.join(lacking)}.")
    return [found[name] for name in CRANFIELD_FILES]


def _entries(text: str) -> Iterator[tuple[int, str]]:
    """Each one's number and its text, which is all after the first .W; a few have stray marks."""
    pieces = re.split(r"(?im)^\s*\.I[ \t]+(\d{1,9})\s*$", text)
    for key, entry in zip(pieces[1::2], pieces[2::2], strict=True):
        body = re.split(r"(?im)^[ \t]*\.W\s*$", entry, maxsplit=1)[1:]
        yield int(key), cleaned(re.sub(r"(?im)^[ \t]*\.[TABW]\s*$", " ", "".join(body)))


def _relevant_pairs(text: str, path: Path) -> Iterator[tuple[int, int]]:
    """The publisher does not explain the grade −1, which is left out."""
    for line_number, line in enumerate(text.splitlines(), 1):
        if not (fields := [number(each) for each in re.findall(r'[^\s,;|"]+', line)]):
            continue
        if len(fields) != 3 or not all(each.is_integer() for each in fields):
            raise InputError(
                f"In {path}, line {line_number} of {CRANFIELD_FILES[2]} is not three whole "
                "numbers: a query, a document and a grade."
            )
        if BEST_GRADE <= fields[2] <= WEAKEST_GRADE:
            yield int(fields[0]), int(fields[1])
