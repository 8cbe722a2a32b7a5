// The address is the only state. Every control writes to it, and show() reads it.
const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const data = JSON.parse(one("#data").textContent);
const SHORT_TABLE = 5;
const SITUATIONS = { task: "one known task", general: "unknown tasks and whole people" };
const SORT_KEYS = { rank: (row) => row.at, name: (row) => row.name, kept: (row) => row.kept?.[0], leak: (row) => row.leak?.[0] };
const fill = (selector, ...children) => one(selector).replaceChildren(...children.flat().filter(Boolean));
const keptBy = (row) => row.shares[0].split(" ")[0];
const capitalised = (words) => words[0].toUpperCase() + words.slice(1);
const budgetInWords = (budget) => `a ${data.proved ? "proved " : ""}leak budget of ${budget}%`;

// Returns a board's ranking. If the budget is too narrow for its data, a wider one decides.
function rankingOf(board, budget, releases) {
  if (board.missing) return { rows: [] };
  const { obstacle, wider } = board.views[budget];
  const views = board.views[wider ?? budget];
  const view = views[releases] ?? views.any;
  const rows = view.rows.map(([number, rank, drawback, remarks], at) => {
    const [point, contends] = [board.points[number], at < view.grounds.length];
    const kind = view.winners.includes(number) ? "first" : contends ? "ranked" : "unranked";
    return { ...board.defenses[point.name], ...point, number, at, rank, drawback, remarks, contends, kind };
  });
  return { view, rows, tooNarrow: obstacle, deciding: wider ?? budget };
}

// Reads an address. A part that this page does not have is dropped, and listed in `lacking`.
function read(asked) {
  const [address, lacking] = [{}, []];
  function take(key, allowed, usual = "") {
    const value = asked.get(key);
    if (value && !allowed.includes(value)) lacking.push(`${key}=${value}`);
    return (address[key] = allowed.includes(value) ? value : usual);
  }
  const track = take("track", Object.keys(SITUATIONS), data.track);
  const usual = data.datasets.find((each) => !each[track].missing) ?? data.datasets[0];
  take("dataset", data.datasets.map((each) => each.address), usual.address);
  const dataset = data.datasets.find((each) => each.address === address.dataset);
  const board = dataset[track];
  const ranking = rankingOf(board, take("budget", data.budgets, board.opening ?? dataset.task.opening), take("releases", ["any", "vectors"], "any"));
  for (const key of "ab") take(key, ranking.rows.map((row) => row.name));
  take("sort", Object.keys(SORT_KEYS).flatMap((key) => [key, `-${key}`]));
  take("rows", ["all"]);
  for (const row of ranking.rows) row.isPicked = [address.a, address.b].includes(row.name);
  return { address, lacking, dataset, board, ...ranking };
}

const state = () => read(new URLSearchParams(location.hash.slice(1)));

// Returns the link to the view after these changes, without a pick that the new view lacks.
function link(changes = {}) {
  const { address } = read(new URLSearchParams({ ...state().address, ...changes }));
  return `#${new URLSearchParams(Object.entries(address).filter(([, value]) => value))}`;
}

function go(changes) {
  history.pushState(null, "", link(changes));
  show();
}

function pick(name) {
  const { address } = state();
  const picked = [address.a, address.b].filter(Boolean);
  const [a = "", b = ""] = picked.includes(name) ? picked.filter((each) => each !== name) : [...picked, name].slice(-2);
  go({ a, b });
}

const linkTo = (changes, words) => make("a", { href: link(changes), "data-scroll": "situation" }, words);

function showAnswer({ address, dataset, board, view, rows, tooNarrow, deciding }) {
  if (board.missing) {
    const others = data.datasets.filter((each) => !each[address.track].missing);
    return fill("#answer",
      make("h2", {}, `${others.length ? `${dataset.name} has no` : "No dataset has a"} board for ${SITUATIONS[address.track]} yet.`),
      make("p", {}, board.missing),
      make("p", {}, "The ranking for one known task does not answer this question, so none is shown."),
      others.length && make("p", {}, "These have one: ", others.flatMap((each, at) => [at && ", ", linkTo({ dataset: each.address }, each.name)])));
  }
  const hasWinner = (budget) => rankingOf(board, budget, address.releases).view.winners.length;
  const next = !view.winners.length && data.budgets.find((each) => +each > +deciding && hasWinner(each));
  const unjudged = board.not_judged.length ? ` Not judged: ${board.not_judged.join(", ")}.` : "";
  const headline = rows[0]?.contends ? view.headline : capitalised(view.headline);
  fill("#answer",
    tooNarrow && make("p", { class: "notice" }, `${tooNarrow} This is the ranking at ${deciding}%.`),
    make("h2", {}, view.obstacle ?? headline),
    make("p", {}, view.explanation, next && [" The next budget with a winner is ", linkTo({ budget: next }, `${next}%`), "."]),
    make("p", { class: "soft" }, make("span", { class: "wide" }, `${dataset.summary} `), `To hide: ${board.secrets.join(", ") || "nothing"}.${unjudged} To predict: ${board.tasks.join(", ") || "nothing"}.`));
}

