"""All that is known of one secret's leak. The verdict and the gate go by the worst of it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from veilbench.core.record import Estimate, Leakage, Record, SideChannel, WholePerson
from veilbench.core.record import SideChannelKind as Kind
from veilbench.core.warnings import WarningKind

ROW, WHOLE_PERSON, MOST_EXPOSED = "row", "whole_person", "most_exposed"
TOGETHER = "from all of a person's rows together"
# An audit attacks several side channels, so each needs a wider margin to count as a leak.
SIDE_MARGIN = 1.5


class Wording(NamedTuple):
    title: str
    # Completes "it leaks".
    how: str


SIDE_CHANNELS: dict[str, Wording] = {
    Kind.TASK_COLUMNS: Wording("the task columns", "through the task columns"),
    Kind.PERSON_ID: Wording("the person id", "through the person id"),
    Kind.ROW_INDEX: Wording("the saved row index", "through the saved row index"),
    Kind.OTHER_COLUMNS: Wording("the other columns", "through the columns beside the text"),
    Kind.ROW_ORDER: Wording("the order of the rows", "through the order of the rows"),
    Kind.ROW_COUNT: Wording("rows per person", "through how many rows each person has"),
    Kind.UNLABELLED_ROWS: Wording("rows without a task label", "in the rows without a task label"),
    Kind.RARE_CLASSES: Wording("who has a rare value", "for whether it has a rare value"),
    Kind.WHICH_RARE_CLASS: Wording("which rare value", "among its rare values"),
    Kind.MISSING_SECRET: Wording("who lacks a value", "for whether it has a value"),
    Kind.WHOLE_FILE: Wording("the whole file", "from the whole file"),
}


@dataclass(frozen=True)
class Finding:
    """One measure of a leak."""

    value: float
    low: float
    high: float
    chance: float
    kind: str = ROW
    # Completes "it leaks". Empty for the score of one row.
    how: str = ""
    # The figure that must be within a limit for the gate to pass.
    judged_by: Literal["high", "value", "low"] = "value"

    @property
    def is_side_channel(self) -> bool:
        return self.kind in SIDE_CHANNELS

    @property
    def is_clear(self) -> bool:
        margin = SIDE_MARGIN if self.is_side_channel else 1
        return self.value - margin * (self.value - self.low) > self.chance

    @property
    def share(self) -> float:
        """Of the way from chance to a perfect score."""
        return (self.value - self.chance) / max(1 - self.chance, 1e-9)


def findings(record: Record, name: str) -> list[Finding]:
    """Every measure of a secret's leak. An AUC that is clearly below chance counts as 1 − AUC."""
    leak = record.leakage[name]
    every = [*_of_rows_and_people(leak), *_further(leak)]
    # A defense releases no words.
    if "words" in leak.baselines and record.defense.name == "none":
        words = _finding(leak.baselines["words"], leak.chance, "words", "from the words themselves")
        every.append(replace(words, judged_by="high"))
    for kind, channel in leak.side_channels.items():
        # That rows lack the secret does not give it away. The gate judges those rows apart.
        if kind not in SIDE_CHANNELS or kind == Kind.MISSING_SECRET:
            continue
        for each in _of_rows_and_people(channel):
            how = ", ".join(filter(None, (SIDE_CHANNELS[kind].how, each.how)))
            if kind != Kind.WHOLE_FILE:
                # The intervals and the classes of the whole file's score cover its parts.
                each = replace(each, judged_by="low" if each.kind == MOST_EXPOSED else "value")
            every.append(replace(each, kind=kind, how=how))
    return [_turned_around(each) if leak.metric == "auc" else each for each in every]


def _finding(estimate: Estimate, chance: float, kind: str, how: str = "") -> Finding:
    return Finding(estimate.value, estimate.low, estimate.high, chance, kind, how)


def _of_rows_and_people(score: Leakage | SideChannel) -> Iterator[Finding]:
    scores: list[tuple[Leakage | SideChannel | WholePerson | None, str, str]]
    scores = [(score, ROW, ""), (score.whole_person, WHOLE_PERSON, TOGETHER)]
    for own, kind, how in scores:
        if own is None:
            continue
        yield replace(_finding(own, own.chance, kind, how), judged_by="high")
        # With two classes it is the score itself.
        if (exposed := own.most_exposed) and not math.isclose(exposed.value, own.value):
            where = ", ".join(filter(None, (f"where it is {exposed.name}", how)))
            yield _finding(exposed, own.chance, MOST_EXPOSED, where)


def _further(leak: Leakage) -> Iterator[Finding]:
    """Pooled scores are of the people with many rows, who may be too few to rule a leak out."""
    blind, exposed = leak.baselines["chance"], leak.most_exposed
    for rows, pooled in sorted(each for each in leak.pooled.items() if each[0] > 1):
        how = f"once {rows} of a person's rows are pooled"
        chance = blind.pooled[rows].value if rows in blind.pooled else leak.chance
        yield replace(_finding(pooled, chance, "pooled", how), judged_by="low")
        if exposed and rows in exposed.pooled:
            how = f"where it is {exposed.name}, {how}"
            yield replace(_finding(exposed.pooled[rows], chance, "pooled", how), judged_by="low")
    for part, estimate in leak.parts.items():
        blindly = blind.parts.get(part)
        yield _finding(estimate, blindly.value if blindly else 0, "part", f"in its {part}")
    if (own := leak.own_adversary) is not None:
        margin = (leak.high - leak.low) / 2
        as_wide = Estimate(value=own, low=own - margin, high=own + margin)
        estimate = leak.own_adversary_estimate or as_wide
        yield _finding(estimate, leak.chance, "own_adversary", "to the defense's own adversary")


def _turned_around(found: Finding) -> Finding:
    if found.high >= found.chance:
        return found
    how = f"{found.how} to an attacker who turns its guesses around".lstrip()
    return replace(found, value=1 - found.value, low=1 - found.high, high=1 - found.low, how=how)


def worst(every: Iterable[Finding]) -> Finding | None:
    """The largest of those that are clearly above chance.

    The whole file repeats the other findings, so it leads only where it is clearly larger.
    """

    def size(each: Finding) -> float:
        return replace(each, value=each.low).share if each.kind == Kind.WHOLE_FILE else each.share

    return max((each for each in every if each.is_clear), key=size, default=None)


def unexamined(record: Record) -> list[str]:
    """Why a leak may have gone unseen. Labels that can be learned are on the right rows."""
    is_learned = any(each.low > each.chance for each in record.utility.values()) or any(
        worst(findings(record, name)) for name in record.leakage
    )
    kinds = [WarningKind.PARTLY_READ, WarningKind.UNNAMED_PERSON]
    if not is_learned:
        kinds.append(WarningKind.UNSURE_MATCH)
    return [each.text for each in record.coded_warnings if each.kind in kinds]


def barely_scored(record: Record, name: str) -> bool:
    return (
        record.leakage[name].goal == "identity" and WarningKind.FEW_SCORED in record.warning_kinds
    )
