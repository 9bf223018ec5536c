// The checks: one in detail, the table with its filters, and the heat map that sets those.
const FIELDS = ["case", "family", "stage", "column", "inputs", "status", "cause", "change", "message", "device"];
const PAGE = 25;
const checks = data.rows.map((row, position) => {
  const check = { position, error: row[FIELDS.length] };
  FIELDS.forEach((field, n) => (check[field] = data.texts[row[n]]));
  return check;
});
const ranked = WORST_FIRST.flatMap((status) => checks.filter((check) => check.status === status));
const detailsOf = (check) => data.details[check.position] ?? {};

function detail(check) {
  const { said = [], values = [], points, log, expectation, since, command, passing_tolerance } = detailsOf(check);
  const sides = [...new Set(values.flatMap((row) => Object.keys(row.values)))];
  const cell = (row, side) => {
    const error = Object.hasOwn(row.errors, side) ? row.errors[side] : 0;
    return [row.values[side], error === 0 ? "" : el("span", { class: "soft" }, error ? ` off by ${short(error)}` : " differs")];
  };
  const finding = (row) => (row.finding === "diverges" ? badge("fail", "✕ diverges") : row.finding);
  const inner = values.map((row) => [row.node, row.operator, `${row.type} [${row.shape}]`, ...sides.map((side) => cell(row, side)), finding(row)]);
  return el("div", { class: "detail" },
    el("div", {},
      el("p", {}, check.message || "It ran, and it agrees."),
      said.length > 0 && el("ul", {}, said.map((sentence) => el("li", {}, sentence))),
      expectation && soft(`Known as: ${expectation}`),
      check.change === "failing" && soft(`It has failed since run ${since}.`),
      check.cause === "precision" && passing_tolerance && soft(`It would pass with atol = ${passing_tolerance.atol}.`),
      inner.length > 0 && table(["Node", "Operator", "Value", ...sides, "Finding"], inner),
      log && el("pre", { tabindex: 0 }, log),
      command && el("pre", { class: "command", "aria-label": "The command that reproduces it" }, command)),
    points && scatter(points));
}

const filters = { text: el("input", { type: "search", name: "text", oninput: () => show() }) };
for (const field of ["status", "change", "family", "column"]) {
  const present = [...new Set((field === "status" ? ranked : checks).map((check) => check[field]))].filter(Boolean);
  const options = (field === "status" ? present : present.sort()).map((value) => el("option", { value }, value));
  filters[field] = el("select", { name: field, onchange: () => show() }, el("option", { value: "" }, "any"), options);
}
const listing = el("tbody");
const tally = el("span", { id: "tally", role: "status" });
const turners = [-1, 1].map((by) => el("button", { onclick: () => turn(page + by) }, by < 0 ? "← Previous" : "Next →"));
let [matching, page] = [ranked, 0];

function filterBy(wanted) {
  for (const [field, control] of Object.entries(filters)) control.value = wanted[field] ?? "";
  show();
  const target = document.getElementById("checks");
  target.focus({ preventScroll: true });
  target.scrollIntoView({ block: "nearest" });
}

function show() {
  const { text, ...choices } = filters;
  const chosen = Object.entries(choices).filter(([, control]) => control.value).map(([field, control]) => [field, control.value]);
  const words = text.value.toLowerCase().split(/\s+/).filter(Boolean);
  const textOf = (check) => (check.text ??= `${check.case}:${check.stage}:${check.column}:${check.inputs} ${check.cause ?? ""} ${check.message}`.toLowerCase());
  matching = ranked.filter((check) => chosen.every(([field, value]) => check[field] === value) && words.every((word) => textOf(check).includes(word)));
  for (const cell of document.querySelectorAll("#map button")) {
    cell.setAttribute("aria-pressed", cell.dataset.family === filters.family.value && cell.dataset.column === filters.column.value);
  }
  turn(0);
}

