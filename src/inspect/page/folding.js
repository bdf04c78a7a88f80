"use strict";
// Orders the boxes so that each block of a model is one stretch, and folds stretches into groups.

const MOST_ITEMS = 90;
const MOST_PARTS = 24;

/** Links the boxes. One that computes only with weights is dropped, and those count for its reader. */
function connect({ boxes, tensors }) {
  const hiddenMakers = new Map();
  const live = [];
  for (const box of [...boxes.filter((box) => box.role === "input"), ...boxes.filter((box) => box.role !== "input")]) {
    box.outputs = (box.outputs ?? []).map((number) => tensors[number]);
    const own = new Set(box.outputs);
    box.inputs = [...new Set(box.inputs ?? [])].map((number) => tensors[number]).filter((x) => !own.has(x));
    Object.assign(box, { from: [], to: [], parameters: 0, work: box.work ?? 0, marks: box.marks ?? [], depth: 0 });
    box.inside ??= [];
    const isStored = (x) => x.parameters !== undefined || hiddenMakers.has(x);
    if (!box.role && !box.marks.length && box.inputs.every(isStored)) {
      for (const y of box.outputs) hiddenMakers.set(y, box);
      continue;
    }
    for (const waiting = [...box.inputs]; waiting.length; ) {
      const x = waiting.pop();
      if (x.isRead) continue;
      x.isRead = true;
      box.parameters += x.parameters ?? 0;
      const hidden = hiddenMakers.get(x);
      if (!hidden) continue;
      for (const text of [hidden.name, hidden.op, x.name, ...hidden.inputs.map(({ name }) => name)]) box.inside.push(text);
      for (const source of hidden.inputs) waiting.push(source);
    }
    for (const maker of new Set(box.inputs.map((x) => x.maker).filter(Boolean))) {
      box.from.push(maker);
      maker.to.push(box);
      box.depth = Math.max(box.depth, maker.depth + 1);
    }
    for (const y of box.outputs) y.maker = box;
    live.push(box);
  }
  for (const box of live) {
    const read = box.outputs.filter((y) => y.isRead);
    box.outputs = read.length ? read : box.outputs.slice(-1);
  }
  return live;
}

/** Depth first from the outputs, along the longest path first. An output follows the box that makes it. */
function inBlockOrder(boxes) {
  const order = [];
  const place = (box) => {
    box.start = order.length;
    box.end = order.push(box);
  };
  const byDepth = (some) => [...some].sort((a, b) => a.depth - b.depth);
  for (const waiting = byDepth(boxes.filter((box) => !box.to.length)); waiting.length; ) {
    const box = waiting.at(-1);
    if (box.start !== undefined) {
      waiting.pop();
    } else if (!box.isEntered) {
      box.isEntered = true;
      for (const maker of byDepth(box.from)) waiting.push(maker);
    } else {
      place(box);
      box.to.filter((reader) => reader.role === "output").forEach(place);
    }
  }
  return order;
}

/** An item is a box or a group, and covers the boxes from `start` to before `end`. */
class Folding {
  constructor(data) {
    this.boxes = inBlockOrder(connect(data));
    const numbers = new Map();
    this.kinds = Int32Array.from(this.boxes, ({ op }) => numbers.get(op) ?? numbers.set(op, numbers.size).get(op));
    // How many boxes before each place are read from there on.
    this.crossings = new Int32Array(this.boxes.length + 1);
    for (const box of this.boxes) {
      this.crossings[box.end]++;
      this.crossings[box.to.reduce((end, reader) => Math.max(end, reader.end), box.end)]--;
    }
    for (let i = 1; i < this.crossings.length; i++) this.crossings[i] += this.crossings[i - 1];
    this.root = this.group(0, this.boxes.length, { isOpen: true });
    // Its blocks would be counted from its own start.
    if (data.is_excerpt) this.root.members = this.boxes;
  }

  group(start, end, fields = {}) {
    const inside = this.boxes.slice(start, end);
    const total = (field) => inside.reduce((sum, box) => sum + box[field], 0);
    const marks = inside.flatMap((box) => box.marks);
    return { isGroup: true, start, end, parameters: total("parameters"), work: total("work"), marks, ...fields };
  }

