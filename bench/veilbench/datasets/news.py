"""News articles, where the task is the topic and the secret is which people they name."""

import hashlib
import html
import io
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO

import numpy as np
from pydantic import Field

from veilbench.core.errors import InputError
from veilbench.datasets.corpus import Corpus, CorpusLoader, MissingLabel
from veilbench.datasets.loader import LoadOptions
from veilbench.datasets.named_columns import records
from veilbench.io.cache import Download
from veilbench.io.parsing import number
from veilbench.io.readers.separators import likely_separator
from veilbench.io.readers.text import limited_lines, plain_path, read_all, text_members
from veilbench.models.pretrained import people_named
from veilbench.stats.arrays import Bools

AG_TOPICS = ("World", "Entertainment", "Sports", "Business")
ZHANG_TOPICS = {1.0: "World", 2.0: "Sports", 3.0: "Business", 4.0: "Sci/Tech"}
ZHANG_DOCUMENTATION_FILES = ("classes.txt", "readme.txt")
DW_CATEGORIES = 20
HOLDOUT_ONE_IN = 10
MAX_RECORD_CHARACTERS = 10_000_000

# A line of the prepared file holds a topic, a text and entity numbers, separated by tabs.
_PREPARED_LINE = re.compile(
    r"\s*(?P<topic>\d{1,3})\s*\t(?P<text>.*?)\t\s*(?P<entities>\d{1,2}(?: +\d{1,2})*)?\s*",
    re.DOTALL,
)
_XML_FIELD = re.compile(r"<(title|category|description)(?:/>|>(.*?)</\1>)", re.DOTALL)


class _NewsLoader(CorpusLoader):
    """Loads articles, and can label them with the people that they name."""

    secrets = ("entities",)

    people: int = Field(5, ge=1, le=100)
    """How many of the most often named people are secret, where the file does not list them."""
    ner_model: str = "dslim/bert-base-NER"
    """The model that finds them, by name or folder."""

    def label_people(self, corpus: Corpus, options: LoadOptions) -> Corpus:
        """Labels each article with which of the most often named people it names.

        The people are chosen on held-out articles. Those articles are then dropped, as are the
        ones that name none of the chosen people.
        """
        corpus.check_not_empty(self.name)
        texts = corpus.column("text")
        progress, on_disk = options.stages("Finding names"), not self.reads_users_data
        named = people_named(texts, self.ner_model, options.device, progress, on_disk)
        holdout = _holdout_mask(texts)
        holdout_names = itertools.chain.from_iterable(itertools.compress(named, holdout))
        chosen = _most_common(holdout_names, self.people)
        for row, names in zip(corpus.rows, named, strict=True):
            row["entities"] = [int(person in names) for person in chosen]
        corpus.keep(~holdout, "set aside to define the labels")
        corpus.keep(map(any, corpus.column("entities")), "names none of the chosen people")
        corpus.notes.append(
            f"The entities are model-labelled, by {self.ner_model}: the {len(chosen)} surnames "
            "found most often in a tenth of the articles, which is set aside."
        )
        return corpus


def _holdout_mask(texts: Sequence[str]) -> Bools:
    """Selects a fixed share of the texts by their hashes. They define labels and are not scored."""
    digests = (hashlib.sha256(text.casefold().encode()).digest() for text in texts)
    return np.array([int.from_bytes(digest[:4]) % HOLDOUT_ONE_IN == 0 for digest in digests], bool)


def _most_common(values: Iterable[str], count: int) -> list[str]:
    """Returns the `count` most frequent values. Ties are broken alphabetically."""
    return [value for value, _ in Counter(sorted(values)).most_common(count)]


class AgNews(_NewsLoader):
    """News articles in four topics, and which of five people (entities) each names.

    Three formats are read: the file that Lyu et al. prepared, which lists the entities, Gulli's
    original XML, and the CSV files of Zhang et al.
    """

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
        max_bytes=10_000_000,
    )
    patterns = (
        download.path,
        "ag-news/*.xml*",
        "ag-news/**/*.csv*",
        "ag-news/*.tar*",
        "ag-news/*.tgz",
        "ag-news/*.zip",
    )

    def prepare(self, paths: list[Path], options: LoadOptions) -> Corpus:
        corpus = Corpus()
        seen = set()
        with_entities = without_entities = False
        for name, stream in text_members(paths, (".txt", ".xml", ".csv")):
            file_name = plain_path(name).name.casefold()
            start = stream.read(2**16)
            # A file is seen twice when an archive lies beside its unpacked copy.
            if file_name in ZHANG_DOCUMENTATION_FILES or (file_name, start) in seen:
                continue
            seen.add((file_name, start))
            if start.lstrip().startswith("<"):
                without_entities = True
                _read_original_xml(corpus, start, stream, name)
            elif any(map(_lists_entities, start.splitlines())):
                with_entities = True
                _read_prepared(corpus, start + read_all(stream, name))
            else:
                without_entities = True
                _read_zhang_csv(corpus, start + read_all(stream, name), name)
        if with_entities and without_entities:
            raise InputError(
                f"{self.name} is given files with and without entities. Name one of them."
            )
        if with_entities:
            return _entities_to_indicators(corpus)
        return self.label_people(corpus, options)


