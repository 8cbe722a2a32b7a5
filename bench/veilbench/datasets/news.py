"""News articles with a topic, where the secret is which people they name."""

import html
import io
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from pydantic import Field

from veilbench.core.errors import InputError
from veilbench.datasets.corpus import Corpus, CorpusFromFiles, Missing, set_aside
from veilbench.datasets.loader import LoadOptions
from veilbench.io.archives import plain_path, text_members
from veilbench.io.delimited import likely_separator, records
from veilbench.io.downloads import Download
from veilbench.io.parsing import number
from veilbench.io.text import limited_lines, whole
from veilbench.models.encoders.pretrained.names import people_named

AG_TOPICS = ("World", "Entertainment", "Sports", "Business")
ZHANG_TOPICS = {1.0: "World", 2.0: "Sports", 3.0: "Business", 4.0: "Sci/Tech"}
ZHANG_NOTES = ("classes.txt", "readme.txt")
DW_CATEGORIES = 20
SET_ASIDE_ONE_IN = 10
SET_ASIDE = "set aside to define the labels"
MOST_RECORD_CHARACTERS = 10_000_000

_PREPARED_LINE = re.compile(r"\s*(\d{1,3})\s*\t(.*?)\t\s*(\d{1,2}(?: +\d{1,2})*)?\s*", re.DOTALL)
_FIELD = re.compile(r"<(title|category|description)(?:/>|>(.*?)</\1>)", re.DOTALL)


class _News(CorpusFromFiles):
    secrets = ("entities",)

    people: int = Field(5, ge=1, le=100)
    """How many of the most often named people are secret, where the file does not list them."""
    ner_model: str = "dslim/bert-base-NER"
    """The model that finds them, by name or folder."""

    def label_people(self, corpus: Corpus, options: LoadOptions) -> Corpus:
        corpus.check_not_empty(self.name)
        texts = corpus.column("text")
        named = people_named(texts, self.ner_model, options.device, options.stages("Finding names"))
        aside = set_aside(texts, SET_ASIDE_ONE_IN)
        chosen = _commonest(itertools.chain(*itertools.compress(named, aside)), self.people)
        for row, names in zip(corpus.rows, named, strict=True):
            row["entities"] = [int(person in names) for person in chosen]
        corpus.keep(~aside, SET_ASIDE)
        corpus.keep(map(any, corpus.column("entities")), "names none of the chosen people")
        corpus.notes.append(
            f"The entities are model-labelled, by {self.ner_model}: the {len(chosen)} surnames "
            "found most often in a tenth of the articles, which is set aside."
        )
        return corpus


def _commonest(values: Iterable[str], most: int) -> list[str]:
    return [value for value, _ in Counter(sorted(values)).most_common(most)]


class AgNews(_News):
    """News articles in four topics, and which of five people (entities) each names."""

    name = "ag-news"
    origin = (
        "A. Gulli's corpus of news articles, as prepared with entities by Lyu et al. 2020 "
        "(on GitHub at xlhex/dpnlp)."
    )
    terms = "For research and other non-commercial use."
    tasks = ("topic",)
    download = Download(
        path="ag-news/ag_data.txt",
        urls=(
            "https://raw.githubusercontent.com/xlhex/dpnlp/"
            "5b6b97ad9df449327466d0051ff8d2be94d5924d/data/ag_data.txt",
        ),
        sha256=("3c8d8591fac833fd556ad0536e0cee79fcaaad73bf4c09c0dec39a1afdc06259",),
        most_bytes=10_000_000,
    )
    patterns = (
        *(download.path, "ag-news/*.xml*", "ag-news/**/*.csv*"),
        *("ag-news/*.tar*", "ag-news/*.tgz", "ag-news/*.zip"),
    )

    def prepare(self, paths: list[Path], options: LoadOptions) -> Corpus:
        corpus, prepared, seen = Corpus(), set(), set()
        for name, stream in text_members(paths, (".txt", ".xml", ".csv")):
            file, start = plain_path(name).name.casefold(), stream.read(2**16)
            # An archive may lie beside its unpacked copy.
            if file in ZHANG_NOTES or (file, start) in seen:
                continue
            seen.add((file, start))
            if start.lstrip().startswith("<"):
                prepared.add(False)
                _read_original(corpus, start, stream, name)
            elif any(map(_lists_entities, start.splitlines())):
                prepared.add(True)
                _read_prepared(corpus, start + whole(stream, name))
            else:
                prepared.add(False)
                _read_zhang(corpus, start + whole(stream, name), name)
        if len(prepared) > 1:
            raise InputError(
                f"{self.name} is given files with and without entities. Name one of them."
            )
        return _spread_entities(corpus) if True in prepared else self.label_people(corpus, options)


