// Draws utility against leak as SVG. The colours in the attributes are those of a saved file, and
// the page's style sheet replaces them.
const [INK, SOFT, LINE, FIRST, RANKED] = ["#1c2228", "#5a6470", "#dde1e5", "#08754f", "#2360b5"];
const FONT = "system-ui, sans-serif";
const MARK_SIZE = 11;
const ruler = document.createElement("canvas").getContext("2d");

// Makes an element. Text is only ever added as text, since names come from users.
function make(tag, attributes = {}, ...children) {
  const isSvg = tag.startsWith("svg:");
  const made = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4)) : document.createElement(tag);
  for (const [key, value] of Object.entries(attributes)) if (value !== false) made.setAttribute(key, value);
  made.append(...children.flat().filter(Boolean));
  return made;
}

const text = (x, y, words, more = {}) => make("svg:text", { x, y, fill: SOFT, ...more }, words);
const line = (x1, y1, x2, y2, more = {}) => make("svg:line", { x1, y1, x2, y2, stroke: LINE, ...more });
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const overlaps = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
const around = ({ x, y }, reach) => ({ left: x - reach, right: x + reach, top: y - reach, bottom: y + reach });
const weightOf = (mark) => (mark.kind === "first" || mark.isPicked ? 600 : 400);

function scale([low, high], [from, to], warp = (share) => share) {
  return (share) => from + ((to - from) * (warp(clamp(share, low, high)) - warp(low))) / (warp(high) - warp(low));
}

// Moves each mark off the earlier ones. It only moves down or right, so that it never looks better.
function separate(marks) {
  marks.forEach((mark, at) => {
    for (let reach = 0; ; reach += 2) {
      const places = [0, 0.25, 0.5].map((turn) => ({ x: mark.x + reach * Math.sin(turn * Math.PI), y: mark.y + reach * Math.cos(turn * Math.PI) }));
      const free = places.find(({ x, y }) => marks.slice(0, at).every((other) => Math.hypot(other.x - x, other.y - y) >= MARK_SIZE));
      if (free) return Object.assign(mark, free);
    }
  });
}

// Finds the nearest box for a mark's name that covers no mark and no other name. A box costs more
// if its leader line crosses a name or a mark, or if it covers another leader line.
function placeName(mark, marks, frame, size) {
  const others = marks.filter((other) => other !== mark);
  const labels = others.map((other) => other.label).filter(Boolean);
  const taken = [...others.map((other) => around(other, MARK_SIZE / 2)), ...labels.map(({ box }) => ({ ...box, left: box.left - 7, right: box.right + 7 }))];
  ruler.font = `${weightOf(mark)} ${size}px ${FONT}`;
  const [width, height] = [ruler.measureText(mark.name).width + 3, size + 3];
  let least = Infinity;
  for (let reach = 8; reach < Math.min(least, 320); reach += 7) {
    for (let step = 0; step < 24; step++) {
      const [dx, dy] = [Math.cos((step * Math.PI) / 12), Math.sin((step * Math.PI) / 12)];
      const end = { x: mark.x + reach * dx, y: mark.y + reach * dy };
      const left = end.x + (width * (clamp(3 * dx, -1, 1) - 1)) / 2;
      const top = end.y + (height * (clamp(1.2 * dy, -1, 1) - 1)) / 2;
      const box = { left, top, right: left + width, bottom: top + height };
      const isOutside = box.left < frame.left || box.right > frame.right || box.top < frame.top || box.bottom > frame.bottom;
      let cost = reach + 4 * (1 - dx) + 1e4 * (isOutside || taken.some((other) => overlaps(box, other)));
      if (cost >= least) continue;
      const path = [];
      for (let along = 8; along < reach; along += 4) path.push(around({ x: mark.x + along * dx, y: mark.y + along * dy }, 1));
      const crossed = taken.filter((other) => path.some((spot) => overlaps(spot, other)));
      const covered = labels.filter((label) => label.path.some((spot) => overlaps(spot, box)));
      // A name with no leader line must not lie beside another mark.
      const isAmbiguous = !path.length && others.some((other) => overlaps(box, around(other, 11)));
      const coversIntervals = mark.isPicked && ((box.top < mark.y && mark.y < box.bottom) || (box.left < mark.x && mark.x < box.right));
      cost += 70 * (crossed.length + covered.length + isAmbiguous) + 30 * Boolean(coversIntervals);
      if (cost < least) [least, mark.label] = [cost, { box, end, path }];
    }
  }
}

function drawMark(mark, size) {
  const { name, x, y, kind, isSquare, isPicked, hint, label: { box } } = mark;
  const colour = { first: FIRST, ranked: RANKED }[kind] ?? SOFT;
  const look = { class: "mark", fill: colour === SOFT ? "#fff" : colour, stroke: colour, "stroke-width": 1.5 };
  const words = { class: "name", fill: colour, "font-size": size, "font-weight": weightOf(mark), "text-anchor": "middle" };
  return make("svg:g", { class: `${kind}${isPicked ? " picked" : ""}`, "data-pick": kind !== "baseline" && name },
    make("svg:title", {}, hint),
    isSquare ? make("svg:rect", { x: x - 4, y: y - 4, width: 8, height: 8, ...look }) : make("svg:circle", { cx: x, cy: y, r: 4.4, ...look }),
    text((box.left + box.right) / 2, box.bottom - 4, name, words));
}