def _lists_entities(line: str) -> bool:
    match = _PREPARED_LINE.fullmatch(line)
    return match is not None and bool(match["entities"])


def _read_prepared(corpus: Corpus, text: str) -> None:
    for line in limited_lines(io.StringIO(text), MAX_RECORD_CHARACTERS):
        # Lines of equals signs separate the file's three parts.
        if line is not None and not line.strip("= \t\n"):
            continue
        match = _PREPARED_LINE.fullmatch(line or "")
        if match is None:
            corpus.dropped["not a label, a text and entities"] += 1
            continue
        entities = [int(entity) for entity in (match["entities"] or "").split()]
        corpus.add(
            match["text"],
            topic=int(match["topic"]),
            entities=entities or MissingLabel("names nobody"),
        )


def _entities_to_indicators(corpus: Corpus) -> Corpus:
    """Replaces each row's list of entity numbers by a 0 or 1 for every entity in the corpus."""
    all_entities = sorted(set(itertools.chain.from_iterable(corpus.column("entities"))))
    for row in corpus.rows:
        row["entities"] = [int(entity in row["entities"]) for entity in all_entities]
    corpus.notes.append(
        "The entities are the file's own. Its three parts are joined and split anew."
    )
    return corpus


def _read_zhang_csv(corpus: Corpus, text: str, name: str) -> None:
    """Reads rows of a class, a title and a description."""
    rows = [row for _, row in records(io.StringIO(text), likely_separator(text), name)]
    # The prepared file looks like this format once it is saved as CSV. Its entity numbers would
    # then become part of the text, so it is refused.
    with_entities = [row for row in rows if len(row) > 2 and re.fullmatch(r"\d[\d .]*", row[2])]
    if len(with_entities) > len(rows) / 2:
        raise InputError(
            f"{name} lists entities, but not as the prepared file does: a whole-number label, the "
            "text and the entities, with tabs between them and no quotes around them."
        )
    for row in rows:
        topic = ZHANG_TOPICS.get(number(row[0]), MissingLabel("no class from 1 to 4"))
        corpus.add(_strip_markup(" ".join(row[1:])), topic=topic)


def _read_original_xml(corpus: Corpus, start: str, stream: IO[str], name: str) -> None:
    """Reads the XML in chunks, where `start` is the text already taken from the stream.

    Regular expressions find the fields, because an XML parser stops at the first stray ampersand.
    """
    article: dict[str, str] = {}
    pending = start
    while pending:
        chunk = stream.read(2**20)
        # The last article may continue in the next chunk, so it is left for the next round.
        end = max(pending.rfind("<title"), 0) if chunk else len(pending)
        for match in _XML_FIELD.finditer(pending, 0, end):
            field, content = match[1], match[2] or ""
            article[field] = html.unescape(re.sub(r"<!\[CDATA\[|\]\]>", "", content))
            if field == "description":
                topic = article.get("category", "").strip()
                corpus.add(
                    _strip_markup(f"{article.get('title', '')} {article['description']}"),
                    topic=topic if topic in AG_TOPICS else MissingLabel("another category"),
                )
                article = {}
        pending = pending[end:] + chunk
        if len(pending) > MAX_RECORD_CHARACTERS:
            raise InputError(f"{name} is not AG's XML: it goes on for 10 MB without a <title>.")


def _strip_markup(text: str) -> str:
    """Removes HTML tags and decodes character references.

    The corpus writes line breaks as backslashes, and many references have lost their ampersand.
    """
    text = re.sub(r" ?(?<!&)(#\d{2,4};|\b(?:quot|amp|lt|gt);)", r"&\1", text.replace("\\", " "))
    return re.sub(r"</?[A-Za-z][^<>]{0,500}>", " ", html.unescape(text))


class DwNews(_NewsLoader):
    """Deutsche Welle articles in their 20 commonest categories."""

    name = "dw-news"
    origin = "Pappas and Popescu-Belis 2017. No public copy is known; supply the JSON files."
    terms = "The articles belong to Deutsche Welle."
    tasks = ("category",)
    patterns = ("dw-news/*.zip", "dw-news/*.tar*", "dw-news")

    def prepare(self, paths: list[Path], options: LoadOptions) -> Corpus:
        corpus = Corpus()
        # The set removes the duplicates that arise when an archive lies beside its unpacked copy.
        files = {
            (plain_path(name).parts[-2:], read_all(stream, name))
            for name, stream in text_members(paths, (".json",))
        }
        for _, content in sorted(files):
            try:
                article = json.loads(content, strict=False)
                text = article.get("text") or article.get("teaser")
                category = article["categoryName"]
            except (ValueError, RecursionError, AttributeError, KeyError):
                corpus.dropped["not a JSON article with a categoryName"] += 1
                continue
            label = str(category or "").strip().casefold() or MissingLabel("no category")
            corpus.add(text if isinstance(text, str) else "", category=label)
        categories = corpus.column("category")
        holdout = _holdout_mask(corpus.column("text"))
        common = _most_common(itertools.compress(categories, holdout), DW_CATEGORIES)
        corpus.keep((category in common for category in categories), "a rarer category")
        return self.label_people(corpus, options)
