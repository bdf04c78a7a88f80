// A layered layout from top to bottom. An open group has rows of its own, so that its frame holds nothing else.

const BOX_WIDTH = 196;
const BOX_HEIGHT = 42;
const GROUP_HEIGHT = 60;
const ROW_GAP = 20;
const FRAME_GAP = 28;

/** Gives each node its row. One without sources stands just above its first reader. */
function assignRows(nodes, frames) {
  const barriers = new Set(frames.flatMap((frame) => [frame.first, frame.last + 1]));
  let [floor, next, section] = [0, 0, []];
  for (const [index, node] of nodes.entries()) {
    if (barriers.has(index)) [floor, section] = [next, []];
    node.row = [...node.sources].reduce((row, source) => Math.max(row, source.row + 1), floor);
    next = Math.max(next, node.row + 1);
    node.section = section;
    section.lastRow = next - 1;
  }
  for (const node of [...nodes].reverse()) {
    const feedsSideways = node.readers.size && node.readers.size >= node.sources.size;
    if (!feedsSideways || (node.sources.size && node.readers.size > 1)) continue;
    node.row = [...node.readers].reduce((row, reader) => Math.min(row, reader.row - 1), node.section.lastRow);
  }
  return Array.from({ length: next }, () => []);
}

/** All edges of a node share one track of waypoints, with one in each row that they pass. */
function addTracks(nodes, rows) {
  const links = [];
  const link = (upper, lower, source) => {
    upper.below.push(lower);
    lower.above.push(upper);
    links.push({ upper, lower, source });
  };
  for (const node of nodes) {
    const track = [node];
    for (const reader of node.readers) {
      while (node.row + track.length < reader.row) {
        const point = { width: 0, row: node.row + track.length, above: [], below: [] };
        rows[point.row].push(point);
        link(track.at(-1), point, node);
        track.push(point);
      }
      link(track[reader.row - node.row - 1], reader, node);
    }
  }
  return links;
}

/** The places that are nearest to the wanted ones, in that order and without overlap. */
function placeRow(row) {
  const pools = [];
  let offset = 0;
  for (const [index, node] of row.entries()) {
    const before = row[index - 1];
    if (before) offset += (before.width + node.width) / 2 + (before.width || node.width ? 22 : 9);
    node.offset = offset;
    const weight = node.width ? 4 : 1;
    let pool = { first: index, sum: weight * (node.wanted - offset), weight };
    while (pools.length && pools.at(-1).sum / pools.at(-1).weight > pool.sum / pool.weight) {
      const earlier = pools.pop();
      pool = { first: earlier.first, sum: earlier.sum + pool.sum, weight: earlier.weight + pool.weight };
    }
    pools.push(pool);
  }
  for (const [index, pool] of pools.entries()) {
    for (const node of row.slice(pool.first, pools[index + 1]?.first)) node.x = pool.sum / pool.weight + node.offset;
  }
}

function assignColumns(rows) {
  const mean = (nodes) => nodes.reduce((sum, node) => sum + node.x, 0) / nodes.length;
  for (const row of rows) for (const node of row) node.x = 0;
  const sweep = (sides, sorts = false) => {
    for (const row of sides[0] === "below" ? [...rows].reverse() : rows) {
      for (const node of row) {
        const neighbours = sides.flatMap((side) => node[side]);
        // Boxes line up with boxes, and leave the tracks to go round them.
        const boxes = node.width ? neighbours.filter((other) => other.width) : [];
        node.wanted = neighbours.length ? mean(boxes.length ? boxes : neighbours) : node.x;
      }
      if (sorts) row.sort((a, b) => a.wanted - b.wanted);
      placeRow(row);
    }
  };
  for (const side of ["above", "below", "above", "below", "above"]) sweep([side], true);
  // Each round also draws the rows towards the middle, so that the graph doesn't drift sideways.
  for (let round = 0; round < 4; round++) {
    for (const row of rows) for (const node of row) node.x *= 0.5;
    sweep(["above", "below"]);
  }
  sweep(["below"]);
  sweep(["above"]);
}

function layOut(folding) {
  const { items, frames } = folding.visible();
  const nodes = items.map((item) => {
    const height = item.isGroup ? GROUP_HEIGHT : BOX_HEIGHT;
    return { item, width: BOX_WIDTH, height, sources: new Set(), readers: new Set(), above: [], below: [] };
  });
  const holders = new Array(folding.boxes.length);
  for (const node of nodes) holders.fill(node, node.item.start, node.item.end);
  for (const box of folding.boxes) {
    for (const maker of box.from) {
      const [source, reader] = [holders[maker.start], holders[box.start]];
      if (source === reader) continue;
      source.readers.add(reader);
      reader.sources.add(source);
    }
  }
  const rows = assignRows(nodes, frames);
  for (const node of nodes) rows[node.row].push(node);
  const links = addTracks(nodes, rows);
  assignColumns(rows);

  const gaps = Array(rows.length + 1).fill(ROW_GAP);
  for (const frame of [...frames].reverse()) {
    frame.nodes = nodes.slice(frame.first, frame.last + 1);
    frame.top = frame.nodes.reduce((row, node) => Math.min(row, node.row), Infinity);
    frame.bottom = frame.nodes.reduce((row, node) => Math.max(row, node.row), 0);
    frame.above = (gaps[frame.top] += FRAME_GAP) - ROW_GAP;
    frame.below = frame.nodes.at(-1).closings = (frame.nodes.at(-1).closings ?? 0) + 8;
  }
  for (const frame of frames) gaps[frame.bottom + 1] += 8;
  const all = rows.flat();
  const margin = 16 + 10 * frames.reduce((most, frame) => Math.max(most, frame.level), 0);
  const left = all.reduce((least, node) => Math.min(least, node.x - node.width / 2), Infinity) - margin;
  let y = 0;
  for (const [index, row] of rows.entries()) {
    y += gaps[index] + Math.min(Math.max(row.length - 3, 0) * 3, 60);
    const height = row.reduce((most, node) => Math.max(most, node.height ?? 0), 0);
    for (const node of row) Object.assign(node, { x: node.x - left, y, height: node.height ?? height });
    Object.assign(row, { top: y, bottom: (y += height) });
  }
  for (const frame of frames) {
    const inset = margin - 10 * frame.level;
    frame.x = frame.nodes.reduce((least, node) => Math.min(least, node.x), Infinity) - BOX_WIDTH / 2 - inset;
    frame.width = frame.nodes.reduce((most, node) => Math.max(most, node.x), 0) + BOX_WIDTH / 2 + inset - frame.x;
    frame.y = rows[frame.top].top - frame.above;
    frame.height = rows[frame.bottom].bottom + frame.below - frame.y;
  }
  const width = all.reduce((most, node) => Math.max(most, node.x + node.width / 2), 0) + margin;
  return { nodes, links, frames, holders, width, height: y + gaps.at(-1) };
}
