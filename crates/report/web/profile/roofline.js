/** @import { Peaks } from "#web/contract.js" */
/** @import { Launches } from "#web/profile/launches.js" */
import { axes, logScale } from "#web/ui/axes.js";
import { h, svg } from "#web/ui/dom.js";
import { hueOf } from "#web/ui/families.js";
import { amount, byteRate, flopRate, ns } from "#web/ui/format.js";
import { clamp, entry, largest, smallest } from "#web/ui/numbers.js";

/** @typedef {{ name: string, family: string, rows: number[], time: number, flops: number, bytes: number }} Point */

/** The rest take too little time to be seen. */
const MAX_POINTS = 600;
const MAX_TAB_STOPS = 12;
const HEIGHT = 380;

/**
 * One point for each op and shape, with its helper kernels; the most time first.
 * @param {Launches} launches
 */
export function rooflinePoints(launches) {
  /** @type {Map<string, Point>} */
  const points = new Map();
  for (const row of launches.all) {
    const [flops, bytes] = [launches.flops(row), launches.bytes(row)];
    if (flops === null || bytes === null) continue;
    const name = `${launches.op(row) || launches.kernel(row)} ${launches.problem(row) || launches.params(row)}`;
    const point = entry(points, name, () => ({
      name,
      family: launches.family(row),
      rows: [],
      time: 0,
      flops: 0,
      bytes: 0,
    }));
    point.rows.push(row);
    point.time += launches.time(row) ?? 0;
    point.flops += flops;
    point.bytes += bytes;
  }
  const plottable = [...points.values()].filter(({ time, flops, bytes }) => time > 0 && flops > 0 && bytes > 0);
  return plottable.sort((a, b) => b.time - a.time).slice(0, MAX_POINTS);
}

/** @param {Point} point */
const intensity = (point) => point.flops / point.bytes;
/** @param {Point} point */
const rate = (point) => (1e9 * point.flops) / point.time;

/**
 * The device's rates of arithmetic, without those so close to a higher one that their labels would collide.
 * @param {Peaks} peaks
 */
function ceilings(peaks) {
  const all = Object.entries({ "16-bit": peaks.f16, tf32: peaks.tf32, f32: peaks.f32 }).filter(([, peak]) => peak > 0);
  return all.filter(([, peak], index) => all.slice(index + 1).every(([, lower]) => peak > 1.5 * lower));
}

/**
 * @param {object} options
 * @param {Point[]} options.points
 * @param {Peaks | null} options.peaks
 * @param {(point: Point) => "dimmed" | "marked" | undefined} options.stateOf
 * @param {number} options.width
 * @param {(point: Point) => void} options.onPick
 */
export function roofline({ points, peaks, stateOf, width, onPick }) {
  if (points.length === 0) {
    return h("p", { class: "muted" }, "No kernel has known FLOPs and bytes. Record the trace with record_shapes=True.");
  }
  const roofs = peaks ? ceilings(peaks) : [];
  const bandwidth = peaks?.bytes_per_second ?? 1;
  const intensities = [...points.map(intensity), ...roofs.map(([, peak]) => (4 * peak) / bandwidth)];
  // Tiny kernels are all launch latency, and would stretch the axis by many decades.
  const rates = [
    ...points.filter((point) => point.time > points[0].time / 200).map(rate),
    ...roofs.map(([, peak]) => peak),
  ];
  const x = logScale([smallest(intensities) / 2, largest(intensities) * 2], [48, width - 12]);
  const y = logScale([smallest(rates) / 3, largest(rates) * 2.5], [HEIGHT - 40, 26]);

  const start = Math.max(x.low, y.low / bandwidth);
  const lines = roofs.map(([name, peak], index) => [
    svg("path", {
      class: "roof",
      d: `M${x.at(start)} ${y.at(start * bandwidth)}L${x.at(peak / bandwidth)} ${y.at(peak)}H${x.at(x.high)}`,
    }),
    svg(
      "text",
      { class: "roof-label", x: x.at(x.high), y: y.at(peak) + (index === 0 ? -5 : 12), "text-anchor": "end" },
      name,
    ),
  ]);
  const dots = points.map((point, index) => {
    const figures = [ns(point.time), flopRate(rate(point)), byteRate((1e9 * point.bytes) / point.time)];
    const props = {
      class: `dot ${stateOf(point) ?? ""}`,
      cx: x.at(intensity(point)),
      cy: y.at(clamp(rate(point), y.low, y.high)),
      r: 3 + 11 * Math.sqrt(point.time / points[0].time),
      role: "button",
      tabindex: index < MAX_TAB_STOPS ? 0 : -1,
      "data-key": `point ${index}`,
      style: { fill: `var(--${hueOf(point.family)})` },
      onclick: () => onPick(point),
      onkeydown: (/** @type {Event} */ event) =>
        event instanceof KeyboardEvent && event.key === "Enter" && onPick(point),
    };
    return svg("circle", props, svg("title", {}, `${point.name}: ${figures.join(", ")}`));
  });
  const frame = axes(
    { scale: x, format: amount, title: "FLOPs per byte" },
    { scale: y, format: amount, title: "FLOP/s" },
  );
  return svg(
    "svg",
    { class: "chart", width, height: HEIGHT, role: "group", "aria-label": "Roofline" },
    frame,
    lines,
    dots,
  );
}
