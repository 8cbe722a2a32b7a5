"""The gate of --fail-above. A file passes only where it has been shown to be within the limit."""

import math
from collections.abc import Iterable, Iterator, Sequence

from veilbench.core.record import Exposure, GateFinding, Record, Result, SideChannelKind, Verdict
from veilbench.core.spec import FOLDS
from veilbench.report.findings import (
    ROW,
    SIDE_CHANNELS,
    WHOLE_PERSON,
    Finding,
    barely_scored,
    findings,
    unexamined,
)
from veilbench.report.limits import LINK, UNIQUE, Limits
from veilbench.report.terminal import metric_name

MOST_PEOPLE_ADVISED = 5_000_000
SEVERITY: dict[Result, int] = {"pass": 0, "inconclusive": 1, "fail": 2}
ASSESSMENTS: dict[Result, str] = {
    "pass": "Within the limit",
    "inconclusive": "Not shown to be within the limit",
    "fail": "Over the limit",
}


def judge(record: Record, limits: Limits) -> Verdict | None:
    """The verdict on one audit, or None where no limit was set."""
    if not limits:
        return None
    found = [*on_unique(record.exposure, limits), *on_scores(record, limits)]
    return verdict_of(found, record.not_examined)


def verdict_of(found: Sequence[GateFinding], not_examined: Sequence[str] = ()) -> Verdict:
    results: list[Result] = ["pass", *(each.result for each in found)]
    result = max(results, key=SEVERITY.__getitem__)
    return Verdict(result=result, findings=list(found), not_examined=list(not_examined))


def failure(kind: str, text: str, name: str = "") -> GateFinding:
    """A reason to fail that is not a measured score."""
    return GateFinding(result="fail", name=name, kind=kind, text=text)


def on_unique(exposure: Exposure | None, limits: Limits) -> Iterator[GateFinding]:
    """This is a count of the file's own people, so it has no interval."""
    if exposure is None or (limit := limits.named.get(UNIQUE)) is None:
        return
    share = exposure.singled_out
    result: Result = "fail" if share > limit else "pass"
    text = (
        f"{ASSESSMENTS[result]} of {limit:g}: unique is {share:.4g}, the share of people who can "
        "be picked out."
    )
    yield GateFinding(result=result, name=UNIQUE, kind=UNIQUE, text=text, limit=limit, value=share)


def on_scores(record: Record, limits: Limits) -> Iterator[GateFinding]:
    """Judges each secret, the link, and whether everything could be examined."""
    if record.status == "failed":
        yield failure("error", f"The audit failed, and has no scores. {record.error}")
        return
    if (limit := limits.named.get(LINK)) is not None:
        yield from _on_link(record, limit)
    for name in record.leakage:
        if (limit := limits.of_secret(name)) is not None:
            yield from _on_secret(record, name, limit)
    for text in unexamined(record) if limits else ():
        yield failure("unexamined", f"Not examined, so not within the limit: {text}")


def on_ceilings(record: Record, limits: Limits) -> Iterator[GateFinding]:
    """Where a proof was asked for, each secret that has a limit needs a ceiling within it."""
    for name, leak in record.leakage.items():
        if (limit := limits.of_secret(name)) is None:
            continue
        is_within = leak.ceiling is not None and leak.ceiling <= limit
        opening = "Proved" if is_within else "Not proved"
        has = "no ceiling" if leak.ceiling is None else f"a ceiling of {leak.ceiling:.3f}"
        yield GateFinding(
            result="pass" if is_within else "fail",
            name=name,
            kind="ceiling",
            text=f"{opening} to be within the limit of {limit:g}: {name} has {has}.",
            limit=limit,
            value=leak.ceiling,
        )


def _on_link(record: Record, limit: float) -> Iterator[GateFinding]:
    people = record.link and record.link.whole_person
    for link, kind, what in ((record.link, ROW, "rows"), (people, WHOLE_PERSON, "people")):
        if link:
            found = Finding(link.value, link.low, link.high, link.chance, kind, judged_by="high")
            score = (
                f"link is {link.value:.3f}, the share of {what} that are matched to their source "
                f"among {link.candidates:,}"
            )
            yield _judged(record, LINK, found, limit, score)


