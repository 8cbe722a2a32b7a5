// The address is the only state. Every control writes to it, and show() reads it.
const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const data = JSON.parse(byId("data").textContent);
const figures = all("figure");
const TYPES = { csv: "text/csv", tex: "application/x-tex", svg: "image/svg+xml" };
let drawing = Promise.resolve();
let shownDataset;

// Reads the view from the address, and drops any part that this page does not have.
function state() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const among = (key, allowed) => (allowed.includes(asked.get(key)) ? asked.get(key) : undefined);
  const offered = (id) => [...byId(id).options].map((option) => option.value);
  const dataset = among("dataset", offered("dataset")) ?? offered("dataset")[0];
  const board = dataset ? data.boards[dataset] : undefined;
  const budget = among("budget", offered("budget")) ?? board?.opening ?? data.budget;
  const view = board?.views[budget];
  const [a, b] = ["a", "b"].map((key) => among(key, board ? [...board.defenses, ...view.sides] : []));
  const lacking = [["dataset", dataset], ["budget", budget], ["a", a], ["b", b]]
    .filter(([key, shown]) => asked.get(key) && asked.get(key) !== shown)
    .map(([key]) => `${key}=${asked.get(key)}`);
  return { dataset, board, budget, view, a, b, picked: [a, b].filter(Boolean), lacking };
}

function go(changes) {
  const { dataset, budget, a, b } = state();
  const wanted = Object.entries({ dataset, budget, a, b, ...changes });
  history.pushState(null, "", `#${new URLSearchParams(wanted.filter(([, value]) => value))}`);
  show();
}

function pick(name) {
  const { picked } = state();
  const [a, b] = picked.includes(name) ? picked.filter((each) => each !== name) : [...picked, name].slice(-2);
  go({ a, b });
}

const forPlots = ({ budget, picked }) => ({ budget: budget / 100, picked: picked.filter((name) => name !== "none") });

function comparison({ view, a, b }) {
  if (a === b || ![a, b].every((name) => view.sides.includes(name))) return "Choose two defenses, here or in the plot, to see how they differ on the same rows.";
  const pair = [a, b].map((name) => view.sides.indexOf(name)).sort((x, y) => x - y);
  return `${view.place}, ${data.findings[view.pairs[pair.join(" ")]]}`;
}

// Fills the controls that depend only on the board. Refilling them would take away their focus.
function fill({ dataset, view }) {
  const own = all("[data-board]").find((part) => part.dataset.board === dataset);
  for (const legend of all(".legend")) legend.replaceChildren(own.querySelector(".chips").content.cloneNode(true));
  const label = (name) => (name === "none" ? "undefended" : name);
  for (const id of "ab") {
    byId(id).replaceChildren(new Option("choose", ""), ...view.sides.toSorted().map((name) => new Option(label(name), name)));
  }
}

function show() {
  const now = state();
  byId("dataset").value = now.dataset;
  byId("budget").value = now.budget;
  byId("lacking").hidden = !now.lacking.length;
  byId("lacking").querySelector("code").textContent = now.lacking.join(", ");
  byId("overview").hidden = Boolean(now.board);
  byId("detail").hidden = !now.board;
  document.title = `Veilbench: ${byId("dataset").selectedOptions[0].text}, at ${now.budget}%`;
  for (const part of all("[data-board], [data-budget]")) {
    const { board = now.dataset, budget = now.budget } = part.dataset;
    part.hidden = board !== now.dataset || budget !== now.budget;
  }
  all("[data-download=svg]")[0].hidden = !now.board?.specs["trade-off"];
  if (now.board && now.dataset !== shownDataset) fill(now);
  shownDataset = now.dataset;
  if (!now.board) return void (document.body.ariaBusy = "false");
  byId("compare").hidden = now.view.sides.length < 2;
  [byId("a").value, byId("b").value] = [now.a ?? "", now.b ?? ""];
  byId("compare").classList.toggle("is-chosen", now.picked.length === 2);
  byId("comparison").textContent = comparison(now);
  for (const chip of all(".legend [data-pick]")) chip.ariaPressed = now.picked.includes(chip.dataset.pick);
  for (const row of all("[data-defense]")) row.classList.toggle("picked", now.picked.includes(row.dataset.defense));
  document.body.ariaBusy = "true";
  const turn = (drawing = drawing
    .then(() => Promise.all(figures.map((each) => draw(each, now.board.specs[each.dataset.figure], forPlots(now)))))
    .catch(console.error)
    .then(() => turn === drawing && (document.body.ariaBusy = "false")));
}

