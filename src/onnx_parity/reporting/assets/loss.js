// What a float16 or quantized file loses: by output, and by layer.
const MOST_LAYERS = 15;

function costPlot(layers, faulty, rows) {
  const top = Math.max(...layers.map((layer) => layer.cost ?? 0)) || 1;
  const row = ({ node, operator, cost, reason }) => [
    el("span", { class: "id" }, node, el("span", { class: "soft" }, ` ${operator}`)),
    el("div", { class: "track" }, el("div", { class: `fill${node === faulty ? " fail" : ""}`, style: `width: ${(100 * (cost ?? top)) / top}%` })),
    el("span", {}, cost === null ? "another shape, or NaN" : short(cost)),
    reason && el("p", { class: "soft" }, rich(reason))];
  const plot = (some) => el("div", { class: "costs" }, some.map(row));
  const rest = layers.slice(MOST_LAYERS);
  return el("figure", {},
    el("figcaption", {}, `What each layer takes from the agreement on ${some(rows, "row")}, when it alone is rounded. The costliest is first.`),
    plot(layers.slice(0, MOST_LAYERS)),
    rest.length > 0 && folded(some(rest.length, "more layer"), () => plot(rest)));
}

function lossOf({ position, kinds, min_agreement: budget, outputs, layers, layer_count: count, ranked_rows: rows }) {
  const check = checks[position];
  return el("div", {},
    el("p", {}, `The file has ${kinds.join(" and ")}. `, budget === null ? "No budget was given." : `Each output must keep ${budget}.`),
    table(["Output", "Agreement", "Same label or top class", "Counts for the budget", "Worst rows, from 0"], outputs),
    soft("The agreement is 1 minus the squared error over the variance of the output of A."),
    layers.length > 0 && [el("h3", {}, "Loss by layer"), costPlot(layers, check.cause === "wrong" && detailsOf(check).node, rows)],
    layers.length > 0 && count > layers.length && soft(`The other ${some(count - layers.length, "layer")} were tried only in groups.`));
}

function lossSection() {
  const entry = (loss) => {
    const check = checks[loss.position];
    return folded([badge(check.status), " ", el("span", { class: "id" }, check.case)], () => lossOf(loss), { class: "failure" });
  };
  const { losses } = data;
  const all = () => el("div", {}, losses.map(entry));
  return losses.length > 0 && section("loss", data.run ? "How much the float16 and quantized files lose" : "How much is lost",
    losses.length === 1 && !data.run ? lossOf(losses[0]) : losses.length > 8 ? folded(some(losses.length, "file"), all) : all());
}
