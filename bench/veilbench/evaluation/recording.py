"""Builds the record of a run, once, from its results and its baselines."""

import functools
import hashlib
import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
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
    warning_keys,
)
from veilbench.core.shares import Share, with_encoder_variance
from veilbench.core.target import Target
from veilbench.core.versions import AS_DEFINED, code_sha256, is_built_in, version_of
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.evaluation.baselines import Baselines
from veilbench.evaluation.ceilings import Ceiling, contradiction, is_unexamined, sound_ceiling
from veilbench.evaluation.cross_validation import RunResult
from veilbench.evaluation.measure import ReleaseScores
from veilbench.evaluation.run import Run

LIBRARIES = ("veilbench", "torch", "numpy", "scipy", "scikit-learn", "lightgbm", "transformers")
# As a share of the undefended utility. With many rows, a mere change of scale can gain a little.
MAX_PLAUSIBLE_UTILITY = 1.01


class SplitResult(NamedTuple):
    """What was found under one split rule. A run has several if its secrets need them."""

    dataset: Dataset
    baselines: Baselines
    result: RunResult


@dataclass(frozen=True)
class Recorder:
    """Makes the record of one run on one dataset."""

    run: Run
    dataset: Dataset
    data_sha256: str

    @functools.cached_property
    def code_sha256(self) -> str:
        return code_sha256(self.run.plugins)

    @functools.cached_property
    def key(self) -> str:
        """A hash of everything that can move a score. A sweep resumes by it.

        A new extra metric does not change it, so sweep into a new folder to get that metric.
        """
        run, dataset = self.run, self.dataset
        identity = (
            self.code_sha256,
            self.data_sha256,
            # An edit may leave the rows as they were, and still change what the record says.
            (dataset.notes, dataset.warnings, dataset.dropped),
            [getattr(secret, "class_names", ()) for secret in dataset.secrets],
            [(plugin.name, plugin, plugin.outside_input()) for plugin in run.plugins],
            run.lookup and run.lookup.info,
            (run.blend, run.whole_file, run.epsilon, run.no_ceiling),
            (run.folds, run.seed, run.protocol),
        )
        return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]

    def without_scores(self, error: str | None = None) -> Record:
        """Returns the record of a run that failed with `error`, or that had nothing to score."""
        return Record(
            **self._provenance(),
            **warning_keys([*self.dataset.warnings, *self.run.warnings]),
            status="ok" if error is None else "failed",
            error=error,
            defense=self._defense_info(),
            utility={},
            leakage={},
            notes=list(self.dataset.notes),
            seconds={"defense": 0, "attacks": 0},
            device="cpu",
        )

    def with_scores(self, parts: Sequence[SplitResult]) -> Record:
        """Returns the record of a finished run. The first part has all rows, and the tasks."""
        if self.run.encoder.learns_undefended:
            parts = [_with_encoder_variance(part) for part in parts]
        dataset, baselines, result = parts[0]
        utility = {
            task.name: _utility(task, result, baselines)
            for task in dataset.tasks
            if task.name in result.scores.utility
        }
        leakage = self._leakage(parts)
        if error := contradiction(leakage):
            return self.without_scores(error)
        warnings = [
            *self.dataset.warnings,
            *self.run.warnings,
            *dict.fromkeys(warning for part in parts for warning in part.result.warnings),
            *_leakage_warnings(leakage, self.run.is_audit),
            *_utility_warnings(utility, is_external=self.run.lookup is not None),
            *_recognition_warnings(leakage, parts[1:]),
        ]
        return Record(
            **self._provenance(),
            **warning_keys(warnings),
            status="ok",
            # Records store `depends_on_seed` under this older name.
            defense=self._defense_info(
                found=result.found_by_defense, depends_on_luck=result.depends_on_seed
            ),
            utility=utility,
            leakage=leakage,
            link=_linked(*result.scores.links) if result.scores.links else None,
            attention=result.attention,
            notes=[*self.dataset.notes, *_notes(parts)],
            seconds=_seconds([part.result for part in parts]),
            device=baselines.device,
        )

    def _leakage(self, parts: Sequence[SplitResult]) -> dict[str, Leakage]:
        unexamined, leakage = is_unexamined(self.run, self.dataset), {}
        for secret in parts[0].dataset.secrets:
            part = next(each for each in parts if secret.name in each.result.scores.leakage)
            leakage[secret.name] = _leakage(secret, part.result, part.baselines, unexamined)
        return leakage

    def _provenance(self) -> dict[str, Any]:
        """Returns the keys that say what was run, and how to repeat it."""
        run, dataset = self.run, self.dataset
        versions = {name: _version(name) for name in LIBRARIES}
        return {
            "scoring": SCORING,
            "protocol": run.protocol,
            "spec": run.spec,
            "command": run.spec.command,
            "dataset": DatasetInfo(
                name=dataset.name,
                rows=len(dataset),
                people=dataset.people,
                simulated=dataset.simulated,
                sha256=self.data_sha256,
                inputs=dataset.inputs.kind,
                settings=dict(dataset.settings),
                context=dataset.context.name if dataset.context else None,
                dropped=dict(dataset.dropped),
            ),
            "encoder": EncoderInfo(
                name=run.encoder.title,
                settings=run.encoder.model_dump(mode="json"),
                revision=run.encoder.revision(),
            ),
            "attacks": [attacker.name for attacker in run.attackers],
            "folds": run.folds,
            "seed": run.seed,
            "key": self.key,
            "code_sha256": self.code_sha256,
            "versions": {"python": platform.python_version(), **versions},
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
        }

    def _defense_info(self, **fit: Any) -> DefenseInfo:
        if self.run.lookup:
            return DefenseInfo(**(dict(self.run.lookup.info) | fit))
        defense = self.run.defense
        cls, guarantee = type(defense), defense.guarantee()
        if guarantee and self.run.encoder.learns_undefended:
            guarantee += " The rows that the encoder was trained on have none."
        # Whoever reads the record may not have a plug-in's file, so its credits are stored.
        credits: dict[str, Any] = {} if is_built_in(cls) else cls.credits()
        if cls.releases != "vectors" and not is_built_in(cls):
            credits["releases"] = cls.releases
        return DefenseInfo(
            name=defense.name,
            settings=defense.model_dump(mode="json"),
            version=version_of(cls),
            source_sha256=vars(cls).get(AS_DEFINED) or None,
            guarantee=guarantee,
            our_change=defense.our_change(),
            **credits,
            **fit,
        )


