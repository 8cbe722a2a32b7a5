from collections.abc import Sequence

from veilbench.core.record import Tried
from veilbench.report.columns import ReportTable

MAX_RUNNERS_UP = 6


def outcome(tried: Sequence[Tried]) -> str:
    """Says what `--defense auto` chose, and why. `tried` starts with the chosen or the nearest."""
    first, among = tried[0], f"of {len(tried)} settings"
    if first.chosen and first.defense == "none":
        return "No change was needed: the rows are within the limit as they are."
    if first.chosen:
        text = (
            f"Chose {_candidate_title(first)} {among}: on validation rows it keeps "
            f"{first.kept:.0%} of the utility within the limit."
        )
        if first.proved:
            text += " Its ceilings are within the limit too."
        return text
    text = f"None {among} is both useful and within the limit."
    if any(each.within for each in tried):
        text += " Those within it keep no clear utility."
    return (
        f"{text} The nearest is {_candidate_title(first)}, which keeps {first.kept:.0%} of the "
        f"utility, with {_candidate_scores(first)} on validation rows."
    )


def runners_up(tried: Sequence[Tried]) -> ReportTable:
    """Lists each defense at its best setting, which is its first in `tried`."""
    best: dict[str, Tried] = {}
    for each in tried:
        best.setdefault(each.defense, each)
    rows = [
        (_candidate_title(each), f"{each.kept:.0%}", _candidate_scores(each), _standing(each))
        for each in best.values()
    ]
    headers = "On validation rows", "Utility kept", "Leak", "Within the limit"
    return ReportTable(headers, rows[:MAX_RUNNERS_UP])


def _candidate_title(tried: Tried) -> str:
    return f"{tried.defense} {tried.settings}".rstrip()


def _candidate_scores(tried: Tried) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in tried.scores.items())


def _standing(tried: Tried) -> str:
    text = "yes" if tried.within else "no"
    if tried.chosen:
        text = "chosen"
    return f"{text}, proved" if tried.proved else text
