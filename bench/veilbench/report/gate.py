"""The gate of --fail-above: its limits, and its verdict on a record.

A file passes only where it has been shown to be within the limits.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from statistics import fmean

from veilbench.core.errors import InputError, unknown
from veilbench.core.formatting import format_value
from veilbench.core.record import (
    Exposure,
    GateFinding,
    ProtectRecord,
    Record,
    Result,
    SideChannelKind,
    Verdict,
)
from veilbench.core.shares import MIN_USEFUL
from veilbench.core.spec import FOLDS, FileSpec
from veilbench.core.tracks import GENERAL
from veilbench.io.parsing import normalise_name, number
from veilbench.report.findings import (
    ROW,
    SIDE_CHANNELS,
    Finding,
    few_people_tested,
    findings,
    link_findings,
    unexamined,
)
from veilbench.report.terminal import join_present, metric_name

LINK, UNIQUE, EVERY_SECRET = "link", "unique", "*"
# The kind of a finding that says that a secret was not judged.
NO_LIMIT = "no_limit"
# What the limits on `link` and `unique` need.
_NEEDS = {
    LINK: "a defense other than none: unprotected rows are their own sources.",
    UNIQUE: "columns to count people on. Name what an outsider knows, with --known A,B.",
}


@dataclass(frozen=True)
class Limits:
    """The highest scores that the gate accepts."""

    every_secret: float | None = None
    # The keys are case-folded: names of secrets, `link` and `unique`. `every_secret` does not apply
    # to the last two.
    named: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for limit in (self.every_secret or 0, *self.named.values()):
            if not (isinstance(limit, Real) and 0 <= limit <= 1):
                raise InputError(
                    f"--fail-above takes a score from 0 to 1, such as an AUC, "
                    f"not {format_value(limit)}."
                )

    @classmethod
    def of(cls, given: float | Mapping[str, float] | None) -> "Limits":
        """Takes a limit on every secret, or limits by name, where "*" names every other secret."""
        if not isinstance(given, Mapping):
            return cls(given)
        named = {normalise_name(name): limit for name, limit in given.items()}
        return cls(named.pop(EVERY_SECRET, None), named)

    @classmethod
    def of_spec(cls, spec: FileSpec) -> "Limits":
        return cls(spec.fail_above, spec.named_limits)

    def __bool__(self) -> bool:
        """Whether any limit is set."""
        return self.every_secret is not None or bool(self.named)

    def check_names(self, secrets: Sequence[str], has_link: bool, has_groups: bool) -> None:
        """Refuses a limit on something that is not measured, since it would always pass."""
        valid = set(map(normalise_name, secrets))
        if has_link:
            valid.add(LINK)
        if has_groups:
            valid.add(UNIQUE)
        for name in self.named.keys() - valid:
            if name in _NEEDS:
                raise InputError(f"--fail-above {name}=VALUE needs {_NEEDS[name]}")
            raise unknown("name in --fail-above:", name, valid)
        if self.every_secret is not None and not secrets:
            raise InputError(
                "--fail-above VALUE is a limit on secrets, and none is scored. To limit the share "
                "of people who can be picked out, write it as unique=0.01."
            )

    @property
    def are_on_unique_alone(self) -> bool:
        return self.every_secret is None and self.named.keys() <= {UNIQUE}

    def of_secret(self, name: str) -> float | None:
        return self.named.get(normalise_name(name), self.every_secret)


def parse_limits(given: Sequence[str] | None) -> dict[str, float]:
    """Reads the values of --fail-above. Of two limits on one name, the later holds."""
    found = {}
    for each in given or ():
        name, _, value = each.rpartition("=")
        limit = number(value)
        if math.isnan(limit) or ("=" in each and not name.strip()):
            raise InputError(f"--fail-above takes VALUE or NAME=VALUE, from 0 to 1; not {each!r}.")
        found[normalise_name(name) or EVERY_SECRET] = limit
    return found


MAX_PEOPLE_ADVISED = 5_000_000
SEVERITY: dict[Result, int] = {"pass": 0, "inconclusive": 1, "fail": 2}
ASSESSMENTS: dict[Result, str] = {
    "pass": "Within the limit",
    "inconclusive": "Not shown to be within the limit",
    "fail": "Over the limit",
}


def audits_of(record: Record) -> dict[str, Record]:
    """Returns the audits in a record, by a title that says which rows each one attacked.

    The own scores of a protect are cross-validated: they are of other fits, on unseen rows.
    """
    if not (isinstance(record, ProtectRecord) and (record.fitted_rows or record.unseen_rows)):
        return {"": record}
    audits = {
        "New rows": record,
        "The rows as written": record.fitted_rows,
        "The rows kept out of the fit": record.unseen_rows,
    }
    return {place: audit for place, audit in audits.items() if audit}


def judge(record: Record, limits: Limits) -> Verdict | None:
    """Returns the verdict on every audit in a record, or None where no limit was set."""
    if not limits:
        return None
    found = [*on_unique(record.exposure, limits)]
    for place, audit in audits_of(record).items():
        found += [each.model_copy(update={"audit": place}) for each in on_scores(audit, limits)]
    if isinstance(record, ProtectRecord) and record.unseen_rows:
        found += on_ceilings(record.unseen_rows, limits)
    if _chose_a_useless_release(record):
        text = (
            f"The best release, by {record.defense.name}, keeps no measurable utility on the test "
            "rows."
        )
        found.append(failure("choice", text))
    return verdict_of(found, record.not_examined)


def _chose_a_useless_release(record: Record) -> bool:
    """Checks a choice for unseen tasks. Of many useless settings, one looks useful by luck."""
    names = GENERAL.tasks(record) if record.tried else ()
    if not names or record.defense.name == "none":
        return False
    tasks = [record.utility[name] for name in names]
    kept = [each.kept for each in tasks if each.kept is not None]
    return fmean(kept or [0]) < MIN_USEFUL or all(each.low <= each.floor for each in tasks)


def errors(record: Record) -> list[str]:
    """Says which audits of a record gave no scores. Such a file is stopped even with no gate."""
    failed = (each for each in audits_of(record).values() if each.status == "failed")
    return [f"The audit failed, and has no scores. {each.error}" for each in failed]


def verdict_of(found: Sequence[GateFinding], not_examined: Sequence[str] = ()) -> Verdict:
    """Returns a verdict with the worst result among the findings."""
    results: list[Result] = ["pass", *(each.result for each in found)]
    result = max(results, key=SEVERITY.__getitem__)
    return Verdict(result=result, findings=list(found), not_examined=list(not_examined))


def failure(kind: str, text: str, name: str = "") -> GateFinding:
    """Returns a reason to fail that is not a measured score."""
    return GateFinding(result="fail", name=name, kind=kind, text=text)


def on_unique(exposure: Exposure | None, limits: Limits) -> Iterator[GateFinding]:
    """Judges the share of people who can be singled out. It is a count, so it has no interval."""
    limit = limits.named.get(UNIQUE)
    if exposure is None or limit is None:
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
        elif limits:
            text = f"{name} has no limit, so the verdict does not cover it."
            yield GateFinding(result="pass", name=name, kind=NO_LIMIT, text=text)
    if limits:
        for text in unexamined(record):
            yield failure("unexamined", f"Not examined, so not within the limit: {text}")


def on_ceilings(record: Record, limits: Limits) -> Iterator[GateFinding]:
    """Judges a proof that was asked for: each secret with a limit needs a ceiling within it."""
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
    """Judges the linkage attack, on single rows and on whole people."""
    for found in link_findings(record):
        score = f"link is {found.value:.3f}, {found.how}"
        yield _judge_finding(record, LINK, found, limit, score)


def _on_secret(record: Record, name: str, limit: float) -> Iterator[GateFinding]:
    """Judges every measure of a secret's leak, and yields the worst of each kind."""
    leak = record.leakage[name]
    by_kind: dict[str, list[GateFinding]] = {}
    for found in findings(record, name):
        score = f"{name} has {metric_name(leak.metric)} {found.value:.3f} {found.how}".rstrip()
        judged = _judge_finding(record, name, found, limit, score, leak.ceiling)
        by_kind.setdefault(found.kind, []).append(judged)
    yield from map(_most_severe, by_kind.values())
    if few_people_tested(record, name):
        text = f"Not within the limit: {name} could not be tested for most people."
        yield failure("unexamined", text, name)
    missing = leak.side_channels.get(SideChannelKind.MISSING_SECRET)
    if missing and missing.low > max(limit, missing.chance):
        text = (
            f"{ASSESSMENTS['inconclusive']} of {limit:g}: the rows that lack {name} can be told "
            f"from the others (AUC {missing.value:.3f}), so the score of the others does not "
            "hold for them. Label some of them, or leave them out of the file."
        )
        yield GateFinding(
            result="inconclusive",
            name=name,
            kind=SideChannelKind.MISSING_SECRET,
            text=text,
            limit=limit,
            value=missing.value,
            low=missing.low,
            high=missing.high,
        )