function plotOf({ address, view, rows, deciding }, width, captions) {
  const marks = rows.filter((row) => row.kept && row.leak).map((row) => ({
    ...row, isSquare: row.releases !== "vectors", hint: `${row.name} (${row.setting}): keeps ${row.shares[0]}, leaks ${row.shares[1]}`,
  }));
  const utility = address.track === "general" ? "Unseen-task utility kept" : "Utility kept";
  return drawPlot(marks, { width, captions, utility, budget: view.obstacle ? undefined : deciding / 100 });
}

function shareCell(words, share, ceiling) {
  const [value, interval] = words.split(/ \(|\)/);
  return make("td", { class: "share", style: `--share: ${share?.[0] ?? 0}` }, make("b", {}, value), make("small", {}, interval), ceiling && make("small", { class: "proved" }, `proved ≤\u00a0${ceiling}`));
}

function showTable({ address, rows }) {
  const [key, direction] = [address.sort.replace("-", "") || "rank", address.sort.startsWith("-") ? -1 : 1];
  const value = SORT_KEYS[key];
  const sorted = rows.toSorted((a, b) => direction * ((value(a) > value(b)) - (value(a) < value(b))));
  const shown = sorted.filter((row, at) => address.rows || at < SHORT_TABLE || row.isPicked || row.name.endsWith(" *"));
  fill("#ranking tbody", shown.map((row) => make("tr", { class: `${row.kind}${row.isPicked ? " picked" : ""}` },
    make("td", { class: "rank" }, row.rank || "–"),
    make("th", { scope: "row" },
      make("button", { type: "button", "data-pick": row.name, "aria-pressed": String(row.isPicked) }, row.name), " ",
      row.releases !== "vectors" && make("span", { class: "tag" }, "no vectors"), " ",
      make("code", {}, row.setting),
      make("small", {}, row.description),
      row.drawback && make("small", { class: "drawback" }, `${row.contends ? "It" : "Not ranked: it"} ${row.drawback}.`)),
    shareCell(row.shares[0], row.kept),
    shareCell(row.shares[1], row.leak, row.ceiling))));
  for (const button of all("[data-sort]")) button.parentElement.ariaSort = button.dataset.sort !== key ? null : direction > 0 ? "ascending" : "descending";
  one("#more").hidden = rows.length <= SHORT_TABLE;
  one("#more").textContent = address.rows ? "Show fewer" : `Show all ${rows.length}`;
  one("#below-0").hidden = address.track !== "task" || !shown.some((row) => row.leak?.[0] <= -0.005);
  one("#over-100").hidden = !shown.some((row) => row.kept?.[0] >= 1.005);
}

// Fills in the verdict of `bench compare`. `a` is the one that the ranking lists first.
function verdict(view, a, b) {
  const ground = view.obstacle ? "undecided" : b.contends ? view.grounds[b.at][a.at] : a.contends ? "unranked" : "neither";
  const words = { a: a.name, b: b.name, a_kept: keptBy(a), b_kept: keptBy(b), a_drawback: a.drawback, b_drawback: b.drawback };
  return [data.verdicts[ground].replace(/{(\w+)}/g, (_, key) => words[key]), a.remarks, b.remarks].filter(Boolean).join(" ");
}