// Draws the intervals of a defense's chosen setting, and a line through all its settings.
function drawCurve({ leak, kept, curve, kind }, x, y) {
  const places = curve.toSorted((a, b) => a[0] - b[0]).map(([across, up]) => [x(across), y(up)]);
  return make("svg:g", { class: `curve ${kind}`, stroke: SOFT, fill: SOFT, opacity: 0.55 },
    make("svg:polyline", { points: places.join(" "), fill: "none", "stroke-dasharray": "3 3" }),
    places.map(([cx, cy]) => make("svg:circle", { cx, cy, r: 2 })),
    make("svg:path", { d: `M${x(leak[1])},${y(kept[0])}H${x(leak[2])}M${x(leak[0])},${y(kept[1])}V${y(kept[2])}`, "stroke-width": 1.5 }));
}

// `budget` is a share, or undefined if nothing is ranked. `captions` are the lines above a saved plot.
function drawPlot(rows, { width, budget, utility, captions = [] }) {
  const isNarrow = width < 480;
  const size = isNarrow ? 11 : 13;
  const frame = { left: isNarrow ? 36 : 42, right: width - 2, top: 22 + 18 * captions.length };
  frame.bottom = frame.top + (isNarrow ? 250 : 360);
  const places = rows.flatMap((row) => (row.isPicked ? row.curve : [[row.leak[0], row.kept[0]]]));
  const [leaks, kepts] = [0, 1].map((at) => places.map((place) => place[at]));
  const across = [clamp(Math.min(...leaks), -1, 0) * 1.3 - 0.035, clamp(Math.max(...leaks), 1, 3) * 1.3];
  const up = [clamp(Math.min(...kepts), -1, 0.55) - 0.08, clamp(Math.max(...kepts), 1, 2) + 0.13];
  // The leak axis is about linear up to this share, and logarithmic beyond it and below zero.
  const stretch = Math.max(0.2, 2 * (budget ?? 0));
  const x = scale(across, [frame.left, frame.right], (share) => (share < 0 ? -Math.log1p((-3 * share) / stretch) / 3 : Math.log1p(share / stretch)));
  const y = scale(up, [frame.bottom, frame.top]);
  const undefended = { name: "undefended", kind: "baseline", leak: [1], kept: [1], hint: "The data as it is" };
  const marks = [...rows, undefended].map((row) => ({ ...row, x: x(row.leak[0]), y: y(row.kept[0]) }));
  separate([marks.at(-1), ...marks.slice(0, -1)]);
  // The later rounds move a name that is in the way of one that was placed after it.
  for (let round = 0; round < 3; round++) for (const mark of marks) placeName(mark, marks, frame, size);

  const tick = (share) => `${100 * share}%`;
  const leakTicks = [];
  for (const each of [0, 1, 0.5, 0.2, 0.1, -0.5, -0.2]) {
    if (each > across[0] && leakTicks.every((other) => Math.abs(x(each) - x(other)) > 2.6 * size)) leakTicks.push(each);
  }
  const height = frame.bottom + 38;
  return make("svg:svg", { width, height, viewBox: `0 0 ${width} ${height}`, "font-family": FONT, "font-size": size - 1, role: "img", "aria-label": "Utility kept against leak share. The table has the same figures." },
    captions.length && make("svg:rect", { width, height, fill: "#fff" }),
    captions.map((words, at) => text(0, 14 + 18 * at, words, { fill: INK, "font-weight": at ? 400 : 600 })),
    budget !== undefined && make("svg:rect", { class: "band", x: frame.left, y: frame.top, width: x(budget) - frame.left, height: frame.bottom - frame.top, fill: FIRST, "fill-opacity": 0.09 }),
    [-0.5, 0, 0.25, 0.5, 0.75, 1, 1.5].filter((each) => each > up[0] && each < up[1]).flatMap((each) => [
      line(frame.left, y(each), frame.right, y(each)), text(frame.left - 4, y(each) + 4, tick(each), { "text-anchor": "end" })]),
    leakTicks.flatMap((each) => [line(x(each), frame.top, x(each), frame.bottom), text(x(each), frame.bottom + 14, tick(each), { "text-anchor": "middle" })]),
    text(0, frame.top - 9, `↑ ${utility}`, { class: "title", fill: INK }),
    budget !== undefined && text(frame.right, frame.top - 9, `Shaded: budget of ${+(100 * budget).toFixed(6)}%`, { class: "budget", fill: FIRST, "text-anchor": "end" }),
    text(frame.right, height - 6, "Leak share (axis stretched near 0%) →", { class: "title", fill: INK, "text-anchor": "end" }),
    rows.filter((row) => row.isPicked).map((row) => drawCurve(row, x, y)),
    marks.filter(({ label }) => label.path.length).map(({ x, y, kind, label: { end } }) => line(x, y, end.x, end.y, { class: kind, stroke: SOFT, "stroke-width": 0.6 })),
    marks.toReversed().map((mark) => drawMark(mark, size)));
}
