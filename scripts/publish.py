"""Copy a sweep's records into leaderboard/results, rounded, and renew the docs from them.

python scripts/publish.py FOLDER
python scripts/publish.py --check   fails if a table in the docs is stale
"""

import json
import re
import sys
from pathlib import Path

from veilbench.bench.records import store
from veilbench.cli.leaderboard import PUBLISHED
from veilbench.leaderboard.boards import boards_of
from veilbench.leaderboard.figures import figures, saved_as
from veilbench.leaderboard.formats import markdown_table
from veilbench.leaderboard.ranking import BUDGET, Ranking, rank
from veilbench.leaderboard.sheets import sheet

ROOT = Path(__file__).resolve().parent.parent
PLACES = 5
TOP = 3


def copy_records(folder: Path) -> None:
    records, skipped = store.load_all(folder)
    if skipped or any(record.status != "ok" for record in records):
        sys.exit("\n".join([*skipped, "Publish only whole, scored records."]))
    commands = {record.command for record in records}
    for old in store.load_all(PUBLISHED)[0]:
        if old.command in commands:
            store.path_of(old, PUBLISHED).unlink()
    for record in records:
        content = record.model_dump(mode="json", exclude_none=True)
        for part in ("utility", "leakage", "seconds"):
            text = json.dumps(content[part])
            content[part] = json.loads(text, parse_float=lambda each: round(float(each), PLACES))
        compact = json.dumps(content, separators=(",", ":"))
        store.path_of(record, PUBLISHED).write_text(f"{compact}\n")


def renewed_pages(ranking: Ranking) -> dict[Path, str]:
    shown = sheet(ranking)
    whole = markdown_table(shown.headers, shown.rows + shown.baselines)
    top = markdown_table(shown.headers, shown.rows[:TOP] + shown.baselines)
    tables = {
        "board": [f"{shown.title}. {shown.lead}", whole, *shown.notes],
        "top": [shown.lead, top],
    }

    def filled(found: re.Match[str]) -> str:
        return "\n\n".join([f"<!-- table: {found[1]} -->", *tables[found[1]], "<!-- end -->"])

    return {
        path: re.sub(r"(?s)<!-- table: (\w+) -->.*?<!-- end -->", filled, path.read_text("utf-8"))
        for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
    }


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    if not (checking := sys.argv[1] == "--check"):
        copy_records(Path(sys.argv[1]))
    records = (each for each in store.load_all(PUBLISHED)[0] if each.dataset.name == "mooc")
    (board,) = boards_of((record, False) for record in records)
    ranking = rank(board, BUDGET)
    ranking = ranking.wider or ranking
    for path, text in renewed_pages(ranking).items():
        if checking and text != path.read_text("utf-8"):
            sys.exit(f"{path.name} is stale. Run scripts/publish.py leaderboard/results.")
        if not checking:
            path.write_text(text, "utf-8")
    if not checking:
        spec = figures(board, [ranking], ranking.budget)["trade-off"]
        (ROOT / "docs/trade-off.svg").write_bytes(saved_as(spec, ".svg", board.title))


if __name__ == "__main__":
    main()
