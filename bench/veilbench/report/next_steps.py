"""Suggests what to do after an audit or a protect. Commands are printed from the record's spec."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from veilbench.core.formatting import all_of, quoted
from veilbench.core.record import ProtectRecord, Record, SideChannelKind
from veilbench.core.spec import ALL, AUTO, FileSpec
from veilbench.core.splits import MIN_ROWS
from veilbench.core.warnings import WarningKind
from veilbench.report.figure_notes import subject
from veilbench.report.figures import SECRET, KeyFigure, Status, figures
from veilbench.report.findings import findings
from veilbench.report.gate import UNIQUE, Limits
from veilbench.report.searches import MAX_EXPLAINED

ENCODER = "hf:sentence-transformers/all-MiniLM-L6-v2"
# The limits that are suggested: an AUC, the share left of a leak in another metric, and the share
# of people who can be singled out.
SUGGESTED_AUC, SUGGESTED_SHARE, SUGGESTED_UNIQUE = 0.6, 0.2, 0.01
UNDECIDED = "Do not share this yet. Resolve the points above, and run the command again."
TRY_A_PROOF = (
    "Optionally, try to prove the most that any attacker could score. That needs rows that the "
    "defense did not learn from, so this command sets 40% of the rows aside and writes only those:"
)
# A figure with one of these statuses is a reason not to share the file as it is.
TOO_HIGH = (Status.OVER, Status.FOUND)
REMEDIES: dict[str, str] = {
    SideChannelKind.ROW_ORDER: "Shuffle the rows.",
    SideChannelKind.ROW_INDEX: "Leave out the saved row index.",
    SideChannelKind.FILE_NAMES: "Give the audio files random names.",
    SideChannelKind.PERSON_ID: "Replace the person ids with random ones.",
    SideChannelKind.TASK_COLUMNS: "Leave out the task columns, or accept what they give away.",
    SideChannelKind.ROW_COUNT: "Share the same number of rows of each person.",
}


class Step(NamedTuple):
    text: str
    command: str = ""
    # Whether it only looks further, so that a summary can leave it out.
    is_optional: bool = False


def next_steps(record: Record) -> list[Step]:
    """Returns what to do after an audit or a protect, the most important first."""
    spec = record.spec if isinstance(record.spec, FileSpec) else FileSpec()
    # Rows that were passed in Python have no file, and the same options work there.
    spec = replace(spec, file=spec.file or "FILE", explain=False, risks=None)
    spec = replace(spec, output=None, save=None, overwrite=False)
    if isinstance(record, ProtectRecord):
        return _after_protect(record, spec)
    return _after_audit(record, spec)


def _unused(name: str, taken: str | None = None) -> str:
    """Numbers a file's name until it is that of no file, and is not `taken`."""
    path = Path(name)
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    paths = itertools.chain([path], numbered)
    return str(next(each for each in paths if not each.exists() and each != Path(taken or "")))


def _command(spec: FileSpec) -> str:
    """Prints a command whose report, if it has one, replaces no earlier report."""
    return replace(spec, report=spec.report and _unused(spec.report, spec.report)).command


def _protect_command(spec: FileSpec, ending: str = "protected") -> str:
    """Prints `bench protect` with an output file that does not exist yet."""
    stem = Path(spec.file or "").name.partition(".")[0].replace(":", "-") or "rows"
    return _command(replace(spec, action="protect", output=_unused(f"{stem}-{ending}.csv")))


def _after_audit(record: Record, spec: FileSpec) -> list[Step]:
    found = figures(record)
    too_high = [each for each in found if each.status in TOO_HIGH]
    leaking = [each for each in too_high if each.role == SECRET]
    singled_out = len(leaking) < len(too_high)
    steps = []
    if singled_out and (record.dataset.rows < MIN_ROWS or (spec.text and not leaking)):
        steps.append(Step("Do not share this as it is. Leave out or coarsen the known columns."))
    elif too_high and record.verdict and not record.verdict.reasons:
        steps.append(Step("Set a limit on the leak that has none, before you share the file."))
        steps.append(_protect_step(record, spec, leaking, singled_out)._replace(is_optional=True))
    elif too_high:
        step = _protect_step(record, spec, leaking, singled_out)
        steps.append(step._replace(text=f"Do not share this as it is. {step.text}"))
    elif record.verdict and record.verdict.reasons:
        steps.append(Step(UNDECIDED))
    elif record.verdict:
        removed = [*map(quoted, record.leakage)]
        removed += ["the unexamined columns"] if record.not_examined else []
        what = f"make a copy without {all_of(removed)} to share" if removed else "share the file"
        steps.append(Step(f"If you accept all of the above, {what}."))
    else:
        steps.append(Step("For a verdict, set a limit with --fail-above."))
    if WarningKind.FEW_SCORED in record.warning_kinds:
        steps.append(Step("Name what an outsider knows with --known, which needs no second row."))
    steps += _for_side_channels(found)
    can_explain = any(_leaks_from_features(record, name) for name in record.leakage)
    if can_explain and 1 < len(record.features) <= MAX_EXPLAINED and not record.columns:
        command = _command(replace(spec, explain=True))
        steps.append(Step("See which columns leak:", command, is_optional=True))
    has_labels = any(leak.goal != "words" for leak in record.leakage.values())
    if ALL not in spec.attacks and has_labels and not too_high:
        command = _command(replace(spec, attacks=[ALL]))
        steps.append(Step("Try every attacker:", command, is_optional=True))
    return steps


