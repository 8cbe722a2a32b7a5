"""Write the docs' tables and pictures from the published records.

python scripts/renew_docs.py
python scripts/renew_docs.py --check   changes nothing, and fails if one is stale
"""

import hashlib
import json
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from veilbench.core.formatting import count
from veilbench.core.record import Record
from veilbench.io import store
from veilbench.leaderboard.boards import Board, boards_of
from veilbench.leaderboard.credits import credits_of
from veilbench.leaderboard.figures import Figure, captions, figures
from veilbench.leaderboard.formats import markdown_table
from veilbench.leaderboard.naming import names
from veilbench.leaderboard.outlook import recommendation, sound_winners
from veilbench.leaderboard.papers.experiments import PROTOCOLS
from veilbench.leaderboard.papers.report import PAPERS, ReproductionReport
from veilbench.leaderboard.published import BOARDS, for_the_papers, published_records
from veilbench.leaderboard.ranking import BUDGET, Ranking, rank
from veilbench.leaderboard.summary import undecided_table, winners_table

ROOT = Path(__file__).resolve().parent.parent
EXAMPLE = "adult"


def example(ranking: Ranking) -> list[str]:
    """The undefended data, a well-known rival and the winner, in the scores themselves."""
    winner = sound_winners(ranking)[0].point
    (gan,) = (place.point for place in ranking.places if place.point.defense == "gan")
    scores = {"income": "utility", "sex": "leakage", "race": "leakage"}

    def of(record: Record) -> list[str]:
        return [f"{getattr(record, part)[name].value:.0%}" for name, part in scores.items()]

    rows = [
        ["As they are", *(f"{ranking.board.baseline(name, 'undefended'):.0%}" for name in scores)],
        ["Through gan, an adversarial network", *of(gan.first)],
        [f"Through {winner.defense}, which ranks first", *of(winner.first)],
    ]
    return [
        "One result, on US census rows that state nobody's sex or race. Each figure is how often "
        "a model rightly tells apart two people who differ in that, so 50% is guessing.",
        markdown_table(
            ("The rows are shared", "Income (wanted)", "Sex (leak)", "Race (leak)"), rows
        ),
    ]


def verdicts(report: ReproductionReport) -> str:
    rows = [
        (claim.text, claim.published, *(f"**{e.verdict}**: {e.measured}" for e in found.values()))
        for claim, found in report.results
        if claim.experiments and not claim.stand_in
    ]
    table = markdown_table(("Claim", "Published", *PROTOCOLS.values()), rows)
    return table.replace(r"\*\*", "**")


def cost(work: str, records: Iterable[Record | None]) -> tuple[str, str, str]:
    seconds = [record.seconds["total"] for record in records if record]
    return work, str(len(seconds)), f"{sum(seconds) / 60:.0f}"


def costs(boards: Sequence[Board], reports: dict[str, ReproductionReport]) -> str:
    rows = [
        cost(f"{name}, {count(board.first.folds, 'fold')}", (each for each, _ in board.records))
        for name, board in zip(names(boards), boards, strict=True)
    ]
    for paper, report in reports.items():
        specs = (spec for each in report.experiments for spec in each.specs())
        rows.append(cost(f"bench reproduce {paper}", report.index.find_all(specs)))
    return markdown_table(("Work", "Cells", "Minutes of one core"), rows)


def tables(
    rankings: Sequence[Ranking], reports: dict[str, ReproductionReport]
) -> dict[str, list[str]]:
    undecided, winners = undecided_table(rankings), winners_table(rankings)
    advice = " ".join(recommendation(rankings, credits_of))
    return {
        "example": example(_example_of(rankings)),
        "winners": [advice, markdown_table(winners.headers, winners.rows)],
        "undecided": [markdown_table(undecided.headers, undecided.rows)],
        "costs": [costs([each.board for each in rankings], reports)],
        **{paper: [verdicts(report)] for paper, report in reports.items()},
    }


def _example_of(rankings: Sequence[Ranking]) -> Ranking:
    return next(each for each in rankings if each.board.title == EXAMPLE)


def stale_pages(made: dict[str, list[str]]) -> dict[Path, str]:
    def filled(found: re.Match[str]) -> str:
        return "\n\n".join([f"<!-- table: {found[1]} -->", *made[found[1]], "<!-- end -->"])

    pages = {
        path: path.read_text("utf-8") for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
    }
    pattern = r"(?s)<!-- table: ([\w-]+) -->.*?<!-- end -->"
    return {
        path: new for path, old in pages.items() if (new := re.sub(pattern, filled, old)) != old
    }


def stamp(figure: Figure) -> bytes:
    """A picture's own bytes depend on the fonts at hand, so it carries a hash of what it shows."""
    content = json.dumps([figure.title, figure.spec, figure.captions], sort_keys=True).encode()
    return f"<!-- {hashlib.sha256(content).hexdigest()[:16]} -->\n".encode()


def renew(check: bool = False) -> None:
    boards = boards_of((record, False) for record in store.load_all(BOARDS)[0])
    rankings, published = (
        [rank(each, BUDGET) for each in boards],
        for_the_papers(published_records()),
    )
    reports = {name: paper.judged_by(published) for name, paper in PAPERS.items()}
    shown = _example_of(rankings)
    trade_off = figures(shown.board, [shown], BUDGET)["trade-off"]
    pictures = {
        "figure-3": reports["mooc"].figures["figure-3"],
        "trade-off": Figure(EXAMPLE, trade_off, captions(shown)),
    }
    pages = stale_pages(tables(rankings, reports))
    drawn = {
        path: figure
        for name, figure in pictures.items()
        if not (path := ROOT / f"docs/{name}.svg").exists()
        or not path.read_bytes().endswith(stamp(figure))
    }
    if check and (pages or drawn):
        names = ", ".join(path.name for path in (*pages, *drawn))
        sys.exit(f"Stale: {names}. Run python scripts/renew_docs.py.")
    for path, text in pages.items():
        path.write_text(text, "utf-8")
    for path, figure in drawn.items():
        path.write_bytes(figure.saved_as("svg") + stamp(figure))


if __name__ == "__main__":
    if sys.argv[1:] not in ([], ["--check"]):
        sys.exit(__doc__)
    renew(check=len(sys.argv) > 1)
