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
    """Ranks the defenses as `bench leaderboard` does, with a row for each defense of each board.

    A defense that is not within the budget, or keeps no clear utility, has no `rank`. `only` names
    the defenses to rank, where the default is all of them.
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
    """Compares two defenses, or two records by their paths, as `bench compare` does."""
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
