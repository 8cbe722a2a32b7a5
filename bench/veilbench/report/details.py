"""The details of a report, which --verbose prints and the later pages of --report hold."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from veilbench.core.formatting import first_few, format_settings, quoted
from veilbench.core.record import Estimate, ProtectRecord, Record
from veilbench.report.contents import side_columns
from veilbench.report.exposure import group_lines, linkage_lines
from veilbench.report.figures import SECRET, KeyFigure, Status, is_protected, rated_findings
from veilbench.report.findings import ONE_ROW
from veilbench.report.gate import audits_of
from veilbench.report.proof import file_proof_lines, proof_lines, whole_person_lines
from veilbench.report.searches import ReportTable, column_tables, describe_choice, runners_up
from veilbench.report.terminal import join_present, metric_name, with_interval

MAX_LISTED_COLUMNS = 40
HOLDS_FITTED_ROWS = (
    "It holds the rows that the release was fitted on. For a file that is proved, add "
    "--unseen-only, which writes just the rows kept out; or --save the release, and --load it on "
    "new rows."
)
CROSSES_THE_LIMIT = (
    "† The interval crosses the limit, so this leak may be over it. That alone does not stop the "
    "file if a proof covers it, or if it is one of the many narrow attacks, since some of those "
    "cross by luck. The whole file's overall score must have all of its interval within."
)
# The page defines those of these terms that it uses.
GLOSSARY = {
    "Secret": "What must not be learned from the file.",
    "Feature": "A column that is shared, and has no other role.",
    "Task": "What the file is for. It is a column that the recipient wants to predict.",
    "Task columns": "The true values of the tasks. By themselves, they may tell of a secret.",
    "Whole file": "The features, the other columns and the order of the rows, attacked together.",
    "Defense": "A method of protection, which changes the features before they are shared.",
    "Utility": "How well the file serves a task, from 0% for guessing to 100% for the input.",
    "Attacker": (
        "A program that learns to guess the secret from rows whose secret it is told. For example, "
        '"linear" weighs the columns, "trees" learns rules, and "knn" looks at similar rows.'
    ),
    "Side channel": "What a file gives beside its features, such as an id or the rows' order.",
    "AUC": "How often two cases that differ are told apart. 0.5 is guessing, and 1 is always.",
    "Chance": "The score of guessing without the file.",
    "Ceiling": "A score that, by a proof, no attacker can exceed.",
    "Fold": "One of five ways to divide the rows, in which a different fifth is tested.",
    "95% interval": "The range in which the score would probably lie with other people like these.",
    "Scoring version": "The edition of Veilbench's rules for scores. Compare only within one.",
}


class Section(NamedTuple):
    """Sentences and tables under a title. The sentence before a table is its caption."""

    title: str
    parts: Sequence[str | ReportTable]
    # Whether a flag asked for it, so that the terminal shows it without --verbose.
    was_asked_for: bool = False


def sections(record: Record, figures: Sequence[KeyFigure]) -> list[Section]:
    """Returns the sections that have something to say."""
    columns = "Which columns leak"
    if is_protected(record):
        columns = "Which columns of the input leak, before protection"
    choice: list[str | ReportTable] = []
    if record.tried:
        choice = [describe_choice(record.tried), runners_up(record.tried)]
    found = [
        Section(columns, [*column_tables(record)], was_asked_for=True),
        Section("How the defense was chosen", choice),
        Section("Every score", [*_scores(record, figures)]),
        Section("Groups and linking", [*group_lines(record.exposure), *linkage_lines(record)]),
        Section("What is proved", _proof(record) if record.leakage else []),
        Section("What was not tested", [*_untested(record)]),
        Section("Method", [*_method(record)]),
    ]
    return [each for each in found if each.parts]


def _scores(record: Record, figures: Sequence[KeyFigure]) -> Iterator[str | ReportTable]:
    audits = audits_of(record)
    if record.leakage and is_protected(record):
        yield (
            f'"{[*audits][1]}" are the protected file. "New rows" are not released: they test the '
            "same defense on rows that it did not learn from. The verdict covers both."
        )
    for figure in figures:
        if figure.role != SECRET:
            continue
        rows = []
        for place, audit in audits.items():
            if figure.name not in audit.leakage:
                continue
            for found, status in rated_findings(audit, figure.name, figure.limit):
                how = join_present(": ", place, found.how or ONE_ROW)
                mark = " *" if found == figure.found else ""
                score = with_interval(Estimate(value=found.value, low=found.low, high=found.high))
                crosses = status == Status.WITHIN and found.high > (figure.limit or 0)
                rows.append((how + mark, score, f"{found.chance:.3f}", status + " †" * crosses))
        yield (
            f"Attacks on {quoted(figure.name)}. The summary shows the one marked *: the highest "
            "with the worst result, leaving aside narrow attacks that may be high by luck."
        )
        headers = "Leak", f"{metric_name(figure.metric)} (95% interval)", "Chance", "Result"
        yield ReportTable(headers, rows)
        if any(row[-1].endswith("†") for row in rows):
            yield CROSSES_THE_LIMIT
        yield " ".join(_beside_the_scores(record, figure))
    if record.utility:
        yield "How well each task is predicted. Higher is better."
        tasks = [
            (f"{name} ({metric_name(task.metric)})", with_interval(task), f"{task.chance:.3f}")
            for name, task in record.utility.items()
        ]
        yield ReportTable(("Task", "Score (95% interval)", "Chance"), tasks)


def _beside_the_scores(record: Record, figure: KeyFigure) -> Iterator[str]:
    leak = record.leakage[figure.name]
    if any(status == Status.NOT_FOUND and e.low > e.chance for e, status in figure.rated):
        yield "Many side channels are attacked, so each needs a wider margin to count as a leak."
    scores = ", ".join(f"{attacker} {value:.3f}" for attacker, value in leak.by_attack.items())
    row = "one new row" if is_protected(record) else "one row"
    yield (
        f"From the features of {row}, the attackers score: {scores}. The table can differ from the "
        "highest of these, because each fold's attacker is chosen before its test rows are seen."
    )
    if "top-1" in leak.also:
        yield f"The best one's first guess names the person in {leak.also['top-1']:.1%} of cases."
    if any(task.goal == "task" and not task.unseen for task in record.utility.values()):
        yield f"In a separate test, the true values of the tasks give {leak.label_only:.3f}."


def _proof(record: Record) -> list[str]:
    if not isinstance(record, ProtectRecord):
        return proof_lines(record) or ["Nothing is proved about this file."]
    if not is_protected(record):
        return []
    if record.unseen_rows:
        gaps = [HOLDS_FITTED_ROWS] if record.fitted_rows else []
        return file_proof_lines(record.unseen_rows, gaps)
    text = "This file is not proved, because the defense learned from its rows."
    if lines := whole_person_lines(record):
        return [f"{text} The next statement is about people whom it did not learn from.", *lines]
    return [f"{text} --unseen-only sets other rows aside, and tries to prove a ceiling for them."]


def _untested(record: Record) -> Iterator[str]:
    data, exposure = record.dataset, record.exposure
    if record.leakage:
        yield f"Any secret other than {quoted(*record.leakage)}."
    # `protect` has an exposure without --known too, which counts only the columns that it writes.
    if exposure is None or (is_protected(record) and not exposure.linked):
        yield "Whether someone who knows a few facts of a person can find their row (--known)."
    if data.people == data.rows:
        yield "Several rows of one person together. Each row counted as a person (--person)."
    yield "An attacker with more data, better methods, or other files about these people."
    yield "Whether an attacker can tell that someone is in the file at all."


def _method(record: Record) -> Iterator[str]:
    if is_protected(record):
        yield f"The defense was {quoted(record.defense.name)}."
        if settings := format_settings(record.defense.settings):
            yield f"Its settings, for whoever repeats the run: {settings}."
        if record.defense.guarantee:
            yield f"Its guarantee: {record.defense.guarantee}"
    if record.leakage:
        yield (
            f"In each fold, the attackers ({', '.join(record.attacks)}) learned from 70% of the "
            "rows. The best was chosen on 10% (the validation rows), and was scored once on the "
            f"other 20% (the test rows). The number of folds was {record.folds}."
        )
    if beside := side_columns(record):
        yield f"Also attacked, beside the features: {first_few(beside, MAX_LISTED_COLUMNS)}."
    for why, rows in record.dataset.dropped.items():
        yield f"Rows left out, {rows:,}: {why}."
    yield from dict.fromkeys(note for audit in audits_of(record).values() for note in audit.notes)