def _leaks_from_features(record: Record, name: str) -> bool:
    """Checks for a leak that --explain can trace. It ranks no side channel, and needs a label."""
    if record.leakage[name].goal == "words":
        return False
    return any(each.is_clear and not each.is_side_channel for each in findings(record, name))


def _for_side_channels(found: Sequence[KeyFigure]) -> list[Step]:
    """Returns the remedies for side channels that leak, which no defense of the features helps."""
    rated = (each for figure in found for each in figure.rated)
    leaking = {each.kind for each, status in rated if each.is_clear and status != Status.WITHIN}
    remedies = [text for kind, text in REMEDIES.items() if kind in leaking]
    return [Step(" ".join(remedies))] if remedies else []


def _protect_step(
    record: Record, spec: FileSpec, leaking: Sequence[KeyFigure], singled_out: bool
) -> Step:
    """Suggests `bench protect`, with a limit for each problem that has none yet."""
    given = Limits.of_spec(spec)
    added = {e.name: _suggested_limit(record, e.name) for e in leaking if e.limit is None}
    if singled_out and UNIQUE not in given.named:
        added[UNIQUE] = SUGGESTED_UNIQUE
    spec = replace(
        spec, named_limits={**spec.named_limits, **added}, defense=AUTO if leaking else "mondrian"
    )
    if spec.text and not record.encoder.name.startswith("hf:"):
        spec = replace(spec, encoder=ENCODER)
    # In an audit, only the order of the rows is warned of in this way.
    if WarningKind.DISCLOSED in record.warning_kinds:
        spec = replace(spec, order="shuffle")
    text = "This command looks for a defense"
    if not leaking:
        text = "This command writes the columns as ranges, in groups of ten"
        if not record.leakage:
            text += ". Add a --secret for each column that must not be told"
    if added:
        new = [
            f"{e.format(added[e.name])} for {subject(e)}"
            for e in figures(record)
            if e.name in added
        ]
        text += f". It suggests a limit of {all_of(new)}, which you may change"
    return Step(f"{text}:", _protect_command(spec))


def _suggested_limit(record: Record, name: str) -> float:
    leak = record.leakage[name]
    if leak.metric == "auc":
        return SUGGESTED_AUC
    above_chance = SUGGESTED_SHARE * max(leak.value - leak.chance, leak.chance)
    return min(round(leak.chance + above_chance, 3), 1)


def _after_protect(record: ProtectRecord, spec: FileSpec) -> list[Step]:
    limits = Limits.of_spec(spec)
    passed = not (record.verdict and record.verdict.reasons)
    written = record.exposure.written if record.exposure else None
    unique = written.unique_together / written.people if written else 0
    if spec.keep and unique > limits.named.get(UNIQUE, 0):
        return [_keep_nothing_step(record, spec)]
    remedies = _for_side_channels(figures(record))
    if remedies and not passed:
        return remedies
    if record.verdict and record.verdict.result == "inconclusive":
        return [Step(UNDECIDED)]
    if not passed and spec.defense != AUTO and limits:
        command = _protect_command(replace(spec, defense=AUTO, settings={}))
        return [
            Step("Share nothing yet. This command looks for a defense within the limit:", command)
        ]
    if not passed:
        return [Step("Share nothing yet. Leave out the columns that leak most, or add more rows.")]
    steps = [Step("If you accept all of the above, share the protected file."), *remedies]
    # A file of held-out rows is suggested if its ceilings would be nearer to chance than to 1.
    can_prove = [(leak.ceiling or 1) < (1 + leak.chance) / 2 for leak in record.leakage.values()]
    if record.fitted_rows and can_prove and all(can_prove):
        for tried in record.tried:
            if tried.chosen:
                spec = replace(spec, defense=tried.defense, settings=tried.values)
        command = _protect_command(
            replace(spec, prove=False, order=None, unseen_only=True), "proved"
        )
        steps.append(Step(TRY_A_PROOF, command))
    return steps


def _keep_nothing_step(record: Record, spec: FileSpec) -> Step:
    """Suggests the same command without --keep, where the kept columns single people out."""
    spec = replace(spec, keep=())
    if not spec.known:
        # There is then no column left to count people on.
        others = {name: limit for name, limit in spec.named_limits.items() if name != UNIQUE}
        spec = replace(spec, named_limits=others)
    # The columns that were kept must not become features instead.
    if record.features and not (spec.features or spec.text):
        if any("," in name or not name.isprintable() for name in record.features):
            return Step("Keep fewer columns, and name the others as --features by number.")
        spec = replace(spec, features=record.features)
    if spec.defense == AUTO and not Limits.of_spec(spec):
        spec = replace(spec, defense="mondrian")
    return Step("Keep fewer columns. This keeps none:", _protect_command(spec))
