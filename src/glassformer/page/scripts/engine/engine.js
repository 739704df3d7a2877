// Runs a program. It knows instructions and taps, and nothing of any model.

/** @import {Instruction, Kernel, Pass, Program, Sequence, Span, Weights} from "./types.js" */
import { absorb, attend, expand, store, tapLatent } from "./attention.js";
import { combine, dispatch, group, groupedMatmul, route } from "./experts.js";
import { Rows } from "./rows.js";
import { activate, logSoftmax, lookUp, matmul, norm, rotate, scale, tap, waves } from "./rowwise.js";
import { Taps } from "./taps.js";

/** @type {Record<string, Kernel>} */
const KERNELS = {
  ...{ look_up: lookUp, waves, scale, norm, activate, rotate, log_softmax: logSoftmax, tap },
  ...{ store, attend, absorb, expand, tap_latent: tapLatent },
  ...{ route, group, dispatch, combine },
  matmul: (step, pass) => (step.grouped ? groupedMatmul : matmul)(step, pass),
};

/**
 * @param {Sequence | null} source
 * @returns {Sequence}
 */
export function newSequence(source = null) {
  return { length: 0, slots: [], source };
}

/**
 * Another sequence with the same tokens, which may go on differently.
 * @param {Sequence} sequence
 */
export function fork(sequence) {
  return { ...sequence, slots: sequence.slots.map((tokens) => [...tokens]) };
}

export class Engine {
  /**
   * @param {Program} program
   * @param {Weights} weights
   */
  constructor(program, weights) {
    this.program = program;
    this.weights = weights;
  }

  /**
   * Adds tokens to sequences. Returns the stack's output, with a row for each new token.
   * @type {(stack: string, sequences: Sequence[], tokens: number[][], taps: Taps, segments?: number[]) => Rows}
   */
  read(stack, sequences, tokens, taps, segments) {
    const pass = this.#begin(stack, tokens.flat().length, taps);
    pass.by = { token: tokens.flat(), segment: tokens.flat().map((_, row) => segments?.[row] ?? 0), position: [] };
    for (const [at, sequence] of sequences.entries()) {
      pass.spans.push(extend(sequence, pass.by.position.length, tokens[at].length));
      pass.by.position.push(...tokens[at].map((_, more) => pass.spans[at].first + more));
    }
    return this.#run(stack, pass);
  }

  /**
   * The keys and values that a decoder takes from an encoder's tokens.
   * @type {(tokens: number[], taps: Taps) => Sequence}
   */
  encode(tokens, taps) {
    const [memory, pass] = [newSequence(), this.#begin("memory", tokens.length, taps)];
    const x = this.read("encoder", [newSequence()], [tokens], taps);
    pass.work.columns(0, x.size).take(x);
    pass.spans = [extend(memory, 0, x.count)];
    this.#run("memory", pass);
    return memory;
  }

  /**
   * The logits of some vectors or, if `normalised`, their log-probabilities.
   * @param {Rows} x
   */
  head(x, normalised = false) {
    const pass = this.#begin("head", x.count, new Taps());
    pass.work.columns(0, x.size).take(x);
    const logits = this.#run("head", pass);
    return normalised ? this.#run("log_softmax", pass) : logits;
  }

  /**
   * A stack's output, if `x` were at one of its taps. What follows that tap must need no other row.
   * @type {(stack: string, name: string, x: Rows) => Rows}
   */
  resume(stack, name, x) {
    const [{ instructions }, pass] = [this.program[stack], this.#begin(stack, x.count, new Taps())];
    const at = instructions.findIndex((step) => step.tap === name);
    pass.work.columns(instructions[at].source, x.size).take(x);
    return this.#run(stack, pass, instructions.slice(at));
  }

  /** @type {(part: string, rows: number, taps: Taps) => Pass} */
  #begin(part, rows, taps) {
    const { columns, grouped_columns } = this.program[part];
    const [work, grouped] = [new Rows(rows, columns), new Rows(0, grouped_columns)];
    return { work, grouped, byExpert: [], spans: [], by: {}, weights: this.weights, taps };
  }

  /** @type {(part: string, pass: Pass, instructions?: Instruction[]) => Rows} */
  #run(part, pass, instructions = this.program[part].instructions) {
    for (const step of instructions) KERNELS[step.op](step, pass);
    const [first, end] = this.program[part].output;
    return pass.work.columns(first, end - first);
  }
}

/** @type {(sequence: Sequence, row: number, rows: number) => Span} */
function extend(sequence, row, rows) {
  sequence.length += rows;
  return { sequence, row, rows, first: sequence.length - rows };
}
