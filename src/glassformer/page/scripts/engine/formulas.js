/** @typedef {Float32Array | Float64Array | number[]} Numbers */

/** @param {number} x */
export function sigmoid(x) {
  return 1 / (1 + Math.exp(-x));
}

/**
 * The share of a normal distribution that lies below x. Abramowitz and Stegun, formula 7.1.26: to within 1e-7.
 * @param {number} x
 */
function normalShare(x) {
  const t = 1 / (1 + 0.3275911 * Math.abs(x) * Math.SQRT1_2);
  const series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  const tail = (series * Math.exp((-x * x) / 2)) / 2;
  return x > 0 ? 1 - tail : tail;
}

/** @type {Record<string, (x: number) => number>} */
export const ACTIVATIONS = {
  relu: (x) => Math.max(x, 0),
  gelu: (x) => x * normalShare(x),
  "gelu-tanh": (x) => x * sigmoid(Math.sqrt(8 / Math.PI) * (x + 0.044715 * x ** 3)),
  silu: (x) => x * sigmoid(x),
  tanh: Math.tanh,
};

/**
 * log Σ exp(scores)
 * @param {Numbers} scores
 */
export function logSumExp(scores) {
  let [top, total] = [-Infinity, 0];
  for (let i = 0; i < scores.length; i++) if (!(scores[i] <= top)) top = Math.max(top, scores[i]);
  if (top === -Infinity) return top;
  for (let i = 0; i < scores.length; i++) total += Math.exp(scores[i] - top);
  return top + Math.log(total);
}

/**
 * If an edit leaves nothing but -Infinity, it gives zeros.
 * @param {Numbers} scores
 */
export function softmax(scores) {
  const [shares, logTotal] = [new Float64Array(scores.length), logSumExp(scores)];
  if (logTotal !== -Infinity) for (let i = 0; i < scores.length; i++) shares[i] = Math.exp(scores[i] - logTotal);
  return shares;
}

/**
 * The places of the highest scores, best first. Of equals, the earlier comes first.
 * @type {(scores: Numbers, count: number) => number[]}
 */
export function best(scores, count) {
  /** @type {number[]} */
  const found = [];
  for (let at = 0; at < scores.length; at++) {
    if (found.length === count && !(scores[at] > scores[found[count - 1]])) continue;
    let rank = found.length;
    while (rank > 0 && scores[at] > scores[found[rank - 1]]) rank--;
    if (rank < count) found.splice(rank, 0, at);
    if (found.length > count) found.pop();
  }
  return found;
}