function showComparison({ address, dataset, board, view, rows, deciding }) {
  const picked = rows.filter((row) => row.isPicked);
  for (const key of "ab") fill(`[name=${key}]`, new Option("Choose", ""), rows.map((row) => new Option(row.name, row.name)));
  const context = `On ${dataset.name}, for ${SITUATIONS[address.track]}${view.obstacle ? "" : `, within ${budgetInWords(deciding)}`}`;
  fill("#verdict", picked[1] ? `${context}, ${verdict(view, ...picked)}` : "Choose two here, in the table or in the plot.");
  one("#compare").classList.toggle("is-chosen", picked.length > 1);
  const fact = (title, cell, note) => make("tr", {}, make("th", { scope: "row" }, title, note && make("small", {}, note)), picked.map((row) => make("td", {}, cell(row))));
  fill("#details", picked.length && [
    make("thead", {}, make("tr", {}, make("td"), picked.map((row) => make("th", { scope: "col" }, row.name)))),
    make("tbody", {},
      fact("Rank", (row) => row.rank || "Not ranked"),
      fact("What it releases", (row) => [row.description, row.paper && make("small", {}, `From: ${row.paper}`)]),
      fact("Setting", (row) => row.setting),
      fact("Utility kept", (row) => row.shares[0]),
      fact("Leak share", (row) => row.shares[1]),
      fact("Upper bound of the leak share", (row) => row.bound, "On validation rows"),
      fact("Proved ceiling of the leak share", (row) => row.ceiling || "None"),
      board.scores.map(([title, undefended, chance], at) => fact(title, (row) => row.scores[at].replace(/^(\S+) to (\S+)$/, "$1, and at most $2"), `Undefended ${undefended}, guessing ${chance}`)),
      fact("Strongest attacker", (row) => [row.attacker, make("small", {}, `Test scores: ${row.attackers}`)], "The one that sets the leak share"),
      picked.some((row) => row.warnings.length) && fact("Warnings", (row) => row.warnings.join(" ")),
      fact("Run it again", (row) => make("button", { type: "button", "data-copy": row.command }, "Copy command")))]);
}

// Shows the utility that each ranked defense keeps on each dataset.
function showOverview({ address }) {
  const boards = data.datasets.filter((each) => !each[address.track].missing).map((dataset) => {
    const { rows, tooNarrow, view } = rankingOf(dataset[address.track], address.budget, address.releases);
    return { dataset, rows, reason: tooNarrow ? "Too little data for this budget" : view.obstacle ? "Cannot be ranked" : !rows[0]?.contends && "No defense is within the budget and useful" };
  });
  one("#overview").hidden = boards.length < 2;
  const ranked = boards.filter((each) => !each.reason).flatMap((each) => each.rows.filter((row) => row.contends));
  const wins = (name) => ranked.filter((row) => row.name === name && row.kind === "first").length;
  const columns = [...new Map(ranked.map((row) => [row.name, row])).values()].sort((a, b) => wins(b.name) - wins(a.name));
  const cell = (row) => !row ? make("td") : !row.contends ? make("td", { class: "soft" }, "–")
    : make("td", { class: row.kind, style: `--share: ${row.kept[0]}` }, keptBy(row), row.drawback && " !");
  fill("#overview p", `The utility that each defense keeps within ${budgetInWords(address.budget)}. First places are bold. A dash means not ranked, a blank means not run, and ! means over the budget on test rows. Having no winner does not make a release private.`);
  fill("#overview table",
    make("thead", {}, make("tr", {}, make("th", { scope: "col" }, "Dataset"),
      columns.map((row) => make("th", { scope: "col", title: row.description ?? false }, row.name, row.releases !== "vectors" && make("small", {}, "no vectors"))))),
    make("tbody", {}, boards.map(({ dataset, rows, reason }) => make("tr", {},
      make("th", { scope: "row" }, linkTo({ dataset: dataset.address }, dataset.name), make("small", { class: "wide" }, dataset.summary)),
      reason ? make("td", { class: "soft reason", colspan: columns.length || 1 }, reason) : columns.map(({ name }) => cell(rows.find((row) => row.name === name)))))));
}

