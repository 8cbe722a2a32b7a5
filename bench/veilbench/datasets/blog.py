"""The Blog Authorship Corpus, with topics from a topic model."""

import html
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from pydantic import Field

from veilbench.core.errors import InputError
from veilbench.datasets.corpus import Corpus, CorpusFromFiles, Demographic
from veilbench.datasets.loader import LoadOptions
from veilbench.io.archives import plain_path, text_members
from veilbench.io.text import whole
from veilbench.stats.arrays import Floats
from veilbench.stats.rng import stream

TOPICS = 10
PAPERS_SHARE = 0.8
BETWEEN = "in their twenties"
MOST_MODELLED_POSTS = 20_000

_AUTHOR = re.compile(r"([^.]+)\.(female|male)\.(\d{1,3})\.", re.IGNORECASE)
_POST_END = re.compile(r"</post\s*>|<date>|</blog>", re.IGNORECASE)


class Blog(Demographic, CorpusFromFiles):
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
        """Stored records that name no share are of the paper's, so any other is always named."""
        others = {k: v for k, v in super().changed_settings.items() if k != "topic_share"}
        return others | (
            {} if self.topic_share == PAPERS_SHARE else {"topic_share": self.topic_share}
        )

    def prepare(self, paths: list[Path], options: LoadOptions) -> Corpus:
        corpus = read_posts(*paths)
        corpus.check_not_empty(self.name)
        # The paper drops these authors, so they can define the topics without being scored.
        modelled = [row["text"] for row in corpus.rows if row["age"] == BETWEEN]
        corpus.keep((age != BETWEEN for age in corpus.column("age")), "aged 20 to 29")
        corpus.check_not_empty(self.name)
        shares = _topic_shares(modelled, corpus.column("text"))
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
    """By pattern, because most of the files are not well-formed XML."""
    corpus = Corpus()
    members = text_members(paths, (".xml",))
    # A set, since an archive may lie beside its unpacked copy.
    for name, content in sorted({(plain_path(n).name, whole(s, n)) for n, s in members}):
        author = _AUTHOR.match(name)
        for piece in re.split(r"<post\s*>", content, flags=re.IGNORECASE)[1:]:
            if author is None:
                corpus.dropped["a file not named id.gender.age.industry.sign.xml"] += 1
                continue
            age = int(author[3])
            corpus.add(
                html.unescape(_POST_END.split(piece, maxsplit=1)[0]),
                author=author[1],
                gender=author[2].lower(),
                age="younger" if age < 20 else "older" if age >= 30 else BETWEEN,
            )
    return corpus


def _topic_shares(modelled: list[str], texts: list[str]) -> Floats:
    from sklearn.decomposition import LatentDirichletAllocation
    from sklearn.feature_extraction.text import CountVectorizer

    chosen = stream("blog topics").permutation(len(modelled))[:MOST_MODELLED_POSTS]
    counter = CountVectorizer(stop_words="english", min_df=2, max_df=0.1, max_features=10_000)
    try:
        counts = counter.fit_transform([modelled[post] for post in chosen])
    except ValueError:
        raise InputError(
            f"{len(modelled)} posts by people aged 20 to 29 are too few for topics."
        ) from None
    # A sparse prior, since each post is labelled with one topic.
    model = LatentDirichletAllocation(TOPICS, doc_topic_prior=0.01, random_state=0).fit(counts)
    shares: Floats = model.transform(counter.transform(texts))
    return shares


def _balance(corpus: Corpus) -> None:
    groups = defaultdict(list)
    for number in stream("blog balance").permutation(len(corpus.rows)).tolist():
        groups[corpus.rows[number]["gender"], corpus.rows[number]["age"]].append(number)
    smallest = min(map(len, groups.values()), default=0)
    kept = {number for group in groups.values() for number in group[:smallest]}
    corpus.keep((n in kept for n in range(len(corpus.rows))), "to balance gender and age")
