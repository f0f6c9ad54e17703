// Spreading a long array into Math.max overflows the stack, so these fold.

/** @param {number[]} values */
export const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);

/** @param {number[]} values */
export const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);

/** @param {(number | null | undefined)[]} values */
export const sum = (values) => sumKnown(values) ?? 0;

/**
 * The sum of the known values, which is unknown only if all are.
 * @param {(number | null | undefined)[]} values
 */
export function sumKnown(values) {
  const known = values.filter((value) => value != null);
  return known.length > 0 ? known.reduce((a, b) => a + b) : null;
}

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

/**
 * The map's value for a key, which is made and added if there is none.
 * @template K, V
 * @param {Map<K, V>} map
 * @param {K} key
 * @param {() => NoInfer<V>} make
 */
export function entry(map, key, make) {
  const value = map.get(key) ?? make();
  map.set(key, value);
  return value;
}
