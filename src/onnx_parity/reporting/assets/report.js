// The page, from the top.
const MOST = 8;
const { run, changes } = data;
const failing = ranked.filter((check) => check.status === "fail" || check.status === "error");
const fresh = failing.filter((check) => check.change !== "failing");
const missing = checks.filter((check) => check.status === "missing");
const changed = (change) => checks.filter((check) => check.change === change);
const lost = Object.entries(changes?.lost ?? {});
const [upgradeHeadings, ...upgraded] = data.upgrade;
const CAUSES = {
  wrong: "Wrong answers",
  boundary: "Rows that fall on the other side of a threshold",
  precision: "Lost precision",
  tie: "Ties",
  null: "Did not convert, load or run",
};

function verdictHeader() {
  const when = run && dateOf(run.started);
  const facts = run ? [run.suite, when, `${Math.round(run.seconds)} s`, `run ${run.id}`] : ["onnx-parity", few([...new Set(checks.map((check) => check.case))])].filter(Boolean);
  const { verdict, headline, limits } = data.answer;
  const hasLimits = verdict !== data.verdict || data.idle.length > 0;
  const count = (status) => el("button", { class: `badge ${status}`, onclick: () => filterBy({ status }) }, `${SIGNS[status]} ${whole(data.counts[status])} ${status}`);
  return el("header", { class: data.verdict === "pass" && hasLimits ? "warn" : data.verdict },
    soft(facts.join("  ·  ")),
    el("h1", {}, el("span", { class: "verdict" }, `${SIGNS[data.verdict]} ${verdict.toUpperCase()}`), " ", headline),
    limits.map((limit) => el("p", {}, limit)),
    data.narrowing.length > 0 && el("div", { id: "narrowed" },
      el("p", {}, badge("warn", "△ narrowed"), " This run checked less than its suite, or by other rules. It is no baseline, and later trends and charts omit it."),
      list(data.narrowing)),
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
  const rows = groups.slice(0, 200).map(([reason, found]) => [whole(found.length), few([...new Set(found.map(([where]) => where))]), reason]);
  return [table(["Checks", heading, "Why"], rows, rows.length > MOST), groups.length > 200 && soft(`The table of checks has ${whole(groups.length - 200)} more reasons.`)];
}

function changesSection() {
  const leftOut = data.left_out.length > 0 && el("div", { id: "left-out" }, el("h3", {}, `${some(data.left_out.length, "earlier run")} left out`), list(data.left_out, 5));
  if (!changes) return run?.source && section("changes", "What changed", soft("There is no earlier complete run of this suite to compare with."), leftOut);
  const facts = Object.entries({ ...changes.settings, ...changes.versions, ...changes.hardware }).map(([name, [was, now]]) => [name, was ?? "none", el("b", {}, now ?? "none")]);
  const kinds = ["fixed", "drifted", "flaky", "added"].filter((change) => changed(change).length);
  const button = (change) => el("button", { class: `badge ${change}`, onclick: () => filterBy({ change }) }, `${whole(changed(change).length)} ${change}`);
  return section("changes", "What changed", soft(`Against ${data.baseline}.`),
    facts.length ? table(["What", "Before", "Now"], facts) : el("p", {}, "The settings, the versions and the hardware are the same."),
    changes.models.length ? folded(`${some(changes.models.length, "model file")} with other bytes`, () => list(changes.models)) : el("p", {}, "No model file has other bytes."),
    !upgraded.length && changes.slower.length > 0 && folded(`${some(changes.slower.length, "model")} slower, two runs in a row`, () => list(changes.slower)),
    kinds.length > 0 && el("div", { class: "row" }, kinds.map(button)),
    lost.length > 0 && [el("h3", {}, `Lost coverage: ${some(lost.length, "check")}`), reasons(lost.map(([id, why]) => [id.split(":")[0], why]), "Cases")], leftOut);
}

function upgradeSection() {
  const kinds = { broken: "error", changed: "drifted", slower: "warn", "not tried": "missing", same: "pass" };
  const row = ([model, result, ...rest]) => [el("span", { class: "id" }, model), badge(kinds[result], result), ...rest];
  return upgraded.length > 0 && section("upgrade", "What the upgrade does to each model", table(upgradeHeadings, upgraded.map(row), upgraded.length > 2 * MOST));
}

function trendSection() {
  const nights = data.trend;
  const omitted = (run?.left_out ?? []).filter((other) => !nights.some((night) => night.run === other.run));
  const count = (...statuses) => (night) => statuses.reduce((sum, status) => sum + (night.counts[status] ?? 0), 0);
  return nights.length > 1 && section("trend", `The last ${nights.length} runs`,
    soft(`Whole runs since ${dateOf(nights[0].started)}${data.narrowing.length ? ", and this narrowed one" : ""}.`),
    omitted.length > 0 && el("p", {}, `Not shown: ${some(omitted.length, "narrowed run")}, of which ${omitted.filter((other) => other.verdict !== "pass").length} did not pass.`),
    el("div", { class: "trends" },
    bars("failing or missing", nights, count("fail", "error", "missing"), whole, (night) => night.verdict),
    bars("checks on a device", nights, (night) => night.on_device, whole),
    bars("worst passing error, as a share of the output's scale", nights, (night) => night.worst_error, short),
    bars("from plan to verdict", nights, (night) => night.seconds, (seconds) => `${Math.round(seconds)} s`)));
}

function deviceSection() {
  const ran = grouped(checks.filter((check) => check.device && !["skipped", "error"].includes(check.status)), (check) => `${check.column}\n${check.device}`);
  const rows = [...ran.values()].map((found) => {
    const all = checks.filter((check) => check.column === found[0].column);
    const cases = (members) => new Set(members.map((check) => check.case)).size;
    const target = el("button", { class: "id", onclick: () => filterBy({ column: found[0].column }) }, found[0].column);
    return [target, found[0].device, whole(found.length), `${whole(cases(found))} of ${whole(cases(all))}`];
  });
  return (run?.source || rows.length > 0) && section("device", "What ran on a GPU", rows.length
    ? [table(["Target", "Device", "Checks", "Cases"], rows), soft("A check counts if its main computation ran on the device. Open one to see its operators.")]
    : el("p", {}, "Nothing. No check did its main computation on a device."));
}

function knownSection() {
  const entry = ([name, found]) => {
    const counts = `  ${some(found.length, "check")} of ${some(new Set(found.map((check) => check.case)).size, "case")}  `;
    const summary = [rich(knownFault(name)?.title ?? name), el("span", { class: "soft" }, counts), knownFault(name)?.repaired && badge("fixed", "export repairs it")];
    const all = () => el("button", { onclick: () => filterBy({ status: "known", text: name }) }, "List its checks");
    return folded(summary, () => el("div", {}, aboutFault(name), el("div", { class: "row" }, all())), { class: "failure" });
  };
  const group = ([title, members]) => {
    const faults = largestFirst(grouped(members, (check) => detailsOf(check).expectation));
    return [el("h3", {}, title, el("span", { class: "soft" }, `  ${some(faults.length, "cause")}`)), faults.slice(0, MOST / 2).map(entry),
      faults.length > MOST / 2 && folded(some(faults.length - MOST / 2, "more cause"), () => el("div", {}, faults.slice(MOST / 2).map(entry)))];
  };
  const place = (check) =>
    check.column === "reference" ? "In the reference evaluator, on which nobody serves"
    : check.stage === "export" && !check.case.startsWith("ops/") ? "In converted files" : "In engines and reserializers";
  const known = grouped(checks.filter((check) => check.status === "known"), place);
  return known.size > 0 && section("known", "Known faults", [...known].sort(([a], [b]) => a.localeCompare(b)).map(group));
}

function basisSection() {
  const parts = Object.entries(data.coverage).filter(([, part]) => part.total);
  const row = ([kind, { verified, total, unverified }]) =>
    [kind === "lines" ? "lines of your code" : kind, badge(verified === total ? "whole" : "in part", `${whole(verified)} of ${whole(total)}`), unverified.length > 0 && few(unverified, total - verified)];
  return (parts.length > 0 || data.repairs.length > 0 || data.notes.length > 0) && section("basis", data.basis,
    parts.length > 0 && run?.source && soft("Only the cases that agree are counted."),
    parts.length > 0 && table(["Part of the model", "Verified", "Not verified"], parts.map(row)),
    data.repairs.length > 0 && el("div", { class: "row" }, "Repairs:", data.repairs.map((name) => badge("fixed", name))),
    data.notes.map((note) => el("p", {}, note)));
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
    data.timings.map(([name, bytes, target, ...times]) => [name, bytes && whole(bytes), target, ...times.map(ms)]), true);
  return (run || data.stale.length > 0 || data.timings.length > 0) && section("facts", "More",
    data.stale.length > 0 && folded(`${some(data.stale.length, "stale expectation")}, to remove`, () => el("ul", { class: "id" }, data.stale.map((text) => el("li", {}, text)))),
    data.timings.length > 0 && folded(`Size, load time and latency${data.timed > data.timings.length ? `: the slowest ${data.timings.length} of ${whole(data.timed)}` : ", the slowest first"}`, slowest),
    run && folded("Versions and hardware", () => table(["What", "Which"], Object.entries({ ...run.versions, ...run.hardware }))));
}

const byTarget = (members) => members.map((check) => [check.column, check.message]);
const [notRun, skipped] = [true, false].map((isIdle) => checks.filter((check) => check.status === "skipped" && data.idle.includes(check.column) === isIdle));
const pair = [changesSection(), deviceSection()].filter(Boolean);
filled(document.querySelector("main"), {}, [
  verdictHeader(),
  upgradeSection(),
  failuresSection("new", changes ? "New failures" : "Failures", fresh, true),
  !run && lossSection(),
  missing.length > 0 && section("missing", "Without a result", reasons(byTarget(missing), "Target")),
  failuresSection("old", "Still failing", failing.filter((check) => check.change === "failing"), !fresh.length),
  notRun.length > 0 && section("idle", "What did not run", reasons(byTarget(notRun), "Target")),
  estimatorsSection(),
  pair.length > 0 && el("div", { class: "pair" }, pair),
  trendSection(),
  knownSection(),
  run && lossSection(),
  basisSection(),
  mapSection(),
  checksSection(),
  skipped.length > 0 && section("skipped", "What was skipped, and why", reasons(byTarget(skipped), "Target")),
  supportSection(),
  factsSection(),
]);
restore();
scrollToView();
