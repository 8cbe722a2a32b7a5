"""Tracks: which scores of a record count as its utility, and which as its leaks.

| Track     | Utility          | Leaks                             | A leak share of 0%           |
|-----------|------------------|-----------------------------------|------------------------------|
| `task`    | The named tasks  | One row                           | What the task's label tells  |
| `general` | The unseen tasks | One row, and all a person's rows  | Chance, or the context alone |

Every leak is given as a `Leakage`, so that shares.py puts them all on its scale in the same way.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from veilbench.core.record import Leakage, Measured, Record, WholePerson

# The kinds of secret that belong to a person. The others, such as words, belong to one row.
PERSONAL_SECRETS = ("attribute", "identity")


class Leak(NamedTuple):
    """One way in which a secret can leak: from one row, or from all of a person's rows."""

    secret: str
    whole_person: bool = False

    def __str__(self) -> str:
        return f"{self.secret}, whole person" if self.whole_person else self.secret


@dataclass(frozen=True)
class Track:
    """The `task` track: the tasks that the defense was told about, and the leak of one row."""

    name: str = "task"
    # These words name its utility, and what a leak share of 0% stands for.
    utility: str = "utility"
    floor: str = "what the task's label gives"
    counts_pooled_rows: bool = False

    def tasks(self, record: Record) -> list[str]:
        """Returns the tasks whose utility kept is averaged."""
        return [name for name, task in record.utility.items() if not task.unseen]

    def leaks(self, record: Record) -> dict[Leak, Leakage]:
        """Returns the scores of which the largest share counts."""
        return {Leak(name): leak for name, leak in record.leakage.items()}

    def clear_leaks(self, record: Record) -> list[Leak]:
        """Returns the leaks that are judged, because the undefended data has them."""
        leaks = self.leaks(record)
        clear = [key for key, leak in leaks.items() if leak.has_something_to_defend]
        # What one row gives away, the whole person does too, even if too few people show it.
        return [key for key in leaks if key in clear or Leak(key.secret) in clear]

    def why_unfit(self, record: Record) -> str | None:
        """Returns the reason why a record cannot be judged on this track, if there is one."""
        return None


@dataclass(frozen=True)
class _GeneralTrack(Track):
    """Tasks that the defense was not told about, and the leaks of one row and of a whole person.

    The release need not serve the named task, so what that task's label tells excuses no leak.
    """

    name: str = "general"
    utility: str = "unseen-task utility"
    floor: str = "chance"
    # Pooled rows cover attackers that bags do not, such as one who knows rows of the same session.
    counts_pooled_rows: bool = True

    def tasks(self, record: Record) -> list[str]:
        unseen = [name for name, task in record.utility.items() if task.unseen]
        # No defense is told of the neighbours, even where they are the only task.
        return unseen or [
            name for name, task in record.utility.items() if task.goal == "neighbours"
        ]

    def leaks(self, record: Record) -> dict[Leak, Leakage]:
        leaks = {}
        for name, leak in record.leakage.items():
            row, whole = leak, whole_person_leak(leak)
            # If a bag is proved to tell nothing, then neither does one of its rows.
            if whole and whole.ceiling is not None and whole.ceiling <= whole.chance:
                row = leak.model_copy(update={"ceiling": leak.chance, "proof": None})
            leaks[Leak(name)] = _without_label_floor(row)
            if whole:
                leaks[Leak(name, whole_person=True)] = _without_label_floor(whole)
        return leaks

    def why_unfit(self, record: Record) -> str | None:
        leaks, has_bags = self.leaks(record), record.dataset.people < record.dataset.rows
        for name, leak in record.leakage.items():
            if has_bags and leak.goal in PERSONAL_SECRETS and Leak(name, True) not in leaks:
                return f"people have several rows, and {name} has no score for whole people"
        for key in self.clear_leaks(record):
            if leaks[key].undefended.value <= leaks[key].floor:
                return f"one row gives {key.secret} away, and too few people show what a bag does"
        return None


TASK, GENERAL = Track(), _GeneralTrack()
TRACKS = {track.name: track for track in (TASK, GENERAL)}


def whole_person_leak(leak: Leakage) -> Leakage | None:
    """Returns the attack on whole people, with the baselines of the same bags, if there is one."""
    whole = leak.whole_person
    baselines = {
        name: Measured(**_shared_keys(each.whole_person))
        for name, each in leak.baselines.items()
        if each.whole_person
    }
    if whole is None or "undefended" not in baselines:
        return None
    label = baselines.get("label_only")
    return Leakage(
        **_shared_keys(whole),
        goal=leak.goal,
        metric=leak.metric,
        chance=whole.chance,
        label_only=label.value if label else whole.chance,
        baselines=baselines,
        attack=whole.attack,
        by_attack=whole.by_attack,
        ceiling=whole.ceiling,
    )


def _shared_keys(whole: WholePerson) -> dict[str, Any]:
    return {key: getattr(whole, key) for key in ("value", "low", "high", "validation", "pairing")}


def _without_label_floor(leak: Leakage) -> Leakage:
    """Lowers a leak's floor to what an attacker gets with neither the release nor the labels."""
    baselines = {name: each for name, each in leak.baselines.items() if name != "label_only"}
    floor = baselines["context"].value if "context" in baselines else leak.chance
    return leak.model_copy(update={"baselines": baselines, "label_only": floor})
