// The instructions that use the cache, and those around latent attention.

/** @import {Tensor} from "../core/types.js" */
/** @import {Instruction, Kernel, Pass, Span} from "./types.js" */
import { softmax } from "./formulas.js";
import { multiply } from "./multiply.js";
import { dot, Rows } from "./rows.js";

export const HIDDEN = Math.fround(-3.4028235e38) / 2; // what the mask adds, as in nn/: half the least fp32

/** @type {Kernel} */
export function store({ source, slot, kv_heads, size, latent }, { work, spans }) {
  const kept = work.columns(source, kv_heads * size * (latent ? 1 : 2));
  for (const { sequence, row, rows, first } of spans) {
    sequence.slots[slot] ??= [];
    for (let at = 0; at < rows; at++) sequence.slots[slot][first + at] = kept.row(row + at).slice();
  }
}

/** @type {(shape: number[], cell: (head: number, query: number, key: number) => number) => Tensor} */
function table(shape, cell) {
  const [heads, queries, keys] = [1, ...shape].slice(-3);
  const values = new Float32Array(heads * queries * keys);
  for (let head = 0, at = 0; head < heads; head++)
    for (let query = 0; query < queries; query++)
      for (let key = 0; key < keys; key++) values[at++] = cell(head, query, key);
  return { shape, values };
}

/** @type {Kernel} */
export function attend(step, pass) {
  const { heads, kv_heads, size, latent } = step;
  const valueSize = latent || size;
  for (const span of pass.spans) {
    const cached = (step.cross ? span.sequence.source : span.sequence)?.slots[step.slot] ?? [];
    const work = pass.work.rows(span.row, span.rows);
    const weights = weigh(step, pass, span, cached);
    for (let head = 0; head < heads; head++) {
      const start = latent ? 0 : (kv_heads + sharedHead(step, head)) * size;
      const target = work.columns(step.target + head * valueSize, valueSize);
      for (let query = 0; query < span.rows; query++) {
        const shares = weights.row(head * span.rows + query);
        const mixed = target.row(query).fill(0);
        for (let key = 0; key < cached.length; key++)
          if (shares[key]) addScaled(mixed, cached[key], start, shares[key]);
      }
    }
  }
}

/** @type {(target: Float32Array, source: Float32Array, from: number, factor: number) => void} */
function addScaled(target, source, from, factor) {
  for (let i = 0; i < target.length; i++) target[i] += factor * source[from + i];
}

/**
 * The key-value head that serves a head. As a whole number for the compiler too, since it indexes the inner loops.
 * @type {(step: Instruction, head: number) => number}
 */
function sharedHead({ heads, kv_heads }, head) {
  return ((head * kv_heads) / heads) | 0;
}

/**
 * softmax(q·kᵀ · scale + mask + bias), with a row for each head and query.
 * @type {(step: Instruction, pass: Pass, span: Span, cached: Float32Array[]) => Rows}
 */
function weigh(step, { work, weights: tensors, taps }, { row, rows, first }, cached) {
  const { heads, size, causal, buckets, stack_tap } = step;
  const shape = [heads, rows, cached.length];
  /** @type {(name: string | undefined, tensor: Tensor) => Float32Array} */
  function tapped(name, tensor) {
    taps.pass(name, tensor, first);
    return tensor.values;
  }

  const mask = tapped(
    stack_tap && `${stack_tap}.mask`,
    table(shape.slice(1), (_, query, key) => (causal && key > first + query ? HIDDEN : 0)),
  );
  const reach = (buckets?.length - 1) / 2;
  /** @type {(head: number, query: number, key: number) => number} */
  const forDistance = (head, query, key) =>
    tensors[step.bias].values[buckets[reach + Math.max(Math.min(key - first - query, reach), -reach)] * heads + head];
  const bias = buckets && tapped(`${stack_tap}.bias`, table(shape, forDistance));

  const products = new Rows(heads * rows, cached.length);
  for (let head = 0; head < heads; head++) {
    const start = sharedHead(step, head) * size;
    for (let query = 0; query < rows; query++) {
      const q = work.columns(step.source + head * size, size).row(row + query);
      const own = products.row(head * rows + query);
      for (let key = 0; key < cached.length; key++) own[key] = dot(q, cached[key], start);
    }
  }
  tapped(`${step.tap}.products`, { shape, values: products.values });
  const scaled = products.values.map(
    (value, at) => value * step.scale + mask[at % mask.length] + (bias ? bias[at] : 0),
  );
  tapped(`${step.tap}.scores`, { shape, values: scaled });

  const [scores, weights] = [scaled, scaled.slice()].map((values) => new Rows(heads * rows, cached.length, values));
  for (let at = 0; at < scores.count; at++) weights.row(at).set(softmax(scores.row(at)));
  tapped(`${step.tap}.weights`, { shape, values: weights.values });
  return weights;
}

/**
 * Each head's rows of the matrix that makes keys and values from a latent.
 * @type {(step: Instruction, pass: Pass) => {keys: Rows, values: Rows}[]}
 */
function byHead({ weight, heads, value_size }, { weights }) {
  const matrix = Rows.of(weights[weight]);
  const each = matrix.count / heads;
  return Array.from({ length: heads }, (_, head) => ({
    keys: matrix.rows(head * each, each - value_size),
    values: matrix.rows((head + 1) * each - value_size, value_size),
  }));
}

/** @type {Kernel} */
export function absorb(step, pass) {
  for (const [head, { keys }] of byHead(step, pass).entries())
    for (let row = 0; row < pass.work.count; row++) {
      const [q, out] = [
        [step.source, keys.count + step.turned],
        [step.target, keys.size + step.turned],
      ].map(([first, size]) => pass.work.columns(first + head * size, size).row(row));
      const absorbed = out.subarray(0, keys.size).fill(0);
      for (let i = 0; i < keys.count; i++) addScaled(absorbed, keys.values, i * keys.stride, q[i]);
      out.set(q.subarray(keys.count), keys.size);
    }
}

/** @type {Kernel} */
export function expand(step, pass) {
  for (const [head, { values }] of byHead(step, pass).entries()) {
    const mixed = pass.work.columns(step.source + head * values.size, values.size);
    multiply(mixed, values, pass.work.columns(step.target + head * values.count, values.count));
  }
}

/** @type {Kernel} */
export function tapLatent(step, pass) {
  if (!pass.taps.records) return;
  const [{ work, taps }, heads] = [pass, byHead(step, pass)];
  const { count: ownSize, size: latentSize } = heads[0].keys;
  const latent = work.columns(step.source, latentSize);
  const [k, v] = [ownSize + step.turned, step.value_size].map((size) => new Rows(heads.length * work.count, size));
  for (const [head, { keys, values }] of heads.entries()) {
    const own = multiply(latent, keys, k.rows(head * work.count, work.count));
    own.columns(ownSize, step.turned).take(work.columns(step.source + latentSize, step.turned));
    multiply(latent, values, v.rows(head * work.count, work.count));
  }
  for (const [name, { size, values }] of Object.entries({ k, v }))
    taps.pass(`${step.tap}.${name}`, { shape: [heads.length, work.count, size], values });
}