def _most_severe(found: Iterable[GateFinding]) -> GateFinding:
    return max(found, key=lambda each: (SEVERITY[each.result], each.value or 0))


def compare(found: Finding, limit: float, ceiling: float | None = None) -> Result:
    """Compares one finding with its limit.

    For the score of one row, a `ceiling` within the limit replaces the interval's upper end.
    """
    if found.low > limit or (found.kind == ROW and found.value > limit):
        return "fail"
    is_proved = found.kind == ROW and ceiling is not None and ceiling <= limit
    return "inconclusive" if getattr(found, found.judged_by) > limit and not is_proved else "pass"


def _judge_finding(
    record: Record,
    name: str,
    found: Finding,
    limit: float,
    score: str,
    ceiling: float | None = None,
) -> GateFinding:
    """Returns the result of `compare` with its reason. `score` states the finding in words."""
    result = compare(found, limit, ceiling)
    text = f"{ASSESSMENTS[result]} of {limit:g}: {score}."
    if result != "pass" and found.chance > limit:
        text += f" Even guessing scores {found.chance:.3f}."
    more_people = None
    if result == "inconclusive":
        more_people = _more_people(record.dataset.people, found, limit)
        about = "Over" if more_people == MAX_PEOPLE_ADVISED else "About"
        text += (
            f" Its interval runs from {found.low:.3f} to {found.high:.3f}. {about} {more_people:,} "
            "more people would settle it."
        )
        if record.folds < FOLDS:
            text += f" All {FOLDS} folds would need fewer."
    return GateFinding(
        result=result,
        name=name,
        kind=found.kind,
        text=text,
        limit=limit,
        value=found.value,
        low=found.low,
        high=found.high,
        more_people=more_people,
    )


