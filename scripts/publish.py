"""Publish the records under a folder that a board's grid or a reproduction asks for.

python scripts/publish.py FOLDER
"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from renew_docs import renew

from veilbench.bench.records import store
from veilbench.bench.records.record import Record
from veilbench.grids import read_grids, requests
from veilbench.leaderboard.published import BOARDS, REPRODUCTION
from veilbench.planning import Request
from veilbench.reproduction.experiments import Evidence
from veilbench.reproduction.papers import PAPERS

PLACES = 5


def compact(record: Record) -> str:
    content = record.model_dump(mode="json", exclude_none=True)
    for part in ("utility", "leakage", "seconds"):
        text = json.dumps(content[part])
        content[part] = json.loads(text, parse_float=lambda each: round(float(each), PLACES))
    return json.dumps(content, separators=(",", ":")) + "\n"


def fill(folder: Path, wanted: Sequence[Request], fresh: Evidence) -> None:
    """Afterwards it holds the newest record of each wanted cell, and no other."""
    old = store.load_all(folder)[0]
    kept, earlier = set(), Evidence(old)
    for request in wanted:
        if record := fresh.find(request):
            record.command = request.cell().command
            store.path_of(record, folder).write_text(compact(record))
        if record := record or earlier.find(request):
            kept.add(record.key)
        else:
            print(f"Still lacking: {request.cell().command}")
    for record in old:
        if record.key not in kept:
            store.path_of(record, folder).unlink()


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    records, skipped = store.load_all(Path(sys.argv[1]))
    if skipped or any(record.status != "ok" for record in records):
        sys.exit("\n".join([*skipped, "Publish only whole, scored records."]))
    fresh = Evidence(records)
    grids = [grid for path in sorted(BOARDS.glob("*.toml")) for grid in read_grids(path)]
    fill(BOARDS, requests(grids), fresh)
    on_boards = store.load_all(BOARDS)[0]
    run = {each.dataset.name for each in (*records, *on_boards, *store.load_all(REPRODUCTION)[0])}
    experiments = [
        each for paper in PAPERS.values() for each in paper.experiments(run.__contains__)
    ]
    covered = Evidence(on_boards)
    fill(REPRODUCTION, [r for e in experiments for r in e.requests() if not covered.find(r)], fresh)
    renew()


if __name__ == "__main__":
    main()
