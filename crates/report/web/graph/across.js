// Horizontal positions by the method of Brandes and Köpf: cells are lined up in columns with their median neighbours,
// once towards each corner, and the four drawings are averaged. Here columns line up the ends of links, which need
// not be at a cell's centre.

/** @import { Cell, Link } from "#web/graph/layers.js" */
import { largest, smallest } from "#web/ui/numbers.js";

const NODE_GAP = 28;
const LANE_GAP = 14;

/**
 * Sets the centre of each cell, and gives the drawing's width.
 * @param {Cell[]} cells
 * @param {Cell[][]} layers
 */
export function placeAcross(cells, layers) {
  if (cells.length === 0) return 0;
  const yielding = linksCrossingLanes(layers);
  const drawings = [true, false].flatMap((downwards) =>
    [1, -1].map((side) => {
      const swept = (downwards ? layers : layers.toReversed()).map((layer) => (side > 0 ? layer : layer.toReversed()));
      const xs = compact(swept, lineUp(cells.length, swept, { downwards, side, yielding })).map((x) => side * x);
      return { side, xs, ...extent(cells, (cell) => xs[cell.id]) };
    }),
  );
  const narrowest = drawings.reduce((a, b) => (b.right - b.left < a.right - a.left ? b : a));
  const shifts = drawings.map(({ side, left, right }) => (side > 0 ? narrowest.left - left : narrowest.right - right));
  for (const cell of cells) {
    const [a, b, c, d] = drawings.map(({ xs }, index) => xs[cell.id] + shifts[index]);
    cell.x = (a + b + c + d - Math.min(a, b, c, d) - Math.max(a, b, c, d)) / 2;
  }
  const { left, right } = extent(cells, (cell) => cell.x);
  for (const cell of cells) cell.x -= left;
  return right - left;
}

/**
 * @param {Cell[]} cells
 * @param {(cell: Cell) => number} centre
 */
const extent = (cells, centre) => ({
  left: smallest(cells.map((cell) => centre(cell) - cell.width / 2)),
  right: largest(cells.map((cell) => centre(cell) + cell.width / 2)),
});

/**
 * The links that must not be lined up, so that long edges stay straight.
 * @param {Cell[][]} layers
 */
function linksCrossingLanes(layers) {
  /** @type {Set<Link>} */
  const crossing = new Set();
  for (const layer of layers) {
    let [low, start] = [0, 0];
    for (const cell of layer) {
      const lane = cell.isLane && cell.up[0]?.from.isLane ? cell.up[0].from : undefined;
      if (!lane && cell.order < layer.length - 1) continue;
      const high = lane ? lane.order : Infinity;
      for (; start <= cell.order; start++) {
        for (const link of layer[start].up) {
          const outside = link.from.order < low || link.from.order > high;
          if (outside && !(link.from.isLane && link.to.isLane)) crossing.add(link);
        }
      }
      low = high;
    }
  }
  return crossing;
}

/**
 * Gives each cell a column, and its centre's distance from that column's line.
 * @param {number} count
 * @param {Cell[][]} layers In the order of the sweep.
 * @param {{ downwards: boolean, side: number, yielding: Set<Link> }} sweep
 */
function lineUp(count, layers, { downwards, side, yielding }) {
  const [column, shift] = [Int32Array.from({ length: count }, (_, id) => id), new Float64Array(count)];
  const far = (/** @type {Link} */ link) => (downwards ? link.from : link.to);
  const continues = (/** @type {Link} */ link) => link.from.isLane && link.to.isLane;
  for (const layer of layers) {
    let reached = -Infinity;
    for (const cell of layer) {
      const all = downwards ? cell.up : cell.down;
      const links = cell.isLane && all.some(continues) ? all.filter(continues) : all;
      if (links.length === 0) continue;
      if (links.length > 1) links.sort((a, b) => side * (far(a).order - far(b).order));
      const medians = [links[(links.length - 1) >> 1], links[links.length >> 1]];
      const link = medians.find((median) => !yielding.has(median) && side * far(median).order > reached);
      if (!link) continue;
      reached = side * far(link).order;
      column[cell.id] = column[far(link).id];
      shift[cell.id] = shift[far(link).id] + (downwards ? side : -side) * (link.fromOffset - link.toOffset);
    }
  }
  return { column, shift };
}

/**
 * Packs the columns as closely as their cells allow.
 * @param {Cell[][]} layers
 * @param {{ column: Int32Array, shift: Float64Array }} columns
 */
function compact(layers, { column, shift }) {
  /** @type {{ next: number, distance: number }[][]} */
  const neighbours = [];
  const waiting = new Int32Array(column.length);
  for (const layer of layers) {
    for (let index = 1; index < layer.length; index++) {
      const [a, b] = [layer[index - 1], layer[index]];
      const gap = a.width === 0 && b.width === 0 ? LANE_GAP : NODE_GAP;
      const distance = shift[a.id] + (a.width + b.width) / 2 + gap - shift[b.id];
      neighbours[column[a.id]] ??= [];
      neighbours[column[a.id]].push({ next: column[b.id], distance });
      waiting[column[b.id]]++;
    }
  }
  const lines = new Float64Array(column.length);
  const sorted = [...column.keys()].filter((id) => column[id] === id && waiting[id] === 0);
  for (const id of sorted) {
    for (const { next, distance } of neighbours[id] ?? []) {
      lines[next] = Math.max(lines[next], lines[id] + distance);
      if (--waiting[next] === 0) sorted.push(next);
    }
  }
  // A column that nothing pushed is drawn up to its neighbours.
  for (const id of sorted.reverse()) {
    if (neighbours[id]) lines[id] = smallest(neighbours[id].map(({ next, distance }) => lines[next] - distance));
  }
  return shift.map((distance, id) => lines[column[id]] + distance);
}
