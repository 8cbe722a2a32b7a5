"""Publishes the records under a folder.

It takes those that a board's grid or a reproduction asks for, and submissions: the records of any
further defense that can join a board.

python scripts/publish.py FOLDER
"""

import json
import sys
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from renew_docs import renew

from veilbench.core.record import SCORING, Record
from veilbench.core.spec import RunSpec, ScoreSpec, Spec
from veilbench.io import store
from veilbench.leaderboard.boards import credits_of
from veilbench.leaderboard.papers.experiments import RecordIndex
from veilbench.leaderboard.papers.report import PAPERS
from veilbench.leaderboard.published import (
    BOARDS,
    REPRODUCTION,
    command_of,
    for_the_papers,
    published_records,
    reference_records,
    source_settings,
)
from veilbench.leaderboard.record_validation import board_problems, defense_problems, form_problems
from veilbench.leaderboard.search import grid_problems
from veilbench.report.terminal import dataset_title
from veilbench.runner import catalog
from veilbench.runner.grids import read_grids, specs_of
from veilbench.runner.resolve import loader_of, resolve

CHECKOUT = Path(__file__).resolve().parent.parent
DECIMAL_PLACES = 5


class GridDefenses:
    """The defenses that the boards' grid files name. Any other defense is a submission."""

    def __init__(self, specs: Iterable[RunSpec]) -> None:
        self._named = set()
        for spec in specs:
            run = resolve(spec)
            self._named.add((loader_of(spec).name, run.encoder.title, run.defense.name))
        self.datasets = {dataset for dataset, _, _ in self._named}

    def __contains__(self, record: Record) -> bool:
        return (record.dataset.name, record.encoder.name, record.defense.name) in self._named


def submission_problems(record: Record, references: Sequence[Record]) -> Iterator[str]:
    """Yields each reason why a record cannot be published as a submission."""
    if problems := list(form_problems(record)):
        yield from problems
        return
    yield from defense_problems(record)
    yield from board_problems(record, references)
    defense = record.defense
    if not (defense.made_outside or defense.name in catalog.defenses()):
        yield f"No file in defenses/ has the name {defense.name}."
    elif missing := sorted({"description", "paper"} - credits_of(defense).keys()):
        how = "--description and --paper" if defense.made_outside else "a docstring and a `paper`"
        yield f"It has no {' and no '.join(missing)}. Give it {how}, and run it again."


def name_problems(record: Record, published: Iterable[Record]) -> Iterator[str]:
    """Refuses the name of another external method, since only names tell those apart."""
    name, paper = record.defense.name, credits_of(record.defense).get("paper")
    for other in (each.defense for each in published):
        if other.name == name and other.made_outside and credits_of(other).get("paper") != paper:
            yield f"The name {name} is published with another paper. Choose another."
            return


def with_spec(record: Record, spec: Spec) -> Record:
    return record.model_copy(update={"spec": spec, "command": spec.command})


def without_local_paths(record: Record) -> Record:
    """Gives a submission a specification that anyone can run, with no path of its author's."""
    spec = record.spec
    if isinstance(spec, ScoreSpec):
        folder = f"{record.dataset.name}-export"
        return with_spec(record, replace(spec, folder=folder, dataset=None))
    assert isinstance(spec, RunSpec)
    local = source_settings(spec)
    settings = {key: value for key, value in spec.settings.items() if key not in local}
    return with_spec(record, replace(spec, defense=record.defense.name, settings=settings))


def latest_runs(records: Iterable[Record]) -> list[Record]:
    """Keeps each setting's last run, if it used the same code as its defense's last run."""
    newest_last = sorted(records, key=lambda each: each.created)

    def entry(record: Record) -> Hashable:
        return record.conditions, record.defense.name

    def code(record: Record) -> Hashable:
        return record.scoring, record.defense.version, record.defense.source_sha256

    latest_code = {entry(each): code(each) for each in newest_last}
    latest = {
        (entry(each), json.dumps(each.defense.settings, sort_keys=True), each.seed): each
        for each in newest_last
        if code(each) == latest_code[entry(each)]
    }
    return list(latest.values())


def write_compact(record: Record, folder: Path) -> None:
    """Writes a record on one line, with its scores rounded."""
    content = record.model_dump(mode="json", exclude_none=True)
    for part in ("utility", "leakage", "seconds"):
        text = json.dumps(content[part])
        content[part] = json.loads(text, parse_float=lambda x: round(float(x), DECIMAL_PLACES))
    text = json.dumps(content, separators=(",", ":")) + "\n"
    store.path_of(record, folder).write_text(text, "utf-8")


def fill_folder(
    folder: Path, wanted: Sequence[RunSpec], fresh: RecordIndex, submissions: Sequence[Record] = ()
) -> list[str]:
    """Leaves in a folder only the submissions and the newest record of each wanted run.

    Returns the commands of the wanted runs that have no record.
    """
    old = store.load_all(folder)[0]
    old_index = RecordIndex(old)
    already_there = {(each.key, each.created) for each in old}
    for record in submissions:
        if (record.key, record.created) not in already_there:
            write_compact(record, folder)
    kept, missing = {each.key for each in submissions}, []
    for spec in wanted:
        resolved, record = resolve(spec).spec, fresh.find(spec)
        if record and (record.key, record.created) not in already_there:
            write_compact(with_spec(record, resolved), folder)
        record = record or old_index.find(spec)
        if record:
            kept.add(record.key)
        else:
            missing.append(resolved.command)
            # A record with this command was made before a default changed. Keep it until replaced.
            kept |= {each.key for each in old if command_of(each) == resolved.command}
    for record in old:
        if record.key not in kept:
            store.path_of(record, folder).unlink()
    return missing


