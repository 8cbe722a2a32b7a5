"""`--defense auto`: the most useful defense within the limits, by validation rows."""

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
from veilbench.core.parallel import cores
from veilbench.core.progress import Stages
from veilbench.core.record import Estimate, Record, Tried
from veilbench.core.shares import as_share
from veilbench.core.target import FOLDS
from veilbench.models.device import choose_device
from veilbench.release.audit import Audit, folds_for
from veilbench.report.limits import LINK, UNIQUE, Limits
from veilbench.runner.evaluate import MOST_DEFAULT_JOBS
from veilbench.runner.executors import Processes, ThisProcess
from veilbench.runner.resolve import Request
from veilbench.runner.scheduler import Runner

# Of the utility: what a proved defense may cost beside the best one.
ABOUT_AS_GOOD = 0.03
# A candidate's ceiling rests on 60% as many rows as the release's own will.
PROOF_ROWS_SHARE = 0.6
# Folds are added until this many validation people choose.
ENOUGH_VALIDATION_PEOPLE = 1000
# A table with more columns is taken for an embedding.
MOST_TABLE_WIDTH = 128


class Choice(NamedTuple):
    request: Request | None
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
    data: Dataset,
    audit: Audit,
    singled_out: Callable[[Request], float],
    stages: Stages,
    needs_proof: bool = False,
) -> Choice:
    """Tries the candidates, and takes the most useful one that is likely to pass the gate.

    `singled_out` fits a defense on the file, and gives what the limit on `unique` judges. With
    `needs_proof`, a candidate is judged by its ceilings too.
    """
    limits = Limits.of(audit.fail_above)
    requests = [audit.request(name, settings=own) for name, own in candidates(data)]
    records = _records(requests, data, audit, stages)
    if not (
        done := [pair for pair in zip(requests, records, strict=True) if pair[1].status == "ok"]
    ):
        raise InputError(f"No defense could be tried. {records[0].error}")
    # Where even the undefended rows serve no task, none can be asked to.
    needs_use = _is_useful(done[0][1])
    tries = sum(any(leak.ceiling for leak in r.leakage.values()) for _, r in done) or 1
    found = [
        (request, _judged(request, r, limits, tries, needs_use, needs_proof)) for request, r in done
    ]

    def eligible(pairs: Sequence[tuple[Request, Tried]]) -> Iterator[tuple[Request, Tried]]:
        for request, tried in pairs:
            if tried.within and tried.useful and UNIQUE in limits.named:
                if UNIQUE not in tried.scores:
                    stages(f"Looking for people who stand out under {tried.defense}")(0)
                    tried.scores[UNIQUE] = singled_out(request)
                tried.excess = max(tried.excess, tried.scores[UNIQUE] - limits.named[UNIQUE])
                tried.within = tried.scores[UNIQUE] <= limits.named[UNIQUE]
            if tried.within and tried.useful:
                yield request, tried

    # One that is only just within the limit would fail on the test rows half of the time.
    found.sort(
        key=lambda pair: (not pair[1].safely, -pair[1].kept * pair[1].safely, pair[1].excess)
    )
    chosen = None
    if best := next(eligible(found), None):
        rivals = [p for p in found if p[1].proved and p[1].kept >= best[1].kept - ABOUT_AS_GOOD]
        chosen, tried = next(eligible(rivals), best)
        tried.chosen = True

    def order(each: Tried) -> tuple[bool, bool, bool, float]:
        return (
            not each.chosen,
            not each.useful,
            not each.within,
            -each.kept if each.within else each.excess,
        )

    return Choice(chosen, sorted((tried for _, tried in found), key=order))


def _records(
    requests: Sequence[Request], data: Dataset, audit: Audit, stages: Stages
) -> list[Record]:
    folds = int(
        np.clip(-(-2 * FOLDS * ENOUGH_VALIDATION_PEOPLE // data.people), 1, folds_for(data))
    )
    cells = [replace(each, folds=min(folds, audit.folds or FOLDS)).cell() for each in requests]
    runner, progress = (
        Runner([(cell, data) for cell in cells]),
        stages(f"Trying {len(cells)} settings"),
    )
    jobs = min(cores(), MOST_DEFAULT_JOBS)
    workers = ThisProcess() if jobs == 1 else Processes(jobs, max(cores() // jobs, 1))
    progress(0)
    for done, _ in enumerate(runner.run(workers, choose_device(audit.device)), 1):
        progress(done / len(cells))
    return runner.records


def _is_useful(record: Record) -> bool:
    pairs = ((e.validation, e.baselines["chance"].validation) for e in record.utility.values())
    return any(own.low > chance.value for own, chance in pairs if own and chance)


def _judged(
    request: Request, record: Record, limits: Limits, tries: int, needs_use: bool, needs_proof: bool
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
        settings=format_settings(request.settings),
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
