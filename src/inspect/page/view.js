// Draws the graph and the panel beside it. Whatever comes from the model is only ever set as text.

const graph = JSON.parse(document.getElementById("graph").textContent);
const folding = new Folding(graph);
const MARK_TITLES = { differs: "Differs", refused: "Refused", slow: "Slow", rewritten: "Rewritten" };
const FAMILIES = {
  product: /conv|gemm|matmul|linear|dense|addmm|einsum|attention|lstm|gru|innerproduct|fully|embedding/i,
  activation: /relu|elu|sigmoid|tanh|softmax|swish|silu|clip|activation|logistic/i,
  statistic: /norm|pool|reduce|mean/i,
};
const state = { zoom: 1, selected: null, layout: null };

function add(parent, tag, attributes = {}, text = "") {
  const isDrawn = tag === "svg" || parent instanceof SVGElement;
  const element = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function addButton(parent, text, action, attributes = {}) {
  const button = add(parent, "button", attributes, text);
  button.addEventListener("click", () => action(button));
  return button;
}

const shortened = (text, most) => (text.length > most ? text.slice(0, most - 1) + "…" : text);
const readable = (count) => count.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
const shareOf = (item, field) => (graph.is_excerpt ? 0 : item[field] / (folding.root[field] || 1));
const percent = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
const bareOp = (op) => op.replace(/^(aten::|[a-z_]+\.(?=[A-Za-z]))|\.default$/g, "");
const markOf = (item) => Object.keys(MARK_TITLES).find((kind) => item.marks.some((i) => graph.marks[i].kind === kind));

function titleOf(group) {
  const count = group.end - group.start;
  if (group.period) return `${count / group.period} × block of ${group.period} node${group.period > 1 ? "s" : ""}`;
  return group.block ? `Block ${group.block}, ${count} nodes` : `Nodes ${group.start + 1} to ${group.end}`;
}

/** The operators of one block, with products first and then the commonest. */
function contentOf(group) {
  const counts = new Map();
  for (const { op, role } of folding.boxes.slice(group.start, group.period ? group.start + group.period : group.end))
    if (!role) counts.set(op, (counts.get(op) ?? 0) + 1);
  const rank = ([op, count]) => count + 1e9 * FAMILIES.product.test(op);
  return [...counts].sort((a, b) => rank(b) - rank(a)).map(([op, count]) => `${count} ${bareOp(op)}`).join(", ");
}

const root = document.getElementById("drawing");
const canvas = add(root, "div", { class: "canvas" });
const panel = add(root, "aside");
const picture = add(canvas, "svg", { role: "img", "aria-label": "The graph" });

function drawNode({ item, x, y, width, height }) {
  const family = item.isGroup ? "group" : item.role ? "end" : Object.keys(FAMILIES).find((key) => FAMILIES[key].test(item.op));
  const classes = ["node", family, markOf(item), item === state.selected && "selected"].filter(Boolean).join(" ");
  const node = add(picture, "g", { class: classes, transform: `translate(${x - width / 2} ${y})`, tabindex: 0 });
  if (item.period) add(node, "rect", { x: 4, y: 4, width, height, rx: 6 });
  add(node, "rect", { width, height, rx: item.role ? 20 : 6 });
  const last = folding.boxes.slice(item.start, item.end).findLast((box) => box.role !== "output") ?? item;
  const type = (last.outputs?.[0] ?? last.inputs?.[0])?.type ?? "";
  const lines = item.isGroup ? [titleOf(item), contentOf(item), type] : [item.role ? item.name : bareOp(item.op), type];
  for (const [index, line] of lines.entries())
    add(node, "text", { x: width / 2, y: 17 + 15 * index, class: index ? "small" : "" }, shortened(line, index ? 32 : 25));
  for (const [index, field] of ["parameters", "work"].entries()) {
    const bar = (width - 12) * Math.sqrt(shareOf(item, field));
    if (bar >= 2) add(node, "rect", { class: field, x: 6, y: height - 6 + 3 * index, width: bar, height: 2.5 });
  }
  add(node, "title", {}, item.isGroup ? `${contentOf(item)}\nClick to unfold` : item.name);
  const choose = () => (item.isGroup ? toggle(item) : select(item));
  node.addEventListener("click", choose);
  node.addEventListener("keydown", (event) => event.key === "Enter" && choose());
}

function draw() {
  const { nodes, links, frames, width, height } = (state.layout = layOut(folding));
  picture.replaceChildren();
  picture.setAttribute("viewBox", `0 0 ${width} ${height}`);
  picture.style.width = `${width * state.zoom}px`;
  for (const { group, x, y, width, height } of frames) {
    add(picture, "rect", { class: "frame", x, y, width, height, rx: 8 });
    const label = add(picture, "text", { class: "fold", x: x + 8, y: y + 17 }, `− ${titleOf(group)}`);
    label.addEventListener("click", () => toggle(group));
  }
  const paths = { edges: "", "edges selected": "" };
  for (const { upper, lower, source } of links) {
    const [top, middle] = [upper.y + upper.height, (upper.y + upper.height + lower.y) / 2];
    const isSelected = source.item === state.selected || lower.item === state.selected;
    const curve = `M${upper.x} ${top}C${upper.x} ${middle} ${lower.x} ${middle} ${lower.x} ${lower.y}`;
    paths[isSelected ? "edges selected" : "edges"] += curve + (lower.item ? "" : `v${lower.height}`);
  }
  for (const [name, d] of Object.entries(paths)) add(picture, "path", { class: name, d });
  nodes.forEach(drawNode);
}

function scrollTo(box, top = canvas.clientHeight / 2) {
  const { x, y } = state.layout.holders[box.start];
  canvas.scrollTo(x * state.zoom - canvas.clientWidth / 2, y * state.zoom - top);
}

function toggle(group) {
  const top = state.layout.holders[group.start].y * state.zoom - canvas.scrollTop;
  group.isOpen = !group.isOpen;
  if (group.isOpen && group.period) folding.reveal(folding.boxes[group.start]);
  draw();
  scrollTo(group, Math.max(top, 60));
}

function zoomBy(factor) {
  const middle = (canvas.scrollTop + canvas.clientHeight / 2) * factor;
  state.zoom *= factor;
  picture.style.width = `${state.layout.width * state.zoom}px`;
  canvas.scrollTo((canvas.scrollWidth - canvas.clientWidth) / 2, middle - canvas.clientHeight / 2);
}

/** Copies a name as one word of a shell. A page that is opened as a file may lack navigator.clipboard. */
function copyName(name, button) {
  const field = add(panel, "textarea", {}, /^[\w./:+=@-]+$/.test(name) ? name : `'${name.replaceAll("'", "'\\''")}'`);
  field.select();
  button.textContent = document.execCommand("copy") ? "copied" : "select it";
  field.remove();
}

function addTensors(title, tensors) {
  if (tensors.length) add(details, "h3", {}, title);
  for (const x of tensors.slice(0, 100)) {
    const line = add(details, "p", { class: "tensor" });
    if (x.name && x.parameters === undefined)
      addButton(line, "copy", (button) => copyName(x.name, button), { class: "copy", title: "For --inputs or --outputs" });
    add(line, "code", {}, x.name || "(no name)");
    add(line, "span", {}, [x.type, x.values && `= ${x.values}`].filter(Boolean).join(" "));
  }
}

function select(box, scrolls = false) {
  state.selected = box;
  folding.reveal(box);
  draw();
  if (scrolls) scrollTo(box);
  details.replaceChildren();
  add(details, "h2", {}, box.op);
  add(details, "code", {}, box.name);
  for (const i of new Set(box.marks))
    add(details, "p", { class: graph.marks[i].kind }, `${MARK_TITLES[graph.marks[i].kind]}: ${graph.marks[i].reason}`);
  for (const [field, title] of Object.entries({ parameters: "parameters", work: "multiply-adds" }))
    if (box[field]) add(details, "p", {}, `${readable(box[field])} ${title}${graph.is_excerpt ? "" : `, ${percent(shareOf(box, field))} of all`}`);
  if (box.onnx) add(details, "p", {}, `In ONNX: ${shortened(box.onnx.join(", "), 300)}`);
  const named = (tensors) => (box.role ? tensors.map((x) => ({ ...x, name: box.name })) : tensors);
  addTensors("Inputs", named(box.inputs));
  addTensors("Outputs", named(box.outputs));
  if (box.attributes) add(details, "h3", {}, "Attributes");
  for (const [name, value] of Object.entries(box.attributes ?? {})) add(details, "p", {}, `${name} = ${value}`);
  panel.scrollTo(0, 0);
}

function addList(parent, entries, most = 30) {
  for (const [box, text, kind] of entries.slice(0, most)) {
    if (box) addButton(parent, text, () => select(box, true), { class: `entry ${kind ?? ""}` });
    else add(parent, "p", { class: kind }, text);
  }
  if (entries.length > most) add(parent, "p", {}, `and ${entries.length - most} more`);
}

const labelOf = (box) => `${box.name || box.outputs[0]?.name || ""} (${bareOp(box.op)})`;

function search(words) {
  const wanted = words.trim().toLowerCase();
  const tensors = (box) => [...box.outputs, ...box.inputs.filter((x) => !x.maker)];
  const texts = (box) => [box.name, box.op, ...tensors(box).map((x) => x.name), ...box.inside];
  const found = wanted ? folding.boxes.filter((box) => texts(box).some((text) => text.toLowerCase().includes(wanted))) : [];
  const isExact = (box) => texts(box).some((text) => text.toLowerCase() === wanted);
  found.sort((a, b) => isExact(b) - isExact(a));
  results.replaceChildren();
  if (wanted && !found.length) add(results, "p", {}, graph.is_excerpt ? "Nothing in this excerpt has that name." : "Nothing has that name.");
  addList(results, found.map((box) => [box, labelOf(box)]), 12);
  return found;
}

function addShares(field, title) {
  if (!folding.root[field] || graph.is_excerpt) return;
  add(overview, "h3", { class: field }, title);
  const byOp = new Map();
  for (const box of folding.boxes) byOp.set(box.op, (byOp.get(box.op) ?? 0) + shareOf(box, field));
  const ops = [...byOp].filter(([, share]) => share >= 0.001).sort((a, b) => b[1] - a[1]);
  add(overview, "p", {}, ops.slice(0, 4).map(([op, share]) => `${bareOp(op)} ${percent(share)}`).join(", "));
  const heaviest = folding.boxes.filter((box) => box[field]).sort((a, b) => b[field] - a[field]).slice(0, 4);
  addList(overview, heaviest.map((box) => [box, `${percent(shareOf(box, field))}  ${labelOf(box)}`]));
}

const tools = add(panel, "div", { class: "tools" });
const field = add(tools, "input", { type: "search", placeholder: "Find a node, tensor or operator", "aria-label": "Search" });
field.addEventListener("input", () => search(field.value));
field.addEventListener("keydown", (event) => event.key === "Enter" && search(field.value).slice(0, 1).forEach((box) => select(box, true)));
addButton(tools, "−", () => zoomBy(0.8), { title: "Zoom out" });
addButton(tools, "+", () => zoomBy(1.25), { title: "Zoom in" });
const results = add(panel, "div", { id: "results" });
const details = add(panel, "div", { id: "details" });
const overview = add(panel, "div", { id: "overview" });

add(overview, "h2", { title: graph.title }, shortened(graph.title.split("/").filter(Boolean).at(-1) ?? "", 60));
for (const fact of graph.facts) add(overview, "p", {}, fact);
const marked = new Map(folding.boxes.flatMap((box) => box.marks.map((i) => [i, box])));
for (const [kind, title] of Object.entries(MARK_TITLES)) {
  const entries = graph.marks.flatMap((mark, i) => (mark.kind === kind ? [[marked.get(i), `${mark.place}: ${mark.reason}`, kind]] : []));
  if (entries.length) add(overview, "h3", { class: kind }, `${title}: ${entries.length}`);
  addList(overview, entries);
}
addShares("parameters", "Where the parameters are");
addShares("work", "Where the multiply-adds are");
for (const role of ["input", "output"]) {
  const ends = folding.boxes.filter((box) => box.role === role);
  if (ends.length) add(overview, "h3", {}, `${ends.length} ${role}${ends.length > 1 ? "s" : ""}`);
  addList(overview, ends.map((box) => [box, `${box.name}: ${(box.outputs[0] ?? box.inputs[0]).type}`]), 8);
}

if (root.className === "whole") document.title = graph.title;
const differing = folding.boxes.find((box) => markOf(box) === "differs");
if (differing) {
  select(differing, true);
} else if (folding.boxes.length) {
  draw();
  zoomBy(Math.min(Math.max(canvas.clientWidth / state.layout.width, 0.7), 1));
  scrollTo(folding.boxes[0]);
}
