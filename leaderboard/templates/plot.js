// Draws utility against leak as SVG. The colours in the attributes are those of a saved file, and
// the page's style sheet replaces them.
const [INK, SOFT, LINE, FIRST, RANKED] = ["#1c2228", "#5a6470", "#dde1e5", "#08754f", "#2360b5"];
const FONT = "system-ui, sans-serif";
// The leak axis is about linear up to this share, and logarithmic beyond it.
const STRETCH = 0.2;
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

// Gives each mark's name the nearest box that covers no mark and no other name. A box also costs
// more if its leader line crosses a name or a mark, or if it covers an earlier leader line.
function placeNames(marks, frame, size) {
  const taken = marks.map((mark) => around(mark, MARK_SIZE / 2 + 1));
  const leaders = [];
  ruler.font = `600 ${size}px ${FONT}`;
  marks.forEach((mark, at) => {
    const [width, height] = [ruler.measureText(mark.name).width + 4, size + 3];
    let least = Infinity;
    for (let reach = 8; reach < Math.min(least, 320); reach += 7) {
      for (let step = 0; step < 24; step++) {
        const [dx, dy] = [Math.cos((step * Math.PI) / 12), Math.sin((step * Math.PI) / 12)];
        const end = { x: mark.x + reach * dx, y: mark.y + reach * dy };
        const left = end.x + (width * (clamp(3 * dx, -1, 1) - 1)) / 2;
        const top = end.y + (height * (clamp(1.2 * dy, -1, 1) - 1)) / 2;
        const box = { left, top, right: left + width, bottom: top + height };
        const path = [];
        for (let along = 8; along < reach; along += 4) path.push(around({ x: mark.x + along * dx, y: mark.y + along * dy }, 1));
        const isOutside = box.left < frame.left || box.right > frame.right || box.top < frame.top || box.bottom > frame.bottom;
        const isBlocked = isOutside || taken.some((other) => overlaps(box, other));
        const crossings = taken.filter((other, index) => index !== at && path.some((spot) => overlaps(spot, other))).length;
        // A name with no leader line must not lie beside another mark.
        const isAmbiguous = !path.length && marks.some((other) => other !== mark && overlaps(box, around(other, 12)));
        const cost = reach + 4 * (1 - dx) + 45 * (crossings + isAmbiguous + leaders.some((spot) => overlaps(spot, box))) + 1e4 * isBlocked;
        if (cost < least) [least, mark.label] = [cost, { box, end, path }];
      }
    }
    taken.push(mark.label.box);
    leaders.push(...mark.label.path);
  });
}

function drawMark({ name, x, y, kind, isSquare, isPicked, label: { box, end, path }, hint }, size) {
  const colour = { first: FIRST, ranked: RANKED }[kind] ?? SOFT;
  const look = { class: "mark", fill: kind === "first" || kind === "ranked" ? colour : "#fff", stroke: colour, "stroke-width": 1.5 };
  const shape = isSquare ? make("svg:rect", { x: x - 4, y: y - 4, width: 8, height: 8, ...look }) : make("svg:circle", { cx: x, cy: y, r: 4.4, ...look });
  const words = { class: "name", fill: colour, "font-size": size, "font-weight": kind === "first" || isPicked ? 600 : 400 };
  return make("svg:g", { class: `${kind}${isPicked ? " picked" : ""}`, "data-pick": kind !== "baseline" && name },
    make("svg:title", {}, hint),
    path.length && line(x, y, end.x, end.y, { class: "leader", stroke: colour, "stroke-width": 0.7 }),
    shape,
    text((box.left + box.right) / 2, box.bottom - 4, name, { ...words, "text-anchor": "middle" }));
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
  frame.bottom = frame.top + (isNarrow ? 236 : 360);
  const [leaks, kepts] = ["leak", "kept"].map((key) => rows.map((row) => row[key][0]));
  const across = [clamp(Math.min(...leaks), -1, 0) * 1.3 - 0.035, clamp(Math.max(...leaks), 1, 3) * 1.25];
  const up = [clamp(Math.min(...kepts), -1, 0) - 0.07, clamp(Math.max(...kepts), 1, 2) + 0.13];
  const x = scale(across, [frame.left, frame.right], (share) => Math.sign(share) * Math.log1p(Math.abs(share) / STRETCH));
  const y = scale(up, [frame.bottom, frame.top]);
  const undefended = { name: "undefended", kind: "baseline", leak: [1], kept: [1], hint: "The data as it is" };
  const marks = [...rows, undefended].map((row) => ({ ...row, x: x(row.leak[0]), y: y(row.kept[0]) }));
  separate([marks.at(-1), ...marks.slice(0, -1)]);
  placeNames(marks, frame, size);

  const tick = (share) => `${100 * share}%`;
  const leakTicks = [-1, -0.5, -0.2, 0, 0.1, 0.2, 0.5, 1].filter((each) => each > across[0] && (each !== 0.1 || x(0.2) - x(0.1) > 28));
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
    marks.toReversed().map((mark) => drawMark(mark, size)));
}
