"""Draws a board's figures for papers, as Vega-Lite specifications that vl-convert saves.

A figure is as wide as one column of a two-column paper, so its text is legible without scaling.
"""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from veilbench.report.terminal import metric_name, plain

from .boards import Board
from .plot_styles import COLOURS, DASHES, GREY, plot_styles
from .points import Point
from .ranking import Ranking, Standing

VegaSpec = dict[str, Any]

IMAGE_FORMATS = ("svg", "png", "pdf")
# More curves than this cannot be told apart in one column.
MAX_DEFENSES = 6
MAX_CURVE_POINTS = 24
# Labels are never shortened, because the end of a name says if it is the user's or external.
LEGEND = {"labelLimit": 0, "symbolOpacity": 1, "symbolSize": 130}
# The sizes are in points. With its axis, the plot is about 3.3 inches wide.
COLUMN: VegaSpec = {
    "width": 192,
    "height": 160,
    "config": {
        "axis": {"labelFontSize": 8, "titleFontSize": 9, "titleFontWeight": "normal"},
        "title": {"fontSize": 10, "subtitleFontSize": 8},
        "legend": LEGEND
        | {
            "orient": "bottom",
            "labelFontSize": 8,
            "symbolSize": 50,
            "layout": {"direction": "vertical", "offset": 6, "margin": 2},
        },
    },
}
# The characters that fit on a line of the title, and of a caption or the legend.
TITLE_LINE, CAPTION_LINE = 42, 58
# The leak axis is about linear up to this share, and logarithmic beyond it.
STRETCH = 0.2
LEAK_TICKS, KEPT_TICKS = (-1, -0.3, 0, 0.1, 0.2, 0.5, 1), (-1, -0.5, 0, 0.25, 0.5, 0.75, 1)


@dataclass(frozen=True)
class Figure:
    """A Vega-Lite specification with the title and captions that it gets when it is saved."""

    title: str
    spec: VegaSpec
    captions: Sequence[str] = ()

    def render(self, style: str) -> bytes:
        """Returns the content of an SVG, PNG or PDF file."""
        import vl_convert

        title: VegaSpec = {"text": _printable(self.title.split("\n")), "anchor": "start"}
        if self.captions:
            title["subtitle"] = list(map(_printable, self.captions))
        titled = self.spec | {"title": title, "background": "white"}
        titled["config"] = {"legend": LEGEND} | self.spec.get("config", {})
        if style == "svg":
            return vl_convert.vegalite_to_svg(titled).encode()
        if style == "png":
            is_narrow = self.spec.get("width") == COLUMN["width"]
            return vl_convert.vegalite_to_png(titled, scale=4 if is_narrow else 2)
        return vl_convert.vegalite_to_pdf(titled)

    def files(self, stem: str) -> Iterator[tuple[str, bytes]]:
        for style in IMAGE_FORMATS:
            yield f"{stem}.{style}", self.render(style)


def drawn_standings(ranking: Ranking) -> list[Standing]:
    """Returns the defenses that were asked for, or else the user's own and the best others."""
    standings = ranking.deciding.standings
    if ranking.only:
        return standings
    own_first = sorted(standings, key=lambda each: not each.point.yours)
    return own_first[: max(MAX_DEFENSES, sum(each.point.yours for each in standings))]


def board_figures(ranking: Ranking) -> dict[str, Figure]:
    """Returns each figure that a board has data for, by name."""
    ranking, board = ranking.deciding, ranking.board
    chosen = [each.point for each in drawn_standings(ranking)]
    name = next(iter(ranking.secrets or board.first.leakage))
    drawn = {
        "trade-off": _trade_off(ranking, chosen),
        "top-k": _top_k(board, chosen, name),
        "adversary": _adversary(board, chosen, name),
        "pooling": _pooling(board, chosen, name),
        "attention": _attention(board, chosen),
    }
    # These lines let a saved figure be understood without its table.
    captions = [
        f"{board.size}.",
        ranking.obstacle or f"Settings are chosen for {ranking.conditions}.",
    ]
    if len(chosen) < len(board.curves):
        captions.append(f"{len(chosen)} of {len(board.curves)} defenses are shown.")

    def lines(key: str) -> list[str]:
        marks = (
            ["Large marks are those settings, with 95% intervals."] if key == "trade-off" else []
        )
        sentences = (*captions[:2], *marks, *captions[2:], *board.warnings)
        return [line for each in sentences for line in textwrap.wrap(each, CAPTION_LINE)]

    title = textwrap.fill(board.name, TITLE_LINE)
    return {
        key: Figure(title, COLUMN | {"layer": _printable(own)}, lines(key))
        for key, own in drawn.items()
        if own
    }


