"""What can be checked of a record without running it. Each check gives what is wrong, if any."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

from veilbench.core.errors import InputError
from veilbench.core.record import SCORING, Leakage, Measured, Record, Utility
from veilbench.core.versions import is_built_in, source_sha256, version_of
from veilbench.core.warnings import WarningKind
from veilbench.evaluation.recording import beats_its_inputs
from veilbench.runner import catalog
from veilbench.runner.commands import Command

from .joining import advice, nearest, told

# Published scores are rounded to five places.
ROUNDING = 1e-4


def flaws(record: Record) -> Iterator[str]:
    """Of its form: signs that it failed, or was cut or edited."""
    if record.status != "ok":
        yield f"It is of a run that failed: {record.error}"
        return
    if not record.leakage:
        yield "It scores no secret."
    try:
        is_scored = Command.parse(record.command).start[1] == "score"
        if is_scored != record.defense.made_outside:
            yield "Its command and `made_outside` disagree on where its vectors were made."
    except InputError as error:
        yield str(error)
    if record.defense.made_outside and not getattr(record.defense, "vectors_sha256", None):
        yield "It lacks the hash of its vectors."
    for name, score in (record.utility | record.leakage).items():
        needed = {"chance", "undefended", *["label_only"] * (name in record.leakage)}
        if lacking := needed - score.baselines.keys():
            yield f"{name} lacks the baseline {', '.join(sorted(lacking))}."
            continue
        copies = ((getattr(score, key), score.baselines[key]) for key in needed - {"undefended"})
        if not all(_close(copy, baseline.value) for copy, baseline in copies):
            yield f"{name} gives two values for one baseline."
        for key, each in {"score": score, **score.baselines}.items():
            yield from (f"The {key} of {name} {flaw}." for flaw in _of_score(each, record.folds))
        if record.scoring > 1 and score.undefended.pairing.keys() - score.pairing.keys():
            yield f"{name} lacks the pairing that its intervals need."
        is_said = WarningKind.LEAKED_LABELS in record.warning_kinds
        if (
            isinstance(score, Utility)
            and record.defense.made_outside
            and not is_said
            and beats_its_inputs(score)
        ):
            yield f"It does not say that it serves {name} better than the undefended inputs."
        if isinstance(score, Leakage):
            if unmet := set(score.undefended.by_model) - {*score.by_attack}:
                yield f"{name} was not attacked by {', '.join(sorted(unmet))}."
            if record.defense.made_outside and score.ceiling is not None:
                yield f"{name} has a ceiling, which vectors that were made outside cannot have."


def _of_score(score: Measured | Leakage | Utility, folds: int) -> Iterator[str]:
    for part, own in (("test", score), ("validation", score.validation)):
        by_fold = score.pairing[part].by_fold if part in score.pairing else []
        if own is None:
            yield f"has no value on {part} rows"
        elif not 0 <= own.low <= own.value + ROUNDING <= own.high + 2 * ROUNDING:
            yield f"is outside its interval on {part} rows"
        elif by_fold and (len(by_fold) != folds or not _close(fmean(by_fold), own.value)):
            yield f"is not the mean of its folds on {part} rows"


def _close(first: float, second: float) -> bool:
    return math.isclose(first, second, abs_tol=ROUNDING)


def staleness(record: Record) -> Iterator[str]:
    if record.scoring != SCORING:
        yield f"It is of scoring version {record.scoring}, and today's is {SCORING}."
    yield from changes_to_defense(record)


def changes_to_defense(record: Record) -> Iterator[str]:
    own = record.defense
    if (cls := catalog.defenses().get(own.name)) is None:
        return
    if own.made_outside or (own.source_sha256 and is_built_in(cls)):
        yield f"It takes the name of another defense, {own.name}."
    elif own.version != version_of(cls):
        yield f"It is of version {own.version} of {own.name}, and today's is {version_of(cls)}."
    elif not is_built_in(cls) and own.source_sha256 != source_sha256(cls):
        yield f"The file of {own.name} has changed since it was run."


def mismatches(record: Record, boards: Sequence[Record]) -> Iterator[str]:
    """`boards` has a record of each published board."""
    if apart := advice([record], boards):
        yield told(apart)
    elif (board := nearest(record, boards)) and board.seed == record.seed:
        theirs = board.utility | board.leakage
        for name, score in (record.utility | record.leakage).items():
            for key, wanted in theirs[name].baselines.items():
                # Another processor moves a baseline a little, and never as far as other rows do.
                own, low, high = score.baselines.get(key), wanted.low, wanted.high
                if own is None or not low - ROUNDING <= own.value <= high + ROUNDING:
                    yield f"Its {key} baseline of {name} is not the board's, {wanted.value:.3f}."
