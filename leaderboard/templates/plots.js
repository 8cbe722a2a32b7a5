// Draws the figures, and says which mark a pointer or a finger is nearest to.
const NEAR = 32;
const PAPER = { ink: "#1b1f24", line: "#d0d6de" };
const drawn = new Map();

function onScreen() {
  const style = getComputedStyle(document.documentElement);
  return { ink: style.getPropertyValue("--ink").trim(), line: style.getPropertyValue("--line").trim() };
}

function embed(place, spec, chosen, { ink, line }, legend) {
  const text = { labelColor: ink, titleColor: ink, labelFontSize: 12, titleFontSize: 13 };
  const config = {
    font: "system-ui, sans-serif",
    view: { stroke: null },
    axis: { ...text, gridColor: line, labelOverlap: "greedy" },
    legend: { ...text, ...legend },
  };
  const params = Object.entries(chosen).map(([name, value]) => ({ name, value }));
  // With `ast`, Vega interprets its expressions, and the page can forbid eval.
  return vegaEmbed(place, { ...spec, params }, { actions: false, ast: true, renderer: "svg", tooltip: false, config });
}

async function draw(figure, spec, chosen) {
  drawn.get(figure)?.finalize();
  figure.hidden = !spec;
  figure.querySelector(".readout").textContent = "";
  if (!spec) return;
  const fitted = {
    ...spec,
    width: Math.min(figure.clientWidth, 860),
    height: figure.dataset.figure === "trade-off" ? 380 : 280,
    autosize: { type: "fit-x", contains: "padding" },
    background: null,
  };
  drawn.set(figure, await embed(figure.querySelector(".plot"), fitted, chosen, onScreen(), { disable: true }));
}

async function asSvg(spec, title, chosen, legend) {
  const made = await embed(document.createElement("div"), { ...spec, title, background: "white" }, chosen, PAPER, legend);
  return made.view.toSVG().finally(() => made.finalize());
}

// Finds the nearest mark, because marks are too small for a finger and lines cover them.
function nearestMark(event) {
  let [nearest, least] = [undefined, NEAR];
  for (const mark of event.currentTarget.querySelectorAll(".role-mark.mark-symbol path")) {
    const box = mark.getBoundingClientRect();
    const distance = Math.hypot(box.x + box.width / 2 - event.clientX, box.y + box.height / 2 - event.clientY);
    if (distance <= least) [nearest, least] = [mark.__data__, distance];
  }
  return nearest;
}

function readOut(figure, mark) {
  const { defense, setting, ...values } = mark.tooltip;
  const figures = Object.entries(values).map((pair) => pair.join(" "));
  figure.querySelector(".readout").textContent = `${defense} (${setting}): ${figures.join(", ")}`;
}
