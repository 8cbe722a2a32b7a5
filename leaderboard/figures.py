"""A board's figures as Vega-Lite, which the page draws and vl-convert saves.

Every mark knows the budgets at which its setting is the one shown, and `budget` picks among them.
The defenses in `picked` stand out from the rest.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from veilbench.report.terminal import metric_name, plain

from .boards import Board
from .plot_styles import COLOURS, DASHES, GREY, looks
from .points import Point
from .ranking import Ranking, lacking

Spec = dict[str, Any]
Shown = Mapping[Point, Sequence[float]]

PICTURES = ("svg", "png", "pdf")
AT_BUDGET = "indexof(datum.budgets, budget) >= 0"
PICKED, NONE_PICKED = "indexof(picked, datum.defense) >= 0", "length(picked) == 0"
MOST_CURVE_POINTS = 24
# A name that is cut short would lose its marks.
LEGEND = {"labelLimit": 0, "symbolOpacity": 1, "symbolSize": 130}
LEAK_TICKS, KEPT_TICKS = (-1, -0.3, 0, 0.1, 0.3, 1), (-1, -0.5, 0, 0.25, 0.5, 0.75, 1)


@dataclass(frozen=True)
class Figure:
    title: str
    spec: Spec
    captions: Sequence[str] = ()

    def saved_as(self, style: str) -> bytes:
        import vl_convert

        title: Spec = {"text": _printable(self.title), "anchor": "start"}
        title |= {"subtitle": list(map(_printable, self.captions))} if self.captions else {}
        titled = self.spec | {"title": title, "background": "white"}
        titled["config"] = self.spec.get("config", {}) | {"legend": LEGEND}
        if style == "svg":
            return vl_convert.vegalite_to_svg(titled).encode()
        if style == "png":
            return vl_convert.vegalite_to_png(titled, scale=2)
        return vl_convert.vegalite_to_pdf(titled)

    def files(self, stem: str) -> Iterator[tuple[str, bytes]]:
        for style in PICTURES:
            yield f"{stem}.{style}", self.saved_as(style)


def captions(ranking: Ranking) -> list[str]:
    """What a figure must say of itself once it is saved."""
    board = ranking.board
    judged = "ceiling" if board.by_ceiling else "upper bound on validation rows"
    budget = f"Settings are for {ranking.conditions}. Each qualifies by its {judged}."
    return [f"{board.method}.", lacking(board) or budget, *board.doubts]


def figures(board: Board, rankings: Sequence[Ranking], budget: float) -> dict[str, Spec]:
    """Those that the records have something for."""
    shown: dict[Point, list[float]] = {}
    for ranking in rankings:
        for place in ranking.places:
            shown.setdefault(place.point, []).append(ranking.budget)
    secrets = rankings[0].secrets
    name = next(iter(secrets or board.first.leakage))
    drawn = {
        "trade-off": _trade_off(board, shown, secrets),
        "top-k": _top_k(board, shown, name),
        "adversary": _adversary(board, name),
        "pooling": _pooling(board, shown, name),
        "attention": _attention(board, shown),
    }
    params = [{"name": "budget", "value": budget}, {"name": "picked", "value": []}]
    frame = {"params": params, "width": 560, "height": 380}
    return {key: frame | {"layer": _printable(own)} for key, own in drawn.items() if own}


def _printable(part: Any) -> Any:
    """SVG cannot hold the control characters that a user's name might."""
    if isinstance(part, dict):
        return {key: _printable(each) for key, each in part.items()}
    if isinstance(part, list):
        return [_printable(each) for each in part]
    return plain(part).plain if isinstance(part, str) and not part.isprintable() else part


def axis(field: str, title: str | list[str] | None, **more: Any) -> Spec:
    return {"field": field, "type": "quantitative", "title": title, **more}


def by_name(field: str, names: Sequence[str], among: Sequence[Any]) -> Spec:
    scale = {"domain": list(names), "range": [among[at % len(among)] for at in range(len(names))]}
    return {"field": field, "scale": scale, "title": None}


def _by_defense(board: Board) -> Spec:
    """Its `color` and its `shape`."""
    names, own = list(board.curves), looks(board.curves).values()
    shown = {"type": "nominal"}
    return {
        "color": by_name("defense", names, [each.colour for each in own]) | shown,
        "shape": by_name("defense", names, [each.shape for each in own]) | shown,
    }


def _opacity(picked: float, usual: float, passed_over: float) -> Spec:
    cases = [{"test": PICKED, "value": picked}, {"test": NONE_PICKED, "value": usual}]
    return {"opacity": {"condition": cases, "value": passed_over}}


def _only(test: str) -> Spec:
    return {"transform": [{"filter": test}]}


