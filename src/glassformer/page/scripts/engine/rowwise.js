// The instructions that work on each row alone.

/** @import {Instruction, Kernel, Pass} from "./types.js" */
import { ACTIVATIONS, logSumExp, sigmoid } from "./formulas.js";
import { multiply } from "./multiply.js";
import { dot, Rows } from "./rows.js";

/** @type {(step: Instruction, pass: Pass, made: Rows, scale?: number) => void} */
function handOver(step, { work, taps }, made, scale = 1) {
  taps.pass(step.tap, made.tensor);
  work.columns(step.target, made.size).take(made, scale, step.add);
}

/** @type {Kernel} */
export function lookUp(step, pass) {
  const [table, found] = [Rows.of(pass.weights[step.table]), new Rows(pass.work.count, step.size)];
  for (const [row, at] of pass.by[step.by].entries())
    found.rows(row, 1).take(table.rows(at + (step.offset ?? 0), 1), step.scale);
  handOver(step, pass, found);
}

/** @type {Kernel} */
export function waves(step, pass) {
  const [rates, positions] = [Float32Array.from(step.frequencies), pass.by.position];
  const [angles, made] = [rates.length, step.size].map((size) => new Rows(positions.length, size));
  for (const [row, position] of positions.entries()) angles.row(row).set(rates.map((rate) => position * rate));
  pass.taps.pass(step.angles_tap, angles.tensor);
  for (const row of positions.keys())
    made.row(row).set([...angles.row(row).map(Math.sin), ...angles.row(row).map(Math.cos)].slice(0, step.size));
  handOver(step, pass, made, step.scale);
}

/**
 * Several layers side by side.
 * @type {(x: Rows, weights: string[], biases: (string | null)[], pass: Pass) => Rows}
 */
export function project(x, weights, biases, pass) {
  const matrices = weights.map((name) => Rows.of(pass.weights[name]));
  const made = new Rows(
    x.count,
    matrices.reduce((total, { count }) => total + count, 0),
  );
  let column = 0;
  for (const [at, matrix] of matrices.entries()) {
    const out = multiply(x, matrix, made.columns(column, matrix.count));
    const bias = biases[at] && Rows.of(pass.weights[biases[at]]).values;
    if (bias) out.take(new Rows(x.count, bias.length, bias, 0), 1, true);
    column += matrix.count;
  }
  return made;
}

/** @type {Kernel} */
export function matmul(step, pass) {
  const x = pass.work.columns(step.source, pass.weights[step.weights[0]].shape[1]);
  handOver(step, pass, project(x, step.weights, step.biases, pass));
}

/** @type {Kernel} */
export function scale(step, pass) {
  const made = pass.work.columns(step.source, step.size).copy();
  for (let row = 0; step.gated && row < made.count; row++)
    made.rows(row, 1).take(made.rows(row, 1), sigmoid(pass.work.row(row)[step.gate]));
  handOver(step, pass, made, step.scale);
}

/** @type {Kernel} */
export function norm({ source, target, size, heads, centre, eps, weight, bias }, { work, weights }) {
  const [gains, shifts] = [weights[weight].values, weights[bias]?.values];
  for (let row = 0; row < work.count; row++)
    for (let head = 0; head < heads; head++) {
      const [x, out] = [source, target].map((first) => work.columns(first + head * size, size).row(row));
      const mean = centre ? x.reduce((total, value) => total + value) / size : 0;
      for (let i = 0; i < size; i++) out[i] = x[i] - mean;
      const factor = 1 / Math.sqrt(dot(out, out) / size + eps);
      for (let i = 0; i < size; i++) out[i] = out[i] * factor * gains[i] + (shifts ? shifts[i] : 0);
    }
}

/** @type {Kernel} */
export function activate({ activation, target, size, gated, grouped }, pass) {
  const [formula, rows] = [ACTIVATIONS[activation], (grouped ? pass.grouped : pass.work).columns(target, 2 * size)];
  for (let row = 0; row < rows.count; row++) {
    const x = rows.row(row);
    for (let i = 0; i < size; i++) x[i] = formula(x[i]) * (gated ? x[size + i] : 1);
  }
}

/** @type {Kernel} */
export function rotate({ target, size, heads, turned, interleaved, angles }, { work }) {
  const half = turned / 2;
  for (let row = 0; row < work.count; row++) {
    const x = work.row(row);
    for (let head = 0; head < heads; head++)
      for (let i = 0; i < half; i++) {
        const first = target + (head + 1) * size - turned + (interleaved ? 2 * i : i);
        const second = first + (interleaved ? 1 : half);
        const [sin, cos] = [x[angles + i], x[angles + half + i]];
        [x[first], x[second]] = [x[first] * cos - x[second] * sin, x[second] * cos + x[first] * sin];
      }
  }
}

/** @type {Kernel} */
export function logSoftmax({ target, size }, { work }) {
  for (let row = 0; row < work.count; row++) {
    const x = work.columns(target, size).row(row);
    const logTotal = logSumExp(x);
    for (let i = 0; i < size; i++) x[i] -= logTotal;
  }
}

/** @type {Kernel} */
export function tap({ tap: name, source, size, heads }, { work, taps }) {
  if (!taps.watch(name)) return;
  const own = new Rows((heads ?? 1) * work.count, size);
  const pairs = Array.from({ length: heads ?? 1 }, (_, head) => [
    own.rows(head * work.count, work.count),
    work.columns(source + head * size, size),
  ]);
  for (const [copy, columns] of pairs) copy.take(columns);
  taps.pass(name, heads ? { shape: [heads, work.count, size], values: own.values } : own.tensor);
  for (const [copy, columns] of pairs) columns.take(copy);
}
