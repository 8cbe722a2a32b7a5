"""The Blog Authorship Corpus, with topic labels from a topic model."""

import html
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from veilbench.core.errors import InputError
from veilbench.datasets.corpus import Corpus, CorpusLoader, DemographicLoader
from veilbench.datasets.loader import LoadOptions
from veilbench.io.readers.text import plain_path, read_all, text_members
from veilbench.stats.arrays import Floats, Ints, shuffle_groups
from veilbench.stats.rng import stream

TOPICS = 10
# Coavoux et al. keep a post only if its top topic has more than this share of it.
PAPER_TOPIC_SHARE = 0.8
TWENTIES = "in their twenties"
MAX_TOPIC_MODEL_POSTS, MAX_TOPIC_MODEL_WORDS = 20_000, 10_000

_FILE_NAME = re.compile(r"(?P<id>[^.]+)\.(?P<gender>female|male)\.(?P<age>\d{1,3})\.", re.I)
_POST_START = re.compile(r"<post\s*>", re.IGNORECASE)
_POST_END = re.compile(r"</post\s*>|<date>|</blog>", re.IGNORECASE)


class Blog(DemographicLoader, CorpusLoader):
    """Blog posts by teenagers and by people of 30 and over, in ten topics that a model found."""

    name = "blog"
    origin = "The Blog Authorship Corpus of Schler, Koppel, Argamon and Pennebaker 2006."
    terms = "For non-commercial research only. These are personal diaries, many by minors."
    tasks = ("topic",)
    patterns = ("blog/*.zip", "blog/*.tar*", "blog/*.tgz", "blog")

    topic_share: float = Field(0.0, ge=0, lt=1)
    """Keep a post if its top topic has more than this share of it. The paper's is 0.8."""

    @property
    def changed_settings(self) -> dict[str, Any]:
        # Stored records without `topic_share` used the paper's value. So that value is left out,
        # and every other value is stored, including the default.
        settings = super().changed_settings
        settings.pop("topic_share", None)
        if self.topic_share != PAPER_TOPIC_SHARE:
            settings["topic_share"] = self.topic_share
        return settings

    def prepare(self, paths: list[Path], options: LoadOptions) -> Corpus:
        corpus = read_posts(*paths)
        corpus.check_not_empty(self.name)
        # The paper drops authors in their twenties, so their posts can train the topic model
        # without ever being scored.
        training_texts = [row["text"] for row in corpus.rows if row["age"] == TWENTIES]
        corpus.keep((age != TWENTIES for age in corpus.column("age")), "aged 20 to 29")
        corpus.check_not_empty(self.name)
        shares = _topic_shares(training_texts, corpus.column("text"))
        for row, topic in zip(corpus.rows, shares.argmax(axis=1).tolist(), strict=True):
            row["topic"] = topic
        corpus.keep(shares.max(axis=1) > self.topic_share, f"no topic over {self.topic_share:g}")
        _balance(corpus)
        corpus.notes.append(
            f"The topics are model-labelled, by a seeded LDA with {TOPICS} topics. It is fitted on "
            "the posts of authors in their twenties, which are never scored."
        )
        return corpus


def read_posts(*paths: Path) -> Corpus:
    """Reads every post, with the author, gender and age that its file's name gives.

    Regular expressions find the posts, because most of the files are not well-formed XML.
    """
    corpus = Corpus()
    # The set removes the duplicates that arise when an archive lies beside its unpacked copy.
    files = {
        (plain_path(name).name, read_all(file, name))
        for name, file in text_members(paths, (".xml",))
    }
    for name, content in sorted(files):
        author = _FILE_NAME.match(name)
        for post in _POST_START.split(content)[1:]:
            if author is None:
                corpus.dropped["a file not named id.gender.age.industry.sign.xml"] += 1
                continue
            corpus.add(
                html.unescape(_POST_END.split(post, maxsplit=1)[0]),
                author=author["id"],
                gender=author["gender"].lower(),
                age=_age_group(int(author["age"])),
            )
    return corpus


def _age_group(age: int) -> str:
    if age < 20:
        return "younger"
    return TWENTIES if age < 30 else "older"


def _topic_shares(training_texts: list[str], texts: list[str]) -> Floats:
    """Fits LDA on a sample of `training_texts`, and returns each topic's share of each text."""
    from sklearn.decomposition import LatentDirichletAllocation
    from sklearn.feature_extraction.text import CountVectorizer

    sample = stream("blog topics").permutation(len(training_texts))[:MAX_TOPIC_MODEL_POSTS]
    vectorizer = CountVectorizer(stop_words="english", min_df=2, max_df=0.1)
    try:
        counts = vectorizer.fit_transform([training_texts[index] for index in sample])
    except ValueError:
        raise InputError(
            f"{len(training_texts)} posts by people aged 20 to 29 are too few for topics."
        ) from None
    words = commonest_words(np.ravel(counts.sum(axis=0)), MAX_TOPIC_MODEL_WORDS)
    # The prior is sparse because each post is labelled with one topic.
    model = LatentDirichletAllocation(TOPICS, doc_topic_prior=0.01, random_state=0)
    shares: Floats = model.fit(counts[:, words]).transform(vectorizer.transform(texts)[:, words])
    return shares


def commonest_words(totals: Ints, limit: int) -> Ints:
    """Returns the columns of the commonest words. Of equally common ones, the first are kept.

    scikit-learn's `max_features` breaks such ties differently on different processors. One other
    word is enough to change the LDA's random start, and with it every topic.
    """
    return np.sort(np.argsort(-totals, kind="stable")[:limit])


def _balance(corpus: Corpus) -> None:
    """Downsamples each combination of gender and age to the size of the smallest.

    It drops whole authors, and cuts at most one author of each group short. Dropping posts at
    random would leave the larger groups with fewer posts an author, which would reveal the group.
    """
    groups = defaultdict(list)
    for index in shuffle_groups(corpus.column("author"), stream("blog balance")).tolist():
        row = corpus.rows[index]
        groups[row["gender"], row["age"]].append(index)
    smallest = min(map(len, groups.values()), default=0)
    kept = np.zeros(len(corpus.rows), bool)
    for group in groups.values():
        kept[group[:smallest]] = True
    corpus.keep(kept, "to balance gender and age")
