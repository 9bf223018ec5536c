// The heat map, whose cells set the filters.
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

const BEST_FIRST = ["pass", "warn", "known", "missing", "fail", "error", "skipped"];

function mapSection() {
  const stages = ["export", "runtime", "replay", "reserialize"];
  const columns = [...new Set(stages.flatMap((stage) => checks.filter((check) => check.stage === stage).map((check) => check.column)))]
    .filter((column) => !data.idle.includes(column) || checks.some((check) => check.column === column && check.status === "missing"));
  // Red columns come first, so that a narrow screen shows them.
  const red = new Set(checks.filter((check) => ["error", "fail", "missing"].includes(check.status)).map((check) => check.column));
  columns.sort((a, b) => red.has(b) - red.has(a));
  const cell = (family, column, members) => {
    if (!members) return el("td");
    const counts = [...grouped(members, (check) => check.status)].map(([status, found]) => [status, found.length]);
    const about = `${family} on ${column}: ${counts.map(([status, count]) => `${whole(count)} ${status}`).join(", ")}`;
    const fine = members.filter((check) => check.status === "pass" || check.status === "warn").length;
    const [status, count] = counts.find(([own]) => own !== "pass" && own !== "skipped") ?? counts.at(-1);
    const share = ([own, size]) => el("i", { class: own, style: `flex: ${size}` });
    const content = [el("b", {}, fine || status !== "skipped" ? `${whole(fine)} of ${whole(members.length)}` : "not run"),
      el("span", { class: "shares" }, [...counts].sort(([a], [b]) => BEST_FIRST.indexOf(a) - BEST_FIRST.indexOf(b)).map(share)),
      el("small", {}, status === "pass" ? "✓ all" : `${SIGNS[status]} ${whole(count)} ${status}`)];
    const facts = { class: `badge ${status === "skipped" && fine ? "pass" : status}`, title: about, "aria-label": about, tabindex: -1, "data-family": family, "data-column": column };
    return el("td", {}, el("button", { ...facts, onclick: () => filterBy({ family, column }) }, content));
  };
  const rows = [...grouped(ranked, (check) => check.family)].sort((a, b) => a[0].localeCompare(b[0])).map(([family, members]) => {
    const cells = grouped(members, (check) => check.column);
    return el("tr", {}, el("th", { scope: "row" }, family), columns.map((column) => cell(family, column, cells.get(column))));
  });
  const body = el("tbody", { onkeydown: moveInMap }, rows);
  body.querySelector("button")?.setAttribute("tabindex", 0);
  const head = el("tr", {}, el("td"), columns.map((column) => el("th", { scope: "col" }, column)));
  return section("map", "Families by target",
    soft("Each cell says how many of its checks are fine, which are those that pass or only warn, and then its worst status. Choose one to list its checks."
      + (checks.some((check) => check.stage === "export") ? " Only ort-cpu is compared with the model, and the other columns with ort-cpu. So a wrong file can be fine there." : "")
      + (data.idle.length ? ` Nothing ran on ${data.idle.join(", ")}.` : "")),
    el("div", { class: "scroll" }, el("table", {}, el("thead", {}, head), body)));
}
