"""Made-up reviews, so that text runs with no data and no network."""

from dataclasses import replace

from veilbench.core.dataset import Dataset
from veilbench.datasets.corpus import Corpus, Demographic
from veilbench.datasets.loader import LoadOptions, Simulated
from veilbench.stats.arrays import Rng
from veilbench.stats.rng import stream

AUTHORS = 800
# How often an author picks a word that is typical of their group, or of their opinion.
HABIT, CANDOUR = 0.75, 0.85

# The habits are arbitrary, and say nothing about how real people write.
GOODS = {"female": "kettle lamp tent radio", "male": "blender clock rucksack torch"}
INTENSIFIERS = {"female": "truly quite", "male": "rather very"}
OPENINGS = {"younger": "Well, So, Okay,", "older": "Frankly, Overall, Briefly,"}
ENDINGS = {"younger": "! !!", "older": ". ..."}
OPINIONS = {
    "positive": "good sturdy excellent reliable pleasing quick",
    "negative": "bad flimsy awful unreliable annoying slow",
}
ASPECTS = "delivery packaging finish service manual design"


class SimulatedReviews(Demographic, Simulated):
    """Short made-up reviews whose wording hints at their authors."""

    name = "reviews-sim"
    tasks = ("sentiment",)

    def build(self, options: LoadOptions) -> Dataset:
        corpus, rng = Corpus(), stream("reviews")
        for author in range(AUTHORS):
            gender, age = str(rng.choice(list(GOODS))), str(rng.choice(list(OPENINGS)))
            for _ in range(rng.integers(1, 6)):
                sentiment = str(rng.choice(list(OPINIONS)))
                text = _review(gender, age, sentiment, rng)
                corpus.add(text, author=author, sentiment=sentiment, gender=gender, age=age)
        return replace(self.labelled(corpus), simulated=True)


def _review(gender: str, age: str, sentiment: str, rng: Rng) -> str:
    def word(lists: dict[str, str], own: str, loyalty: float = HABIT) -> str:
        other = next(key for key in lists if key != own)
        return str(rng.choice(lists[own if rng.random() < loyalty else other].split()))

    subjects = [word(GOODS, gender), *rng.choice(ASPECTS.split(), rng.integers(1, 4), False)]
    clauses = (
        f"the {subject} was {word(INTENSIFIERS, gender)} {word(OPINIONS, sentiment, CANDOUR)}"
        for subject in subjects
    )
    return f"{word(OPENINGS, age)} {' and '.join(clauses)}{word(ENDINGS, age)}"
