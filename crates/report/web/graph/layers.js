// A layered drawing of one directed graph, top to bottom: ranks, lanes for long edges, order, then positions.
// Each step takes about linear time, which is what lets ten thousand nodes be laid out at once.

import { placeAcross } from "#web/graph/across.js";
import { largest } from "#web/ui/numbers.js";

/** @typedef {{ width: number, height: number, pin?: "top" | "bottom" }} Size */
/** @typedef {{ node: number, offset: number }} End Where an edge meets a node, from the node's centre. */
/** @typedef {{ from: End, to: End[] }} Net One source's edges, which run together for as long as they can. */
/**
 * A node, or a lane by which a net crosses a rank.
 * @typedef {Size & Place & { id: number, isLane: boolean, up: Link[], down: Link[] }} Cell
 */
/** @typedef {{ rank: number, order: number, x: number, y: number }} Place */
/** @typedef {{ net: number, from: Cell, fromOffset: number, to: Cell, toOffset: number }} Link */
/**
 * A link's path: straight down from (x1, y1) to `bendTop`, in a curve to `bendBottom`, and straight down to (x2, y2).
 * @typedef {{ x1: number, y1: number, bendTop: number, bendBottom: number, x2: number, y2: number }} Path
 */

const RANK_GAP = 30;
/** Wires leave a box straight for this far, so that they do not cross the caption beside them. */
const CAPTION_HEIGHT = 16;
const PORT_GAP = 22;
const ORDER_SWEEPS = 4;
/** Past this many lanes, the longest nets are drawn directly. */
const MAX_LANES = 30_000;

/**
 * @param {Size[]} sizes
 * @param {Net[]} nets
 */
export function layOut(sizes, nets) {
  const ranks = rank(sizes, nets);
  /** @type {Cell[]} */
  const cells = [];
  const addCell = (/** @type {Size} */ { width, height, pin }, /** @type {number} */ at) => {
    const [id, isLane] = [cells.length, cells.length >= sizes.length];
    cells.push({ id, width, height, pin, rank: at, order: -1, x: 0, y: 0, isLane, up: [], down: [] });
    return cells[id];
  };
  for (const [node, size] of sizes.entries()) addCell(size, ranks[node]);

  /** @type {Link[]} */
  const links = [];
  const spans = nets.map(({ from, to }) => largest(to.map((end) => ranks[end.node])) - ranks[from.node] - 1);
  const longest = longestAffordable(spans);
  for (const [net, { from, to }] of nets.entries()) {
    const trunk = [cells[from.node]];
    const join = (/** @type {Cell} */ upper, /** @type {Cell} */ lower, toOffset = 0) => {
      const link = { net, from: upper, fromOffset: upper.isLane ? 0 : from.offset, to: lower, toOffset };
      links.push(link);
      if (lower.rank !== upper.rank + 1) return;
      upper.down.push(link);
      lower.up.push(link);
    };
    for (let step = 1; step <= spans[net] && spans[net] <= longest; step++) {
      trunk.push(addCell({ width: 0, height: 0 }, trunk[0].rank + step));
      join(trunk[step - 1], trunk[step]);
    }
    for (const { node, offset } of to) join(trunk[ranks[node] - trunk[0].rank - 1] ?? trunk[0], cells[node], offset);
  }

  const layers = order(cells);
  const width = placeAcross(cells, layers);
  const bands = placeDown(layers);
  const paths = links.map(({ net, from, fromOffset, to, toOffset }) => ({
    net,
    target: to.isLane ? -1 : to.id,
    x1: from.x + fromOffset,
    y1: from.y + from.height,
    bendTop: bands[from.rank].bottom,
    bendBottom: bands[to.rank].top,
    x2: to.x + toOffset,
    y2: to.y,
  }));
  return { cells: cells.slice(0, sizes.length), paths, width, height: bands.at(-1)?.bottom ?? 0 };
}

/** @param {number[]} spans */
function longestAffordable(spans) {
  let lanes = 0;
  for (const span of spans.toSorted((a, b) => a - b)) {
    lanes += Math.max(span, 0);
    if (lanes > MAX_LANES) return span - 1;
  }
  return Infinity;
}

