"""Makes the README's table: the winners on both tracks, beside the defenses of the two papers."""

from collections.abc import Sequence

from veilbench.core.tracks import GENERAL, TASK
from veilbench.leaderboard.answers import kept_by
from veilbench.leaderboard.formats import markdown_table
from veilbench.leaderboard.ranking import Ranking
from veilbench.leaderboard.summary import winners_with_utility
from veilbench.leaderboard.tables import MARKS

# The datasets that the README shows, each with its rows, its task and its secrets in words.
DESCRIPTIONS = {
    "mooc": "video viewings; predict a quiz result, hide who the student is",
    "ufrgs": "entrance exams; predict grades, hide gender",
    "adult": "census rows; predict income, hide sex and race",
    "ravdess": "speech; predict the emotion, hide who the speaker is",
}
SITUATIONS = {TASK: "One known task", GENERAL: "Unknown tasks"}
PAPER_DEFENSES = ("gan", "laplace", "adv-classifier", "adv-generation", "decluster")
OVER, USELESS = "over budget", "useless"
NOTES = {
    **MARKS,
    OVER: f'"{OVER}" means that no setting is shown to be within the budget.',
    USELESS: f'"{USELESS}" means that the best setting within the budget keeps no clear utility.',
}


def _cell(ranking: Ranking, defense: str) -> str:
    (standing,) = (each for each in ranking.standings if each.point.defense == defense)
    if not standing.qualifies:
        return OVER
    if not standing.contends:
        return USELESS
    return kept_by(standing.point) + " !" * standing.over_on_test


def headline_block(rankings: Sequence[Ranking]) -> list[str]:
    """Returns the table and its notes. A ranking that the data cannot decide is left out."""
    rows = []
    for name, description in DESCRIPTIONS.items():
        own = [
            each for each in rankings if each.board.first.dataset.name == name and not each.obstacle
        ]
        for ranking in own:
            data = f"{name}: {description}" if ranking is own[0] else name
            first = winners_with_utility(ranking) or "No winner"
            papers = (_cell(ranking, each) for each in PAPER_DEFENSES)
            rows.append([data, SITUATIONS[ranking.board.track], first, *papers])
    table = markdown_table(("Dataset", "Shared for", "First or tied", *PAPER_DEFENSES), rows)
    return [table, " ".join(note for mark, note in NOTES.items() if mark in table)]
