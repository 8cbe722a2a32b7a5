"""Publish the records under a folder: those that a board's grid or a reproduction asks for, and
those of any further defense that can join a board.

python scripts/publish.py FOLDER
"""

import json
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from renew_docs import renew

from veilbench.core.record import SCORING, Record
from veilbench.io import store
from veilbench.leaderboard.entries import Grids, as_published, clashes, objections, standing
from veilbench.leaderboard.joining import standards
from veilbench.leaderboard.papers.catalog import PAPERS
from veilbench.leaderboard.papers.experiments import Evidence
from veilbench.leaderboard.published import BOARDS, REPRODUCTION, for_the_papers, published_records
from veilbench.runner.grids import read_grids, specs_of
from veilbench.runner.resolve import Request

PLACES = 5


def compact(record: Record) -> str:
    content = record.model_dump(mode="json", exclude_none=True)
    for part in ("utility", "leakage", "seconds"):
        text = json.dumps(content[part])
        content[part] = json.loads(text, parse_float=lambda each: round(float(each), PLACES))
    return json.dumps(content, separators=(",", ":")) + "\n"


def fill(
    folder: Path, wanted: Sequence[Request], fresh: Evidence, entries: Sequence[Record] = ()
) -> list[str]:
    """Leaves only the entries there, and each wanted cell's newest record. Gives those it lacks."""
    old = store.load_all(folder)[0]
    kept, lacking, earlier = {each.key for each in entries}, [], Evidence(old)
    there = {(each.key, each.created) for each in old}
    for record in (each for each in entries if (each.key, each.created) not in there):
        store.path_of(record, folder).write_text(compact(record), "utf-8")
    for request in wanted:
        if (record := fresh.find(request)) and (record.key, record.created) not in there:
            record.command = request.cell().command
            store.path_of(record, folder).write_text(compact(record))
        if record := record or earlier.find(request):
            kept.add(record.key)
        else:
            lacking.append(command := request.cell().command)
            # A default has changed since it was made. It stays until it is replaced.
            kept |= {each.key for each in old if each.command == command}
    for record in old:
        if record.key not in kept:
            store.path_of(record, folder).unlink()
    return lacking


def check_same_data(records: Sequence[Record]) -> None:
    """Records of an earlier scoring version are never ranked beside today's."""
    facts = (each.dataset for each in records if each.scoring == SCORING)
    copies = {(each.name, json.dumps(each.settings), each.sha256) for each in facts}
    for (name, _), count in Counter(copy[:2] for copy in copies).items():
        if count > 1:
            sys.exit(f"These records and the published ones are of different copies of {name}.")


def for_the_boards(records: Sequence[Record], boards: Iterable[Sequence[Request]]) -> list[Record]:
    """A board of an earlier scoring version is renewed whole. Part of it would hide the rest."""
    fresh, old, held_back = Evidence(records), Evidence(store.load_all(BOARDS)[0]), set()
    for wanted in boards:
        staying = (old.find(each) for each in wanted if not fresh.find(each))
        if any(each and each.scoring != SCORING for each in staying):
            held_back |= {each.key for each in map(fresh.find, wanted) if each}
    return [each for each in records if each.key not in held_back]


def submitted(
    records: Sequence[Record], wanted: Sequence[Request], papers: Sequence[Request]
) -> list[Record]:
    """The entries, old and new. It stops before anything is written if a new one is unfit."""
    old, grids = store.load_all(BOARDS)[0], Grids(wanted)
    everything = Evidence([*old, *records])
    for_papers = {each.key for each in map(everything.find, papers) if each}

    def is_entry(record: Record) -> bool:
        if grids.name_its_defense(record) or record.key in for_papers:
            return False
        return record.dataset.name in grids.datasets and record.protocol == "strict"

    asked_for = filter(None, map(Evidence(records).find, wanted))
    boards = standards([*filter(grids.name_its_defense, old), *asked_for])
    new = standing(filter(is_entry, records))
    reasons = ((each, (*objections(each, boards), *clashes(each, old))) for each in new)
    if unfit := [f"{each.command}\n  {why}" for each, whys in reasons for why in whys]:
        sys.exit("\n".join(["Nothing was published. Renew or remove these records:", *unfit]))
    return standing([*filter(is_entry, old), *map(as_published, new)])


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    records, skipped = store.load_all(Path(sys.argv[1]))
    if skipped or any(record.status != "ok" for record in records):
        sys.exit("\n".join([*skipped, "Publish only whole, scored records."]))
    everything = [*records, *published_records()]
    check_same_data(everything)
    if any(record.scoring != SCORING for record in records):
        sys.exit(f"Publish only records of today's scoring version, {SCORING}.")
    boards = [specs_of(read_grids(path)) for path in sorted(BOARDS.glob("*.toml"))]
    fresh, run = for_the_boards(records, boards), {record.dataset.name for record in everything}
    # A record that leaves a board may still be a paper's.
    usable = for_the_papers([*everything, *store.load_all(BOARDS)[0]])
    fresh_or_moved, keys = Evidence(usable), {each.key for each in usable}
    experiments = [e for paper in PAPERS.values() for e in paper.experiments(run.__contains__)]
    wanted = [request for board in boards for request in board]
    papers = [request for each in experiments for request in each.requests()]
    entries = submitted(fresh, wanted, papers)
    lacking = fill(BOARDS, wanted, Evidence(fresh), entries)
    on_boards = Evidence(each for each in store.load_all(BOARDS)[0] if each.key in keys)
    others = [each for each in papers if not on_boards.find(each)]
    lacking += fill(REPRODUCTION, others, fresh_or_moved)
    renew()
    published = {each.key for each in published_records()}
    for record in (each for each in records if each.key not in published):
        print(f"Not published, as unasked for, replaced or only part of a board: {record.command}")
    keys = published.intersection(each.key for each in records)
    print(f"Published: {len(keys)} of {len(records)} records.")
    # What the grids lack is no concern of someone who submits a defense.
    if lacking and not (keys and keys <= {each.key for each in entries}):
        sys.exit("\n".join(["These cells still lack a record:", *lacking]))


if __name__ == "__main__":
    main()
