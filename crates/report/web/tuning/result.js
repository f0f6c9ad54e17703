// The parts in which one tuned problem is shown.

/** @import { Tuned } from "#web/contract.js" */
import { h } from "#web/ui/dom.js";
import { us } from "#web/ui/format.js";
import { largest } from "#web/ui/numbers.js";
import { bar, barChart } from "#web/ui/widgets.js";

/** @param {[name: string, kind: string, time: number | null | undefined][]} times */
const known = (times) =>
  times.flatMap(([name, kind, value]) =>
    value == null ? [] : [{ name, value, text: us(value), colour: `var(--${kind})` }],
  );

/**
 * Our time, every rival's and the floor, as labelled bars.
 * @param {Tuned} result
 */
export const comparison = (result) =>
  barChart(
    known([
      ["Ours", "ours", result.time_us],
      ...result.vendors.map(({ name, time_us }) => /** @type {[string, string, number]} */ ([name, "vendor", time_us])),
      ["Untuned", "untuned", result.untuned_us],
      ["Floor", "floor", result.floor_us],
    ]),
  );

/**
 * The same in the space of a table's cell.
 * @param {Tuned} result
 */
export function miniature(result) {
  if (result.time_us === null) return null;
  const bars = known([
    ["Ours", "ours", result.time_us],
    ["Vendor", "vendor", result.vendor?.time_us],
    ["Floor", "floor", result.floor_us],
  ]);
  const [label, most] = [
    bars.map(({ name, text }) => `${name} ${text}`).join(", "),
    largest(bars.map((it) => it.value)),
  ];
  return h(
    "span",
    { class: "miniature", role: "img", "aria-label": label, title: label },
    bars.map(({ value, colour }) => bar(value / most, colour)),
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
