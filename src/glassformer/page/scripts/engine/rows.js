/** @import {Tensor} from "../core/types.js" */

/** A window on a table of numbers. */
export class Rows {
  /**
   * @param {number} count
   * @param {number} size Of a row.
   */
  constructor(count, size, values = new Float32Array(count * size), stride = size) {
    this.count = count;
    this.size = size;
    this.values = values;
    this.stride = stride;
  }

  /** @param {Tensor} tensor [rows, size] */
  static of({ shape, values }) {
    return new Rows(shape[0], shape[1], /** @type {Float32Array<ArrayBuffer>} */ (values));
  }

  /** @param {number} at */
  row(at) {
    return this.values.subarray(at * this.stride, at * this.stride + this.size);
  }

  /** @type {(first: number, count: number) => Rows} */
  rows(first, count) {
    return new Rows(count, this.size, this.values.subarray(first * this.stride), this.stride);
  }

  /** @type {(first: number, size: number) => Rows} */
  columns(first, size) {
    return new Rows(this.count, size, this.values.subarray(first), this.stride);
  }

  /**
   * These become, or gain, `scale` times the others.
   * @param {Rows} others
   */
  take(others, scale = 1, add = false) {
    for (let at = 0; at < this.count; at++) {
      const [own, other] = [this.row(at), others.row(at)];
      for (let i = 0; i < this.size; i++) own[i] = scale * other[i] + (add ? own[i] : 0);
    }
    return this;
  }

  copy() {
    return new Rows(this.count, this.size).take(this);
  }

  /** Of rows that have their values to themselves. */
  get tensor() {
    return { shape: [this.count, this.size], values: this.values };
  }
}

/** @type {(x: Float32Array, y: Float32Array, from?: number) => number} With the part of `y` that begins at `from`. */
export function dot(x, y, from = 0) {
  let total = 0;
  for (let i = 0; i < x.length; i++) total += x[i] * y[from + i];
  return total;
}
