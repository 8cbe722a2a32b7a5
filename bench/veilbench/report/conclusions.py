"""States in plain sentences how useful a release still is."""

from veilbench.core.formatting import quoted
from veilbench.core.record import Record, Utility
from veilbench.core.shares import mean_kept
from veilbench.report.terminal import metric_name

# A release that keeps a smaller share of each row's neighbours is called of little use for search.
MIN_USEFUL_RECALL = 0.2


def describe_utility(record: Record) -> str:
    """Says how much of each task the release keeps."""
    lines = [_task_line(quoted(name), e) for name, e in record.utility.items() if not e.unseen]
    return " ".join([*lines, *unseen_task_lines(record)])


def _task_line(name: str, task: Utility) -> str:
    if task.goal == "neighbours":
        text = f"The release keeps {task.value:.1%} of a row's ten nearest neighbours"
        if task.value < MIN_USEFUL_RECALL:
            text += ", which leaves it of little use for search"
        return f"{text}."
    if task.low <= task.floor:
        text = f"The release does not predict {name} clearly better than guessing"
    elif task.kept is None:
        text = f"The release predicts {name} better than guessing"
    else:
        text = f"For predicting {name}, the release keeps {task.kept:.0%} of the lead over guessing"
    scores = f"{task.undefended.value:.3f} before, {task.value:.3f} after"
    return f"{text} ({metric_name(task.metric)} {scores}, {task.floor:.3f} by guessing)."


def unseen_task_lines(record: Record) -> list[str]:
    """Says how much of each unseen task a defense keeps, and how much of them on average."""
    if record.defense.name == "none":
        return []
    tasks = {name: task.kept for name, task in record.utility.items() if task.unseen}
    shares = {name: kept for name, kept in tasks.items() if kept is not None}
    lines = []
    if mean := mean_kept([record], list(shares)):
        kept = f"{mean.value:z.0%} of the utility ({mean.low:z.0%} to {mean.high:z.0%})"
        each = ", ".join(f"{name} {share:z.0%}" for name, share in shares.items())
        if len(shares) == 1:
            lines.append(f"On the unseen task {next(iter(shares))}, the release keeps {kept}.")
        else:
            lines.append(f"On average over the unseen tasks, the release keeps {kept}: {each}.")
    if others := [name for name in tasks if name not in shares]:
        lines.append(
            f"Even the undefended data does not clearly predict {', '.join(others)}, so no share "
            "that is kept can be given."
        )
    return lines
