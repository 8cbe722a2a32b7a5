"""Decides the one figure and the one status that a report gives each secret.

The terminal, the page's table, its chart and the next steps all read these, so they cannot disagree
with each other. The status comes from the gate's own comparison, so it agrees with the verdict.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from veilbench.core.record import Leakage, ProtectRecord, Record, SideChannelKind
from veilbench.core.spec import FileSpec
from veilbench.core.warnings import WarningKind
from veilbench.report.exposure import MIN_REPORTED_LINK
from veilbench.report.findings import (
    ROW,
    Finding,
    few_people_tested,
    findings,
    link_findings,
    unexamined,
)
from veilbench.report.gate import LINK, UNIQUE, Limits, audits_of, compare, judge
from veilbench.report.proof import UNCOVERED_CHANNELS, is_proved
from veilbench.stats.ceilings import rounded_up

# The metric of the figures that are a share of the people or of the rows.
SHARE = "share"
SECRET, INVERSION = "secret", "inversion"
# With one of these warnings, a secret may leak although no attacker found it.
DOUBTS = (WarningKind.RECOGNISED, WarningKind.COPY, WarningKind.TELLING_SPELLING)


class Status(StrEnum):
    """How a figure stands. The first five are for a figure that has a limit."""

    OVER = "over limit"
    UNPROVED = "not proved"
    UNTESTED = "partly tested"
    UNDECIDED = "inconclusive"
    WITHIN = "within limit"
    FOUND = "leak found"
    DOUBTFUL = "may leak"
    NOT_FOUND = "no leak found"


BY_RESULT = {"fail": Status.OVER, "inconclusive": Status.UNDECIDED, "pass": Status.WITHIN}

# A finding, and the status that it would have alone.
Rated = tuple[Finding, Status]


@dataclass(frozen=True)
class KeyFigure:
    """One row of a report's table: a secret, `unique`, `link`, or the inversion of a model."""

    name: str
    role: str
    metric: str
    # Every finding that was weighed, starting with the one that is shown.
    rated: Sequence[Rated]
    status: Status
    limit: float | None
    # The same figure for the unprotected rows, if a defense was applied.
    before: float | None = None
    # The proved ceiling on the features of one row of this very file.
    ceiling: float | None = None
    # Whether that ceiling is within the limit, and covers the figure and all of a person's rows.
    is_proved: bool = False

    def format(self, value: float | None) -> str:
        """Formats a score, with enough digits to tell it from the limit and from zero."""
        if value is None:
            return "–"
        limit = self.limit or 0
        for digits in range(3, 9):
            if value == limit:
                is_distinct = round(value, digits) == value
            else:
                is_distinct = round(value, digits) not in (0, round(limit, digits))
            if is_distinct or value == 0:
                break
        return f"{value:z.{digits - 2}%}" if self.metric == SHARE else f"{value:z.{digits}f}"

    @property
    def found(self) -> Finding:
        return self.rated[0][0]

    @property
    def larger(self) -> Finding | None:
        """The largest estimate above the one shown that is clear, or is over the limit."""
        above = [each for each, _ in self.rated if each.value > self.found.value]
        limit = 1 if self.limit is None else self.limit
        notable = [each for each in above if each.is_clear or each.value > limit]
        return max(notable, key=lambda each: each.value, default=None)

    @property
    def basis(self) -> str:
        if self.is_proved:
            return f"proved ≤ {self.format(self.ceiling)}"
        return "counted" if self.found.kind == UNIQUE else "measured"


def limits_of(record: Record) -> Limits:
    return Limits.of_spec(record.spec) if isinstance(record.spec, FileSpec) else Limits()


def is_protected(record: Record) -> bool:
    """Checks whether a defense was applied, which is not so in an audit or if none was found."""
    return len(audits_of(record)) > 1


def figures(record: Record, inversion: Mapping[str, Any] | None = None) -> list[KeyFigure]:
    """Returns the figures of an audit or a protect. `inversion` is that of `audit_model`."""
    limits = limits_of(record)
    found = [_of_secret(record, name, limits.of_secret(name)) for name in record.leakage]
    found += _of_unique(record, limits.named.get(UNIQUE))
    limit = limits.named.get(LINK)
    if links := [*link_findings(record)]:
        link = _of_findings(LINK, SHARE, links, limit)
        if limit is not None or (link.found.is_clear and link.found.value >= MIN_REPORTED_LINK):
            found.append(link)
    if inversion:
        value, low, high, chance = (inversion[key] for key in ("value", "low", "high", "chance"))
        rebuilt = Finding(value, low, high, chance, judged_by="high")
        found.append(_of_findings(INVERSION, inversion["metric"], [rebuilt], None))
    return found


def rated_findings(audit: Record, name: str, limit: float | None) -> list[Rated]:
    ceiling = audit.leakage[name].ceiling
    return [(each, _status(each, limit, ceiling)) for each in findings(audit, name)]


