"""Writes the generated parts of the manual, from the published records and from the code.

python scripts/renew_docs.py
python scripts/renew_docs.py --check   changes nothing, and fails if one is stale
"""

import hashlib
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from headline import headline_block
from reference import reference_blocks

from veilbench.core.formatting import count
from veilbench.core.record import SCORING, Record
from veilbench.core.tracks import GENERAL
from veilbench.io import store
from veilbench.leaderboard.boards import Board, boards_of, short_names
from veilbench.leaderboard.figures import Figure, board_figures
from veilbench.leaderboard.formats import markdown_table
from veilbench.leaderboard.papers.experiments import PROTOCOLS
from veilbench.leaderboard.papers.report import PAPERS, ReproductionReport
from veilbench.leaderboard.published import BOARDS, for_the_papers, published_records
from veilbench.leaderboard.ranking import DEFAULT_BUDGET, Ranking, rank
from veilbench.leaderboard.summary import undecided_table, winners_table
from veilbench.leaderboard.tables import TextTable

ROOT = Path(__file__).resolve().parent.parent
EXAMPLE_BOARD = "adult"
EXAMPLE_TARGETS = {
    "income": "Income, the task: higher is better",
    "sex": "Sex, a secret: lower is better",
    "race": "Race, a secret: lower is better",
}
NO_WINNER = "No published board has a winner on this track at this budget."
ALL_DECIDED = "Every published board has a winner on this track at this budget."
BLOCK = re.compile(r"<!-- table: ([\w-]+) -->.*?<!-- end -->", re.DOTALL)


def example_figure(ranking: Ranking) -> Figure:
    """Draws the raw scores of the undefended data and of the defense that ranks first."""
    record, rows = ranking.standings[0].point.first, []
    for name, title in EXAMPLE_TARGETS.items():
        defended = (record.utility | record.leakage)[name]
        scores = {"Unprotected": defended.undefended, f"With {record.defense.name}": defended}
        rows += [
            {"target": title, "release": release, "auc": score.value, "is_task": name == "income"}
            for release, score in scores.items()
        ]
    x = {
        "field": "auc",
        "type": "quantitative",
        "title": "How well a model predicts it (AUC; 0.5 is guessing)",
        "scale": {"domain": [0.5, 1], "clamp": True},
        "axis": {"tickCount": 5, "grid": False},
    }
    colour = {"condition": {"test": "datum.is_task", "value": "#0072b2"}, "value": "#d55e00"}
    figures = {"text": {"field": "auc", "format": ".2f"}}
    header = {"labelOrient": "top", "labelAnchor": "start", "labelFontWeight": "bold"}
    spec = {
        "data": {"values": rows},
        "facet": {"row": {"field": "target", "sort": None, "title": None, "header": header}},
        "spacing": 8,
        "padding": 14,
        "spec": {
            "width": 320,
            "height": {"step": 22},
            "encoding": {"x": x, "y": {"field": "release", "sort": None, "title": None}},
            "layer": [
                {"mark": "bar", "encoding": {"color": colour}},
                {"mark": {"type": "text", "align": "left", "dx": 4}, "encoding": figures},
            ],
        },
        "config": {
            "view": {"stroke": None},
            "axis": {"labelFontSize": 13, "titleFontSize": 13, "titleFontWeight": "normal"},
            "header": {"labelFontSize": 13, "labelPadding": 2},
            "text": {"fontSize": 13},
            "title": {"fontSize": 15, "offset": 12},
        },
    }
    return Figure("What US census rows reveal, with and without a defense", spec)


def table_block(table: TextTable, otherwise: str) -> list[str]:
    """Returns a table with its notes, or else a sentence if it has no rows."""
    return [markdown_table(table.headers, table.rows) if table.rows else otherwise, *table.notes]


def scoring_block(boards: Sequence[Board]) -> list[str]:
    """Says whether new runs can join the published boards."""
    text = f"The current scoring version is {SCORING}."
    if earlier := sorted({each.first.scoring for each in boards} - {SCORING}):
        text += (
            f" Some or all of the published boards are of version {', '.join(map(str, earlier))}. "
            "New runs cannot join those, and form boards of their own."
        )
    return [text]


