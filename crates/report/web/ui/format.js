/** @typedef {number | null | undefined} Maybe */

export const UNKNOWN = "–";

const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });

/**
 * A formatter for quantities whose units rise by thousands.
 * @param {string[]} units
 * @returns {(value: Maybe) => string}
 */
const scaled = (units) => (value) => {
  if (value == null) return UNKNOWN;
  let step = 0;
  while (step < units.length - 1 && Math.abs(value) >= 999.5 * 1000 ** step) step++;
  return `${THREE_DIGITS.format(value / 1000 ** step)}\u00a0${units[step]}`.trim();
};

const PREFIXES = ["", "k", "M", "G", "T", "P"];
export const ns = scaled(["ns", "µs", "ms", "s"]);
export const amount = scaled(PREFIXES);
export const flops = scaled(PREFIXES.map((prefix) => `${prefix}FLOP`));
export const bytes = scaled(PREFIXES.map((prefix) => `${prefix}B`));
export const flopRate = scaled(PREFIXES.map((prefix) => `${prefix}FLOP/s`));
export const byteRate = scaled(PREFIXES.map((prefix) => `${prefix}B/s`));

/** @param {Maybe} value */
export const us = (value) => ns(value == null ? null : value * 1e3);

/** @param {Maybe} value */
export const count = (value) => (value == null ? UNKNOWN : WHOLE.format(value));

/** @param {Maybe} value */
export const brief = (value) => (value == null ? UNKNOWN : THREE_DIGITS.format(value));

/** @param {Maybe} value */
export const ratio = (value) => (value == null ? UNKNOWN : `${value.toFixed(2)}×`);

/**
 * As `kernsmith profile` prints it.
 * @param {Maybe} share
 */
export function percent(share) {
  if (share == null) return UNKNOWN;
  return share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

/** @param {number} seconds */
export function clock(seconds) {
  const whole = Math.round(seconds);
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}

/**
 * @param {number} number
 * @param {string} noun
 */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number[] | null} sizes */
export const shape = (sizes) => (sizes === null ? "?" : sizes.join("×") || "scalar");

/**
 * A word as a POSIX shell takes it literally.
 * @param {string} word
 */
export const quoted = (word) => (/^[\w.,:=/+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
