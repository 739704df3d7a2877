// The program is that of engines/program.py, which says what each instruction means.

/** @import {Tensor} from "../core/types.js" */
/** @import {Rows} from "./rows.js" */
/** @import {Taps} from "./taps.js" */

/** @typedef {{op: string} & Record<string, any>} Instruction */
/** @typedef {{instructions: Instruction[], columns: number, output: [number, number], grouped_columns: number}} Part */
/** @typedef {Record<string, Part>} Program */
/** @typedef {Record<string, Tensor>} Weights */

/**
 * @typedef {object} Sequence A text that a stack is reading.
 * @property {number} length
 * @property {Float32Array[][]} slots Its cache. For each slot and token: the keys, then the values.
 * @property {Sequence | null} source What it cross-attends to.
 */

/** @typedef {{sequence: Sequence, row: number, rows: number, first: number}} Span Some rows, and the first one's position. */

/**
 * @typedef {object} Pass One trip of some rows through a part.
 * @property {Rows} work
 * @property {Rows} grouped The experts' array.
 * @property {[number, number][]} byExpert Each one's first row there, and its number of rows.
 * @property {Span[]} spans
 * @property {Record<string, number[]>} by Each row's token, position and segment.
 * @property {Weights} weights
 * @property {Taps} taps
 */

/** @typedef {(step: Instruction, pass: Pass) => void} Kernel */

export {};
