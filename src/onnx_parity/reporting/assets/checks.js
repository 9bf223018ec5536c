// The table of checks, and its filters.
const FIELDS = ["case", "family", "stage", "column", "inputs", "status", "cause", "change", "message", "device", "placement"];
const PAGE = 25;
const operatorsOf = new Map(Object.entries(data.operators));
const checks = data.rows.map((row, position) => {
  const check = { position, error: row[FIELDS.length], file: data.texts[data.files[row[0]]] };
  FIELDS.forEach((field, n) => (check[field] = data.texts[row[n]]));
  return check;
});
const ranked = WORST_FIRST.flatMap((status) => checks.filter((check) => check.status === status));

const filters = { text: el("input", { type: "search", name: "text", autocomplete: "off", oninput: () => choose(false) }) };
for (const field of ["status", "change", "family", "column", "file"]) {
  const present = [...new Set((field === "status" ? ranked : checks).map((check) => check[field]))].filter(Boolean);
  const options = (field === "status" ? present : present.sort()).map((value) => el("option", { value }, value));
  filters[field] = el("select", { name: field, autocomplete: "off", onchange: () => choose() }, el("option", { value: "" }, "any"), options);
}
const searchEstimators = el("input", { type: "search", name: "estimator", autocomplete: "off", oninput: () => (showEstimators(), remember(false)) });
const listing = el("tbody");
const tally = el("span", { id: "tally", role: "status" });
const turners = [-1, 1].map((by) => el("button", { onclick: () => (turn(page + by), remember(true)) }, by < 0 ? "← Previous" : "Next →"));
let [matching, page] = [ranked, 0];

function filterBy(wanted) {
  for (const [field, control] of Object.entries(filters)) control.value = wanted[field] ?? "";
  choose();
  const target = document.getElementById("checks");
  target.focus({ preventScroll: true });
  target.scrollIntoView({ block: "nearest" });
}

function choose(isStep = true) {
  show();
  remember(isStep);
}

// The address holds the view. A sandboxed frame, as in MLflow, may refuse that.
function remember(isStep) {
  const state = new URLSearchParams(Object.entries(filters).map(([field, control]) => [field, control.value]).filter(([, value]) => value));
  if (searchEstimators.value) state.set("estimator", searchEstimators.value);
  if (page) state.set("page", page + 1);
  if (`${state}` === location.hash.slice(1)) return;
  try {
    history[isStep ? "pushState" : "replaceState"](null, "", `${location.href.split("#")[0]}#${state}`);
  } catch {}
}

function restore() {
  const state = new URLSearchParams(location.hash.slice(1));
  for (const [field, control] of Object.entries(filters)) {
    const value = state.get(field) ?? "";
    if (control.options && ![...control.options].some((option) => option.value === value)) control.append(el("option", { value }, value));
    control.value = value;
  }
  searchEstimators.value = state.get("estimator") ?? "";
  showEstimators();
  show();
  turn(Math.max(0, Math.min((parseInt(state.get("page")) || 1) - 1, Math.ceil(matching.length / PAGE) - 1)));
}
addEventListener("popstate", restore);
addEventListener("hashchange", scrollToView);

function scrollToView() {
  const keys = [...new URLSearchParams(location.hash.slice(1)).keys()];
  if (keys.length) document.getElementById(keys.every((key) => key === "estimator") ? "estimators" : "checks")?.scrollIntoView();
}

function textOf(check) {
  const { expectation, step, node, said, values = [] } = detailsOf(check);
  const parts = [`${check.case}:${check.stage}:${check.column}:${check.inputs}`, check.family, check.cause, check.message, check.placement,
    expectation, knownFault(expectation)?.title, step, node, said, values.map((row) => row.operator), data.texts[operatorsOf.get(check.case)]];
  return (check.text = parts.flat().join(" ").toLowerCase());
}

function show() {
  const { text, ...choices } = filters;
  const chosen = Object.entries(choices).filter(([, control]) => control.value).map(([field, control]) => [field, control.value]);
  const words = text.value.toLowerCase().split(/\s+/).filter(Boolean);
  matching = ranked.filter((check) => chosen.every(([field, value]) => check[field] === value) && words.every((word) => (check.text ?? textOf(check)).includes(word)));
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
  const cells = [[badge(check.status), " ", change], opener, check.stage, check.column, check.inputs, detailsOf(check).expectation ?? check.cause, short(check.error)];
  const row = el("tr", { class: "check" }, cells.map((cell) => el("td", {}, cell)));
  return row;
}

function checksSection() {
  const names = { text: "Search", status: "Status", change: "Change", family: "Family", column: "Target", file: "Estimator and file" };
  const headings = ["Status", "Case", "Stage", "Target", "Inputs", "Cause", "Largest absolute error"].map((text) => el("th", { scope: "col" }, text));
  const node = section("checks", "Checks",
    el("div", { class: "row" },
      Object.entries(filters).filter(([field]) => field !== "file" || estimators.length).map(([field, control]) => el("label", {}, names[field], control)),
      el("button", { style: "align-self: end", onclick: () => filterBy({}) }, "Clear")),
    el("div", { class: "scroll", style: "margin-top: 10px" }, el("table", {}, el("thead", {}, el("tr", {}, headings)), listing)),
    el("div", { class: "row" }, turners, tally));
  node.tabIndex = -1;
  return node;
}
