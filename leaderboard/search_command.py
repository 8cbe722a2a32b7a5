"""Defines `bench search`, which runs the search of search.py and writes the grid that it found."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from veilbench.cli import options
from veilbench.core.errors import InputError
from veilbench.core.formatting import comma_list, count

if TYPE_CHECKING:
    from veilbench.core.progress import Stages
    from veilbench.core.record import Record
    from veilbench.core.spec import RunSpec
    from veilbench.runner.executors import SweepOptions

    from .search import CurveSearch, SearchTrial

TRIALS_HELP = "The settings that each defense gets. The published boards have 8, which is the most."


def search(
    defense: Annotated[
        list[str], Option(metavar="NAME[,NAME...]|all", help="The defenses to search.")
    ],
    dataset: options.Dataset = None,
    encoder: options.Encoder = None,
    attack: options.Attacks = None,
    settings: options.Settings = None,
    folds: Annotated[int, Option(metavar="N", help="Run the first N of the five folds.")] = 5,
    trials: Annotated[int, Option(metavar="N", min=1, max=8, help=TRIALS_HELP)] = 8,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    device: options.Device = "auto",
    results: options.Results = options.RESULTS,
    output: Annotated[
        Path | None, Option(metavar="FILE.toml", help="Write the settings as a grid for sweep.")
    ] = None,
) -> None:
    """Find settings that span each defense's range, on validation rows.

    Every run is saved at once, and is never computed again, so a stopped search resumes.

    \b
    Example:
      bench search --defense gan,hsic --dataset mooc --folds 3
    """
    from veilbench.cli.console import notice, progress, show
    from veilbench.cli.run import announced_default, suggest_board
    from veilbench.cli.sweep import resumable
    from veilbench.core.spec import ALL, RunSpec
    from veilbench.io.writing import write_file
    from veilbench.report.brief import listing
    from veilbench.runner import catalog
    from veilbench.runner.executors import SweepOptions
    from veilbench.runner.resolve import parse_settings

    given = comma_list(defense)
    names = [name for each in given for name in (catalog.defenses() if each == ALL else [each])]
    attacks, fixed = comma_list(attack) or [ALL], parse_settings(settings)
    board = RunSpec("none", attacks, dataset or announced_default(), encoder, fixed, folds)
    how = SweepOptions(device, jobs, scheduler)
    with resumable(results), progress() as stages:
        searches, records = _run_searches(board, names, trials, how, results, stages)
    show(listing(records))
    for each in searches:
        if (found := len(each.found)) < trials:
            errors = [record.error for record in each.records.values() if record.error]
            reason = f"A run failed: {errors[-1]}" if errors else "It offers no more."
            notice(f"{each.title} has {count(found, 'setting')} of {trials}. {reason}")
    if not any(each.found for each in searches):
        raise Exit(1)
    if output:
        write_file(output, grid_text(records).encode())
    suggest_board(records, results)


def _run_searches(
    board: "RunSpec",
    names: Sequence[str],
    trials: int,
    how: "SweepOptions",
    results: Path,
    stages: "Stages",
) -> tuple[list["CurveSearch"], list["Record"]]:
    """Returns the finished searches, and the records of the undefended data and of each setting."""
    from contextlib import nullcontext

    from veilbench.cli.console import notice
    from veilbench.core.defense import width_of
    from veilbench.datasets.loader import LoadOptions
    from veilbench.runner import catalog
    from veilbench.runner.evaluate import Plan, evaluate
    from veilbench.runner.resolve import resolve, resolve_and_load

    from .search import CurveSearch, curves_by_variant, run_searches

    names = [name for name in dict.fromkeys(names) if name != board.defense]
    defaults = [resolve(replace(board, defense=name)) for name in names]
    ((undefended, data),) = resolve_and_load([board], LoadOptions(how.device, stages))
    width = width_of([task for task in data.labelled.tasks if not task.unseen])
    searches = [
        CurveSearch(name, curves, trials, variant)
        for name in names
        for variant, curves in curves_by_variant(catalog.defense(name), width).items()
    ]

    def spec_of(trial: "SearchTrial") -> "RunSpec":
        own = {f"defense.{key}": value for key, value in trial.settings.items()}
        return replace(board, defense=trial.defense, settings={**board.settings, **own})

    def run_all(step: Sequence["SearchTrial"]) -> list["Record"]:
        """Returns the record of the undefended data, and then that of each trial."""
        runs = [undefended, *(resolve(spec_of(each)) for each in step)]
        plan = Plan([(run, data) for run in runs], results, notice, cached=True)
        done, total = sum(len(each.found) for each in searches), trials * len(searches)
        for at, _ in enumerate(evaluate(plan, nullcontext(workers)), done + len(plan.finished)):
            stages(f"Searching: {min(at, total)} of {total} runs done")(min(at / max(total, 1), 1))
        by_defense = {run.defense: plan.finished[at] for at, run in enumerate(plan.runs)}
        # Every setting is judged against the undefended data, so none can be found without it.
        if error := by_defense[undefended.defense].error:
            raise InputError(f"The search stopped, because the undefended run failed: {error}")
        return [by_defense[run.defense] for run in runs]

    # The workers stay for the whole search, so that they keep the folds and their baselines.
    with how.workers([undefended, *defaults]) as workers:
        run_searches(searches, lambda step: run_all(step)[1:])
        records = run_all([])
    return searches, records + [each.records[place] for each in searches for place in each.found]


def grid_text(records: Sequence["Record"]) -> str:
    """Returns the TOML file from which `bench sweep --grid` repeats these runs of one board."""

    def assignments(values: Mapping[str, Any]) -> list[str]:
        return [f"{key} = {json.dumps(value)}" for key, value in values.items() if value]

    specs = [record.spec for record in records if record.spec and record.spec.action == "run"]
    first = specs[0]
    shared = {"dataset": first.dataset, "encoder": first.encoder, "attack": first.attacks}
    lines = ["# `bench search` found these settings, and `bench sweep --grid` runs them."]
    lines += [*assignments(shared | {"folds": first.folds}), "grid = ["]
    for spec in specs:
        # A specification holds each setting as the text that `--set` takes.
        settings = ", ".join(assignments(spec.settings))
        lines.append(f"    {{ defense = {json.dumps(spec.defense)}, set = {{ {settings} }} }},")
    return "\n".join([*lines, "]", ""])
