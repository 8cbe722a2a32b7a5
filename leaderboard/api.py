"""Defines `veilbench.rank` and `veilbench.compare`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from veilbench.api.annotations import Location
from veilbench.core.arguments import checked
from veilbench.core.defense import Defense
from veilbench.core.formatting import comma_list
from veilbench.core.tracks import TASK

from . import comparison
from .formats import flat_rows
from .selection import BoardSelection

if TYPE_CHECKING:
    import pandas as pd

# These lead the frame, so that they show when it is printed. The other columns of the CSV follow.
FIRST_COLUMNS = ("rank", "defense", "setting", "utility_kept", "leak_share", "budget", "dataset")


class BoardOptions(TypedDict, total=False):
    """The flags that `bench leaderboard` and `bench compare` share."""

    track: Literal["task", "general"]
    budget: float | str | None
    secret: str | None
    results: Location | None
    published: bool


class Difference(dict[str, Any]):
    """The JSON of `bench compare`, as a dict that prints as its answer."""

    def __repr__(self) -> str:
        return str(self["answer"])


@checked
def rank(
    dataset: str | None = None,
    *,
    proved: bool = False,
    only: str | Sequence[str] = (),
    **options: Unpack[BoardOptions],
) -> "pd.DataFrame":
    """Ranks the defenses, as `bench leaderboard` does.

    It reads the published records and those in `results/`. Records that cannot be compared form
    separate boards, each with its own budget and ranks.

    Args:
        dataset: The name of a dataset. By default, every board is ranked.
        proved: Whether to judge each leak by its ceiling, in place of the attackers' score.
        only: The names of the defenses to rank. By default, all are.

    Keyword Args:
        track: `"task"`, the default, or `"general"` for unseen tasks and whole people.
        budget: The largest leak share to accept, such as `0.1` or `"10%"`.
        secret: The one secret to judge. By default, the one that leaks most counts.
        results: A folder of records to read, in place of all others.
        published: Whether to read only the published records.

    Returns:
        A row for each `defense` of each board, with the columns of `--format csv`. A defense that
            is over the budget, or is not clearly useful, has no `rank`.
    """
    import pandas as pd

    names = tuple(comma_list([only] if isinstance(only, str) else only))
    selection = replace(_selection(dataset, options), proved=proved, only=names)
    rows = flat_rows(selection.rankings(selection.boards(selection.records())))
    frame = pd.DataFrame([row for row in rows if not row["baseline"]])
    columns = dict.fromkeys([*FIRST_COLUMNS, *frame.columns])
    return frame.reindex(columns=list(columns)).astype({"rank": "Int64"})


@checked
def compare(
    a: Location | type[Defense],
    b: Location | type[Defense],
    dataset: str | None = None,
    **options: Unpack[BoardOptions],
) -> Difference:
    """Says which of two defenses is better and by how much, as `bench compare` does.

    It takes the keyword arguments of `rank`, apart from `proved` and `only`.

    Args:
        a: A defense's name or class, or the path of a record.
        b: Another of the same kind.
        dataset: The dataset of the board to compare them on.

    Returns:
        The dict of `--json`, with each difference as A minus B. It prints as its `answer`.
    """
    found = comparison.compare(_name(a), _name(b), _selection(dataset, options))
    return Difference(found.as_dict())


def _name(given: Location | type[Defense]) -> str:
    return given.name if isinstance(given, type) else os.fspath(given)


def _selection(dataset: str | None, options: BoardOptions) -> BoardSelection:
    results, budget = options.get("results"), options.get("budget")
    return BoardSelection(
        results=None if results is None else Path(results),
        published=options.get("published", False),
        dataset=dataset,
        budget=None if budget is None else str(budget),
        secret=options.get("secret"),
        track=options.get("track", TASK.name),
    )
