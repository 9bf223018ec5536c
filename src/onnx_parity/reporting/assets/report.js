// The page, from the top.
const MOST = 8;
const { run, changes } = data;
const failing = ranked.filter((check) => check.status === "fail" || check.status === "error");
const fresh = failing.filter((check) => check.change !== "failing");
const missing = checks.filter((check) => check.status === "missing");
const changed = (change) => checks.filter((check) => check.change === change);
const lost = Object.entries(changes?.lost ?? {});
const CAUSES = {
  wrong: "Wrong answers",
  boundary: "Rows that fall on the other side of a threshold",
  precision: "Lost precision",
  tie: "Ties",
  null: "Did not convert, load or run",
};

function headline() {
  const parts = [
    fresh.length && some(fresh.length, changes ? "new failure" : "failure"),
    failing.length > fresh.length && `${whole(failing.length - fresh.length)} still failing`,
    missing.length && `${some(missing.length, "check")} without a result`,
    lost.length > missing.length && `${some(lost.length, "check")} no longer compared`,
    changed("fixed").length && `${whole(changed("fixed").length)} fixed`,
  ].filter(Boolean);
  if (parts.length) return parts.join(", ");
  if (data.verdict === "pass") return changes ? "Nothing broke" : "Nothing fails";
  return data.problems.length ? "The run did not do all that it owes" : "Nothing was compared";
}

function verdictHeader() {
  const when = run && `${new Date(run.started * 1000).toISOString().slice(0, 16).replace("T", " ")} UTC`;
  const facts = run ? [run.suite, when, `${Math.round(run.seconds)} s`, `run ${run.id}`] : ["onnx-parity"];
  const filtered = run?.patterns.length ? [`only ${run.patterns.join(" ")}`] : [];
  const count = (status) => el("button", { class: `badge ${status}`, onclick: () => filterBy({ status }) }, `${SIGNS[status]} ${whole(data.counts[status])} ${status}`);
  return el("header", { class: data.verdict },
    soft([...facts, ...filtered].join("  ·  ")),
    el("h1", {}, el("span", { class: "verdict" }, `${SIGNS[data.verdict]} ${data.verdict.toUpperCase()}`), " ", headline()),
    data.problems.map((problem) => el("p", {}, badge("missing", "problem"), " ", problem)),
    el("div", { class: "row" }, WORST_FIRST.filter((status) => data.counts[status]).map(count)));
}

function failuresSection(id, title, members, opens) {
  const entry = ([first, ...others], n) => {
    const more = others.length ? ` and ${some(others.length, "more input")}` : "";
    const blame = detailsOf(first).blame;
    const summary = [badge(first.status), " ", el("span", { class: "id" }, first.case),
      el("span", { class: "soft" }, `  ${first.stage} · ${first.column} · ${first.inputs}${more}  `),
      blame && blame !== "undetermined" && badge("skipped", `blame: ${blame}`), first.change === "flaky" && badge("flaky", "flaky")];
    return folded(summary, () => detail(first), { class: "failure", ...(opens && n === 0 ? { open: "" } : {}) });
  };
  const group = ([cause, found]) => {
    const links = [...grouped(found, (check) => `${check.case}:${check.stage}:${check.column}`).values()];
    const all = { status: found[0].status, text: cause ?? "" };
    return [el("h3", {}, CAUSES[cause], el("span", { class: "soft" }, `  ${some(found.length, "check")}`)), links.slice(0, MOST).map(entry),
      links.length > MOST && el("button", { onclick: () => filterBy(all) }, `List all, with ${whole(links.length - MOST)} more`)];
  };
  return members.length > 0 && section(id, title, largestFirst(grouped(members, (check) => check.cause)).map(group));
}

function reasons(pairs, heading) {
  const groups = largestFirst(grouped(pairs, ([, reason]) => reason));
  const rows = groups.slice(0, 200).map(([reason, found]) => [whole(found.length), [...new Set(found.map(([where]) => where))].slice(0, 3).join(", "), reason]);
  return [table(["Checks", heading, "Why"], rows, rows.length > MOST), groups.length > 200 && soft(`The table of checks has ${whole(groups.length - 200)} more reasons.`)];
}