@functools.cache
def _version(library: str) -> str:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return "unknown"


def _with_encoder_variance(part: SplitResult) -> SplitResult:
    """Widens the intervals of the defended and the undefended scores."""
    dataset, baselines, result = part
    chance = baselines.named["chance"]

    def widened(scores: ReleaseScores) -> ReleaseScores:
        utility, leakage = (
            {name: with_encoder_variance(each, by_chance[name]) for name, each in own.items()}
            for own, by_chance in (
                (scores.utility, chance.utility),
                (scores.leakage, chance.leakage),
            )
        )
        return replace(scores, utility=utility, leakage=leakage)

    named = baselines.named | {"undefended": widened(baselines.named["undefended"])}
    return SplitResult(
        dataset, replace(baselines, named=named), replace(result, scores=widened(result.scores))
    )


def _utility(task: Target, result: RunResult, baselines: Baselines) -> Utility:
    own = {key: each.utility[task.name] for key, each in baselines.named.items() if each.utility}
    return Utility(
        goal=task.title,
        metric=task.metric,
        unseen=task.unseen,
        **dict(result.scores.utility[task.name]),
        chance=own["chance"].value,
        baselines=own,
    )


def _leakage(secret: Target, result: RunResult, baselines: Baselines, unexamined: bool) -> Leakage:
    name = secret.name
    own = {key: each.leakage[name] for key, each in baselines.named.items() if name in each.leakage}
    measured = result.scores.leakage[name]
    ceiling = sound_ceiling(result.scores.ceilings[name], measured, unexamined)
    keys: dict[str, Any] = dict(measured)
    keys["attack"], keys["by_attack"] = keys.pop("model"), keys.pop("by_model")
    if isinstance(ceiling, Ceiling):
        keys |= {"ceiling": ceiling.value, "proof": ceiling.proof}
    else:
        keys["no_ceiling"] = ceiling.value
    if (whole := measured.whole_person) and name in result.scores.hidden_in_bags and not unexamined:
        keys["whole_person"] = whole.model_copy(update={"ceiling": whole.chance})
    if adversary := result.own_adversaries.get(name):
        estimate = Estimate(value=adversary.value, low=adversary.low, high=adversary.high)
        keys |= {"own_adversary": adversary.value, "own_adversary_estimate": estimate}
    return Leakage(
        goal=secret.title,
        metric=secret.metric,
        unseen=secret.unseen,
        chance=own["chance"].value,
        label_only=own["label_only"].value,
        baselines=own,
        **keys,
    )


