"""The command `bench reproduce`. It imports its work late, so that `bench --help` starts fast."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from veilbench.cli import options
from veilbench.cli.console import notice, show
from veilbench.cli.sweep import running_sweep
from veilbench.core.errors import InputError, unknown
from veilbench.io.writing import check_output, write_file

FOLDS_HELP = "The number of folds. By default five on the real MOOC data and on blog, else one."


def reproduce(
    paper: Annotated[
        str, Argument(metavar="mooc|text", help="The paper: Yang et al., or Coavoux et al.")
    ],
    results: options.Results = options.RESULTS,
    output: Annotated[Path, Option(metavar="DIR", help="The folder for the report.")] = Path(
        "reproduction"
    ),
    published: Annotated[
        bool, Option("--published", help="Run nothing: judge the published records.")
    ] = False,
    folds: Annotated[int | None, Option(metavar="N", help=FOLDS_HELP)] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    device: options.Device = "auto",
    dry_run: options.DryRun = False,
    as_json: Annotated[bool, Option("--json", help="Print the verdicts as JSON.")] = False,
    verbose: options.Verbose = False,
) -> None:
    """Rerun a paper's experiments, and give a verdict on each of its claims."""
    from veilbench.runner import catalog
    from veilbench.runner.executors import SweepOptions

    from ..published import for_the_papers, published_records
    from .report import PAPERS, ReproductionReport

    def deliver(report: ReproductionReport) -> None:
        if as_json:
            print(report.as_json())
        else:
            show(report.terminal(verbose))
        for file, content in report.files(paper):
            write_file(output / file, content)
        notice(f"The evidence, tables and figures are in {output / f'{paper}.md'}")

    if paper not in PAPERS:
        raise unknown("paper", paper, PAPERS)
    chosen = PAPERS[paper]
    if published and (folds is not None or dry_run):
        raise InputError("--published runs nothing, so it takes neither --folds nor --dry-run.")
    check_output(output / f"{paper}.md", [])
    if published:
        return deliver(chosen.judged_by(for_the_papers(published_records())))
    experiments = chosen.experiments(lambda name: catalog.dataset(name).is_present())
    if folds is not None:
        experiments = [replace(each, folds=folds) for each in experiments]
    notice(f"Data: {'; '.join(each.title for each in experiments)}. See `bench data list`.")
    notice("This can take hours, and resumes if stopped. --published needs no run.")
    specs = [spec for each in experiments for spec in each.specs()]
    # A claim that does not hold is a result, so it does not change the exit code.
    with running_sweep(
        specs, results, SweepOptions(device, jobs, scheduler), dry_run, as_json, cached=False
    ) as records:
        deliver(ReproductionReport(chosen, experiments, records))