function changesSection() {
  if (!changes) return run && section("changes", "What changed", soft("There is no earlier complete run of this suite to compare with."));
  const facts = Object.entries({ ...changes.versions, ...changes.hardware }).map(([name, [was, now]]) => [name, was ?? "none", el("b", {}, now ?? "none")]);
  const kinds = ["fixed", "drifted", "flaky", "added"].filter((change) => changed(change).length);
  const button = (change) => el("button", { class: `badge ${change}`, onclick: () => filterBy({ change }) }, `${whole(changed(change).length)} ${change}`);
  const list = (items) => () => el("ul", { class: "id" }, items.slice(0, 500).map((item) => el("li", {}, item)));
  return section("changes", ["What changed", el("span", { class: "soft" }, `  against ${changes.baseline}`)],
    facts.length ? table(["What", "Before", "Now"], facts) : el("p", {}, "The versions and the hardware are the same."),
    changes.models.length ? folded(`${some(changes.models.length, "model file")} with other bytes`, list(changes.models)) : el("p", {}, "No model file has other bytes."),
    changes.slower.length > 0 && folded(`${some(changes.slower.length, "model")} slower, two runs in a row`, list(changes.slower)),
    kinds.length > 0 && el("div", { class: "row" }, kinds.map(button)),
    lost.length > 0 && [el("h3", {}, `Lost coverage: ${some(lost.length, "check")}`), reasons(lost.map(([id, why]) => [id.split(":")[0], why]), "Such as")]);
}

function trendSection() {
  const nights = data.trend;
  const count = (...statuses) => (night) => statuses.reduce((sum, status) => sum + (night.counts[status] ?? 0), 0);
  return nights.length > 1 && section("trend", `The last ${nights.length} runs`, el("div", { class: "trends" },
    bars("failing or missing", nights, count("fail", "error", "missing"), whole, (night) => night.verdict),
    bars("checks on a device", nights, (night) => night.on_device, whole),
    bars("worst error that passes", nights, (night) => night.worst_error, short),
    bars("from plan to verdict", nights, (night) => night.seconds, (seconds) => `${Math.round(seconds)} s`)));
}

function deviceSection() {
  const ran = grouped(checks.filter((check) => check.device && !["skipped", "error"].includes(check.status)), (check) => `${check.column}\n${check.device}`);
  const rows = [...ran.values()].map((found) => {
    const all = checks.filter((check) => check.column === found[0].column);
    const cases = (members) => new Set(members.map((check) => check.case)).size;
    return [found[0].column, found[0].device, whole(found.length), `${whole(cases(found))} of ${whole(cases(all))}`];
  });
  return section("device", "What ran on a GPU", rows.length ? table(["Target", "Device", "Checks", "Cases"], rows) : el("p", {}, "Nothing. No check is shown to have had a node on a device."));
}

function supportSection() {
  const operators = Object.entries(data.support);
  const targets = [...new Set(operators.flatMap(([, cells]) => Object.keys(cells)))];
  const signs = { whole: "✓", "in part": "△", faulty: "✕", "not run": "–" };
  const cell = ([grade, counts] = ["not run", {}]) => badge(grade, `${signs[grade]} ${Object.entries(counts).map(([status, count]) => `${count} ${status}`).join(", ")}`);
  const make = () => table(["Operator", ...targets], operators.map(([name, cells]) => [name, ...targets.map((target) => cell(cells[target]))]), true);
  return operators.length > 0 && section("support", "Operator support", folded(`${some(operators.length, "operator")} on ${some(targets.length, "target")}, in cases`, make));
}

function factsSection() {
  const ms = (seconds) => (seconds === null ? "" : short(seconds * 1e3));
  const slowest = () => table(["Case", "Bytes", "Target", "Load, ms", "Run, ms", "scikit-learn, ms"],
    [...data.timings].sort((a, b) => b[4] - a[4]).slice(0, 200).map(([name, bytes, target, ...times]) => [name, bytes && whole(bytes), target, ...times.map(ms)]), true);
  return section("facts", "More",
    data.notes.map((note) => el("p", {}, note)),
    data.stale.length > 0 && folded(`${some(data.stale.length, "stale expectation")}, to remove`, () => el("ul", { class: "id" }, data.stale.map((text) => el("li", {}, text)))),
    data.timings.length > 0 && folded("Size, load time and latency, the slowest first", slowest),
    run && folded("Versions and hardware", () => table(["What", "Which"], Object.entries({ ...run.versions, ...run.hardware }))));
}

const byTarget = (members) => members.map((check) => [check.column, check.message]);
const skipped = checks.filter((check) => check.status === "skipped");
filled(document.querySelector("main"), {}, [
  verdictHeader(),
  failuresSection("new", changes ? "New failures" : "Failures", fresh, true),
  missing.length > 0 && section("missing", "Without a result", reasons(byTarget(missing), "Target")),
  el("div", { class: "pair" }, changesSection(), deviceSection()),
  failuresSection("old", "Still failing", failing.filter((check) => check.change === "failing"), !fresh.length),
  trendSection(),
  mapSection(),
  checksSection(),
  skipped.length > 0 && section("skipped", "What was skipped, and why", reasons(byTarget(skipped), "Target")),
  supportSection(),
  factsSection(),
]);
show();
