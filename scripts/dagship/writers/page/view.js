// All text from the project enters the page through textContent, never as markup.
const { title, nodes } = JSON.parse(document.getElementById("data").textContent);
const MOST_BOXES = 60;
const COLOURS = { table: "model", view: "model", incremental: "model", function: "model", declaration: "source", assertion: "seed", operations: "snapshot", exposure: "snapshot" };
const $ = (id) => document.getElementById(id);
const state = { grouping: "folder", scope: [], focus: null, chosen: null };
const camera = { x: 0, y: 0, scale: 1 };
let drawn = { boxes: [], edges: [], size: { width: 0, height: 0 } };

nodes.forEach((node) => (node.children = []));
for (const node of nodes) {
  node.parents = node.parents.map((index) => nodes[index]);
  node.parents.forEach((parent) => parent.children.push(node));
}

function make(tag, attributes = {}, ...content) {
  const isSvg = ["g", "rect", "text", "path", "title"].includes(tag);
  const element = isSvg ? document.createElementNS($("graph").namespaceURI, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  element.append(...content);
  return element;
}

const placeOf = (node) => (state.grouping === "folder" ? node.folder : [node.dags[0] ?? "in no DAG", ...(node.folder.length > 2 && !["task", "job"].includes(node.kind) ? node.folder.slice(2) : [])]);
const shared = (place) => {
  const differs = state.scope.findIndex((name, index) => place[index] !== name);
  return differs < 0 ? state.scope.length : differs;
};
const colour = (kind) => `--kind: var(--${COLOURS[kind] ?? kind}, var(--wait))`;
const cut = (text, most) => ([...text].length > most ? [...text].slice(0, most - 1).join("") + "…" : text);

function reach(start, side) {
  const seen = new Set([start]);
  for (const node of seen) node[side].forEach((other) => seen.add(other));
  return seen;
}

// Each visible node, and what stands for it: itself, or the path of a folder.
function visible() {
  if (state.focus) return new Map(state.focus.sides.flatMap((side) => [...reach(state.focus.node, side)]).map((node) => [node, node]));
  const inside = nodes.filter((node) => shared(placeOf(node)) === state.scope.length);
  const cutAt = (node, depth) => (placeOf(node).length >= depth ? JSON.stringify(placeOf(node).slice(0, depth)) : node);
  const boxesAt = (depth) => new Set(inside.map((node) => cutAt(node, depth))).size;
  let depth = state.scope.length + 1;
  const deepest = inside.reduce((most, node) => Math.max(most, placeOf(node).length), 0);
  while (depth <= deepest && (boxesAt(depth + 1) <= MOST_BOXES || boxesAt(depth) === 1)) depth++;
  const shown = new Map(inside.map((node) => [node, cutAt(node, depth)]));
  const around = new Set(inside.flatMap((node) => [...node.parents, ...node.children]).filter((node) => !shown.has(node)));
  for (const node of around) shown.set(node, around.size <= 12 ? node : cutAt(node, Math.min(shared(placeOf(node)) + 1, placeOf(node).length)));
  return shown;
}

function boxElement(box) {
  const path = box.node ? null : JSON.parse(box.key);
  const first = box.members[0];
  const name = box.node ? first.name : path.at(-1);
  const note = box.node ? `${first.kind} · ${placeOf(first).at(-1)}` : [`${box.members.length.toLocaleString("en")} nodes`, ...path.slice(-2, -1)].join(" · ");
  const open = () => (box.node ? choose(box.node) : go({ scope: path, focus: null }));
  const isOutside = !state.focus && shared(placeOf(first)) < state.scope.length;
  const card = (offset) => make("rect", { class: "card", x: offset, y: -offset, width: BOX.width, height: BOX.height, rx: 7 });
  const attributes = { class: `box ${box.node ? "node" : "group"}${isOutside ? " outside" : ""}`, style: colour(first.kind), tabindex: 0, role: "button", "aria-label": name };
  return make(
    "g",
    { ...attributes, transform: `translate(${box.x} ${box.y})`, onclick: () => drag.moved || open(), onkeydown: (event) => event.key === "Enter" && open() },
    make("title", {}, name),
    ...(box.node ? [card(0)] : [card(4), card(0)]),
    make("rect", { class: "stripe", x: 6, y: 8, width: 4, height: BOX.height - 16, rx: 2 }),
    make("text", { x: 18, y: 19 }, cut(name, 20)),
    make("text", { x: 18, y: 34 }, cut(note, 27)),
  );
}

function draw() {
  const shown = visible();
  const byKey = new Map();
  for (const [node, key] of shown) {
    if (!byKey.has(key)) byKey.set(key, { key, node: key === node ? node : null, members: [], above: new Set(), below: new Set() });
    byKey.get(key).members.push(node);
  }
  for (const [node, key] of shown) {
    for (const parent of node.parents.filter((other) => shown.has(other) && shown.get(other) !== key)) {
      byKey.get(key).above.add(byKey.get(shown.get(parent)));
      byKey.get(shown.get(parent)).below.add(byKey.get(key));
    }
  }
  const boxes = [...byKey.values()];
  const size = layOut(boxes);
  const edges = boxes.flatMap((to) =>
    [...to.above].map((from) => {
      const [x1, y1, x2, y2] = [from.x + BOX.width, from.y + BOX.height / 2, to.x, to.y + BOX.height / 2];
      const bend = Math.max(BOX.gapX / 2, (x2 - x1) / 2);
      return { from, to, element: make("path", { class: "edge", d: `M${x1} ${y1}C${x1 + bend} ${y1} ${x2 - bend} ${y2} ${x2} ${y2}m-5 -3l5 3l-5 3` }) };
    }),
  );
  const scene = document.createDocumentFragment();
  edges.forEach((edge) => scene.append(edge.element));
  boxes.forEach((box) => scene.append((box.element = boxElement(box))));
  $("scene").replaceChildren(scene);
  drawn = { boxes, edges, size };

  const crumbs = ["All", ...state.scope].map((name, depth) => make("button", { onclick: () => go({ scope: state.scope.slice(0, depth), focus: null }) }, name));
  $("crumbs").replaceChildren(...(state.focus ? [crumbs[0], `› ${state.focus.label} of ${state.focus.node.name}`] : crumbs.flatMap((crumb) => ["›", crumb]).slice(1)));
  $("legend").replaceChildren(...[...new Set([...shown.keys()].map((node) => node.kind))].map((kind) => make("span", { style: colour(kind) }, kind)));
  $("count").textContent = `${shown.size.toLocaleString("en")} of ${nodes.length.toLocaleString("en")} nodes`;
  for (const grouping of ["folder", "dag"]) $(`by-${grouping}`).setAttribute("aria-pressed", state.grouping === grouping);
}

function choose(node) {
  state.chosen = node;
  drawn.boxes.forEach((box) => box.element.classList.toggle("chosen", Boolean(node) && box.node === node));
  drawn.edges.forEach(({ from, to, element }) => element.classList.toggle("lit", Boolean(node) && [from.node, to.node].includes(node)));
  const wasHidden = $("details").hidden;
  $("details").hidden = !node;
  if (wasHidden === Boolean(node)) fit();
  if (!node) return;
  const focus = (label, ...sides) => make("button", { onclick: () => go({ focus: { node, sides, label } }) }, label);
  const text = (value) => (typeof value === "string" ? value : Array.isArray(value) && value.every((item) => typeof item === "string") ? value.join("\n") : JSON.stringify(value, null, 1));
  const rows = Object.entries(node.config).flatMap(([key, value]) => [make("dt", {}, key), make("dd", {}, text(value))]);
  const part = (heading, isThere, element) => (isThere ? [make("h3", {}, heading), element] : []);
  $("details").replaceChildren(
    make("button", { class: "close", "aria-label": "Close", onclick: () => choose(null) }, "✕"),
    make("h2", {}, node.name),
    make("small", {}, node.kind + (node.dags.length ? ` in ${node.dags.join(", ")}` : "")),
    make("p", {}, focus("Upstream", "parents"), focus("Downstream", "children"), focus("Both sides", "parents", "children")),
    ...part("Source file", node.file, make("code", {}, node.file)),
    ...part("Config", rows.length, make("dl", {}, ...rows)),
    ...part("SQL", node.sql, make("pre", {}, node.sql)),
  );
}

function go(change) {
  Object.assign(state, change);
  draw();
  choose(state.chosen);
  fit(0.45);
}

function move() {
  $("scene").setAttribute("transform", `translate(${camera.x} ${camera.y}) scale(${camera.scale})`);
}

// Below `smallest` nothing could be read, so the view then starts at the chosen node or at the top.
function fit(smallest = 0.45) {
  const { width, height } = $("graph").getBoundingClientRect();
  const whole = Math.min(1.1, (width - 48) / drawn.size.width, (height - 48) / drawn.size.height);
  const box = whole < smallest && (drawn.boxes.find((other) => other.node && other.node === state.chosen) ?? drawn.boxes[0]);
  camera.scale = box ? 0.85 : whole;
  const centre = (room, extent, at) => (extent * camera.scale < room ? (room - extent * camera.scale) / 2 : Math.min(24, Math.max(room - 24 - extent * camera.scale, room / 2 - at * camera.scale)));
  camera.x = centre(width, drawn.size.width, box ? box.x + BOX.width / 2 : 0);
  camera.y = centre(height, drawn.size.height, box ? box.y : 0);
  move();
}

const drag = { from: null, moved: false };
$("graph").onpointerdown = (event) => Object.assign(drag, { from: [event.clientX - camera.x, event.clientY - camera.y], moved: false });
window.onpointerup = () => (drag.from = null);
window.onpointermove = (event) => {
  if (!drag.from) return;
  const [x, y] = [event.clientX - drag.from[0], event.clientY - drag.from[1]];
  if (!(drag.moved ||= Math.hypot(x - camera.x, y - camera.y) > 4)) return;
  Object.assign(camera, { x, y });
  move();
};
$("graph").onwheel = (event) => {
  event.preventDefault();
  const { left, top } = $("graph").getBoundingClientRect();
  const factor = Math.min(3, Math.max(0.01, camera.scale * Math.exp(-event.deltaY / 500))) / camera.scale;
  camera.x += (event.clientX - left - camera.x) * (1 - factor);
  camera.y += (event.clientY - top - camera.y) * (1 - factor);
  camera.scale *= factor;
  move();
};

$("search").oninput = () => {
  const words = $("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const found = nodes.filter((node) => words.every((word) => `${node.folder.join("/")}/${node.name}`.toLowerCase().includes(word)));
  found.sort((a, b) => b.name.toLowerCase().includes(words[0]) - a.name.toLowerCase().includes(words[0]) || a.name.length - b.name.length);
  const show = (node) => {
    $("matches").hidden = true;
    go({ scope: placeOf(node), focus: null, chosen: node });
  };
  const entries = found.slice(0, 50).map((node) => make("button", { onclick: () => show(node) }, node.name, make("small", {}, node.folder.join("/"))));
  $("matches").replaceChildren(...(entries.length ? entries : [make("small", {}, "Nothing has that name.")]));
  $("matches").hidden = !words.length;
};
$("search").onkeydown = (event) => void (event.key === "Enter" && $("matches").querySelector("button")?.click());
window.onkeydown = (event) => {
  if (event.key === "Escape") $("matches").hidden ? choose(null) : ($("matches").hidden = true);
  if (event.key === "/" && event.target !== $("search")) {
    event.preventDefault();
    $("search").focus();
  }
};
for (const grouping of ["folder", "dag"]) $(`by-${grouping}`).onclick = () => go({ grouping, scope: [], focus: null });
$("fit").onclick = () => fit(0);
window.onresize = () => fit();
document.title = `Lineage of ${title}`;
$("title").textContent = title;
go({});
