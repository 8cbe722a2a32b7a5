"""Puts a ranking into sentences, which the terminal, the page and the JSON all use."""

import math
from collections.abc import Sequence

from veilbench.core.tracks import TASK
from veilbench.report.external import reliability_warning

from .boards import UNDEFENDED
from .points import Point
from .ranking import Ranking, Standing, budget_in_words, percent

# A longer tie is counted, and not listed.
MAX_NAMED = 4


def whole_percent(share: float) -> str:
    return f"{round(100 * share)}%"


def format_bound(share: float) -> str:
    """Formats an upper bound. It is rounded up, so that one over a budget never looks within it."""
    return "unbounded" if math.isinf(share) else f"{math.ceil(100 * share - 1e-9)}%"


def kept_by(point: Point) -> str:
    return whole_percent(point.kept.value) if point.kept else "none"


def _listed(points: Sequence[Point]) -> str:
    *names, last = (each.defense for each in points)
    return f"{', '.join(names)} and {last}" if names else last


def _span(shares: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(map(whole_percent, (min(shares), max(shares)))))


def context(ranking: Ranking, with_budget: bool = True) -> str:
    """Names the board, the track, the secret and the budget, as the start of a sentence."""
    board = ranking.board
    parts = [f"On {board.name}"]
    if board.track is not TASK:
        parts.append(f"on the {board.track.name} track")
    if ranking.secret:
        parts.append(f"for {ranking.secret} alone")
    if with_budget and not ranking.obstacle:
        parts.append(f"within {budget_in_words(ranking.budget, board.by_ceiling)}")
    return ", ".join(parts)


def headline(ranking: Ranking) -> str:
    """Says which defense ranks first, with any reason to doubt it. It continues `context`."""
    leaders = ranking.winners or ranking.contenders
    if not leaders:
        if any(each.qualifies for each in ranking.standings):
            return "no defense that is within the budget keeps any clear utility."
        return "no defense is shown to be within the budget."
    points = [each.point for each in leaders]
    if not ranking.winners:
        text = f"{points[0].defense} is within the budget, and has no rival to rank against"
    elif len(points) == 1:
        text = f"{points[0].defense} ranks first"
    elif len(points) <= MAX_NAMED:
        text = f"{_listed(points)} tie for first place"
    else:
        text = f"{points[0].defense} and {len(points) - 1} others tie for first place"
    if over := [each.point for each in leaders if each.over_on_test]:
        text += f", but on the test rows the leak of {_listed(over)} is over the budget"
    if reason := reliability_warning(record for each in points for record in each.records):
        text += f", but {reason}"
    return f"{text}."


def explanation(ranking: Ranking) -> list[str]:
    """Says what the first defenses keep and leak, and what they cannot be used for."""
    points = [each.point for each in ranking.winners or ranking.contenders]
    if not points:
        return []
    board, best = ranking.board, points[0]
    kept = _span([each.kept.value for each in points if each.kept])
    leak = _span([each.worst_test_leak(ranking.secrets) for each in points])
    subject = "They keep" if points[1:] else "It keeps"
    sentences = [f"{subject} {kept} of the {board.track.utility}, with a leak share of {leak}."]
    if board.track is TASK and best.unseen_kept:
        unseen = whole_percent(best.unseen_kept.value)
        sentences.append(f"On tasks that it was not told about, {best.defense} keeps {unseen}.")
    for kind in ("predictions", "groups"):
        if named := [each for each in points if board.releases[each.defense] == kind]:
            verb = "release" if named[1:] else "releases"
            sentences.append(f"{_listed(named)} {verb} {kind}, not vectors.")
    if all(board.releases[each.defense] != "vectors" for each in points):
        of_vectors = ranking.of_vectors()
        if of_vectors.contenders:
            sentences.append(f"If you need vectors, {headline(of_vectors)}")
        else:
            sentences.append("No defense that releases vectors is within the budget and useful.")
    return sentences


def answer(ranking: Ranking) -> str:
    """Says which defense ranks first, or why none does."""
    if ranking.obstacle:
        if ranking.wider:
            return f"{ranking.obstacle} {answer(ranking.wider)}"
        return f"{ranking.board.name}: {ranking.obstacle}"
    sentences = [f"{context(ranking)},", headline(ranking), *explanation(ranking)]
    if not ranking.contenders and (wider := ranking.next_with_winner()):
        sentences.append(f"The next budget with a winner is {percent(wider.budget)}.")
    return " ".join(sentences)


def drawback(ranking: Ranking, standing: Standing) -> str:
    """Says in a few words why a defense has no rank, or why its rank is not to be trusted."""
    point = standing.point
    if ranking.obstacle:
        return ""
    if point.first.defense.name == UNDEFENDED:
        return "is the undefended data"
    if standing.over_on_test:
        return "is over the budget on test rows"
    if standing.qualifies:
        return "" if point.is_useful else "keeps no clear utility"
    bound = point.leak_bound(ranking.secrets)
    if point.by_ceiling:
        return f"has a ceiling of {format_bound(bound)}" if bound <= 1 else "has no ceiling"
    bound = max(bound, point.worst_test_leak(ranking.secrets))
    if point.ceiling(ranking.secrets) < min(bound, 1):
        # Its ceiling is shown too, and rules out a leak as large as the end of the interval.
        return f"has an interval up to {format_bound(bound)}"
    return f"may leak up to {format_bound(bound)}" if bound <= 1 else "may hide nothing"
