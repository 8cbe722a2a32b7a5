"""`bench reproduce`."""

from dataclasses import replace
from pathlib import Path

from veilbench.bench.errors import InputError
from veilbench.bench.files import check_output, write_atomically, writing
from veilbench.cli.console import notice, show
from veilbench.cli.sweep import Running, finish, list_cells, notice_failures, start
from veilbench.reproduction.experiments import is_present
from veilbench.reproduction.papers import paper_named
from veilbench.reproduction.report import Report


def reproduce_and_report(
    name: str, published: bool, folds: int | None, how: Running, output: Path, as_json: bool
) -> int:
    """The exit status. A claim that does not hold is a finding, and no failure."""
    paper = paper_named(name)
    if published and (folds is not None or how.dry_run):
        raise InputError("--published runs nothing, so it takes neither --folds nor --dry-run.")
    check_output(output / f"{name}.md", [])
    if published:
        _deliver(paper.published(), name, output, as_json)
        return 0
    experiments = paper.experiments(is_present)
    if folds is not None:
        experiments = [replace(each, folds=folds) for each in experiments]
    notice(f"Data: {'; '.join(each.title for each in experiments)}. See `bench data list`.")
    sweep = start([request for each in experiments for request in each.requests()], how)
    if how.dry_run:
        list_cells(sweep, as_json)
        return 0
    if sweep.waiting:
        notice(
            "This can take hours, and resumes if stopped. --published reads our records at once."
        )
    if stopped := finish(sweep, how):
        return stopped
    _deliver(paper.report(experiments, sweep.records), name, output, as_json)
    return notice_failures(sweep)


def _deliver(report: Report, name: str, output: Path, as_json: bool) -> None:
    if as_json:
        print(report.as_json())
    else:
        show(report.terminal())
    for file, content in report.files(name):
        with writing(output / file):
            write_atomically(output / file, content)
    notice(f"The report, with its tables and figures: {output / f'{name}.md'}")
