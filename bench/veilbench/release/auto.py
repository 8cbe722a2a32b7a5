"""`--defense auto`: the most useful defense within the limits, by validation rows."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from veilbench.core.dataset import Dataset
from veilbench.core.defense import along
from veilbench.core.errors import InputError
from veilbench.core.formatting import format_settings
from veilbench.core.inputs import table_values
from veilbench.core.record import Estimate, Record, Tried
from veilbench.core.shares import as_share
from veilbench.core.spec import FOLDS
from veilbench.evaluation.run import Run
from veilbench.release.audit import Auditor, default_folds
from veilbench.report.limits import LINK, UNIQUE, Limits
from veilbench.runner.evaluate import Plan, evaluate
from veilbench.runner.executors import SweepOptions

# Of the utility: what a proved defense may cost beside the best one.
ABOUT_AS_GOOD = 0.03
# A candidate's ceiling rests on 60% as many rows as the release's own will.
PROOF_ROWS_SHARE = 0.6
# Folds are added until this many validation people choose.
ENOUGH_VALIDATION_PEOPLE = 1000
# A table with more columns is taken for an embedding.
MOST_TABLE_WIDTH = 128


class Choice(NamedTuple):
    run: Run | None
    # The chosen one first, or else the nearest.
    tried: list[Tried]


def candidates(data: Dataset) -> Iterator[tuple[str, dict[str, Any]]]:
    """A few settings that span each defense which has what it needs in this data."""
    has_task, has_secret = bool(data.labelled.tasks), bool(data.labelled.secrets)
    width = table_values(data.inputs).shape[1]
    sizes = [each for each in (5, 20, 100, 500) if 2 * each <= 0.6 * data.people]
    grids: dict[str, Sequence[dict[str, Any]]] = {"none": [{}]}
    if has_task and has_secret:
        grids |= {
            "channel": along("leak", 0, 0.03, 0.06, 0.1, 0.2),
            "fare": [{}, {"gamma": 0.7, "leaves": 64}, {"gamma": 0.3, "leaves": 64}],
            "bottleneck": [{"strength": each, "levels": 8} for each in (0.06, 0.5)],
            "hsic": along("strength", 1, 10),
            "gan": along("alpha", 0.5),
            "adv-classifier": along("strength", 1),
        }
    if has_task:
        grids["prediction"] = along("bins", 2, 8)
    if has_secret:
        grids |= {"leace": [{}], "inlp": [{}]}
    if width <= MOST_TABLE_WIDTH:
        grids["mondrian"] = [{"k": each, "for_task": has_task} for each in sizes]
    if not (has_task and has_secret):
        grids["project"] = along("size", *(e for e in (1, 4, 16, 64) if e < width))
    if width > MOST_TABLE_WIDTH:
        grids["quantize"] = along("parts", 0, 16, 2)
    grids["laplace"] = along("epsilon", *(each * width for each in (1, 5)))
    return ((name, settings) for name, grid in grids.items() for settings in grid)


def choose(
    data: Dataset, auditor: Auditor, singled_out: Callable[[Run], float], needs_proof: bool = False
) -> Choice:
    """Tries the candidates, and takes the most useful one that is likely to pass the gate.

    `singled_out` fits a defense on the file, and gives what the limit on `unique` judges. With
    `needs_proof`, a candidate is judged by its ceilings too.
    """
    limits, options = auditor.limits, list(candidates(data))
    runs = [auditor.run_of(name, settings) for name, settings in options]
    records = _records(runs, data, auditor)
    working = [at for at, record in enumerate(records) if record.status == "ok"]
    if not working:
        raise InputError(f"No defense could be tried. {records[0].error}")
    # Where even the undefended rows serve no task, no defense can be asked to.
    needs_use = _is_useful(records[working[0]])
    tries = sum(any(e.ceiling for e in records[at].leakage.values()) for at in working) or 1
    tried = {
        at: _judged(options[at][1], records[at], limits, tries, needs_use, needs_proof)
        for at in working
    }

    def is_eligible(at: int) -> bool:
        """Checks the limit on `unique` only when a candidate is reached, since that needs a fit."""
        own = tried[at]
        if own.within and own.useful and UNIQUE in limits.named and UNIQUE not in own.scores:
            auditor.stages(f"Looking for people who stand out under {own.defense}")(0)
            share = singled_out(runs[at])
            excess = max(own.excess, share - limits.named[UNIQUE])
            found = {
                "scores": own.scores | {UNIQUE: share},
                "excess": excess,
                "within": excess <= 0,
            }
            own = tried[at] = own.model_copy(update=found)
        return own.within and own.useful

    def preference(at: int) -> tuple[bool, float, float]:
        # One that is only just within the limit would fail on the test rows half of the time.
        own = tried[at]
        return not own.safely, -own.kept if own.safely else 0, own.excess

    ranked = sorted(working, key=preference)
    chosen = next(filter(is_eligible, ranked), None)
    if chosen is not None:
        enough = tried[chosen].kept - ABOUT_AS_GOOD
        proved = [at for at in ranked if tried[at].proved and tried[at].kept >= enough]
        chosen = next(filter(is_eligible, proved), chosen)
        tried[chosen] = tried[chosen].model_copy(update={"chosen": True})
    listed = sorted((tried[at] for at in ranked), key=_display_order)
    return Choice(None if chosen is None else runs[chosen], listed)


def _display_order(each: Tried) -> tuple[bool, bool, bool, float]:
    figure = -each.kept if each.within else each.excess
    return not each.chosen, not each.useful, not each.within, figure


def _records(runs: Sequence[Run], data: Dataset, auditor: Auditor) -> list[Record]:
    """Evaluates the candidates on as few folds as give enough validation people."""
    needed = math.ceil(2 * FOLDS * ENOUGH_VALIDATION_PEOPLE / data.people)
    folds = min(needed, default_folds(data), auditor.spec.folds or FOLDS)
    # No row's risk is needed, and the undefended candidate can then share the others' baselines.
    runs = [replace(run, folds=folds, is_audit=False, whole_file=False) for run in runs]
    plan = Plan([(run, data) for run in runs])
    progress = auditor.stages(f"Trying {len(runs)} settings")
    progress(0)
    for done, _ in enumerate(evaluate(plan, SweepOptions(auditor.spec.device).workers(runs)), 1):
        progress(done / len(runs))
    return plan.records


def _is_useful(record: Record) -> bool:
    pairs = ((e.validation, e.baselines["chance"].validation) for e in record.utility.values())
    return any(own.low > chance.value for own, chance in pairs if own and chance)


def _judged(
    settings: dict[str, Any],
    record: Record,
    limits: Limits,
    tries: int,
    needs_use: bool,
    needs_proof: bool,
) -> Tried:
    """Judges single rows and whole people as the gate will. No score of a test row is read.

    A ceiling is raised, so that it holds for any pick.
    """
    scores, excess, cautious, proved = {}, [-1.0], [-1.0], list[bool]()
    for name, leak in record.leakage.items():
        row = leak.validation or Estimate(value=1, low=1, high=1)
        person = leak.whole_person.validation if leak.whole_person else None
        scores[name] = max(row.value, person.value if person else 0)
        if (limit := limits.of_secret(name)) is None:
            continue
        proved.append((leak.ceiling_among(tries) or 2) <= limit)
        excess.append(scores[name] - limit)
        # The gate needs the upper end of the test rows' interval to be within the limit.
        cautious += [0 if proved[-1] else row.high - limit, person.high - limit if person else -1]
        if needs_proof:
            margin = leak.proof.margin if leak.proof else 0
            excess.append((leak.ceiling or 2) - margin * (1 - PROOF_ROWS_SHARE**0.5) - limit)
    if LINK in limits.named:
        links = (record.link, record.link.whole_person) if record.link else ()
        found = [each.validation for each in links if each and each.validation is not None]
        scores[LINK] = max(found, default=1.0)
        excess.append(scores[LINK] - limits.named[LINK])
    return Tried(
        defense=record.defense.name,
        settings=format_settings(settings),
        values=settings,
        kept=float(
            np.clip(fmean(as_share([e], validation=True) for e in record.utility.values()), -1, 2)
        ),
        useful=_is_useful(record) or not needs_use,
        scores=scores,
        excess=max(excess),
        within=max(excess) <= 0,
        safely=max(*excess, *cautious) <= 0,
        proved=bool(proved) and all(proved),
    )
