"""Lists every measure of a secret's leak. The gate and the conclusions use the worst of them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from veilbench.core.record import Estimate, Leakage, Linked, Record, SideChannel, WholePerson
from veilbench.core.record import SideChannelKind as Kind
from veilbench.core.spec import FileSpec
from veilbench.core.warnings import WarningKind
from veilbench.report.terminal import join_present

ROW, WHOLE_PERSON, MOST_EXPOSED, PART = "row", "whole_person", "most_exposed", "part"
ONE_ROW, TOGETHER = "from one row's features", "from all of a person's rows together"
# An audit attacks several side channels, so each needs a wider margin to count as a leak.
SIDE_CHANNEL_MARGIN = 1.5

Bound = Literal["high", "value", "low"]


class ChannelWording(NamedTuple):
    title: str
    # A phrase that follows "it leaks".
    how: str


SIDE_CHANNELS: dict[str, ChannelWording] = {
    Kind.TASK_COLUMNS: ChannelWording("the task columns", "through the task columns"),
    Kind.PERSON_ID: ChannelWording("the person id", "through the person id"),
    Kind.ROW_INDEX: ChannelWording("the saved row index", "through the saved row index"),
    Kind.OTHER_COLUMNS: ChannelWording("the other columns", "through the columns beside the text"),
    Kind.READINGS: ChannelWording("the raw readings", "through the raw readings"),
    Kind.FILE_NAMES: ChannelWording("the file names", "through the names of the audio files"),
    Kind.ROW_ORDER: ChannelWording("the order of the rows", "through the order of the rows"),
    Kind.ROW_COUNT: ChannelWording("rows per person", "through how many rows each person has"),
    Kind.UNLABELLED_ROWS: ChannelWording(
        "rows without a task label", "in the rows without a task label"
    ),
    Kind.RARE_CLASSES: ChannelWording("who has a rare value", "for whether it has a rare value"),
    Kind.WHICH_RARE_CLASS: ChannelWording("which rare value", "among its rare values"),
    Kind.SPELLING: ChannelWording("which spelling", "among the spellings of its values"),
    Kind.MISSING_SECRET: ChannelWording("who lacks a value", "for whether it has a value"),
    Kind.WHOLE_FILE: ChannelWording("the whole file", "from the whole file"),
}


@dataclass(frozen=True)
class Finding:
    """One measure of a leak, with its 95% interval."""

    value: float
    low: float
    high: float
    chance: float
    kind: str = ROW
    # A phrase that follows "it leaks". It is empty for the score of one row.
    how: str = ""
    # The figure that must be within a limit for the gate to pass.
    judged_by: Bound = "value"

    @classmethod
    def of(
        cls, estimate: Estimate, chance: float, kind: str, how: str, judged_by: Bound = "value"
    ) -> "Finding":
        return cls(estimate.value, estimate.low, estimate.high, chance, kind, how, judged_by)

    @property
    def is_side_channel(self) -> bool:
        return self.kind in SIDE_CHANNELS

    @property
    def is_clear(self) -> bool:
        """Whether the score is above chance by more than its sampling error."""
        margin = SIDE_CHANNEL_MARGIN if self.is_side_channel else 1
        return self.value - margin * (self.value - self.low) > self.chance

    @property
    def advantage(self) -> float:
        """The score on a scale where chance is 0 and a perfect attack is 1."""
        return (self.value - self.chance) / max(1 - self.chance, 1e-9)


def findings(record: Record, name: str) -> list[Finding]:
    """Returns every measure of a secret's leak, starting with that of one row.

    An AUC that is clearly below chance counts as 1 − AUC.
    """
    leak = record.leakage[name]
    found = [*_rows_and_people(leak), *_pooled_rows(leak), *_parts(leak), *_own_adversary(leak)]
    # The words count only where the text itself is shared. A defense releases vectors.
    if "words" in leak.baselines and record.defense.name == "none":
        how = "from the words themselves"
        found.append(Finding.of(leak.baselines["words"], leak.chance, "words", how, "high"))
    if link := naming_link(record, name):
        how = "to someone who holds the unprotected rows, and matches whole people"
        found.append(Finding.of(link, link.chance, "linked_person", how, "high"))
    found += _side_channels(leak)
    if leak.metric == "auc":
        return [_flipped_if_below_chance(each) for each in found]
    return found


def naming_link(record: Record, name: str) -> Linked | None:
    """Returns the linkage attack on whole people, if it names them in a user's own file."""
    is_own_file = isinstance(record.spec, FileSpec)
    if is_own_file and record.link and record.leakage[name].goal == "identity":
        return record.link.whole_person
    return None