def _linked(rows: Measured, people: Measured | None = None) -> Linked:
    return Linked(
        value=rows.value,
        low=rows.low,
        high=rows.high,
        candidates=round(rows.also["candidates"]),
        validation=(rows.validation or rows).value,
        attack=rows.model,
        by_attack=rows.by_model,
        whole_person=_linked(people) if people else None,
    )


def _seconds(results: Sequence[RunResult]) -> dict[str, float]:
    spent = [{"defense": each.fitting_seconds, **each.scores.seconds} for each in results]
    seconds = {stage: sum(each[stage] for each in spent) for stage in spent[0]}
    return seconds | {"total": sum(seconds.values())}


def _notes(parts: Sequence[SplitResult]) -> Iterator[str]:
    dataset, baselines, result = parts[0]
    for task in dataset.tasks:
        if task.name not in result.scores.utility:
            yield f"The unseen task {task.name} is left out: too few rows differ in it."
    yield from baselines.notes
    for part in parts[1:]:
        for name in part.result.scores.leakage:
            yield (
                f"{name} needs another split than the rest, and is scored apart: "
                f"{len(part.dataset):,} rows of {part.dataset.people:,} people."
            )


def _leakage_warnings(leakage: Mapping[str, Leakage], is_audit: bool) -> Iterator[RunWarning]:
    for name, leak in leakage.items():
        if leak.high < leak.chance:
            yield WarningKind.BELOW_CHANCE(
                f"The attack on {name} is clearly below chance. That is no sign of privacy: a "
                "wiser attacker would invert it, or the split is flawed."
            )
        # An audit tests no defense, so rows that leak nothing are no cause for a warning.
        if not (leak.has_something_to_defend or is_audit):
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


def _utility_warnings(utility: Mapping[str, Utility], is_external: bool) -> Iterator[RunWarning]:
    for name, score in utility.items():
        if is_external and beats_its_inputs(score):
            yield WarningKind.LEAKED_LABELS(
                f"These vectors serve {name} clearly better than the undefended inputs do "
                f"({score.value:.3f} against {score.undefended.value:.3f}), so labels have "
                "probably leaked in. Fit each fold on its own fit.parquet alone."
            )
        if score.high < score.chance:
            yield WarningKind.BELOW_CHANCE(
                f"The score on {name} is clearly below chance; the split may be flawed."
            )
        elif score.low <= score.floor and not score.unseen:
            floor = "chance" if score.floor == score.chance else "that of the context alone"
            yield WarningKind.NO_UTILITY(
                f"Utility on {name} cannot be told from {floor}: the release may be useless."
            )


def beats_its_inputs(utility: Utility) -> bool:
    """Checks whether a release serves a task clearly better than the undefended inputs do."""
    if utility.low > utility.undefended.high:
        return True
    # The share means nothing where the undefended inputs serve the task no better than chance.
    return utility.kept is not None and Share.of([utility]).low > MAX_PLAUSIBLE_UTILITY


def _recognition_warnings(
    leakage: Mapping[str, Leakage], later_parts: Sequence[SplitResult]
) -> Iterator[RunWarning]:
    """Warns that recognising a person reveals the attributes that were scored on strangers."""
    for part in later_parts:
        others = ", ".join(each.name for each in part.dataset.secrets if not each.scored)
        for secret in part.dataset.secrets:
            leak = leakage[secret.name]
            is_identity = secret.scored and not secret.split_rule.keeps_people_whole
            if is_identity and leak.low > leak.chance:
                yield WarningKind.RECOGNISED(
                    f"{others} is scored on people whom the attacker has never met. Whoever "
                    f"recognises {secret.name} may learn it that way."
                )
