// One check in detail, and what to do about it.
const detailsOf = (check) => data.details[check.position] ?? {};
const knownFault = (name) => (Object.hasOwn(data.known, name) ? data.known[name] : null);

// Only for our advice and an expectation's own texts: `code` and https links.
function rich(text) {
  const linked = (part) => part.split(/(https:\/\/[^\s<>"]*[^\s<>".,)])/).map((piece, n) => (n % 2 ? link(piece) : piece));
  return text.split(/`([^`]+)`/).map((part, n) => (n % 2 ? el("code", {}, part) : linked(part)));
}
const link = (address, text = address) =>
  /^https?:\/\//.test(address) ? el("a", { href: address, target: "_blank", rel: "noreferrer" }, text) : address;

const toDo = (steps) => steps.length > 0 && el("div", { class: "todo" }, el("b", {}, "What to do"), el("ul", {}, steps.map((step) => el("li", {}, rich(step)))));

function aboutFault(name) {
  const fault = knownFault(name);
  if (!fault) return soft(`Known as: ${name}`);
  const repair = fault.repaired && "The command `export` repairs it, or names the step that it cannot convert.";
  const steps = [repair, fault.workaround].filter(Boolean);
  return [el("p", {}, el("b", {}, rich(fault.title ?? "A known fault")), " ", el("span", { class: "id soft" }, name)),
    el("p", {}, rich(fault.reason), " ", fault.link && link(fault.link, "Upstream report")),
    toDo(steps.length ? steps : ["No workaround is known. Avoid this combination."])];
}

function detail(check) {
  const { said = [], values = [], steps = [], points, log, expectation, since, command } = detailsOf(check);
  const sides = [...new Set(values.flatMap((row) => Object.keys(row.values)))];
  const cell = (row, side) => {
    const error = Object.hasOwn(row.errors, side) ? row.errors[side] : 0;
    return [row.values[side], error === 0 ? "" : el("span", { class: "soft" }, error ? ` off by ${short(error)}` : " differs")];
  };
  const finding = (row) => (row.finding === "diverges" ? badge("fail", "✕ diverges") : row.finding);
  const inner = values.map((row) => [row.node, row.operator, `${row.type} [${row.shape}]`, ...sides.map((side) => cell(row, side)), finding(row)]);
  return el("div", { class: "detail" },
    el("div", {},
      el("p", {}, check.message || (check.status === "pass" ? "It ran, and it agrees." : "")),
      said.length > 0 && el("ul", {}, said.map((sentence) => el("li", {}, sentence))),
      check.placement && soft(check.placement),
      check.change === "failing" && soft(`It has failed since run ${since}.`),
      inner.length > 0 && table(["Node", "Operator", "Value", ...sides, "Finding"], inner),
      log && el("pre", { tabindex: 0 }, log),
      command && [soft("To run this check again:"), el("pre", { class: "command" }, command)],
      expectation ? aboutFault(expectation) : toDo(steps)),
    points && scatter(points));
}
