"""Checks a record without running it. Each check yields a sentence for each problem that it finds.

These checks find a record that is incomplete, out of date or not comparable with a board. Only a
rerun shows whether its scores are true.
"""

from collections.abc import Iterator, Sequence

from veilbench.core.record import SCORING, Leakage, Measured, Record, Utility
from veilbench.core.spec import RunSpec, ScoreSpec
from veilbench.core.versions import is_built_in, source_sha256, version_of
from veilbench.runner import catalog

from .published import join_advice, nearest_reference

# The tolerance for equal scores. Published scores are rounded to five places.
ROUNDING = 1e-4


def form_problems(record: Record) -> Iterator[str]:
    """Checks that a record is whole: it is of a finished run, and has all that a board reads."""
    if record.status != "ok":
        yield f"It is of a run that failed: {record.error}"
        return
    if not record.leakage:
        yield "It scores no secret."
    yield from _spec_problems(record)
    if record.defense.made_outside and not vectors_sha256(record):
        yield "It lacks the hash of its vectors."
    for name, utility in record.utility.items():
        yield from _score_problems(name, utility, {"chance", "undefended"})
    for name, leak in record.leakage.items():
        yield from _score_problems(name, leak, {"chance", "undefended", "label_only"})
        if missing := leak.undefended.by_model.keys() - leak.by_attack.keys():
            yield f"{name} was not attacked by {', '.join(sorted(missing))}."
        if leak.own_adversary is not None and leak.own_adversary_estimate is None:
            yield f"{name} lacks the interval of the defense's own adversary."
        if record.defense.made_outside and leak.ceiling is not None:
            yield f"{name} has a ceiling, which vectors that were made outside cannot have."


def vectors_sha256(record: Record) -> str | None:
    """Returns the hash of the external vectors that a record scores, if it has one."""
    return getattr(record.defense, "vectors_sha256", None)


def _spec_problems(record: Record) -> Iterator[str]:
    spec = record.spec
    if isinstance(spec, RunSpec):
        texts = [spec.defense, spec.dataset or "", *spec.attacks, *spec.settings.values()]
    elif isinstance(spec, ScoreSpec):
        texts = list(spec.attacks)
    else:
        yield "Its spec is not one of `bench run` or `bench score`."
        return
    if not all(isinstance(each, str) for each in texts):
        yield "Its spec has a name or a setting that is not text."
    elif record.command != spec.command:
        yield f"Its command is not that of its spec, which is: {spec.command}"
    if isinstance(spec, ScoreSpec) != record.defense.made_outside:
        yield "Its spec and `made_outside` disagree on where its vectors were made."


def _score_problems(name: str, score: Utility | Leakage, baselines: set[str]) -> Iterator[str]:
    if missing := baselines - score.baselines.keys():
        yield f"{name} lacks the baseline {', '.join(sorted(missing))}."
    if score.undefended.pairing.keys() - score.pairing.keys():
        yield f"{name} lacks the pairing that its intervals need."
    parts: dict[str, Utility | Leakage | Measured] = {"score": score, **score.baselines}
    for key, part in parts.items():
        for rows, estimate in (("test", part), ("validation", part.validation)):
            if estimate is None:
                yield f"The {key} of {name} has no value on {rows} rows."
            elif not 0 <= estimate.low <= estimate.value + ROUNDING <= estimate.high + 2 * ROUNDING:
                yield f"The {key} of {name} is outside its interval on {rows} rows."


def version_problems(record: Record) -> Iterator[str]:
    """Checks that a record is current: today's scoring and today's defense made it."""
    if record.scoring != SCORING:
        yield f"It is of scoring version {record.scoring}, and today's is {SCORING}."
    yield from defense_problems(record)


def defense_problems(record: Record) -> Iterator[str]:
    """Checks a record against the installed defense of the same name, if there is one."""
    own = record.defense
    cls = catalog.defenses().get(own.name)
    if cls is None:
        return
    if own.made_outside or (own.source_sha256 and is_built_in(cls)):
        yield f"It takes the name of another defense, {own.name}."
    elif own.version != version_of(cls):
        yield f"It is of version {own.version} of {own.name}, and today's is {version_of(cls)}."
    elif not is_built_in(cls) and own.source_sha256 != source_sha256(cls):
        yield f"The file of {own.name} has changed since it was run."


def board_problems(record: Record, references: Sequence[Record]) -> Iterator[str]:
    """Checks that a record has the conditions and the baselines of a published board."""
    if advice := join_advice([record], references):
        yield str(advice)
        return
    reference = nearest_reference(record, references)
    if reference is None or reference.seed != record.seed:
        return
    board_scores = reference.utility | reference.leakage
    for name, score in (record.utility | record.leakage).items():
        for key, wanted in board_scores[name].baselines.items():
            # Another processor moves a baseline a little, but not out of its interval.
            own = score.baselines.get(key)
            if own is None or not wanted.low - ROUNDING <= own.value <= wanted.high + ROUNDING:
                yield f"Its {key} baseline of {name} is not the board's, {wanted.value:.3f}."
