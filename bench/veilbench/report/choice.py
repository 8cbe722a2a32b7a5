"""What `--defense auto` tried, and why it chose as it did."""

from collections.abc import Sequence

from veilbench.core.record import Tried
from veilbench.report.columns import ReportTable

MOST_SHOWN = 6


def _title(tried: Tried) -> str:
    return f"{tried.defense} {tried.settings}".rstrip()


def _scores(tried: Tried) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in tried.scores.items())


def outcome(tried: Sequence[Tried]) -> str:
    """`tried` are in order: the chosen one first, or else the nearest."""
    first, among = tried[0], f"of {len(tried)} settings"
    if first.chosen and first.defense == "none":
        return "No change was needed: the rows are within the limit as they are."
    if first.chosen:
        proved = " Its ceilings are within the limit too." * first.proved
        return (
            f"Chose {_title(first)} {among}: on validation rows it keeps {first.kept:.0%} of the "
            f"utility within the limit.{proved}"
        )
    useless = " Those within it keep no clear utility." * any(each.within for each in tried)
    return (
        f"None {among} is both useful and within the limit.{useless} The nearest is "
        f"{_title(first)}, which keeps {first.kept:.0%} of the utility, with {_scores(first)} on "
        "validation rows."
    )


def runners_up(tried: Sequence[Tried]) -> ReportTable:
    """Each defense at its best setting."""
    best = {each.defense: each for each in reversed(tried)}
    rows = [
        (
            _title(each),
            f"{each.kept:.0%}",
            _scores(each),
            ("chosen" if each.chosen else "yes" if each.within else "no")
            + ", proved" * each.proved,
        )
        for each in tried
        if best[each.defense] is each
    ]
    return ReportTable(
        ("On validation rows", "Utility kept", "Leak", "Within the limit"), rows[:MOST_SHOWN]
    )
