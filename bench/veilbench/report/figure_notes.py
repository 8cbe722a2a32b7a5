"""Explains the figures of a report's table in sentences, for a reader who knows no statistics."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from veilbench.core.formatting import all_of, quoted
from veilbench.core.record import ProtectRecord, Record, SideChannelKind
from veilbench.core.spec import ALL, FOLDS
from veilbench.report.figures import INVERSION, SECRET, SHARE, KeyFigure, Status, is_protected
from veilbench.report.findings import MOST_EXPOSED, ONE_ROW, ROW
from veilbench.report.gate import LINK, MAX_PEOPLE_ADVISED, UNIQUE
from veilbench.report.proof import NOT_PROVED, advice_on_ceilings, is_proved
from veilbench.report.terminal import metric_name
from veilbench.stats.ceilings import rounded_up

TITLES = {UNIQUE: "people picked out", LINK: "linked to source", INVERSION: "inputs rebuilt"}
# The same, as they stand in a sentence.
SUBJECTS = {
    UNIQUE: "picking people out",
    LINK: "linking rows to their source",
    INVERSION: "rebuilding the model's inputs",
}
# Each takes a figure's `name`, `score` and `value`.
MEANINGS = {
    "auc": (
        "An AUC of {score} means that, of two people who differ in {name}, an attacker tells which "
        "is which {value:.0%} of the time. Guessing gets 50%."
    ),
    "map@5": (
        "MAP@5 scores an attacker's five guesses of whose row it is. It is 1 if the first guess is "
        "always right, and a later right guess counts for less."
    ),
    "word-f1": (
        "A word F1 of {score} means that the words which an attacker recovers from a row overlap "
        "by {value:.0%} with the content words of its text."
    ),
    "token-f1": "Token F1 is the overlap of the tokens that an attacker recovers with the input's.",
    "r2": "R² is the share of the inputs' variance that an attacker rebuilds from the vectors.",
}
# These are shares of the way from chance to a perfect score: a leak that is worth a sentence, and
# an interval that rules out little.
CLEAR_LEAK, WIDE_INTERVAL = 0.25, 0.2


def title(figure: KeyFigure) -> str:
    return TITLES.get(figure.role, figure.name)


def subject(figure: KeyFigure) -> str:
    return SUBJECTS.get(figure.role, quoted(figure.name))


def label(figure: KeyFigure) -> str:
    """Returns the title with the metric, which a share does not need."""
    metric = "" if figure.metric == SHARE else f" ({metric_name(figure.metric)})"
    return title(figure) + metric


def meanings(figures: Sequence[KeyFigure]) -> Iterator[str]:
    """Explains each metric once, by its highest figure that is of all rows, and then the limit."""
    ranked = sorted(figures, key=lambda each: (each.found.judged_by == "high", each.found.value))
    by_metric = {each.metric: each for each in ranked}
    for metric, each in by_metric.items():
        if metric in MEANINGS:
            value = each.found.value
            yield MEANINGS[metric].format(name=subject(each), score=each.format(value), value=value)
    if any(each.limit is not None for each in figures):
        yield "Whoever ran the test chose the limit."


def evidence(record: Record, figures: Sequence[KeyFigure]) -> Iterator[str]:
    """Says what the words of the last column mean, and which ceilings fall short of a proof."""
    if any(each.basis == "measured" for each in figures):
        yield "A measured score is what our attacks reached. Another attack may reach more."
        if record.leakage and record.spec and ALL not in record.spec.attacks:
            yield f"Of the attackers, only {quoted(*record.attacks)} ran."
        if record.leakage and record.folds < FOLDS:
            yield f"The attacks were scored on a sample of {record.folds / FOLDS:.0%} of the rows."
    if record.leakage and is_protected(record):
        yield "\"After\" is the worse of two scores: the file's, and its defense's on new rows."
    if any(each.is_proved for each in figures):
        unless = "" if is_protected(record) else ", unless it was fitted to these rows' secrets"
        yield (
            f"The proof holds for this file{unless}. With 95% confidence, no attacker who has just "
            "one of its rows can average more than the proved score."
        )
    elif isinstance(record, ProtectRecord) and record.unseen_rows and record.leakage:
        yield from _why_not_proved(record.unseen_rows, holds_fitted_rows=bool(record.fitted_rows))


def _why_not_proved(holdout: Record, holds_fitted_rows: bool) -> Iterator[str]:
    """Says why a file has no proof although one was asked for, and what would give it one."""
    ceilings = [
        f"{quoted(name)} ≤ {rounded_up(leak.ceiling or 1):.3f}"
        for name, leak in holdout.leakage.items()
        if is_proved(leak)
    ]
    if not ceilings:
        yield from (NOT_PROVED, *advice_on_ceilings(holdout))
    elif holds_fitted_rows:
        yield (
            "This file is not proved, because it holds rows that the defense learned from. For "
            f"the other rows, which --unseen-only writes, the proof gives {all_of(ceilings)}."
        )


def notes(record: Record, figure: KeyFigure, inversion: Mapping[str, Any] | None) -> Iterator[str]:
    """Says where a figure comes from, and what it does not show by itself."""
    found, name = figure.found, subject(figure)
    if figure.role == INVERSION and inversion and "best_column" in inversion:
        best = inversion["best_column"]
        yield f"Input column {best['column']} is rebuilt best, with R² {best['value']:.3f}."
    if figure.role == LINK:
        yield f"Linking needs the unprotected rows in hand. The table gives {found.how} candidates."
    elif found.how and found.is_clear and (figure.status != Status.WITHIN or is_protected(record)):
        yield f"The score of {name} is its leak {found.how}."
    elif found.how and figure.status == Status.UNDECIDED:
        yield f"The score of {name} is its possible leak {found.how}."
    if figure.role == SECRET:
        yield from _other_causes(figure)
        yield from _on_secret(record, figure)
    if figure.status == Status.UNDECIDED:
        yield from _how_to_settle(record, figure)
    if figure.limit is not None and found.chance > figure.limit:
        yield f"The limit on {name} is below what guessing scores."
    if figure.status == Status.WITHIN and figure.limit is not None and found.high > figure.limit:
        rule = "a ceiling on one row is" if found.kind == ROW else "its estimate is"
        yield (
            f"The 95% interval of {name} reaches {figure.format(found.high)}. It passes because "
            f"{rule} within the limit."
        )
    if larger := figure.larger:
        why = "too uncertain to decide the verdict"
        yield (
            f"{name} may leak more {larger.how or ONE_ROW}. That estimate is "
            f"{figure.format(larger.value)}, but is "
            f"{why if larger.value > (figure.limit or 0) else 'within the limit'}."
        )
    highest = max((each.high for each, _ in figure.rated if each.judged_by == "high"), default=0)
    if figure.limit is None and highest - found.value > WIDE_INTERVAL * (1 - found.chance):
        yield f"With so few people, {name} may score as much as {figure.format(highest)}."


def _other_causes(figure: KeyFigure) -> Iterator[str]:
    """Names the other ways in which a secret leaks, since removing one leaves the others."""
    causes = {figure.found.kind: ""}
    for each, status in figure.rated:
        is_repeat = each.kind in (SideChannelKind.WHOLE_FILE, MOST_EXPOSED, "pooled")
        if status in (Status.OVER, Status.FOUND) and not is_repeat:
            causes.setdefault(each.kind, each.how or ONE_ROW)
    if ways := "; ".join(filter(None, causes.values())):
        verb = "also leaks" if figure.limit is None else "is also over the limit"
        yield f"{subject(figure)} {verb} {ways}."


def _on_secret(record: Record, figure: KeyFigure) -> Iterator[str]:
    name, found, leak = subject(figure), figure.found, record.leakage[figure.name]
    if figure.status == Status.UNPROVED:
        yield f"A proof was asked for, and it does not keep {name} within the limit."
    elif not figure.is_proved and found.value <= (figure.ceiling or -1) <= (figure.limit or 1):
        ceiling = figure.format(figure.ceiling)
        yield f"For one row's features alone, {name} is proved to score at most {ceiling}."
    if figure.is_proved and leak.proof and leak.proof.any_class > (figure.ceiling or 1):
        yield f"The proof for {name} is a mean over its values, and one of them may leak more."
    task = leak.baselines.get("label_only")
    if task and task.low > max(found.value, leak.chance + CLEAR_LEAK * (1 - leak.chance)):
        yield f"The task's own column gives away more of {name}, to anyone who gets that too."


def _how_to_settle(record: Record, figure: KeyFigure) -> Iterator[str]:
    reasons = record.verdict.reasons if record.verdict else []
    own = [each for each in reasons if each.name == figure.name]
    if more := max((each.more_people or 0 for each in own), default=0):
        low, high = map(figure.format, (figure.found.low, figure.found.high))
        yield (
            f"The 95% interval of {subject(figure)} runs from {low} to {high}, which includes the "
            f"limit. {'Over' if more == MAX_PEOPLE_ADVISED else 'About'} {more:,} more people "
            "would settle it."
        )
    if any(each.kind == SideChannelKind.MISSING_SECRET for each in own):
        yield (
            f"The rows that lack {subject(figure)} can be told from the others, so the score does "
            "not hold for them. Label some of them, or leave them out of the file."
        )