def _marks(board: Board, hints: Sequence[Spec], size: int, opacity: float = 1) -> Spec:
    named = [{"field": "defense"}, {"field": "setting"}]
    look = _by_defense(board) | _opacity(1, opacity, 0.3 * opacity) | {"tooltip": [*named, *hints]}
    return {"mark": {"type": "point", "filled": True, "size": size}, "encoding": look}


def _lines(board: Board, opacity: float) -> Spec:
    look = {"color": _by_defense(board)["color"]} | _opacity(1, opacity, 0.08)
    return {"mark": {"type": "line", "strokeWidth": 1.5}, "encoding": look}


def _hints(place: Spec, style: str = ".3~f") -> list[Spec]:
    return [{"field": e["field"], "title": e["title"], "format": style} for e in place.values()]


def _curves(board: Board, rows: list[Spec], place: Spec) -> list[Spec]:
    """Of the settings in the table."""
    layers = [_lines(board, 0.7), _marks(board, _hints(place), 60)]
    return [{"data": {"values": rows}, "encoding": place, "layer": layers} | _only(AT_BUDGET)]


def _guides(left: float, has_budget: bool) -> list[Spec]:
    """The budget as a band, and lines at 0% and 100%. Only one has a name, so none can collide."""

    def layer(mark: Spec, **ends: object) -> Spec:
        encoding = {key: {"datum": end, "type": "quantitative"} for key, end in ends.items()}
        return {"data": {"values": [{}]}, "mark": mark, "encoding": encoding}

    budget, dashed = {"expr": "budget"}, {"type": "rule", "color": GREY, "strokeDash": [3, 3]}
    name = {"text": "budget", "align": "right", "baseline": "top", "y": 4, "dx": -4}
    band = [
        layer({"type": "rect", "color": COLOURS[2], "opacity": 0.1}, x=left, x2=budget),
        layer({"type": "text", "color": GREY, "fontSize": 12} | name, x=budget),
    ]
    return band * has_budget + [layer(dashed, **{side: end}) for side in "xy" for end in (0, 1)]


def _reference(rows: list[Spec], place: Spec) -> list[Spec]:
    """Baseline curves, the first solid. Names beside them would lie under the defenses' curves."""
    names = list(dict.fromkeys(row["baseline"] for row in rows))
    line = {"type": "line", "color": GREY, "strokeWidth": 3, "opacity": 0.6}
    dashes = {"strokeDash": by_name("baseline", names, DASHES) | {"type": "nominal"}}
    return [{"data": {"values": rows}, "mark": line, "encoding": place | dashes}]


def _row(board: Board, point: Point, shown: Shown, **values: float) -> Spec:
    named = {"defense": point.defense, "setting": board.setting(point)}
    return named | {k: round(v, 4) for k, v in values.items()} | {"budgets": shown.get(point, [])}


def _of_shares(
    field: str, title: str | list[str], rows: list[Spec], ticks: Sequence[float], **scale: Any
) -> Spec:
    """It spans the estimates alone, since one vast interval would flatten the rest."""
    values = [row[field] for row in rows]
    low, high = min(0, *values) * 1.2 - 0.05, max(1, *values) + 0.15
    shown = [each for each in ticks if low <= each]
    marks = {"format": ".0%", "values": shown, "grid": False, "labelOverlap": "greedy"}
    bounded = {"domain": [low, high], "clamp": True, "nice": False}
    return axis(field, title, scale=bounded | scale, axis=marks | {"labelSeparation": 4})


def _trade_off(board: Board, shown: Shown, secrets: Sequence[str]) -> list[Spec]:
    ends, rows = ("leak", "leak_low", "leak_high", "kept", "kept_low", "kept_high"), []
    for point in board.points:
        if (leak := point.leak(secrets)) and point.kept:
            own = dict(zip(ends, (*leak, *point.kept.span), strict=True))
            # One above the undefended leak would stretch the axis, and tell little.
            own |= {"ceiling": ceiling} if (ceiling := point.ceiling(secrets)) <= 1 else {}
            rows.append(_row(board, point, shown, **own))
    if not rows:
        return []

    title = ["Leak share (lower is better)"]
    title += ["Dotted: up to the ceiling"] * any("ceiling" in row for row in rows)
    x = _of_shares("leak", title, rows, LEAK_TICKS, type="symlog", constant=0.2)
    y = _of_shares("kept", "Utility kept", rows, KEPT_TICKS)
    hints = _hints({"x": x | {"title": "leak share"}, "y": y | {"title": "utility kept"}}, ".0%")
    look = {"color": _by_defense(board)["color"]} | _opacity(0.9, 0.4, 0)
    spans = (
        {"x": x | {"field": "leak_low"}, "x2": {"field": "leak_high"}},
        {"y": y | {"field": "kept_low"}, "y2": {"field": "kept_high"}},
    )
    layers = [
        _lines(board, 0.22),
        *({"mark": "rule", "encoding": each | look} | _only(AT_BUDGET) for each in spans),
        *_to_ceilings(x, look),
        _marks(board, hints, 45, 0.55) | _only(f"!({AT_BUDGET})"),
        _marks(board, hints, 210) | _only(AT_BUDGET),
    ]
    curves = {"data": {"values": rows}, "encoding": {"x": x, "y": y}, "layer": layers}
    return [*_guides(x["scale"]["domain"][0], not lacking(board)), curves]


