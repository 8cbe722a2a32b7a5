from dataclasses import replace

from veilbench.core.dataset import Dataset
from veilbench.datasets.corpus import Corpus, DemographicLoader
from veilbench.datasets.loader import LoadOptions, SimulatedLoader
from veilbench.stats.arrays import Rng
from veilbench.stats.rng import stream

SIMULATED_AUTHORS = 800
# The probability that a simulated author picks a word of their own gender or age group.
GROUP_WORD_PROBABILITY = 0.75
# The probability that an opinion word agrees with the review's sentiment.
SENTIMENT_WORD_PROBABILITY = 0.85

# These word lists are arbitrary, and say nothing about how real people write.
GOODS = {"female": "kettle lamp tent radio", "male": "blender clock rucksack torch"}
INTENSIFIERS = {"female": "truly quite", "male": "rather very"}
OPENINGS = {"younger": "Well, So, Okay,", "older": "Frankly, Overall, Briefly,"}
ENDINGS = {"younger": "! !!", "older": ". ..."}
OPINIONS = {
    "positive": "good sturdy excellent reliable pleasing quick",
    "negative": "bad flimsy awful unreliable annoying slow",
}
ASPECTS = "delivery packaging finish service manual design"


class SimulatedReviews(DemographicLoader, SimulatedLoader):
    """Short made-up reviews whose wording hints at their authors."""

    name = "reviews-sim"
    tasks = ("sentiment",)

    def build(self, options: LoadOptions) -> Dataset:
        corpus = Corpus()
        rng = stream("reviews")
        for author in range(SIMULATED_AUTHORS):
            gender = str(rng.choice(list(GOODS)))
            age = str(rng.choice(list(OPENINGS)))
            for _ in range(rng.integers(1, 6)):
                sentiment = str(rng.choice(list(OPINIONS)))
                text = _simulate_review(gender, age, sentiment, rng)
                corpus.add(text, author=author, sentiment=sentiment, gender=gender, age=age)
        return replace(self.to_dataset(corpus), simulated=True)


def _simulate_review(gender: str, age: str, sentiment: str, rng: Rng) -> str:
    def word(lists: dict[str, str], own: str, probability: float = GROUP_WORD_PROBABILITY) -> str:
        """Draws from the list `own` with this probability, and otherwise from the other list."""
        other = next(key for key in lists if key != own)
        chosen = own if rng.random() < probability else other
        return str(rng.choice(lists[chosen].split()))

    product = word(GOODS, gender)
    aspects = rng.choice(ASPECTS.split(), rng.integers(1, 4), replace=False)
    opening = word(OPENINGS, age)
    clauses = []
    for subject in (product, *aspects):
        intensifier = word(INTENSIFIERS, gender)
        opinion = word(OPINIONS, sentiment, SENTIMENT_WORD_PROBABILITY)
        clauses.append(f"the {subject} was {intensifier} {opinion}")
    return f"{opening} {' and '.join(clauses)}{word(ENDINGS, age)}"