def _printable(part: Any) -> Any:
    """Escapes control characters, which a user's names may hold and SVG may not."""
    if isinstance(part, dict):
        return {key: _printable(each) for key, each in part.items()}
    if isinstance(part, list):
        return [_printable(each) for each in part]
    return plain(part).plain if isinstance(part, str) and not part.isprintable() else part


def axis(field: str, title: str | list[str] | None, **more: Any) -> VegaSpec:
    return {"field": field, "type": "quantitative", "title": title, **more}


def named_scale(field: str, names: Sequence[str], among: Sequence[Any]) -> VegaSpec:
    """Returns a channel that maps the names to these values, which repeat if they run out."""
    scale = {"domain": list(names), "range": [among[at % len(among)] for at in range(len(names))]}
    return {"field": field, "scale": scale, "title": None}


def _by_defense(rows: list[VegaSpec]) -> VegaSpec:
    """Returns the `color` and `shape` channels for the defenses in these rows."""
    names = list(dict.fromkeys(row["defense"] for row in rows))
    own = plot_styles(names).values()
    # A symbol and its gaps take the room of seven characters, and the axis that of ten.
    columns = max(1, (CAPTION_LINE - 10) // (max(map(len, names)) + 7))
    shared = {"type": "nominal", "legend": {"columns": columns}}
    return {
        "color": named_scale("defense", names, [each.colour for each in own]) | shared,
        "shape": named_scale("defense", names, [each.shape for each in own]) | shared,
    }


def _marks(rows: list[VegaSpec], size: int) -> VegaSpec:
    mark = {"type": "point", "filled": True, "size": size, "opacity": 1}
    return {"mark": mark, "encoding": _by_defense(rows)}


def _lines(rows: list[VegaSpec], mark: VegaSpec, **channels: VegaSpec) -> VegaSpec:
    return {"mark": mark, "encoding": {"color": _by_defense(rows)["color"], **channels}}


def _curves(rows: list[VegaSpec], position: VegaSpec) -> VegaSpec:
    layers = [_lines(rows, {"type": "line", "strokeWidth": 1}), _marks(rows, 16)]
    return {"data": {"values": rows}, "encoding": position, "layer": layers}


def _guides(left: float, budget: float | None) -> list[VegaSpec]:
    """Draws the budget as a band, and lines at 0% and 100%. Only the band has a label."""

    def layer(mark: VegaSpec, **ends: object) -> VegaSpec:
        encoding = {key: {"datum": end, "type": "quantitative"} for key, end in ends.items()}
        return {"data": {"values": [{}]}, "mark": mark, "encoding": encoding}

    dashed = {"type": "rule", "color": GREY, "strokeDash": [2, 2], "strokeWidth": 0.5}
    name = {"text": "budget", "align": "left", "baseline": "bottom", "y": -1}
    band = [
        layer({"type": "rect", "color": COLOURS[2], "opacity": 0.1}, x=left, x2=budget),
        layer({"type": "text", "color": GREY, "fontSize": 8} | name, x=left),
    ]
    lines = [layer(dashed, **{side: end}) for side in "xy" for end in (0, 1)]
    return lines if budget is None else band + lines


def _baseline_curves(rows: list[VegaSpec], position: VegaSpec) -> list[VegaSpec]:
    """Draws grey baseline curves. They are named in the legend, where no curve covers a name."""
    names = list(dict.fromkeys(row["baseline"] for row in rows))
    line = {"type": "line", "color": GREY, "strokeWidth": 2, "opacity": 0.6}
    dashes = {"strokeDash": named_scale("baseline", names, DASHES) | {"type": "nominal"}}
    dashes["strokeDash"]["legend"] = {"symbolSize": 300}
    return [{"data": {"values": rows}, "mark": line, "encoding": position | dashes}]


def _row(point: Point, **values: float) -> VegaSpec:
    return {"defense": point.defense} | {key: round(each, 4) for key, each in values.items()}


def _share_axis(
    field: str, title: str | list[str], rows: list[VegaSpec], ticks: Sequence[float], **scale: Any
) -> VegaSpec:
    """Returns an axis for shares. It spans only the estimates, as an interval can be vast."""
    values = [row[field] for row in rows]
    low, high = min(0, *values) * 1.2 - 0.05, max(1, *values) + 0.15
    visible = [each for each in ticks if low <= each]
    marks = {"format": ".0%", "values": visible, "grid": False, "labelOverlap": "greedy"}
    bounded = {"domain": [low, high], "clamp": True, "nice": False}
    return axis(field, title, scale=bounded | scale, axis=marks | {"labelSeparation": 4})


def _trade_off(ranking: Ranking, chosen: Sequence[Point]) -> list[VegaSpec]:
    """Draws utility kept against leak share, with intervals for the chosen settings."""
    board, secrets = ranking.board, ranking.secrets
    fields, rows = ("leak", "leak_low", "leak_high", "kept", "kept_low", "kept_high"), []
    for point in (point for each in chosen for point in board.curves[each.defense]):
        leak, ceiling = point.leak(secrets), point.ceiling(secrets)
        if leak and point.kept:
            values = dict(zip(fields, (*leak, *point.kept.interval), strict=True))
            # A ceiling above the undefended leak says nothing, and would stretch the axis.
            if board.by_ceiling and ceiling <= 1:
                values["ceiling"] = ceiling
            rows.append(_row(point, **values) | {"chosen": point in chosen})
    if not rows:
        return []

    title = ["Leak share (axis stretched near 0%)"]
    if board.bag_rows:
        title.append("The largest of one row's and several rows'")
    if any("ceiling" in row for row in rows):
        title.append("Dotted: up to the ceiling")
    x = _share_axis("leak", title, rows, LEAK_TICKS, type="symlog", constant=STRETCH)
    y = _share_axis("kept", f"{board.track.utility.capitalize()} kept", rows, KEPT_TICKS)
    rule = {"type": "rule", "strokeWidth": 0.7, "opacity": 0.6}
    of_chosen = [
        _lines(rows, rule, x=x | {"field": "leak_low"}, x2={"field": "leak_high"}),
        _lines(rows, rule, y=y | {"field": "kept_low"}, y2={"field": "kept_high"}),
        _marks(rows, 60),
    ]
    to_ceiling = [
        _lines(rows, {"type": "rule", "strokeDash": [1, 2]}, x2={"field": "ceiling"}),
        _lines(rows, {"type": "tick", "orient": "vertical", "size": 7}, x=x | {"field": "ceiling"}),
    ]
    layers = [
        _lines(rows, {"type": "line", "strokeWidth": 0.8, "opacity": 0.5}),
        _marks(rows, 12),
        {"transform": [{"filter": "datum.chosen && isValid(datum.ceiling)"}], "layer": to_ceiling},
        {"transform": [{"filter": "datum.chosen"}], "layer": of_chosen},
    ]
    curves = {"data": {"values": rows}, "encoding": {"x": x, "y": y}, "layer": layers}
    return [*_guides(x["scale"]["domain"][0], None if ranking.obstacle else ranking.budget), curves]


def _top_k(board: Board, chosen: Sequence[Point], name: str) -> list[VegaSpec]:
    """Draws how often the right person is among the attacker's first K guesses."""
    leak = board.first.leakage[name]
    if not leak.top_k or not chosen:
        return []
    ks = np.unique(np.geomspace(1, len(leak.top_k), MAX_CURVE_POINTS).round().astype(int)).tolist()
    curves = {point: [r.leakage[name].top_k for r in point.records] for point in chosen}
    rows = [
        _row(point, k=k, found=fmean(curve[:k][-1] for curve in own))
        for point, own in curves.items()
        for k in ks
        if all(own)
    ]
    baselines = [
        {"baseline": key, "k": k, "found": leak.baselines[key].top_k[:k][-1]}
        for key in ("undefended", "chance")
        for k in ks
        if key in leak.baselines and leak.baselines[key].top_k
    ]
    position = {
        "x": axis("k", "Guesses allowed (K)", scale={"type": "log", "nice": False}),
        "y": axis("found", f"Right {name} among them", axis={"format": ".0%"}),
    }
    return [*_baseline_curves(baselines, position), _curves(rows, position)] if rows else []


def _adversary(board: Board, chosen: Sequence[Point], name: str) -> list[VegaSpec]:
    """Draws the fresh attackers' score against that of each defense's own adversary."""
    rows = []
    for point in (point for each in chosen for point in board.curves[each.defense]):
        leaks = [record.leakage[name] for record in point.records]
        if own := [leak.own_adversary for leak in leaks if leak.own_adversary is not None]:
            rows.append(_row(point, own=fmean(own), fresh=fmean(e.value for e in leaks)))
    if not rows:
        return []
    leak = board.first.leakage[name]
    scores = [row[key] for row in rows for key in ("own", "fresh")]
    ends = np.linspace(min(scores), max(scores), 5).tolist()
    equal = [{"baseline": "equal", "own": end, "fresh": end} for end in ends]
    metric, scale = f"{name} {metric_name(leak.metric)}", {"zero": False}
    position = {
        "x": axis("own", f"Its own adversary, {metric}", scale=scale),
        "y": axis("fresh", f"Fresh attackers, {metric}", scale=scale),
    }
    marks = {"data": {"values": rows}, "encoding": position, "layer": [_marks(rows, 30)]}
    return [*_baseline_curves(equal, position), marks]


def _pooling(board: Board, chosen: Sequence[Point], name: str) -> list[VegaSpec]:
    """Draws the leak against the number of one person's rows that the attacker pools."""
    leak = board.first.leakage[name]
    if len(leak.pooled) < 2 or not chosen:
        return []
    rows = []
    for point in chosen:
        by_seed = [record.leakage[name].pooled for record in point.records]
        for size in leak.pooled:
            if all(size in each for each in by_seed):
                leakage = fmean(each[size].value for each in by_seed)
                rows.append(_row(point, rows=size, leakage=leakage))
    baselines = [
        {"baseline": key.replace("_", " "), "rows": size, "leakage": estimate.value}
        for key in ("undefended", "label_only")
        if key in leak.baselines
        for size, estimate in leak.baselines[key].pooled.items()
    ]
    position = {
        "x": axis("rows", "Rows of one person", axis={"values": list(leak.pooled)}),
        "y": axis("leakage", f"{name} {metric_name(leak.metric)}", scale={"zero": False}),
    }
    return [*_baseline_curves(baselines, position), _curves(rows, position)] if rows else []


def _attention(board: Board, chosen: Sequence[Point]) -> list[VegaSpec]:
    """Draws the encoder's mean attention on each position."""
    rows = [
        _row(point, position=at, weight=weight)
        for point in chosen
        if point.first.attention
        for at, weight in enumerate(point.first.attention.by_position, 1)
    ]
    undefended = [r.attention for r, _ in board.records if r.defense.name == "none" and r.attention]
    baselines = [
        {"baseline": "undefended", "position": at, "weight": weight}
        for each in undefended[:1]
        for at, weight in enumerate(each.by_position, 1)
    ]
    position = {"x": axis("position", "Position"), "y": axis("weight", "Mean attention")}
    references = _baseline_curves(baselines, position) if baselines else []
    return references + ([_curves(rows, position)] if rows else [])
