"""Gives each defense a colour and a shape. Either alone tells the built-in defenses apart."""

from collections.abc import Collection
from functools import cache
from itertools import count
from typing import NamedTuple

# These are legible on white and on black.
COLOURS = (
    *("#1f77b4", "#e66101", "#2a9d4b", "#d6336c", "#8e6bd0", "#a8763e", "#12a0a8", "#a09a10"),
    *("#e070d8", "#7a8699", "#e02a1a", "#4c5fff", "#78c000", "#e0a400", "#b020d8", "#55b4f5"),
    *("#f58f8f", "#1fc99a", "#c2542d", "#5f7f3a", "#b0508f", "#3f8fa0"),
)
# The shapes are SVG paths in the square from −1 to 1.
_DISC, _SQUARE = "M-1,0A1,1,0,1,1,1,0A1,1,0,1,1,-1,0Z", "M-.9,-.9H.9V.9H-.9Z"
_DIAMOND, _UP = "M0,-1.2L1.2,0L0,1.2L-1.2,0Z", "M0,-1.1L1.15,.9H-1.15Z"
SHAPES = (
    *(_DISC, _SQUARE, _UP, _DIAMOND),
    "M-.35,-1.1H.35V-.35H1.1V.35H.35V1.1H-.35V.35H-1.1V-.35H-.35Z",
    "M0,1.1L-1.15,-.9H1.15Z",
    _DISC + "M-.55,0A.55,.55,0,1,0,.55,0A.55,.55,0,1,0,-.55,0Z",
    "M0,-1.3L.35,-.45L1.25,-.4L.55,.2L.8,1.1L0,.6L-.8,1.1L-.55,.2L-1.25,-.4L-.35,-.45Z",
    "M-1,-1H1L-1,1H1Z",
    _SQUARE + "M-.5,-.5V.5H.5V-.5Z",
    "M-.55,-1L0,-.45L.55,-1L1,-.55L.45,0L1,.55L.55,1L0,.45L-.55,1L-1,.55L-.45,0L-1,-.55Z",
    "M1.1,0L-.9,1.15V-1.15Z",
    _DIAMOND + "M0,-.6L-.6,0L0,.6L.6,0Z",
    "M-1.1,0L.9,-1.15V1.15Z",
    "M-1.1,-1V1L1.1,-1V1Z",
    _UP + "M0,-.3L-.5,.55H.5Z",
    "M-1.1,-1H1.1V-.3H.35V1.1H-.35V-.3H-1.1Z",
    "M-1.2,.6A1.2,1.2,0,0,1,1.2,.6Z",
    "M-1.2,-.6A1.2,1.2,0,0,0,1.2,-.6Z",
    "M-1,-1H-.3V.3H1V1H-1Z",
    "M-1.2,-.45H1.2V.45H-1.2Z",
    "M-.45,-1.2H.45V1.2H-.45Z",
)
DASHES = ([1, 0], [6, 3], [2, 2], [8, 2, 2, 2], [10, 5])
GREY = "#868e99"


class PlotStyle(NamedTuple):
    colour: str
    shape: str


def plot_styles(names: Collection[str]) -> dict[str, PlotStyle]:
    """Styles a board's defenses. A built-in always has the same style. Others take free ones."""
    fixed = _built_in_indices()
    taken = {fixed[name] for name in names if name in fixed}
    free = (index for index in count() if index not in taken)
    return {name: _style(fixed[name] if name in fixed else next(free)) for name in names}


@cache
def _built_in_indices() -> dict[str, int]:
    # Imported late, so that a leaderboard with no figure loads no plug-in.
    from veilbench.core.versions import is_built_in
    from veilbench.runner import catalog

    names = (name for name, each in catalog.defenses().items() if is_built_in(each))
    return {name: index for index, name in enumerate(names)}


def _style(index: int) -> PlotStyle:
    """Shifts the shapes by one each time the colours repeat, so that no two styles are equal."""
    return PlotStyle(
        COLOURS[index % len(COLOURS)], SHAPES[(index + index // len(COLOURS)) % len(SHAPES)]
    )