def _on_secret(record: Record, name: str, limit: float) -> Iterator[GateFinding]:
    """Gives the worst finding of each kind."""
    leak, by_kind = record.leakage[name], dict[str, list[GateFinding]]()
    for found in findings(record, name):
        score = f"{name} has {metric_name(leak.metric)} {found.value:.3f} {found.how}".rstrip()
        is_proved = found.kind == ROW and leak.ceiling is not None and leak.ceiling <= limit
        judged = _judged(record, name, found, limit, score, is_proved)
        by_kind.setdefault(found.kind, []).append(judged)
    yield from map(_gravest, by_kind.values())
    if barely_scored(record, name):
        text = f"Not within the limit: {name} could not be tested for most people."
        yield failure("unexamined", text, name)
    missing = leak.side_channels.get(kind := SideChannelKind.MISSING_SECRET)
    if missing and missing.low > max(limit, missing.chance):
        text = (
            f"{ASSESSMENTS['inconclusive']} of {limit:g}: the rows that lack {name} can be told "
            f"from the others (AUC {missing.value:.3f}), so the score of the others does not "
            "hold for them. Label some of them, or leave them out of the file."
        )
        ends = {"value": missing.value, "low": missing.low, "high": missing.high}
        yield GateFinding(
            result="inconclusive", name=name, kind=kind, text=text, limit=limit, **ends
        )


def _gravest(found: Iterable[GateFinding]) -> GateFinding:
    return max(found, key=lambda each: (SEVERITY[each.result], each.value or 0))


def _judged(
    record: Record, name: str, found: Finding, limit: float, score: str, is_proved: bool = False
) -> GateFinding:
    """A ceiling within the limit settles what the interval of one row leaves open."""
    result: Result = "pass"
    if found.low > limit or (found.kind == ROW and found.value > limit):
        result = "fail"
    elif getattr(found, found.judged_by) > limit and not is_proved:
        result = "inconclusive"
    text, more = f"{ASSESSMENTS[result]} of {limit:g}: {score}.", None
    if result != "pass" and found.chance > limit:
        text += f" Even guessing scores {found.chance:.3f}."
    if result == "inconclusive":
        more = _more_people(record.dataset.people, found, limit)
        about = "Over" if more == MOST_PEOPLE_ADVISED else "About"
        text += (
            f" Its interval runs from {found.low:.3f} to {found.high:.3f}. {about} {more:,} more "
            "people would settle it."
        )
        if record.folds < FOLDS:
            text += f" All {FOLDS} folds would need fewer."
    ends = {"value": found.value, "low": found.low, "high": found.high}
    return GateFinding(
        result=result, name=name, kind=found.kind, text=text, limit=limit, more_people=more, **ends
    )


def _more_people(people: int, found: Finding, limit: float) -> int:
    """Rounded up to two digits. An interval narrows with the square root of the people."""
    reach = found.high - found.value if found.value <= limit else found.value - found.low
    more = people * ((reach / max(abs(limit - found.value), 1e-9)) ** 2 - 1)
    step = 10 ** max(len(str(int(more))) - 2, 0)
    return int(min(max(math.ceil(more / step) * step, 1), MOST_PEOPLE_ADVISED))


def reasons(verdict: Verdict | None) -> list[str]:
    """Why a file did not pass, without the findings that only repeat a graver one."""
    groups: dict[tuple[str, ...], list[GateFinding]] = {}
    for each in verdict.reasons if verdict else ():
        if verdict and each.result == verdict.result:
            is_apart = each.kind in SIDE_CHANNELS and each.kind != SideChannelKind.WHOLE_FILE
            source = each.text if is_apart or each.value is None else ""
            groups.setdefault((each.audit, each.name, source), []).append(each)
    return [
        ". ".join(filter(None, (each.audit, each.text))) for each in map(_gravest, groups.values())
    ]