/**
 * Puts each node just above its first reader, so that side branches sit beside what they feed.
 * @param {Size[]} sizes
 * @param {Net[]} nets
 */
function rank(sizes, nets) {
  /** @type {number[][]} */
  const readers = sizes.map(() => []);
  for (const { from, to } of nets) for (const { node } of to) readers[from.node].push(node);
  const sorted = postOrder(readers);
  const position = new Int32Array(sizes.length);
  for (const [index, node] of sorted.entries()) position[node] = index;
  // An edge that closes a cycle is drawn, but sets no rank.
  const below = readers.map((all, node) => all.filter((reader) => position[reader] < position[node]));

  const hasPorts = sizes.some((size) => size.pin === "top");
  const ranks = sizes.map((size) => Number(hasPorts && size.pin !== "top"));
  for (const node of sorted.toReversed()) {
    for (const reader of below[node]) ranks[reader] = Math.max(ranks[reader], ranks[node] + 1);
  }
  const last = largest(ranks.filter((_, node) => sizes[node].pin !== "bottom")) + 1;
  for (const node of sorted) {
    const inner = below[node].filter((reader) => sizes[reader].pin !== "bottom");
    if (sizes[node].pin === "bottom") ranks[node] = last;
    else if (!sizes[node].pin && inner.length > 0) ranks[node] = -largest(inner.map((reader) => -ranks[reader])) - 1;
  }
  return ranks;
}

/**
 * The nodes, each after all that it leads to. A stack of our own, since a chain can be deeper than the call stack.
 * @param {number[][]} next
 */
function postOrder(next) {
  const [sorted, cursor] = [/** @type {number[]} */ ([]), new Int32Array(next.length).fill(-1)];
  for (let start = 0; start < next.length; start++) {
    const stack = cursor[start] < 0 ? [start] : [];
    while (stack.length > 0) {
      const node = stack[stack.length - 1];
      const child = next[node][++cursor[node]];
      if (child === undefined) sorted.push(...stack.splice(-1));
      else if (cursor[child] < 0) stack.push(child);
    }
  }
  return sorted;
}

/**
 * Orders each rank to lessen crossings: depth first, then by the mean position of each cell's neighbours.
 * @param {Cell[]} cells
 */
function order(cells) {
  /** @type {Cell[][]} */
  const layers = Array.from({ length: largest(cells.map((cell) => cell.rank)) + 1 }, () => []);
  for (const id of postOrder(cells.map((cell) => cell.down.map((link) => link.to.id)))) {
    cells[id].order = layers[cells[id].rank].push(cells[id]) - 1;
  }
  const place = (/** @type {Cell} */ cell, /** @type {number} */ offset) => cell.order + offset / (cell.width + 1);
  const keys = new Float64Array(cells.length);
  for (let sweep = 0; sweep < ORDER_SWEEPS; sweep++) {
    const downwards = sweep % 2 === 0;
    for (const layer of downwards ? layers : layers.toReversed()) {
      if (layer.length < 2) continue;
      const movable = layer.filter((cell) => (downwards ? cell.up : cell.down).length > 0);
      for (const cell of movable) {
        const links = downwards ? cell.up : cell.down;
        let total = 0;
        for (const link of links)
          total += downwards ? place(link.from, link.fromOffset) : place(link.to, link.toOffset);
        keys[cell.id] = total / links.length;
      }
      const slots = movable.map((cell) => cell.order);
      for (const [index, cell] of movable.sort((a, b) => keys[a.id] - keys[b.id]).entries()) {
        cell.order = slots[index];
        layer[cell.order] = cell;
      }
    }
  }
  return layers;
}

/** @param {Cell[][]} layers */
function placeDown(layers) {
  let top = 0;
  return layers.map((layer) => {
    const height = Math.max(0, largest(layer.map((cell) => cell.height)));
    for (const cell of layer) cell.y = top + (height - cell.height) / 2;
    const band = { top, bottom: top + height + (layer[0]?.pin ? 0 : CAPTION_HEIGHT) };
    top = band.bottom + (layer[0]?.pin ? PORT_GAP : RANK_GAP);
    return band;
  });
}