def _status(found: Finding, limit: float | None, ceiling: float | None = None) -> Status:
    if limit is None:
        return Status.FOUND if found.is_clear else Status.NOT_FOUND
    return BY_RESULT[compare(found, limit, ceiling)]


def _is_unsettled(rated: Rated, limit: float | None) -> bool:
    found, status = rated
    return status == Status.WITHIN and limit is not None and found.value > limit


def _decided(
    name: str, role: str, metric: str, rated: list[Rated], limit: float | None
) -> KeyFigure:
    """Takes the finding with the worst status, and of several such the largest."""

    def rank(each: Rated) -> tuple[int, bool, float]:
        found, status = each
        # Of many noisy findings one is high by luck, so those count only where they are clear.
        counts = found.judged_by == "high" or found.is_clear or status == Status.UNDECIDED
        return -list(Status).index(status), counts and not _is_unsettled(each, limit), found.value

    ranked = sorted(rated, key=rank, reverse=True)
    return KeyFigure(name, role, metric, ranked, ranked[0][1], limit)


def _of_findings(
    role: str, metric: str, found: Sequence[Finding], limit: float | None
) -> KeyFigure:
    return _decided(role, role, metric, [(each, _status(each, limit)) for each in found], limit)


def _of_secret(record: Record, name: str, limit: float | None) -> KeyFigure:
    audits = [each for each in audits_of(record).values() if name in each.leakage]
    rated = [each for audit in audits for each in rated_findings(audit, name, limit)]
    figure = _decided(name, SECRET, record.leakage[name].metric, rated, limit)
    if limit is None:
        status = _status_without_a_limit(figure, audits)
    else:
        status = min([figure.status, *_objections(record, name)], key=list(Status).index)
    figure = replace(figure, status=status, before=_before(record, name))
    leak = _with_the_files_ceiling(record, name)
    if leak is None or leak.ceiling is None or not is_proved(leak):
        return figure
    ceiling = rounded_up(leak.ceiling)
    is_whole = not (leak.whole_person or leak.side_channels.keys() & UNCOVERED_CHANNELS)
    holds = limit is None or (status == Status.WITHIN and leak.ceiling <= limit)
    return replace(
        figure, ceiling=ceiling, is_proved=is_whole and holds and figure.found.value <= ceiling
    )


def _objections(record: Record, name: str) -> Iterator[Status]:
    """Yields a status for each reason to stop the file that is not a score of this secret."""
    verdict = judge(record, limits_of(record))
    for each in verdict.reasons if verdict else ():
        if each.kind == "unexamined" and each.name in ("", name):
            yield Status.UNTESTED
        elif each.name == name and each.kind == "ceiling":
            yield Status.UNPROVED
        elif each.name == name and each.kind == SideChannelKind.MISSING_SECRET:
            yield Status.UNDECIDED


def _status_without_a_limit(figure: KeyFigure, audits: Sequence[Record]) -> Status:
    """Keeps a secret from being called free of leaks where one could have gone unseen."""
    is_in_doubt = any(each.high < each.chance for each, _ in figure.rated) or any(
        unexamined(audit)
        or few_people_tested(audit, figure.name)
        or set(DOUBTS) & set(audit.warning_kinds)
        for audit in audits
    )
    return Status.DOUBTFUL if is_in_doubt and figure.status == Status.NOT_FOUND else figure.status


def _before(record: Record, name: str) -> float | None:
    """Returns the figure of the unprotected features, which the defense's trial also scored."""
    if not is_protected(record):
        return None
    leak = record.leakage[name]
    keys = "value", "low", "high", "most_exposed", "pooled", "whole_person", "parts"
    scores = {key: getattr(leak.undefended, key) for key in keys}
    leak = leak.model_copy(update=scores | {"own_adversary_estimate": None})
    undefended = record.model_copy(update={"leakage": {name: leak}, "link": None})
    rated = rated_findings(undefended, name, None)
    return _decided(name, SECRET, leak.metric, rated, None).found.value


def _with_the_files_ceiling(record: Record, name: str) -> Leakage | None:
    """Returns the leakage whose ceiling holds for the file. Fitted rows never have one."""
    if not isinstance(record, ProtectRecord):
        return record.leakage[name]
    if record.unseen_rows and not record.fitted_rows:
        return record.unseen_rows.leakage.get(name)
    return None


def _of_unique(record: Record, limit: float | None) -> Iterator[KeyFigure]:
    """Yields the share of people who can be singled out, if they were counted."""
    if (exposure := record.exposure) is None:
        return
    share = exposure.singled_out
    # A share that was linked back comes from an attack. Any other is an exact count.
    found = Finding(share, share, share, 0, ROW if exposure.linked else UNIQUE)
    before = exposure.unique_together / exposure.people if exposure.linked else None
    yield replace(_of_findings(UNIQUE, SHARE, [found], limit), before=before)
