// The table of estimators, or of a team's models.
const { columns: forms, rows: estimators } = data.estimators;
const estimatorRows = el("tbody");
const estimatorTally = el("span", { id: "estimator-tally", class: "soft", role: "status" });

function estimatorCell({ kind, label, text, places, faults, reasons, name }, n) {
  const place = ([own, words]) => el("span", { class: `place ${own}` }, `${SIGNS[own]} ${words}`);
  const why = () => el("div", {}, reasons.length > 0 && list(reasons.map(rich)), faults.map(aboutFault),
    el("div", { class: "row" }, el("button", { onclick: () => filterBy({ file: name }) }, "List its checks")));
  const titles = faults.map((fault) => knownFault(fault)?.title ?? fault).join("; ");
  return el("td", { "data-form": forms[n] },
    badge(kind, `${SIGNS[kind]} ${label}`), text && soft(text),
    places.length > 0 && el("p", {}, places.map(place)),
    name && folded(titles ? rich(titles) : reasons.length ? "Why" : "Checks", why));
}

function showEstimators() {
  const wanted = searchEstimators.value.trim().toLowerCase();
  const has = (name) => wanted.split(/\s+/).every((word) => name.toLowerCase().includes(word));
  const isIt = ([name]) => name.toLowerCase() === wanted;
  const found = estimators.filter(([name]) => has(name)).sort((a, b) => isIt(b) - isIt(a));
  const choose = (name) => (event) => {
    event.preventDefault();
    searchEstimators.value = name;
    showEstimators();
    remember(true);
  };
  estimatorRows.replaceChildren(...found.map(([name, cells]) => el("tr", {},
    el("th", { scope: "row" }, el("a", { href: `#${new URLSearchParams({ estimator: name })}`, onclick: choose(name) }, name)),
    cells.map(estimatorCell))));
  estimatorTally.textContent = found.length ? `${whole(found.length)} of ${whole(estimators.length)}` : "None matches, so this run says nothing about it.";
}

function estimatorsSection() {
  const areOwn = estimators.every(([name]) => name.startsWith("models/"));
  const headings = [areOwn ? "Model" : "Estimator", ...forms].map((text) => el("th", { scope: "col" }, text.startsWith("export") ? el("code", {}, text) : text));
  const about = areOwn
    ? "Safe means that the file agreed with the model on its rows and probes. A [[model]] checks one file, and with `repairs = true` that of `export`."
    : "Safe means that the file agreed with the estimator in every case of this run. Steps that are safe alone can be wrong together, so `export` checks your own model too, and writes no file that fails.";
  return estimators.length > 0 && section("estimators", areOwn ? "Is each model's file safe?" : "Is an estimator safe to export?",
    el("p", { class: "soft" }, rich(about), data.narrowing.length > 0 && " This run was narrowed, so it has fewer cases or checks.",
      data.idle.length > 0 && ` Nothing ran on ${data.idle.join(", ")}.`),
    el("div", { class: "row" }, el("label", {}, areOwn ? "Find a model" : "Find an estimator", searchEstimators), estimatorTally),
    el("div", { class: "scroll tall", tabindex: 0 }, el("table", {}, el("thead", {}, el("tr", {}, headings)), estimatorRows)));
}
