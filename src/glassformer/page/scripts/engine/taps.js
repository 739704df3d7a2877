/** @import {Tensor} from "../core/types.js" */

/** @typedef {(tensor: Tensor, first: number) => void} Edit It works in place. `first` is the first query's position. */

/** Where a value can be recorded or changed. */
export class Taps {
  /** @param {Map<string, Edit>} edits */
  constructor(edits = new Map(), records = false) {
    this.edits = edits;
    this.records = records;
    /** @type {Map<string, Tensor>} */
    this.recorded = new Map();
  }

  /** @param {string} name */
  watch(name) {
    return this.records || this.edits.has(name);
  }

  /**
   * @param {string | undefined} name
   * @param {Tensor} tensor It is kept as it is, so it must not be used again.
   */
  pass(name, tensor, first = 0) {
    if (!name) return;
    this.edits.get(name)?.(tensor, first);
    if (this.records) this.recorded.set(name, tensor);
  }
}