def _more_people(people: int, found: Finding, limit: float) -> int:
    """Estimates how many more people would narrow the interval until it excludes the limit.

    An interval narrows with the square root of the people. The count is rounded up to two digits.
    """
    margin = found.high - found.value if found.value <= limit else found.value - found.low
    more = people * ((margin / max(abs(limit - found.value), 1e-9)) ** 2 - 1)
    step = 10 ** max(len(str(int(more))) - 2, 0)
    return int(min(max(math.ceil(more / step) * step, 1), MAX_PEOPLE_ADVISED))


def reasons(verdict: Verdict | None) -> list[str]:
    """Says why a file did not pass, without the findings that only repeat a more severe one."""
    if verdict is None:
        return []
    groups: dict[tuple[str, ...], list[GateFinding]] = {}
    for each in verdict.reasons:
        if each.result != verdict.result:
            continue
        # A single side channel, or a failure without a score, has a remedy of its own.
        is_channel = each.kind in SIDE_CHANNELS and each.kind != SideChannelKind.WHOLE_FILE
        cause = each.text if is_channel or each.value is None else ""
        groups.setdefault((each.audit, each.name, cause), []).append(each)
    shown = []
    for group in groups.values():
        # The whole file repeats the features' findings, which say more exactly what leaks.
        specific = [each for each in group if each.kind != SideChannelKind.WHOLE_FILE]
        shown.append(_most_severe(specific or group))
    return [join_present(". ", each.audit, each.text) for each in shown]


def verdict_lines(verdict: Verdict | None) -> list[str]:
    """States the verdict on a saved release's file, and its reasons."""
    return [f"Verdict: {verdict.result}.", *reasons(verdict)] if verdict else []