function turn(to) {
  page = to;
  const shown = matching.slice(page * PAGE, (page + 1) * PAGE);
  listing.replaceChildren(...shown.map(rowOf));
  tally.textContent = shown.length ? `${whole(page * PAGE + 1)}–${whole(page * PAGE + shown.length)} of ${some(matching.length, "check")}` : "No check matches.";
  turners[0].disabled = page === 0;
  turners[1].disabled = (page + 1) * PAGE >= matching.length;
}

function rowOf(check) {
  let opened = null;
  const toggle = () => {
    opened = opened ? opened.remove() : el("tr", {}, el("td", { colspan: 7 }, detail(check)));
    if (opened) row.after(opened);
    opener.setAttribute("aria-expanded", Boolean(opened));
  };
  const opener = el("button", { class: "id", "aria-expanded": false, onclick: toggle }, check.case);
  const change = check.change && check.change !== "unchanged" && badge(check.change, check.change);
  const cells = [[badge(check.status), " ", change], opener, check.stage, check.column, check.inputs, check.cause, short(check.error)];
  const row = el("tr", {}, cells.map((cell) => el("td", {}, cell)));
  return row;
}

function checksSection() {
  const names = { text: "Search", status: "Status", change: "Change", family: "Family", column: "Target" };
  const headings = ["Status", "Case", "Stage", "Target", "Inputs", "Cause", "Error"].map((text) => el("th", { scope: "col" }, text));
  const node = section("checks", "Checks",
    el("div", { class: "row" },
      Object.entries(filters).map(([field, control]) => el("label", {}, names[field], control)),
      el("button", { style: "align-self: end", onclick: () => filterBy({}) }, "Clear")),
    el("div", { class: "scroll", style: "margin-top: 10px" }, el("table", {}, el("thead", {}, el("tr", {}, headings)), listing)),
    el("div", { class: "row" }, turners, tally));
  node.tabIndex = -1;
  return node;
}

// One stop for the Tab key; the arrow keys move inside.
function moveInMap(event) {
  const [down, right] = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key] ?? [];
  if (down === undefined) return;
  event.preventDefault();
  const [rows, from] = [event.currentTarget.rows, event.target.parentElement];
  for (let r = from.parentElement.sectionRowIndex + down, c = from.cellIndex + right; rows[r]?.cells[c]; r += down, c += right) {
    const next = rows[r].cells[c].querySelector("button");
    if (next) {
      [event.target.tabIndex, next.tabIndex] = [-1, 0];
      return next.focus();
    }
  }
}

function mapSection() {
  const stages = ["export", "runtime", "replay", "reserialize"];
  const columns = [...new Set(stages.flatMap((stage) => checks.filter((check) => check.stage === stage).map((check) => check.column)))];
  const cell = (family, column, members) => {
    if (!members) return el("td");
    const counts = [...grouped(members, (check) => check.status)].map(([status, found]) => [status, found.length]);
    const about = `${family} on ${column}: ${counts.map(([status, count]) => `${whole(count)} ${status}`).join(", ")}`;
    const [status, count] = counts[0];
    const facts = { class: `badge ${status}`, title: about, "aria-label": about, tabindex: -1, "data-family": family, "data-column": column };
    return el("td", {}, el("button", { ...facts, onclick: () => filterBy({ family, column }) }, `${SIGNS[status]} ${whole(count)}`));
  };
  const rows = [...grouped(ranked, (check) => check.family)].sort((a, b) => a[0].localeCompare(b[0])).map(([family, members]) => {
    const cells = grouped(members, (check) => check.column);
    return el("tr", {}, el("th", { scope: "row" }, family), columns.map((column) => cell(family, column, cells.get(column))));
  });
  const body = el("tbody", { onkeydown: moveInMap }, rows);
  body.querySelector("button")?.setAttribute("tabindex", 0);
  const head = el("tr", {}, el("td"), columns.map((column) => el("th", { scope: "col" }, column)));
  return section("map", "Families by target",
    soft("Each cell has its worst status, and how many checks have that. Choose one to list its checks."),
    el("div", { class: "scroll" }, el("table", {}, el("thead", {}, head), body)));
}
