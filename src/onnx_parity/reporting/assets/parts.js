// Small builders. Every text goes in as a text node, and never as markup.
const data = JSON.parse(document.getElementById("data").textContent);
const SIGNS = { error: "!", fail: "✕", missing: "?", incomplete: "?", known: "≈", warn: "△", pass: "✓", skipped: "–" };
const WORST_FIRST = ["error", "fail", "missing", "known", "warn", "pass", "skipped"];

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => ![null, undefined, false, ""].includes(child)));
  return node;
}
const el = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const whole = (count) => count.toLocaleString("en");
const some = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const short = (value) => {
  const size = Math.abs(value);
  if (value === null) return "";
  return size && (size < 1e-3 || size >= 1e6) ? value.toExponential(1) : String(Number(value.toPrecision(3)));
};
const badge = (kind, text = `${SIGNS[kind] ?? ""} ${kind}`) => el("span", { class: `badge ${kind.replace(" ", "-")}` }, text);
const section = (id, title, ...children) => el("section", { id }, el("h2", {}, title), children);
const soft = (text) => el("p", { class: "soft" }, text);

const dateOf = (seconds) => `${new Date(seconds * 1000).toISOString().slice(0, 16).replace("T", " ")} UTC`;
function few(items, total = items.length) {
  const shown = items.slice(0, 3);
  return shown.join(", ") + (total > shown.length ? ` and ${whole(total - shown.length)} more` : "");
}
const list = (items, most = 500) => el("ul", {}, items.slice(0, most).map((item) => el("li", {}, item)), items.length > most && el("li", {}, `and ${whole(items.length - most)} more`));

function table(headings, rows, tall = false) {
  const head = el("tr", {}, headings.map((heading) => el("th", { scope: "col" }, heading)));
  const body = rows.map((row) => el("tr", {}, row.map((cell) => el("td", {}, cell))));
  const frame = tall ? { class: "scroll tall", tabindex: 0 } : { class: "scroll" };
  return el("div", frame, el("table", {}, el("thead", {}, head), el("tbody", {}, body)));
}

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}
const largestFirst = (groups) => [...groups].sort((a, b) => b[1].length - a[1].length);

// What is inside is made when it is first opened.
function folded(summary, make, attributes = {}) {
  const node = el("details", attributes, el("summary", {}, summary));
  const fill = () => node.open && node.childElementCount === 1 && node.append(make());
  node.addEventListener("toggle", fill);
  fill();
  return node;
}

function scatter(points) {
  const values = points.flatMap(([expected, actual]) => [expected, actual]);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const along = (value) => (high > low ? (value / 2 - low / 2) / (high / 2 - low / 2) : 0.5) * 150;
  const [x, y] = [(value) => 66 + along(value), (value) => 166 - along(value)];
  const mark = ([expected, actual, differs]) =>
    differs
      ? svg("path", { class: "differs", d: `M${x(expected) - 3} ${y(actual) - 3}l6 6m0 -6l-6 6` })
      : svg("circle", { class: "agrees", cx: x(expected), cy: y(actual), r: 2.5 });
  const label = (text, left, top, anchor) => svg("text", { x: left, y: top, "text-anchor": anchor }, text);
  const about = "Expected against actual values. Those that differ are off the diagonal.";
  return el("figure", {},
    svg("svg", { width: 230, height: 194, viewBox: "0 0 230 194", role: "img", "aria-label": about },
      svg("rect", { class: "axis", x: 58, y: 8, width: 166, height: 166 }),
      svg("path", { class: "equal", d: "M58 174L224 8" }),
      points.map(mark),
      label(short(low), 58, 188, "start"), label(short(high), 224, 188, "end"), label("expected", 141, 188, "middle"),
      label(short(low), 53, 170, "end"), label(short(high), 53, 20, "end"), label("actual", 53, 95, "end")),
    el("figcaption", { style: "padding-left: 58px" }, "✕ differs   ○ agrees"));
}

function bars(title, nights, valueOf, shown, kindOf = () => "") {
  const values = nights.map(valueOf);
  const [top, step] = [Math.max(...values) || 1, Math.min(240 / nights.length, 24)];
  const bar = (night, n) => {
    const height = Math.max((values[n] / top) * 56, 2);
    const box = { class: `bar ${kindOf(night)}`, x: n * step, y: 58 - height, width: step * 0.75, height, rx: 1.5 };
    return svg("rect", box, svg("title", {}, `${dateOf(night.started)} (${night.verdict}): ${shown(values[n])}`));
  };
  const about = `${title}, oldest first: ${values.map(shown).join(", ")}`;
  return el("figure", {},
    el("figcaption", {}, el("b", {}, shown(values.at(-1))), ` ${title}`),
    svg("svg", { width: 240, height: 74, viewBox: "0 0 240 74", role: "img", "aria-label": about },
      nights.map(bar),
      nights.map((night, n) => svg("text", { x: (n + 0.37) * step, y: 71, "text-anchor": "middle" }, SIGNS[night.verdict]))));
}