def link_findings(record: Record) -> Iterator[Finding]:
    """Yields the scores of the linkage attack, on single rows and on whole people."""
    of_people = record.link.whole_person if record.link else None
    for link, kind, unit in ((record.link, ROW, "rows"), (of_people, WHOLE_PERSON, "people")):
        if link:
            how = f"the share of {unit} that are matched to their source among {link.candidates:,}"
            yield Finding.of(link, link.chance, kind, how, "high")


def _rows_and_people(score: Leakage | SideChannel) -> Iterator[Finding]:
    yield from _with_most_exposed(score, ROW, "")
    if score.whole_person:
        yield from _with_most_exposed(score.whole_person, WHOLE_PERSON, TOGETHER)


def _with_most_exposed(
    score: Leakage | SideChannel | WholePerson, kind: str, how: str
) -> Iterator[Finding]:
    """Yields a score, and then that of its most exposed class."""
    yield Finding.of(score, score.chance, kind, how, "high")
    exposed = score.most_exposed
    # With two classes, the most exposed class has the same score.
    if exposed and not math.isclose(exposed.value, score.value):
        where = join_present(", ", f"for the value {exposed.name}", how)
        yield Finding.of(exposed, score.chance, MOST_EXPOSED, where)


def _pooled_rows(leak: Leakage) -> Iterator[Finding]:
    """Yields the scores of several rows added up.

    Only people with that many rows are scored. They may be too few to rule a leak out, so these
    findings stop a file only when their whole interval is over the limit.
    """
    at_chance, exposed = leak.baselines["chance"].pooled, leak.most_exposed
    for rows in sorted(rows for rows in leak.pooled if rows > 1):
        how = f"once {rows} of a person's rows are pooled"
        chance = at_chance[rows].value if rows in at_chance else leak.chance
        yield Finding.of(leak.pooled[rows], chance, "pooled", how, "low")
        if exposed and rows in exposed.pooled:
            how = f"for the value {exposed.name}, {how}"
            yield Finding.of(exposed.pooled[rows], chance, "pooled", how, "low")


def _parts(leak: Leakage) -> Iterator[Finding]:
    at_chance = leak.baselines["chance"].parts
    for part, estimate in leak.parts.items():
        chance = at_chance[part].value if part in at_chance else 0
        yield Finding.of(estimate, chance, PART, f"in its {part}")


def _own_adversary(leak: Leakage) -> Iterator[Finding]:
    """Yields the score of the adversary that the defense was trained against."""
    if estimate := leak.own_adversary_estimate:
        yield Finding.of(estimate, leak.chance, "own_adversary", "to the defense's own adversary")


def _side_channels(leak: Leakage) -> Iterator[Finding]:
    for kind, channel in leak.side_channels.items():
        # Knowing which rows lack the secret does not reveal it. The gate has its own rule for that.
        if kind not in SIDE_CHANNELS or kind == Kind.MISSING_SECRET:
            continue
        for each in _rows_and_people(channel):
            judged_by = each.judged_by
            # The whole file holds each single channel, and its upper bound and its classes are
            # judged. A single channel is therefore judged by a lower figure.
            if kind != Kind.WHOLE_FILE:
                judged_by = "low" if each.kind == MOST_EXPOSED else "value"
            how = join_present(", ", SIDE_CHANNELS[kind].how, each.how)
            yield replace(each, kind=kind, how=how, judged_by=judged_by)


def _flipped_if_below_chance(found: Finding) -> Finding:
    if found.high >= found.chance:
        return found
    how = f"{found.how or ONE_ROW}, to an attacker who turns its guesses around"
    return replace(found, value=1 - found.value, low=1 - found.high, high=1 - found.low, how=how)


def worst(found: Iterable[Finding]) -> Finding | None:
    """Returns the largest of the findings that are clearly above chance."""
    clear = (each for each in found if each.is_clear)
    return max(clear, key=lambda each: each.advantage, default=None)


def unexamined(record: Record) -> list[str]:
    """Returns the warnings which mean that a leak may have gone unseen."""
    kinds = [WarningKind.PARTLY_READ, WarningKind.UNNAMED_PERSON]
    learned_task = any(each.low > each.chance for each in record.utility.values())
    learned_secret = any(worst(findings(record, name)) for name in record.leakage)
    # If any label can be learned, the labels were joined to the right rows.
    if not (learned_task or learned_secret):
        kinds.append(WarningKind.UNSURE_MATCH)
    return [each.text for each in record.coded_warnings if each.kind in kinds]


def few_people_tested(record: Record, name: str) -> bool:
    """Checks whether the secret is identity, and most people lack the second row to test it."""
    is_identity = record.leakage[name].goal == "identity"
    return is_identity and WarningKind.FEW_SCORED in record.warning_kinds


def leaks(record: Record, name: str) -> bool:
    """Checks whether any measure of a secret's leak is clearly above chance."""
    return worst(findings(record, name)) is not None