  /** Where blocks start that the fewest edges lie between. One repetition may be given up for that. */
  firstBlock(first, last, period) {
    const cost = (i) => this.crossings[i + period] * 1e9 - Math.floor((last - i) / period);
    let best = first;
    for (let i = first; i < first + period && i + 2 * period <= last; i++) if (cost(i) <= cost(best)) best = i;
    return best;
  }

  /** Stretches in which the operators repeat, the best first. Two long blocks are often a coincidence. */
  repetitions(start, end) {
    const found = [];
    const longest = Math.min((end - start) / 2, 4e7 / (end - start));
    for (let period = 1; period <= longest; period++) {
      for (let i = start, run = 0; i <= end - period; i++) {
        if (i < end - period && this.kinds[i] === this.kinds[i + period]) {
          run++;
          continue;
        }
        const repeats = Math.floor(run / period);
        const worth = (period * repeats ** 3) / (repeats + 1) ** 2;
        if (repeats > 0 && run >= 5) found.push({ first: i - run, last: i + period, period, worth });
        run = 0;
      }
    }
    return found.sort((a, b) => b.worth - a.worth || a.period - b.period);
  }

  withRepeatsFolded(start, end) {
    const owners = new Array(end - start);
    for (let { first, last, period } of this.repetitions(start, end)) {
      while (first < last && owners[first - start]) first = owners[first - start].end;
      for (let i = first; i < last; i++) if (owners[i - start]) last = i;
      first = this.firstBlock(first, last, period);
      const count = Math.floor((last - first) / period);
      if ((count - 1) * period < 5) continue;
      owners.fill(this.group(first, first + count * period, { period }), first - start, first + count * period - start);
    }
    const items = [];
    for (let i = start; i < end; i = items.at(-1).end) items.push(owners[i - start] ?? this.boxes[i]);
    return items;
  }

  /** Too many items become a few parts. A large group stays in sight. */
  inParts(items) {
    if (items.length <= MOST_ITEMS) return items;
    const size = Math.max(Math.ceil(items.length / MOST_PARTS), MOST_PARTS);
    const isLarge = (item) => (item.end - item.start) * 8 > items.at(-1).end - items[0].start;
    const parts = [];
    for (let i = 0; i < items.length; ) {
      let end = i + 1;
      for (let next = end; !isLarge(items[i]) && next <= Math.min(i + size * 1.5, items.length); next++) {
        const isLast = next === items.length || isLarge(items[next]);
        const crossings = (place) => this.crossings[items[place - 1].end];
        if (isLast || next <= i + size * 0.75 || crossings(next) <= crossings(end)) end = next;
        if (isLast) break;
      }
      const some = items.slice(i, end);
      parts.push(some.length > 1 ? this.group(some[0].start, some.at(-1).end, { members: some }) : some[0]);
      i = end;
    }
    return parts;
  }

  childrenOf(group) {
    const { start, end, period } = group;
    const split = () => {
      if (!period) return group.members ?? this.withRepeatsFolded(start, end);
      const step = period * Math.ceil((end - start) / period / MOST_ITEMS);
      return Array.from({ length: Math.ceil((end - start) / step) }, (_, i) => {
        const [first, last] = [start + i * step, Math.min(start + (i + 1) * step, end)];
        if (last - first === 1) return this.boxes[first];
        return this.group(first, last, last - first > period ? { period } : { block: (first - start) / period + 1 });
      });
    };
    return (group.children ??= this.inParts(split()));
  }

  /** Opens the groups round a box. */
  reveal(box) {
    for (let item = this.root; item.isGroup; item = this.childrenOf(item).find((child) => child.end > box.start))
      item.isOpen = true;
  }

  /** The items that are drawn, and the open groups with the range of items that each holds. */
  visible() {
    const items = [];
    const frames = [];
    const visit = (item, level) => {
      if (!item.isOpen) return items.push(item);
      const frame = { group: item, first: items.length, level };
      if (level > 0) frames.push(frame);
      for (const child of this.childrenOf(item)) visit(child, level + 1);
      frame.last = items.length - 1;
    };
    visit(this.root, 0);
    return { items, frames };
  }
}
