/** @import {Packed, Range, Tensor} from "./types.js" */

/**
 * From Python, each number comes as the top three bytes of an fp32.
 * @param {Packed | Tensor} packed
 * @returns {Tensor}
 */
export function unpack(packed) {
  if ("values" in packed) return packed;
  const [{ shape }, bytes] = [packed, atob(packed.data)];
  const bits = new Uint32Array(bytes.length / 3);
  for (let at = 0; at < bits.length; at++) {
    const byte = 3 * at;
    bits[at] = (bytes.charCodeAt(byte) << 8) | (bytes.charCodeAt(byte + 1) << 16) | (bytes.charCodeAt(byte + 2) << 24);
  }
  return { shape, values: new Float32Array(bits.buffer) };
}

/**
 * tensor[first, second], where null keeps a whole axis.
 * @param {Tensor} tensor
 * @param {(number | null)[]} index
 * @returns {Tensor}
 */
export function pick(tensor, ...[first = null, second = null]) {
  const [count, ...shape] = tensor.shape;
  if (first !== null) return pick({ shape, values: row(tensor, first) }, second);
  if (second === null) return tensor;
  const size = tensor.values.length / count / shape[0];
  const values = new Float32Array(count * size);
  for (let at = 0; at < count; at++) values.set(pick(tensor, at, second).values, at * size);
  return { shape: [count, ...shape.slice(1)], values };
}

/**
 * @param {Tensor} tensor
 * @param {number} at
 */
export function row({ shape, values }, at) {
  const size = values.length / shape[0];
  return values.subarray(at * size, (at + 1) * size);
}

/** @param {Iterable<number>} values */
export function sum(values) {
  let total = 0;
  for (const value of values) total += value;
  return total;
}

/**
 * The weight from one word to another: the mean over its tokens of the sum over the other's.
 * @param {Tensor} weights [queries, keys]
 * @param {Range} query
 * @param {Range} key
 */
export function weightBetween({ shape, values }, query, key) {
  let total = 0;
  for (let at = query[0]; at < query[1]; at++)
    for (let column = key[0]; column < key[1]; column++) total += values[at * shape[1] + column];
  return total / (query[1] - query[0]);
}

/**
 * The `count` items with the highest scores, in their own order.
 * @template T
 * @param {T[]} items
 * @param {number} count
 * @param {(item: T) => number} score
 */
export function heaviest(items, count, score) {
  const scores = items.map(score);
  const kept = new Set([...items.keys()].sort((a, b) => scores[b] - scores[a]).slice(0, count));
  return items.filter((_, at) => kept.has(at));
}

/**
 * A large number gets fewer decimals, so that no digit is shown that did not arrive.
 * @param {number} value
 * @param {number} [digits]
 */
export function fixed(value, digits = 2) {
  return (Math.abs(value) < 100 ? value.toFixed(digits) : value.toPrecision(4).replace("+", ""))
    .replace(/^-(?=[0.]+$)/, "")
    .replace("-", "−");
}
