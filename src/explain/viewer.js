"use strict";
// Whatever comes from the data reaches the page as a text node, never as markup.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const successors = new Map(data.successors);
const BOX = { width: 122, height: 32, column: 136, row: 46, margin: 44 };
const FAR_ROWS = { sameColumn: 48, otherColumn: 12 }; // a longer edge is drawn as a stub

function html(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const shortened = (text, length) => (text.length > length ? "…" + text.slice(1 - length) : text);
const counted = (count, noun, plural = noun + "s") => `${count} ${count === 1 ? noun : plural}`;

// Golden-angle steps, kept away from the red and orange of near misses.
const hues = new Map();
function hueOf(rule) {
  if (!hues.has(rule)) hues.set(rule, 70 + ((130 + hues.size * 95.5) % 250));
  return hues.get(rule);
}

// Each box sits just above its first reader. The deepest of a row is on the left, and the others are near their readers.
function layOut(boxes) {
  const depths = [];
  for (const box of boxes) depths.push(1 + Math.max(0, ...box.operands.map((operand) => depths[operand])));
  const spots = boxes.map((_, index) => ({ row: depths[index], reader: null }));
  for (let index = boxes.length - 1; index >= 0; index--) {
    for (const operand of boxes[index].operands) {
      const spot = spots[operand];
      if (!spot.reader || spots[index].row < spot.reader.row) spot.reader = spots[index];
      spot.row = spot.reader.row - 1;
    }
  }
  const taken = new Set();
  const order = [...spots.keys()].sort((a, b) => spots[b].row - spots[a].row || depths[b] - depths[a] || a - b);
  for (const spot of order.map((index) => spots[index])) {
    const wanted = taken.has(`${spot.row} 0`) ? (spot.reader?.column ?? 0) : 0;
    const isFree = (column) => column >= 0 && !taken.has(`${spot.row} ${column}`);
    let step = 0;
    while (!isFree(wanted + step)) step = step > 0 ? -step : 1 - step;
    spot.column = wanted + step;
    taken.add(`${spot.row} ${spot.column}`);
    spot.x = BOX.margin + spot.column * BOX.column + BOX.width / 2;
    spot.y = (spot.row - 0.7) * BOX.row;
  }
  return spots;
}

function edge(from, to) {
  const rows = to.row - from.row;
  const top = from.y + BOX.height;
  const isFar = rows > (from.column === to.column ? FAR_ROWS.sameColumn : FAR_ROWS.otherColumn);
  if (isFar) return svg("path", { class: "edge far", d: `M${to.x + 30},${to.y}l26,-13` });
  if (rows === 1) return svg("path", { class: "edge", d: `M${from.x},${top}L${to.x},${to.y}` });
  // Round the left of the boxes in between.
  const [x1, y1, x2, y2] = [from.x - BOX.width / 2, top - 8, to.x - BOX.width / 2, to.y + 8];
  const bow = x2 - Math.min(10 + 2 * rows, BOX.margin);
  return svg("path", { class: "edge", d: `M${x1},${y1}C${bow},${y1 + 20} ${bow},${y2 - 20} ${x2},${y2}` });
}

class Pane {
  constructor(name, boxes) {
    this.boxes = boxes;
    this.spots = layOut(boxes);
    this.scroller = byId(name).querySelector(".scroll");
    this.elements = boxes.map((box, index) => this.draw(box, index));
    const regions = boxes.filter((box) => box.region).length;
    byId(name).querySelector("figcaption").append(
      `${name}: ${counted(boxes.length, "node")}${regions ? ", " + counted(regions, "region") : ""}`);

    const canvas = this.scroller.querySelector("svg");
    canvas.setAttribute("width", this.spots.reduce((most, spot) => Math.max(most, spot.x), 0) + BOX.width);
    canvas.setAttribute("height", this.spots.reduce((most, spot) => Math.max(most, spot.y), 0) + BOX.row);
    boxes.forEach((box, index) => {
      for (const operand of box.operands) canvas.append(edge(this.spots[operand], this.spots[index]));
    });
    for (const element of this.elements) canvas.append(element);
  }

  draw(box, index) {
    const { x, y } = this.spots[index];
    const element = svg("g", { class: "box", transform: `translate(${x},${y})` },
      svg("title", {}, box.text),
      svg("rect", { x: -BOX.width / 2, width: BOX.width, height: BOX.height, rx: 5 }),
      svg("text", { y: 14 }, shortened(box.op, 16)),
      svg("text", { y: 26 }, shortened(box.name, 21)));
    element.addEventListener("click", () => pick(this, index));
    return element;
  }

  mark(indices, className) {
    for (const index of indices) this.elements[index].classList.add(className);
  }

  markOnly(indices, className) {
    for (const element of this.elements) element.classList.remove(className);
    this.mark(indices, className);
  }

  tint(index, rule) {
    this.mark([index], "taken");
    this.elements[index].style.setProperty("--hue", hueOf(rule));
  }

  reveal(indices) {
    if (!indices.length) return;
    const middle = (axis) => indices.reduce((sum, index) => sum + this.spots[index][axis], 0) / indices.length;
    this.scroller.scrollTo(middle("x") - this.scroller.clientWidth / 2, middle("y") - this.scroller.clientHeight / 2);
  }
}

const before = new Pane("before", data.before);
const after = new Pane("after", data.after);
const successorsOf = (indices) => indices.filter((index) => successors.has(index)).map((index) => successors.get(index));
const predecessorsOf = (index) => data.successors.filter(([, next]) => next === index).map(([box]) => box);
let current = { entry: null, place: 0 };

function sourceView({ location, note, parts }, ...middle) {
  const marked = middle.length ? middle : [html("mark", "", parts[1])];
  return [html("p", "", html("small", "", location), " ", note), html("pre", "", parts[0], ...marked, parts[2])];
}

function fixView({ summary, matches, text, source }) {
  const added = html("ins", "", text);
  return [
    html("h3", "", `Fix: ${summary}`),
    html("small", "", `Checked: ${counted(matches, "more match", "more matches")}`),
    ...(source ? sourceView(source, html("del", "", source.parts[1]), added) : [html("pre", "", added)]),
  ];
}

function show(entry, place) {
  const count = entry.places.length;
  current = { entry, place: count && (place + count) % count };
  for (const other of [...data.misses, ...data.fired]) other.button.classList.toggle("current", other === entry);
  byId("detail").replaceChildren(
    html("h3", "", entry.message ? `${entry.rule}: ${entry.message}` : `${entry.rule} fired`),
    ...entry.sources.flatMap((source) => sourceView(source)),
    ...(entry.fix ? fixView(entry.fix) : []));
  byId("node").replaceChildren();
  byId("stepper").hidden = !count;
  if (!count) return;
  const { name, boxes, faults } = entry.places[current.place];
  byId("place").textContent = `Place ${current.place + 1} of ${count}: ${name}`;
  for (const [pane, indices] of [[before, [...boxes, ...faults]], [after, successorsOf(boxes)]]) {
    pane.markOnly([], "picked");
    pane.markOnly(indices, "lit");
    pane.reveal(indices);
  }
  for (const fault of faults) describe(before, fault);
}

function describe(pane, index) {
  const box = pane.boxes[index];
  const links = box.operands.map((operand) => {
    const button = html("button", "", pane.boxes[operand].name);
    button.addEventListener("click", () => {
      pick(pane, operand);
      pane.reveal([operand]);
    });
    return button;
  });
  byId("node").replaceChildren(html("p", "", box.origin || box.name), html("pre", "", box.text),
    html("p", "", html("small", "", links.length ? "Reads " : ""), ...links));
}

// Shows a node, what became of it or what it came from, and the rule that missed or took it.
function pick(pane, index) {
  const [other, twins] = pane === before ? [after, successorsOf([index])] : [before, predecessorsOf(index)];
  const holds = ({ boxes, faults }) => [...boxes, ...faults].some((box) => (pane === before ? box === index : twins.includes(box)));
  const entries = pane === before ? [...data.misses, ...data.fired] : [...data.fired, ...data.misses];
  const entry = entries.find(({ places }) => places.some(holds));
  const { scrollLeft, scrollTop } = pane.scroller;
  if (entry) show(entry, entry.places.findIndex(holds));
  pane.scroller.scrollTo(scrollLeft, scrollTop);
  pane.markOnly([index], "picked");
  other.markOnly(twins, "picked");
  other.reveal(twins);
  describe(pane, index);
}

function list(id, entries) {
  for (const entry of entries) {
    entry.button = html("button", entry.faint ? "entry faint" : "entry",
      html("span", "count", entry.places.length), entry.rule, html("small", "", entry.message ?? ""));
    entry.button.addEventListener("click", () => show(entry, 0));
    byId(id).append(entry.button);
  }
  if (!entries.length) byId(id).append(html("small", "", "None"));
}

function step(by) {
  if (current.entry) show(current.entry, current.place + by);
}

let lastFound = -1;
function findNext(query) {
  const hits = [...data.before.keys()].filter((index) => data.before[index].name.includes(query) || data.before[index].text.includes(query));
  if (!hits.length) return byId("node").replaceChildren(html("p", "", `No node has "${query}" in its name or its text.`));
  lastFound = hits.find((index) => index > lastFound) ?? hits[0];
  pick(before, lastFound);
  before.reveal([lastFound]);
}

document.title = `${data.title} · pattern-debug`;
byId("title").append(data.title);
list("misses", data.misses);
list("fired", data.fired);
for (const { rule, places, button } of data.fired) {
  button.style.setProperty("--hue", hueOf(rule));
  for (const box of places.flatMap((place) => place.boxes)) before.tint(box, rule);
}
data.after.forEach((box, index) => box.region && after.tint(index, box.op));
for (const [box, next] of successors) if (data.after[next].region) before.tint(box, data.after[next].op);
for (const place of data.misses.filter((miss) => !miss.faint).flatMap((miss) => miss.places)) {
  before.mark(place.boxes, "near");
  before.mark(place.faults, "fault");
}

byId("previous").addEventListener("click", () => step(-1));
byId("next").addEventListener("click", () => step(1));
byId("search").addEventListener("input", () => (lastFound = -1));
byId("search").addEventListener("keydown", (event) => {
  event.stopPropagation();
  if (event.key === "Enter") findNext(event.target.value);
});
document.addEventListener("keydown", ({ key }) => "np".includes(key) && step(key === "n" ? 1 : -1));
byId("show-trace").hidden = !data.trace;
byId("show-trace").addEventListener("click", () => byId("detail").replaceChildren(html("pre", "", data.trace)));

const first = data.misses.find((miss) => !miss.faint) ?? data.fired[0] ?? data.misses[0];
if (first) show(first, 0);
