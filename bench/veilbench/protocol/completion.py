"""From what was found on each split to the cell's record."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from veilbench.base.cautions import CautionKind
from veilbench.data.dataset import Dataset
from veilbench.goals.goal import Goal
from veilbench.protocol.baselines import Baselines
from veilbench.protocol.cautions import cautions
from veilbench.protocol.outcomes import Outcome
from veilbench.protocol.proving import Ceiling, contradiction, withdraw_unsound
from veilbench.records.record import Estimate, Leakage, Linked, Measured, Record, Utility


class Part(NamedTuple):
    """What one split rule gave. With no outcome, the cell is the undefended baseline."""

    dataset: Dataset
    baselines: Baselines
    outcome: Outcome | None


def completed(blank: Record, parts: Sequence[Part]) -> Record:
    """The first part has all the rows, and scores the tasks."""
    record, (dataset, baselines, _) = blank.model_copy(deep=True), parts[0]
    outcomes = [
        own or Outcome(found.named["undefended"], {}, found.attention, 0) for _, found, own in parts
    ]
    for task in dataset.tasks:
        if task.name in outcomes[0].found.utility:
            record.utility[task.name] = _utility(task, outcomes[0], baselines)
        else:
            record.notes.append(
                f"The unseen task {task.name} is left out: too few rows differ in it."
            )
    record.attention, record.device = outcomes[0].attention, baselines.device
    record.defense.found = outcomes[0].found_by_defense
    record.defense.depends_on_luck = outcomes[0].depends_on_luck
    record.notes += baselines.notes
    if links := outcomes[0].found.links:
        record.link = _linked(*links)
    for secret in dataset.secrets:
        at = next(at for at, each in enumerate(outcomes) if secret.name in each.found.leakage)
        leak = record.leakage[secret.name] = _leakage(secret, outcomes[at], parts[at].baselines)
        if at:
            record.notes.append(
                f"{secret.name} needs another split than the rest, and is scored apart: "
                f"{len(parts[at].dataset):,} rows of {parts[at].dataset.people:,} "
                "people."
            )
    withdraw_unsound(record)
    if error := contradiction(record):
        return blank.model_copy(update={"status": "failed", "error": error})
    doubts = dict.fromkeys(doubt for each in outcomes for doubt in each.doubts)
    record.set_cautions([*record.cautions, *doubts, *cautions(record)])
    for part in parts[1:]:
        for secret in (each for each in part.dataset.secrets if each.scored):
            leak = record.leakage[secret.name]
            if not secret.split_rule.keeps_people_whole and leak.low > leak.chance:
                others = ", ".join(each.name for each in part.dataset.secrets if not each.scored)
                recognised = CautionKind.RECOGNISED(
                    f"{others} is scored on people whom the attacker has never met. Whoever "
                    f"recognises {secret.name} may learn it that way."
                )
                record.set_cautions([*record.cautions, recognised])
    spent = [{"defense": each.fitting_seconds, **each.found.seconds} for each in outcomes]
    seconds = {stage: sum(each[stage] for each in spent) for stage in spent[0]}
    record.seconds = seconds | {"total": sum(seconds.values())}
    return record


def _linked(link: Measured, of_people: Measured | None = None) -> Linked:
    return Linked(
        value=link.value,
        low=link.low,
        high=link.high,
        candidates=round(link.also["candidates"]),
        validation=(link.validation or link).value,
        attack=link.model,
        by_attack=link.by_model,
        whole_person=of_people and _linked(of_people),
    )


def _utility(task: Goal, outcome: Outcome, baselines: Baselines) -> Utility:
    own = {key: each.utility[task.name] for key, each in baselines.named.items() if each.utility}
    return Utility(
        goal=task.title,
        metric=task.metric,
        unseen=task.unseen,
        **dict(outcome.found.utility[task.name]),
        chance=own["chance"].value,
        baselines=own,
    )


def _leakage(secret: Goal, outcome: Outcome, baselines: Baselines) -> Leakage:
    own = {
        key: found for key, e in baselines.named.items() if (found := e.leakage.get(secret.name))
    }
    measured = dict(outcome.found.leakage[secret.name])
    adversary = outcome.own_adversaries.get(secret.name)
    ceiling = outcome.found.ceilings[secret.name]
    proved: dict[str, Any] = {"no_ceiling": str(ceiling)}
    if isinstance(ceiling, Ceiling):
        proved = {"ceiling": ceiling.value, "proof": ceiling.proof}
    return Leakage(
        goal=secret.title,
        metric=secret.metric,
        unseen=secret.unseen,
        attack=measured.pop("model"),
        by_attack=measured.pop("by_model"),
        **measured,
        **proved,
        chance=own["chance"].value,
        label_only=own["label_only"].value,
        own_adversary=adversary.value if adversary else None,
        own_adversary_estimate=adversary
        and Estimate(value=adversary.value, low=adversary.low, high=adversary.high),
        baselines=own,
    )
