/** @import { Search } from "#web/contract.js" */
import { axes, countScale, logScale } from "#web/ui/axes.js";
import { h, svg } from "#web/ui/dom.js";
import { count, counted, us } from "#web/ui/format.js";
import { largest, smallest } from "#web/ui/numbers.js";
import { legend } from "#web/ui/widgets.js";

/** Candidates slower than the best by more than this would flatten the part of the chart that matters. */
const MAX_RANGE = 12;
const HEIGHT = 250;

/**
 * Each candidate's time and the best so far, against the vendor's time and the floor.
 * @param {Search} search
 * @param {{ vendorUs: number | null, floorUs: number | null }} marks
 * @param {number} width
 */
export function progressChart({ evaluations, failures, points }, { vendorUs, floorUs }, width) {
  if (points.length === 0) return h("p", { class: "muted" }, "No candidate has been timed yet.");
  const times = points.map(([, time]) => time);
  const best = smallest(times);
  const lines = /** @type {const} */ ([
    ["vendor", "Vendor", vendorUs],
    ["floor", "Floor", floorUs && floorUs > best / MAX_RANGE ? floorUs : null],
  ]).flatMap(([kind, name, time]) => (time ? [{ kind, name, time }] : []));
  const shown = [...times.map((time) => Math.min(time, MAX_RANGE * best)), ...lines.map(({ time }) => time)];
  const x = countScale(Math.max(evaluations, 4), [58, width - 14]);
  const y = logScale([smallest(shown) / 1.1, largest(shown) * 1.1], [HEIGHT - 40, 26]);
  const height = (/** @type {number} */ time) => y.at(Math.min(time, y.high));

  let [record, steps] = [Infinity, ""];
  for (const [number, time] of points) {
    if (time < record) steps += steps ? `H${x.at(number)}V${height(time)}` : `M${x.at(number)} ${height(time)}`;
    record = Math.min(record, time);
  }
  const summary = `Best so far: ${us(best)} after ${counted(evaluations, "candidate")}`;
  const chart = svg(
    "svg",
    { class: "chart", width, height: HEIGHT, role: "img", "aria-label": summary },
    axes({ scale: x, format: count, title: "Candidates tried" }, { scale: y, format: us, title: "Time" }),
    points.map(([number, time]) => svg("circle", { class: "candidate", cx: x.at(number), cy: height(time), r: 2.5 })),
    lines.map(({ kind, time }) =>
      svg("path", {
        class: "mark",
        d: `M${x.at(0)} ${y.at(time)}H${x.at(x.high)}`,
        style: { stroke: `var(--${kind})` },
      }),
    ),
    svg("path", { class: "best", d: `${steps}H${x.at(x.high)}` }),
  );
  const key = legend([
    ["var(--ours)", `Best so far, ${us(best)}`],
    ...lines.map(
      ({ kind, name, time }) => /** @type {[string, string]} */ ([`var(--${kind})`, `${name}, ${us(time)}`]),
    ),
    ["var(--wire)", failures > 0 ? `Candidates (${count(failures)} failed)` : "Candidates"],
  ]);
  return [chart, key];
}