function sort(header) {
  const table = header.closest("table");
  const direction = header.ariaSort === "ascending" ? -1 : 1;
  const text = (row) => row.cells[header.cellIndex].textContent;
  const number = (row) => (isNaN(parseFloat(text(row))) ? Infinity : parseFloat(text(row)));
  const order = (a, b) => number(a) - number(b) || text(a).localeCompare(text(b));
  table.tBodies[0].append(...[...table.tBodies[0].rows].sort((a, b) => direction * order(a, b)));
  for (const other of header.parentElement.cells) other.ariaSort = null;
  header.ariaSort = direction > 0 ? "ascending" : "descending";
}

async function copy(command) {
  const copied = await navigator.clipboard?.writeText(command).then(() => true, () => false);
  const [words, code] = byId("copied").children;
  words.textContent = copied ? "Copied:" : "Your browser did not allow copying. The command is:";
  code.textContent = command;
  byId("copied").togglePopover(true);
}

function allBoardsAsCsv(budget) {
  const [first = "", ...rest] = Object.values(data.boards).filter((board) => board.defenses.length).map((board) => board.views[budget].csv);
  return first + rest.map((text) => text.slice(text.indexOf("\n") + 1)).join("");
}

async function download(suffix) {
  const now = state();
  const make = {
    csv: () => now.view?.csv ?? allBoardsAsCsv(now.budget),
    tex: () => now.view?.tex ?? data.overviews[now.budget],
    svg: () => asSvg(now.board.specs["trade-off"], { text: now.board.title, subtitle: now.view.captions, anchor: "start" }, forPlots(now), data.legend),
  };
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([await make[suffix]()], { type: TYPES[suffix] }));
  link.download = `veilbench-${now.dataset || "all"}-${now.budget}.${suffix}`;
  link.click();
}

addEventListener("click", (event) => {
  const control = event.target.closest("button, a");
  const { pick: name, command, download: suffix, open } = control?.dataset ?? {};
  if (control?.matches(".sort")) sort(control.parentElement);
  if (name) pick(name);
  if (command) copy(command);
  if (suffix) download(suffix);
  if (open && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    go({ dataset: open });
    scrollTo(0, 0);
    all("[data-board]:not([hidden]) h2")[0].focus({ preventScroll: true });
  }
});
for (const figure of figures) {
  const plot = figure.querySelector(".plot");
  plot.addEventListener("pointermove", (event) => {
    const mark = nearestMark(event);
    if (mark) readOut(figure, mark);
  });
  plot.addEventListener("click", (event) => {
    const mark = nearestMark(event);
    if (!mark) return;
    pick(mark.tooltip.defense);
    drawing.then(() => readOut(figure, mark));
  });
}
for (const id of ["dataset", "budget", "a", "b"]) byId(id).addEventListener("change", () => go({ [id]: byId(id).value }));
let width = innerWidth;
addEventListener("resize", () => width !== (width = innerWidth) && show());
addEventListener("popstate", () => {
  const left = shownDataset;
  show();
  // Move the focus, since the element that had it is now hidden.
  if (left && !shownDataset) all("[data-open]").find((link) => link.dataset.open === left && link.checkVisibility())?.focus();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", show);
show();
