// The parts in which one tuned problem is shown.

/** @import { Tuned } from "#web/contract.js" */
import { h } from "#web/ui/dom.js";
import { us } from "#web/ui/format.js";
import { largest } from "#web/ui/numbers.js";

/** @typedef {{ name: string, kind: string, time: number }} Bar */

/**
 * @param {[string, string, number | null | undefined][]} times
 * @returns {Bar[]}
 */
const known = (times) => times.flatMap(([name, kind, time]) => (time == null ? [] : [{ name, kind, time }]));

/**
 * @param {Bar} bar
 * @param {Bar[]} all
 */
function track({ kind, time }, all) {
  const width = `${(100 * time) / largest(all.map((bar) => bar.time))}%`;
  return h("span", { class: "track" }, h("i", { style: { width, background: `var(--${kind})` } }));
}

/**
 * Our time, every rival's and the floor, as labelled bars.
 * @param {Tuned} result
 */
export function comparison(result) {
  const bars = known([
    ["Ours", "ours", result.time_us],
    ...result.vendors.map(({ name, time_us }) => /** @type {[string, string, number]} */ ([name, "vendor", time_us])),
    ["Untuned", "untuned", result.untuned_us],
    ["Floor", "floor", result.floor_us],
  ]);
  const rows = bars.map((bar) => [
    h("span", {}, bar.name),
    track(bar, bars),
    h("span", { class: "number" }, us(bar.time)),
  ]);
  return h("div", { class: "comparison" }, rows);
}

/**
 * The same in the space of a table's cell.
 * @param {Tuned} result
 */
export function miniature(result) {
  const bars = known([
    ["Ours", "ours", result.time_us],
    ["Vendor", "vendor", result.vendor?.time_us],
    ["Floor", "floor", result.floor_us],
  ]);
  const label = bars.map((bar) => `${bar.name} ${us(bar.time)}`).join(", ");
  return h(
    "span",
    { class: "miniature", role: "img", "aria-label": label, title: label },
    bars.map((bar) => track(bar, bars)),
  );
}

/** @param {string} config As it is stored: `kernel=FAMILY,name=value,...`, percent-encoded. */
export function configuration(config) {
  const chips = config.split(",").map((setting) => {
    const [name, ...value] = setting.split("=").map(decodeURIComponent);
    return h("li", {}, name, " ", h("b", {}, value.join("=")));
  });
  return h("ul", { class: "chips", "aria-label": "Configuration" }, chips);
}

/**
 * A problem that wraps after its commas.
 * @param {string} problem
 */
export const problemName = (problem) =>
  h(
    "span",
    { class: "code" },
    problem.split(/(?<=,)/).map((part) => [part, h("wbr")]),
  );