def check_same_data(records: Sequence[Record]) -> None:
    """Exits if records of today's scoring version are of two copies of one dataset."""
    datasets = (each.dataset for each in records if each.scoring == SCORING)
    copies = {(each.name, json.dumps(each.settings), each.sha256) for each in datasets}
    for (name, _), count in Counter(copy[:2] for copy in copies).items():
        if count > 1:
            sys.exit(f"These records and the published ones are of different copies of {name}.")


def without_partial_renewals(
    records: Sequence[Record], grids: Iterable[Sequence[RunSpec]]
) -> list[Record]:
    """Drops the records that would renew only part of a board of an earlier scoring version.

    A board shows one version, so that part would hide the rest.
    """
    fresh, old = RecordIndex(records), RecordIndex(store.load_all(BOARDS)[0])
    held_back = set()
    for specs in grids:
        staying = old.find_all(each for each in specs if not fresh.find(each))
        if any(each.scoring != SCORING for each in staying):
            held_back |= {each.key for each in fresh.find_all(specs)}
    return [each for each in records if each.key not in held_back]


def warn_of_weak_grids(records: Sequence[Record], grids: Iterable[Sequence[RunSpec]]) -> None:
    """Warns where these records complete a grid that does not show some defense at its best."""
    fresh = RecordIndex(records)
    for specs in grids:
        if len(found := fresh.find_all(specs)) == len(specs):
            for problem in grid_problems(found):
                print(f"Warning, {dataset_title(found[0])}: {problem} Use `bench search`.")


def checked_submissions(
    records: Sequence[Record], board_specs: Sequence[RunSpec], paper_specs: Sequence[RunSpec]
) -> list[Record]:
    """Returns the old and the new submissions, or exits if a new one is unfit."""
    old, in_grids = store.load_all(BOARDS)[0], GridDefenses(board_specs)
    paper_keys = {each.key for each in RecordIndex([*old, *records]).find_all(paper_specs)}

    def is_submission(record: Record) -> bool:
        if record in in_grids or record.key in paper_keys:
            return False
        return record.dataset.name in in_grids.datasets and record.protocol == "strict"

    asked_for = RecordIndex(records).find_all(board_specs)
    references = reference_records([*(each for each in old if each in in_grids), *asked_for])
    new = latest_runs(filter(is_submission, records))
    unfit = []
    for record in new:
        for problem in (*submission_problems(record, references), *name_problems(record, old)):
            unfit.append(f"{command_of(record)}\n  {problem}")
    if unfit:
        sys.exit("\n".join(["Nothing was published. Renew or remove these records:", *unfit]))
    return latest_runs([*filter(is_submission, old), *map(without_local_paths, new)])


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    if not BOARDS.resolve().is_relative_to(CHECKOUT):
        sys.exit(
            f"Nothing was published, because the records would go to the installed copy in "
            f"{BOARDS}. Run `pip install -e .` in {CHECKOUT}, and then this command again."
        )
    records, skipped = store.load_all(Path(sys.argv[1]))
    if skipped or any(record.status != "ok" for record in records):
        sys.exit("\n".join([*skipped, "Publish only whole, scored records."]))
    everything = [*records, *published_records()]
    check_same_data(everything)
    if any(record.scoring != SCORING for record in records):
        sys.exit(f"Publish only records of today's scoring version, {SCORING}.")

    grids = [specs_of(read_grids(path)) for path in sorted(BOARDS.glob("*.toml"))]
    board_specs = [spec for grid in grids for spec in grid]
    datasets = {record.dataset.name for record in everything}
    paper_specs = []
    for paper in PAPERS.values():
        for experiment in paper.experiments(lambda name: name in datasets):
            paper_specs += experiment.specs()
    for_boards = without_partial_renewals(records, grids)
    warn_of_weak_grids(for_boards, grids)
    # This includes the old records of the boards, since one that leaves a board may be a paper's.
    for_papers = for_the_papers(everything)
    submissions = checked_submissions(for_boards, board_specs, paper_specs)

    missing = fill_folder(BOARDS, board_specs, RecordIndex(for_boards), submissions)
    paper_keys = {each.key for each in for_papers}
    on_boards = RecordIndex(each for each in store.load_all(BOARDS)[0] if each.key in paper_keys)
    off_boards = [spec for spec in paper_specs if not on_boards.find(spec)]
    missing += fill_folder(REPRODUCTION, off_boards, RecordIndex(for_papers))
    renew()

    published = {each.key for each in published_records()} & {each.key for each in records}
    for record in records:
        if record.key not in published:
            reason = "as unasked for, replaced or only part of a board"
            print(f"Not published, {reason}: {command_of(record)}")
    print(f"Published: {len(published)} of {len(records)} records.")
    # Someone who only submits a defense is not responsible for what the grids lack.
    is_only_submitting = published and published <= {each.key for each in submissions}
    if missing and not is_only_submitting:
        sys.exit("\n".join(["These cells still lack a record:", *missing]))


if __name__ == "__main__":
    main()