def _to_ceilings(x: Spec, look: Spec) -> list[Spec]:
    look, proved = look | _opacity(1, 0.7, 0), _only(f"{AT_BUDGET} && isValid(datum.ceiling)")
    dotted = {"type": "rule", "strokeDash": [1, 4], "strokeWidth": 2, "strokeCap": "round"}
    end = {"type": "tick", "orient": "vertical", "thickness": 2.5, "size": 12}
    return [
        {"mark": dotted, "encoding": look | {"x2": {"field": "ceiling"}}} | proved,
        {"mark": end, "encoding": look | {"x": x | {"field": "ceiling"}}} | proved,
    ]


def _top_k(board: Board, shown: Shown, name: str) -> list[Spec]:
    leak = board.first.leakage[name]
    if not (size := len(leak.top_k)) or not shown:
        return []
    ks = np.unique(np.geomspace(1, size, MOST_CURVE_POINTS).round().astype(int)).tolist()
    curves = {point: [r.leakage[name].top_k for r in point.records] for point in shown}
    rows = [
        _row(board, point, shown, k=k, found=fmean(curve[:k][-1] for curve in own))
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
    place = {
        "x": axis("k", "Guesses allowed (K)", scale={"type": "log", "nice": False}),
        "y": axis("found", f"Right {name} among them", axis={"format": ".0%"}),
    }
    return rows and _reference(baselines, place) + _curves(board, rows, place)


def _adversary(board: Board, name: str) -> list[Spec]:
    rows = []
    for point in board.points:
        leaks = [record.leakage[name] for record in point.records]
        if own := [leak.own_adversary for leak in leaks if leak.own_adversary is not None]:
            rows.append(_row(board, point, {}, own=fmean(own), fresh=fmean(e.value for e in leaks)))
    if not rows:
        return []
    leak = board.first.leakage[name]
    scores = [row[key] for row in rows for key in ("own", "fresh")]
    ends = np.linspace(min(scores), max(scores), 5).tolist()
    equal = [{"baseline": "equal", "own": end, "fresh": end} for end in ends]
    metric, scale = f"{name} {metric_name(leak.metric)}", {"zero": False}
    place = {
        "x": axis("own", f"Its own adversary, {metric}", scale=scale),
        "y": axis("fresh", f"Fresh attackers, {metric}", scale=scale),
    }
    return [
        *_reference(equal, place),
        {"data": {"values": rows}, "encoding": place, "layer": [_marks(board, _hints(place), 70)]},
    ]


def _pooling(board: Board, shown: Shown, name: str) -> list[Spec]:
    leak = board.first.leakage[name]
    if len(leak.pooled) < 2 or not shown:
        return []
    rows = [
        _row(board, point, shown, rows=size, leakage=fmean(each[size].value for each in pools))
        for point in shown
        for pools in [[record.leakage[name].pooled for record in point.records]]
        for size in leak.pooled
        if all(size in each for each in pools)
    ]
    baselines = [
        {"baseline": key.replace("_", " "), "rows": size, "leakage": estimate.value}
        for key in ("undefended", "label_only")
        if key in leak.baselines
        for size, estimate in leak.baselines[key].pooled.items()
    ]
    place = {
        "x": axis("rows", "Rows of one person", axis={"values": list(leak.pooled)}),
        "y": axis("leakage", f"{name} {metric_name(leak.metric)}", scale={"zero": False}),
    }
    return _reference(baselines, place) + _curves(board, rows, place)


def _attention(board: Board, shown: Shown) -> list[Spec]:
    rows = [
        _row(board, point, shown, position=at, weight=weight)
        for point in shown
        if point.first.attention
        for at, weight in enumerate(point.first.attention.by_position, 1)
    ]
    undefended = [r.attention for r, _ in board.records if r.defense.name == "none" and r.attention]
    baselines = [
        {"baseline": "undefended", "position": at, "weight": weight}
        for each in undefended[:1]
        for at, weight in enumerate(each.by_position, 1)
    ]
    place = {"x": axis("position", "Position"), "y": axis("weight", "Mean attention")}
    references = _reference(baselines, place) if baselines else []
    return references + (_curves(board, rows, place) if rows else [])
