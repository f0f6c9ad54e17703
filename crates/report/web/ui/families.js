// More than a handful of hues cannot be told apart, so related families of ops share one.

const HUES = /** @type {const} */ ({
  product: { label: "Matrix products", families: ["matmul"] },
  conv: { label: "Convolutions", families: ["conv"] },
  attention: { label: "Attention, softmax", families: ["attention", "softmax"] },
  reduce: { label: "Norms, reductions", families: ["norm", "reduction", "pool", "loss"] },
  pointwise: { label: "Pointwise", families: ["pointwise", "optimizer"] },
  other: { label: "Data movement, other", families: [] },
});

/** @typedef {keyof typeof HUES} Hue */

export const ALL_HUES = /** @type {Hue[]} */ (Object.keys(HUES));

const HUE_OF = new Map(ALL_HUES.flatMap((hue) => HUES[hue].families.map((family) => [`${family}`, hue])));

/** @param {string} family */
export const hueOf = (family) => HUE_OF.get(family) ?? "other";

/**
 * Legend entries for the families that occur.
 * @param {Iterable<string>} families
 * @returns {[string, string][]}
 */
export function familyLegend(families) {
  const used = new Set([...families].map(hueOf));
  return ALL_HUES.filter((hue) => used.has(hue)).map((hue) => [`var(--${hue})`, HUES[hue].label]);
}
