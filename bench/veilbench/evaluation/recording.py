"""What a record needs for its run to be repeated.

From what was found on each split to the cell's record.

Signs that a score should not be taken at face value.
"""

import functools
import hashlib
import platform
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib import metadata
from typing import Any, NamedTuple

from veilbench.core.dataset import Dataset
from veilbench.core.record import (
    SCORING,
    DatasetInfo,
    DefenseInfo,
    EncoderInfo,
    Estimate,
    Leakage,
    Linked,
    Measured,
    Record,
    Utility,
)
from veilbench.core.shares import Share
from veilbench.core.target import Target
from veilbench.core.versions import AS_DEFINED, code_sha256, is_built_in, version_of
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.evaluation.baselines import Baselines
from veilbench.evaluation.ceilings import Ceiling, contradiction, withdraw_unsound
from veilbench.evaluation.external import ExternalVectors
from veilbench.evaluation.results import RunResult
from veilbench.evaluation.run import Run

LIBRARIES = ("veilbench", "torch", "numpy", "scipy", "scikit-learn", "transformers")


def blank_record(cell: Run, dataset: Dataset, data_sha256: str) -> Record:
    code = code_sha256(cell.plugins)
    plugins = [(plugin.name, plugin, plugin.outside_input()) for plugin in cell.plugins]
    identity = (
        code,
        data_sha256,
        # An edit may leave the rows as they were, and still change what the record says of them.
        (dataset.notes, dataset.warnings, dataset.dropped),
        [getattr(secret, "class_names", ()) for secret in dataset.secrets],
        plugins,
        cell.blend,
        cell.whole_file,
        cell.origin,
        cell.folds,
        cell.seed,
        cell.protocol,
    )
    record = Record(
        scoring=SCORING,
        status="ok",
        protocol=cell.protocol,
        command=cell.command,
        dataset=DatasetInfo(
            name=dataset.name,
            rows=len(dataset),
            people=dataset.people,
            simulated=dataset.simulated,
            sha256=data_sha256,
            inputs=dataset.inputs.kind,
            settings=dict(dataset.settings),
            context=dataset.context.name if dataset.context else None,
            dropped=dict(dataset.dropped),
        ),
        encoder=EncoderInfo(
            name=cell.encoder.title,
            settings=cell.encoder.model_dump(mode="json"),
            revision=cell.encoder.revision(),
        ),
        defense=_defense_facts(cell),
        attacks=[attacker.name for attacker in cell.attackers],
        folds=cell.folds,
        seed=cell.seed,
        utility={},
        leakage={},
        notes=list(dataset.notes),
        seconds={"defense": 0, "attacks": 0},
        key=hashlib.sha256(repr(identity).encode()).hexdigest()[:16],
        code_sha256=code,
        device="cpu",
        versions={"python": platform.python_version()} | {n: _version(n) for n in LIBRARIES},
        created=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    record.set_cautions([*dataset.warnings, *cell.warnings])
    return record


def _defense_facts(cell: Run) -> DefenseInfo:
    if isinstance(cell.defense, ExternalVectors):
        return cell.defense.facts()
    cls = type(cell.defense)
    # Whoever reads the record may not have a plug-in's file.
    about: dict[str, Any] = {} if is_built_in(cls) else cls.credits()
    return DefenseInfo(
        name=cell.defense.name,
        settings=cell.defense.model_dump(mode="json"),
        version=version_of(cls),
        source_sha256=vars(cls).get(AS_DEFINED) or None,
        guarantee=_guarantee(cell),
        **about,
    )


def _guarantee(cell: Run) -> str | None:
    if (proved := cell.defense.guarantee()) and cell.encoder.learns_undefended:
        return f"{proved} The rows that the encoder was trained on have none."
    return proved


@functools.cache
def _version(library: str) -> str:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return "unknown"


class SplitResult(NamedTuple):
    """What one split rule gave. With no outcome, the cell is the undefended baseline."""

    dataset: Dataset
    baselines: Baselines
    outcome: RunResult | None


def completed(blank: Record, parts: Sequence[SplitResult]) -> Record:
    """The first part has all the rows, and scores the tasks."""
    record, (dataset, baselines, _) = blank.model_copy(deep=True), parts[0]
    outcomes = [
        own or RunResult(found.named["undefended"], {}, found.attention, 0)
        for _, found, own in parts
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
    record.set_cautions([*record.cautions, *doubts, *score_warnings(record)])
    for part in parts[1:]:
        for secret in (each for each in part.dataset.secrets if each.scored):
            leak = record.leakage[secret.name]
            if not secret.split_rule.keeps_people_whole and leak.low > leak.chance:
                others = ", ".join(each.name for each in part.dataset.secrets if not each.scored)
                recognised = WarningKind.RECOGNISED(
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


def _utility(task: Target, outcome: RunResult, baselines: Baselines) -> Utility:
    own = {key: each.utility[task.name] for key, each in baselines.named.items() if each.utility}
    return Utility(
        goal=task.title,
        metric=task.metric,
        unseen=task.unseen,
        **dict(outcome.found.utility[task.name]),
        chance=own["chance"].value,
        baselines=own,
    )


def _leakage(secret: Target, outcome: RunResult, baselines: Baselines) -> Leakage:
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


# Of the undefended utility. With many rows, a mere change of scale can gain a little.
MOST_HONEST_UTILITY = 1.01


def score_warnings(record: Record) -> Iterator[RunWarning]:
    for name, leak in record.leakage.items():
        if leak.high < leak.chance:
            yield WarningKind.BELOW_CHANCE(
                f"The attack on {name} is clearly below chance. That is no sign of privacy: a "
                "wiser attacker would invert it, or the split is flawed."
            )
        if not leak.has_something_to_defend:
            cause = f"One undefended row does not clearly give {name} away"
            if leak.undefended.low > leak.chance:
                cause = f"The task's label gives {name} away about as much as the undefended data"
            yield WarningKind.NOTHING_TO_DEFEND(
                f"{cause}, so this run says little about how well a defense hides it."
            )
        if leak.outdone_by_own_adversary:
            yield WarningKind.OWN_ADVERSARY(
                f"The defense's own adversary beats the fresh attackers on {name}. The leak is at "
                f"least its score, {leak.own_adversary:.3f}."
            )
    for name, utility in record.utility.items():
        if record.defense.made_outside and beats_its_inputs(utility):
            yield WarningKind.LEAKED_LABELS(
                f"These vectors serve {name} clearly better than the undefended inputs do "
                f"({utility.value:.3f} against {utility.undefended.value:.3f}), so labels have "
                "probably leaked in. Fit each fold on its own fit.parquet alone."
            )
        if utility.high < utility.chance:
            yield WarningKind.BELOW_CHANCE(
                f"The score on {name} is clearly below chance; the split may be flawed."
            )
        elif utility.low <= utility.floor and not utility.unseen:
            floor = "chance" if utility.floor == utility.chance else "that of the context alone"
            yield WarningKind.NO_UTILITY(
                f"Utility on {name} cannot be told from {floor}: the release may be useless."
            )


def beats_its_inputs(utility: Utility) -> bool:
    """A share means nothing where the undefended inputs serve the task no better than chance."""
    apart = utility.low > utility.undefended.high
    return apart or (utility.kept is not None and Share.of([utility]).low > MOST_HONEST_UTILITY)
