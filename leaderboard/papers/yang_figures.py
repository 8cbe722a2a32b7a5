"""Draws Figures 2 to 6 of Yang et al., with panels for each protocol."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..figures import Figure, VegaSpec, axis, named_scale
from ..plot_styles import COLOURS, DASHES, GREY, SHAPES
from ..tables import TextTable
from . import yang
from .experiments import PROTOCOLS, UNDEFENDED, DefenseSetting, Experiment, RecordIndex, paired_leak
from .yang import ALPHAS, NAMED_GAN, SECRET, SIZES, TASK

CURVE_POINTS = 60
TABULATED_GUESSES = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000)
RAW = "Raw features"

# Each panel's curves, by their names.
Panels = Mapping[str, Mapping[str, Sequence[DefenseSetting]]]


def figures(experiments: Sequence[Experiment], index: RecordIndex) -> dict[str, Figure]:
    """Returns the figures that have any records, by the names of their files."""
    everyone, regulars, even, mixed = experiments
    sizes = {
        f"Size {size}": {
            "GAN, α from 0 to 1": [yang.gan(alpha, size) for alpha in ALPHAS],
            "Laplace, ε from 1e3 to 1e7": yang.NOISE_CURVE,
            RAW: [UNDEFENDED],
        }
        for size in SIZES
    }
    readers = {
        title: {
            "GAN on events and video, by α": yang.gan_on_events(encoder),
            "Laplace on features, by ε": yang.NOISE_ON_FEATURES,
            "GAN on features and video, by α": yang.GAN_ON_FEATURES,
        }
        for title, encoder in (("Last state", yang.LAST_STATE), ("Attention", yang.ATTENTION))
    }
    drawn = [
        ("Identities found in K guesses", everyone, _top_k(everyone, index)),
        ("Utility against leakage", regulars, _trade_offs(regulars, index, sizes)),
        ("Utility against leakage", even, _trade_offs(even, index, readers)),
        ("Utility against leakage", mixed, _trade_offs(mixed, index, readers)),
        ("Mean attention", even, _attention(even, index)),
    ]
    return {
        f"figure-{number}": Figure(f"Figure {number}. {what}, on {on.title}", spec)
        for number, (what, on, spec) in enumerate(drawn, 2)
        if spec["data"]["values"]
    }


def _facet(field: str, order: Sequence[str]) -> VegaSpec:
    header = {"labelFontSize": 12, "labelFontWeight": "bold"}
    return {"field": field, "title": None, "sort": list(order), "header": header}


def _by_curve(channel: str, names: Sequence[str], styles: Sequence[object]) -> VegaSpec:
    legend = {"orient": "bottom", "labelLimit": 0, "symbolOpacity": 1}
    return {channel: named_scale("curve", names, styles) | {"legend": legend}}


_BY_PROTOCOL = _facet("protocol", list(PROTOCOLS.values()))


def _top_k(experiment: Experiment, index: RecordIndex) -> VegaSpec:
    """Draws the share of students found in K guesses, on linear and on logarithmic axes."""
    names = [f"GAN, size {yang.NAMED_SIZE}, α {yang.NAMED_ALPHA}", "Laplace, ε 1e3", RAW, "Chance"]
    settings, rows = [NAMED_GAN, yang.STRONGEST_NOISE, UNDEFENDED], []
    for protocol, setting, record in index.scored(experiment, settings):
        leak = record.leakage[SECRET]
        curves = {names[settings.index(setting)]: leak.top_k}
        if setting is UNDEFENDED:
            curves["Chance"] = leak.baselines["chance"].top_k
        ends = 1, len(leak.top_k), CURVE_POINTS
        guesses = np.union1d(np.linspace(*ends).round(), np.geomspace(*ends).round())
        rows += [
            {"protocol": protocol, "curve": name, "k": k, "found": curve[k - 1]}
            for name, curve in curves.items()
            for k in map(int, guesses)
        ]
    styles = _by_curve("color", names, [*COLOURS[:3], GREY]) | _by_curve(
        "strokeDash", names, DASHES
    )

    def panels(scale: str) -> VegaSpec:
        scaled = {"type": scale, "nice": False}
        x_ticks, y_ticks = {"grid": False, "labelSeparation": 6}, {"format": "~%", "grid": False}
        x = axis("k", "Guesses allowed (K)", scale=scaled, axis=x_ticks)
        y = axis("found", "Right student among them", scale=scaled, axis=y_ticks)
        panel = {"width": 300, "height": 200, "mark": "line", "encoding": {"x": x, "y": y} | styles}
        shown = [{"filter": "datum.found > 0"}]
        return {"transform": shown, "facet": {"column": _BY_PROTOCOL}, "spec": panel}

    return {"data": {"values": rows}, "vconcat": [panels("linear"), panels("log")]}


def _trade_offs(experiment: Experiment, index: RecordIndex, panels: Panels) -> VegaSpec:
    """Draws the task's AUC against the leak, with a row of panels for each protocol."""
    rows = []
    for panel, curves in panels.items():
        for name, settings in curves.items():
            for protocol, setting, record in index.scored(experiment, settings):
                auc, leak = record.utility[TASK], paired_leak(record, SECRET)
                rows.append(
                    {
                        "protocol": protocol,
                        "panel": panel,
                        "curve": name,
                        "order": settings.index(setting),
                        "alpha": str(setting.settings.get("alpha", "")),
                        "auc": auc.value,
                        "low": auc.low,
                        "high": auc.high,
                        "leak": leak.value,
                        "video": auc.floor if record.dataset.context else None,
                    }
                )
    names = list(next(iter(panels.values())))
    x = axis("leak", "Student MAP@5 (lower is better)", axis={"grid": False})
    y = axis("auc", "Quiz AUC", scale={"zero": False}, axis={"grid": False})
    position = {"x": x, "y": y} | _by_curve("color", names, COLOURS)
    interval = {"y": y | {"field": "low"}, "y2": {"field": "high"}}
    line = {"type": "line", "strokeWidth": 1.2}
    point = {"type": "point", "filled": True, "opacity": 1, "size": 50}
    label = {"type": "text", "align": "left", "dx": 5, "dy": -5, "fontSize": 9}
    ends = [{"filter": {"field": "alpha", "oneOf": ["0", "1"]}}]
    layers: list[VegaSpec] = [
        {"mark": {"type": "rule", "opacity": 0.25}, "encoding": position | interval},
        {"mark": line, "encoding": position | {"order": {"field": "order"}}},
        {"mark": point, "encoding": position | _by_curve("shape", names, SHAPES)},
        {"transform": ends, "mark": label, "encoding": position | {"text": {"field": "alpha"}}},
    ]
    if any(row["video"] for row in rows):
        level = {"y": y | {"field": "video", "aggregate": "mean"}}
        caption = {"type": "text", "text": "video alone", "align": "right", "x": "width", "dy": -6}
        marks = ({"type": "rule", "strokeDash": [3, 3]}, caption)
        layers += [{"mark": mark | {"color": GREY}, "encoding": level} for mark in marks]
    return {
        "data": {"values": rows},
        "facet": {"row": _BY_PROTOCOL, "column": _facet("panel", list(panels))},
        "spec": {"width": 760 // max(len(panels), 2), "height": 200, "layer": layers},
    }


def _attention(experiment: Experiment, index: RecordIndex) -> VegaSpec:
    """Draws the mean attention on each event.

    The paper shows single viewings, but a record holds nothing about any single person.
    """
    rows = [
        {
            "protocol": protocol,
            "alpha": setting.settings["alpha"],
            "event": position,
            "weight": weight,
        }
        for protocol, setting, record in index.scored(
            experiment, yang.gan_on_events(yang.ATTENTION)
        )
        if record.attention
        for position, weight in enumerate(record.attention.by_position, 1)
    ]
    encoding = {
        "x": {"field": "event", "type": "ordinal", "title": "Event", "axis": {"labelAngle": 0}},
        "y": {"field": "alpha", "type": "ordinal", "title": "α"},
        "color": axis("weight", "Weight", scale={"scheme": "blues", "zero": True}),
    }
    panel = {"width": 270, "height": 150, "mark": "rect", "encoding": encoding}
    return {"data": {"values": rows}, "facet": {"column": _BY_PROTOCOL}, "spec": panel}


def tables(experiments: Sequence[Experiment], index: RecordIndex) -> dict[str, TextTable]:
    """Tabulates Figure 2 at several K, since the paper does not say where its 40% holds."""
    headers, columns = ["K"], []
    for protocol, _, record in index.scored(experiments[0], [NAMED_GAN]):
        leak = record.leakage[SECRET]
        headers += [f"{protocol}: raw", "GAN", "Change"]
        columns.append((leak.undefended.top_k, leak.top_k))
    if not columns:
        return {}

    def cells(raw: float, gan: float) -> tuple[str, ...]:
        return f"{raw:.1%}", f"{gan:.1%}", f"{gan / raw - 1:+.0%}" if raw else ""

    rows = [
        [str(k), *(cell for raw, gan in columns for cell in cells(raw[k - 1], gan[k - 1]))]
        for k in TABULATED_GUESSES
        if k < len(columns[0][0])
    ]
    lead = f"How often the student is among the first K guesses, on {experiments[0].title}."
    return {"figure-2": TextTable("Recovery at each K", lead, headers, rows)}