def verdicts_table(report: ReproductionReport) -> str:
    """Lists the claims that were tested on the paper's own data."""
    rows = []
    for claim, results in report.results:
        if claim.experiments and not claim.stand_in:
            cells = [f"**{each.verdict}**: {each.measured}" for each in results.values()]
            rows.append([claim.text, claim.published, *cells])
    table = markdown_table(("Claim", "Published", *PROTOCOLS.values()), rows)
    # The table escapes all markup, including the bold type that is wanted here.
    return table.replace(r"\*\*", "**")


def costs_table(boards: Sequence[Board], reports: dict[str, ReproductionReport]) -> str:
    def row(work: str, records: Sequence[Record]) -> list[str]:
        minutes = sum(record.seconds["total"] for record in records) / 60
        return [work, str(len(records)), f"{minutes:.0f}"]

    rows = []
    for name, board in zip(short_names(boards), boards, strict=True):
        records = [record for record, _ in board.records]
        rows.append(row(f"{name}, {count(board.first.folds, 'fold')}", records))
    for paper, report in reports.items():
        specs = (spec for each in report.experiments for spec in each.specs())
        rows.append(row(f"bench reproduce {paper}", report.index.find_all(specs)))
    return markdown_table(("Work", "Runs", "Minutes of one core"), rows)


def stale_pages(blocks: dict[str, list[str]]) -> dict[Path, str]:
    """Returns the new text of each page whose generated blocks are out of date."""

    def filled(match: re.Match[str]) -> str:
        return "\n\n".join([f"<!-- table: {match[1]} -->", *blocks[match[1]], "<!-- end -->"])

    stale = {}
    for path in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        old = path.read_text("utf-8")
        new = BLOCK.sub(filled, old)
        if new != old:
            stale[path] = new
    return stale


def stamp(figure: Figure) -> bytes:
    """Returns a comment with a hash of what a figure shows. Its own bytes depend on the fonts."""
    content = json.dumps([figure.title, figure.spec, figure.captions], sort_keys=True).encode()
    return f"<!-- {hashlib.sha256(content).hexdigest()[:16]} -->\n".encode()


def renew(check: bool = False) -> None:
    published = [(record, False) for record in store.load_all(BOARDS)[0]]
    boards = boards_of(published)
    rankings = [rank(each, DEFAULT_BUDGET) for each in boards]
    general = [
        rank(each, DEFAULT_BUDGET)
        for each in boards_of(published, track=GENERAL)
        if GENERAL.tasks(each.first) and not each.why_unfit
    ]
    example = next(each for each in rankings if each.board.title == EXAMPLE_BOARD)
    paper_records = for_the_papers(published_records())
    reports = {name: paper.judged_by(paper_records) for name, paper in PAPERS.items()}
    pages = stale_pages(
        {
            **reference_blocks(),
            "scoring": scoring_block(boards),
            "headline": headline_block(rankings + general),
            "winners": table_block(winners_table(rankings), NO_WINNER),
            "general-winners": table_block(winners_table(general), NO_WINNER),
            "undecided": table_block(undecided_table(rankings), ALL_DECIDED),
            "general-undecided": table_block(undecided_table(general), ALL_DECIDED),
            "costs": [costs_table(boards, reports)],
            **{paper: [verdicts_table(report)] for paper, report in reports.items()},
        }
    )
    figures = {
        ROOT / "docs/example.svg": example_figure(example),
        ROOT / "docs/figure-3.svg": reports["mooc"].figures["figure-3"],
        ROOT / "docs/trade-off.svg": board_figures(example)["trade-off"],
    }
    stale_figures = {
        path: figure
        for path, figure in figures.items()
        if not (path.exists() and path.read_bytes().endswith(stamp(figure)))
    }
    if check and (pages or stale_figures):
        names = ", ".join(path.name for path in (*pages, *stale_figures))
        sys.exit(f"Stale: {names}. Run python scripts/renew_docs.py.")
    for path, text in pages.items():
        path.write_text(text, "utf-8")
    for path, figure in stale_figures.items():
        path.write_bytes(figure.render("svg") + stamp(figure))


if __name__ == "__main__":
    if sys.argv[1:] not in ([], ["--check"]):
        sys.exit(__doc__)
    renew(check=len(sys.argv) > 1)
