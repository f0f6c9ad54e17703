import { svg } from "#web/ui/dom.js";

/** @typedef {{ at: (value: number) => number, ticks: number[], low: number, high: number }} Scale */

/**
 * @param {[number, number]} domain Above zero.
 * @param {[number, number]} range
 * @returns {Scale}
 */
export function logScale([low, high], [from, to]) {
  const [start, decades] = [Math.log10(low), Math.log10(high / low)];
  const room = Math.abs(to - from) / (to > from ? 56 : 30);
  const stride = Math.ceil(decades / room);
  const ticks = [];
  for (let power = Math.floor(start); power <= start + decades; power += stride) {
    for (const step of 3 * decades <= room ? [1, 2, 5] : [1]) ticks.push(step * 10 ** power);
  }
  return {
    at: (value) => from + ((Math.log10(value) - start) / decades) * (to - from),
    ticks: decades < 0.7 ? evenTicks(low, high, room) : ticks.filter((tick) => tick >= low && tick <= high),
    low,
    high,
  };
}

/**
 * A scale for counts, from zero.
 * @param {number} high
 * @param {[number, number]} range
 * @returns {Scale}
 */
export function countScale(high, [from, to]) {
  const ticks = evenTicks(0, high, (to - from) / 60).filter(Number.isInteger);
  return { at: (value) => from + (value / high) * (to - from), ticks, low: 0, high };
}

/**
 * @param {number} low
 * @param {number} high
 * @param {number} most
 */
function evenTicks(low, high, most) {
  const rough = (high - low) / Math.max(most, 2);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

/** @typedef {{ scale: Scale, format: (value: number) => string, title: string }} Axis */

/**
 * The grid lines, tick labels and titles of a chart.
 * @param {Axis} x
 * @param {Axis} y
 */
export function axes(x, y) {
  const [left, right] = [x.scale.at(x.scale.low), x.scale.at(x.scale.high)];
  const [bottom, top] = [y.scale.at(y.scale.low), y.scale.at(y.scale.high)];
  const columns = x.scale.ticks.map((tick) => [
    svg("path", { d: `M${x.scale.at(tick)} ${top}V${bottom}` }),
    svg("text", { x: x.scale.at(tick), y: bottom + 16, "text-anchor": "middle" }, x.format(tick)),
  ]);
  const rows = y.scale.ticks.map((tick) => [
    svg("path", { d: `M${left} ${y.scale.at(tick)}H${right}` }),
    svg("text", { x: left - 8, y: y.scale.at(tick) + 4, "text-anchor": "end" }, y.format(tick)),
  ]);
  return svg(
    "g",
    { class: "axes" },
    columns,
    rows,
    svg("path", { class: "baseline", d: `M${left} ${bottom}H${right}` }),
    svg("text", { x: (left + right) / 2, y: bottom + 34, "text-anchor": "middle" }, x.title),
    svg("text", { x: 0, y: top - 12 }, y.title),
  );
}