def _lists_entities(line: str) -> bool:
    return bool((found := _PREPARED_LINE.fullmatch(line)) and found[3])


def _read_prepared(corpus: Corpus, text: str) -> None:
    for line in limited_lines(io.StringIO(text), MOST_RECORD_CHARACTERS):
        if line is not None and not line.strip("= \t\n"):
            continue
        if found := _PREPARED_LINE.fullmatch(line or ""):
            entities = [int(entity) for entity in (found[3] or "").split()]
            corpus.add(found[2], topic=int(found[1]), entities=entities or Missing("names nobody"))
        else:
            corpus.dropped["not a label, a text and entities"] += 1


def _spread_entities(corpus: Corpus) -> Corpus:
    everyone = sorted(set(itertools.chain(*corpus.column("entities"))))
    for row in corpus.rows:
        row["entities"] = [int(entity in row["entities"]) for entity in everyone]
    corpus.notes.append(
        "The entities are the file's own. Its three parts are joined and split anew."
    )
    return corpus


def _read_zhang(corpus: Corpus, text: str, name: str) -> None:
    rows = [row for _, row in records(io.StringIO(text), likely_separator(text, name), name)]
    listing = sum(len(row) > 2 and bool(re.fullmatch(r"\d[\d .]*", row[2])) for row in rows)
    if listing > len(rows) / 2:
        raise InputError(
            f"{name} lists entities, but not as the prepared file does: a whole-number label, the "
            "text and the entities, with tabs between them and no quotes around them."
        )
    for row in rows:
        topic = ZHANG_TOPICS.get(number(row[0]), Missing("no class from 1 to 4"))
        corpus.add(_plain(" ".join(row[1:])), topic=topic)


def _read_original(corpus: Corpus, pending: str, stream: IO[str], name: str) -> None:
    """By pattern and not by an XML parser, which would stop at the first stray ampersand."""
    article: dict[str, str] = {}
    while pending:
        more = stream.read(2**20)
        # A field may run on into the next piece.
        end = pending.rfind("<title") if more else len(pending)
        for found in _FIELD.finditer(pending, 0, max(end, 0)):
            article[found[1]] = html.unescape(re.sub(r"<!\[CDATA\[|\]\]>", "", found[2] or ""))
            if found[1] == "description":
                topic = article.get("category", "").strip()
                corpus.add(
                    _plain(f"{article.get('title', '')} {article['description']}"),
                    topic=topic if topic in AG_TOPICS else Missing("another category"),
                )
                article = {}
        pending = pending[max(end, 0) :] + more
        if len(pending) > MOST_RECORD_CHARACTERS:
            raise InputError(f"{name} is not AG's XML: it goes on for 10 MB without a <title>.")


def _plain(text: str) -> str:
    """The corpus writes line breaks as backslashes, and has lost the & of many entities."""
    text = re.sub(r" ?(?<!&)(#\d{2,4};|\b(?:quot|amp|lt|gt);)", r"&\1", text.replace("\\", " "))
    return re.sub(r"</?[A-Za-z][^<>]{0,500}>", " ", html.unescape(text))


class DwNews(_News):
    """Deutsche Welle articles in their 20 commonest categories."""

    name = "dw-news"
    origin = "Pappas and Popescu-Belis 2017. No public copy is known; supply the JSON files."
    terms = "The articles belong to Deutsche Welle."
    tasks = ("category",)
    patterns = ("dw-news/*.zip", "dw-news/*.tar*", "dw-news")

    def prepare(self, paths: list[Path], options: LoadOptions) -> Corpus:
        corpus = Corpus()
        members = text_members(paths, (".json",))
        # A set, since an archive may lie beside its unpacked copy.
        for _, content in sorted({(plain_path(n).parts[-2:], whole(s, n)) for n, s in members}):
            try:
                article = json.loads(content, strict=False)
                text = article.get("text") or article.get("teaser")
                category = article["categoryName"]
            except (ValueError, RecursionError, AttributeError, KeyError):
                corpus.dropped["not a JSON article with a categoryName"] += 1
                continue
            label = str(category or "").strip().casefold() or Missing("no category")
            corpus.add(text if isinstance(text, str) else "", category=label)
        aside = set_aside(corpus.column("text"), SET_ASIDE_ONE_IN)
        common = _commonest(itertools.compress(corpus.column("category"), aside), DW_CATEGORIES)
        corpus.keep((each in common for each in corpus.column("category")), "a rarer category")
        return self.label_people(corpus, options)