function show() {
  const now = state();
  const { address, dataset, board, lacking, rows } = now;
  const focused = document.activeElement.dataset?.pick;
  document.title = `Veilbench: ${dataset.name}, for ${SITUATIONS[address.track]}`;
  fill("[name=dataset]", data.datasets.map((each) => new Option(`${each.name}${each[address.track].missing ? " (no board)" : ""}${each.summary && `: ${each.summary}`}`, each.address)));
  fill("[name=budget]", data.budgets.map((each) => new Option(`Up to ${each}%`, each)));
  one("#lacking").hidden = !lacking.length;
  fill("#lacking code", lacking.join(", "));
  showAnswer(now);
  one("#board").hidden = !rows.length;
  if (rows.length) {
    fill("#plot", plotOf(now, Math.max(one("#plot").clientWidth, 280)));
    showTable(now);
    showComparison(now);
    fill("#notes", [`${dataset.origin} ${capitalised(board.method)}.`, ...board.notes].map((note) => make("p", {}, note)),
      dataset.to_join.length && make("pre", {}, ["# To join the published board:", ...dataset.to_join].join("\n")));
  }
  showOverview(now);
  const flag = /^[\w.-]+$/.test(dataset.flag) ? dataset.flag : "NAME";
  fill("#command", `bench leaderboard --dataset ${flag} --track ${address.track} --budget ${address.budget}%`);
  for (const form of document.forms) for (const [key, value] of Object.entries(address)) if (form.elements[key]) form.elements[key].value = value;
  all("button[data-pick]").find((each) => each.dataset.pick === focused)?.focus();
}

async function copy(words) {
  const copied = await navigator.clipboard?.writeText(words).then(() => true, () => false);
  fill("#copied span", copied ? "Copied:" : "Your browser did not allow copying. Here it is:");
  fill("#copied code", words);
  one("#copied").togglePopover(true);
}

// Each returns the content of a file. All name the budget that decided, which may be a wider one.
const FILES = {
  csv({ address, dataset, rows, deciding }) {
    const ends = (name) => [name, `${name}_low`, `${name}_high`];
    const header = ["board", "track", "budget", "rank", "defense", "setting", "releases", ...ends("utility_kept"), ...ends("leak_share"), "note", "command"];
    const none = ["", "", ""];
    const lines = rows.map((row) => [dataset.name, address.track, deciding / 100, parseInt(row.rank) || "", row.name, row.setting, row.releases, ...(row.kept ?? none), ...(row.leak ?? none), row.drawback, row.command]);
    // The apostrophe keeps a spreadsheet from running a name as a formula.
    const quoted = (cell) => (typeof cell === "number" ? cell : `"${cell.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`);
    return [header, ...lines].map((cells) => `${cells.map(quoted)}\n`).join("");
  },
  tex({ address, board, rows, deciding }) {
    const start = board.latex.indexOf("\\midrule") + 1;
    const body = rows.map((row) => `${row.rank || "--"}${row.contends && row.drawback ? " !" : ""}${board.latex[start + row.number]}`);
    const conditions = `${budgetInWords(deciding).replace("%", "\\%")}${address.releases === "vectors" ? ", among the defenses that release vectors" : ""}`;
    const lines = board.latex.toSpliced(start, board.points.length, ...body);
    return `${lines.join("\n").replace("within BUDGET", `within ${conditions}`)}\n`;
  },
  svg(now) {
    const ranks = now.view.obstacle ?? `Filled marks are ranked within ${budgetInWords(now.deciding)}, and green ones are first. Squares release no vectors.`;
    const captions = [`${now.dataset.name}: ${now.board.size}`, `To hide: ${now.board.secrets.join(", ")}.`, ranks, ...now.board.warnings];
    return new XMLSerializer().serializeToString(plotOf(now, 760, captions));
  },
};

function download(suffix) {
  const now = state();
  const href = URL.createObjectURL(new Blob([FILES[suffix](now)]));
  make("a", { href, download: `veilbench-${now.dataset.address}-${now.address.track}-${now.deciding}.${suffix}` }).click();
}

addEventListener("click", (event) => {
  const control = event.target.closest("button, a, [data-pick]");
  if (!control || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const { pick: name, sort, scroll, copy: words, download: suffix } = control.dataset;
  if (name) pick(name);
  if (sort) go({ sort: (state().address.sort || "rank") === sort ? `-${sort}` : sort });
  if (words) copy(words);
  if (suffix) download(suffix);
  if (control.id === "more") go({ rows: state().address.rows ? "" : "all" });
  if (control.id === "copy-link") copy(new URL(link(), location).href);
  if (scroll) {
    event.preventDefault();
    if (control.hash.includes("=")) go(Object.fromEntries(new URLSearchParams(control.hash.slice(1))));
    one(`#${scroll}`).scrollIntoView();
  }
});
addEventListener("change", ({ target }) => go({ [target.name]: target.value }));
let width = innerWidth;
addEventListener("resize", () => width !== (width = innerWidth) && show());
addEventListener("popstate", show);
show();
if (one("#compare.is-chosen")) one("#compare").scrollIntoView();
