// Greedy writing and beam search, as in decoding/.

/** @import {Edit} from "../engine/taps.js" */
/** @import {Sequence} from "../engine/types.js" */
/** @import {Model} from "./model.js" */
/** @import {Ids, Progress} from "./types.js" */
import { fork, newSequence } from "../engine/engine.js";
import { best } from "../engine/formulas.js";
import { Rows } from "../engine/rows.js";
import { Taps } from "../engine/taps.js";

/** @typedef {{tokens: number[], score: number, sequence: Sequence}} Beam Its score is the log of its probability. */

/**
 * The new tokens after those that the decoder has, with no end token. Greedy writing is a search with one beam.
 * @param {Model} model
 * @param {Ids} ids
 * @param {{most: number, least: number}} tokens
 * @param {Progress} progress
 * @param {Map<string, Edit>} [edits]
 */
export function write(model, ids, { most, least }, progress, edits) {
  const { end_tokens: ends, beams: width, length_penalty, early_stopping } = model.card.writing;
  const taps = new Taps(edits);
  // Every token lowers a score, so texts are compared per new token, to the power of the penalty.
  const merit = (/** @type {Beam} */ beam, length = beam.tokens.length) => beam.score / length ** length_penalty;
  /** @type {Beam[][]} */
  let [alive, ended] = [[{ tokens: [], score: 0, sequence: model.start(ids, taps) }], []];
  /** @param {Beam} leader */
  function mayImprove(leader) {
    if (ended.length < width) return true;
    if (width === 1 || early_stopping === true) return false;
    return merit(leader, early_stopping === "never" && length_penalty > 0 ? most : undefined) > merit(ended[width - 1]);
  }

  while (alive.length && mayImprove(alive[0])) {
    progress(null);
    const scores = step(model, ids.decoder ?? [], alive, taps).copy();
    for (const [row, { tokens, score }] of alive.entries()) {
      const own = scores.row(row);
      for (let token = 0; token < own.length; token++) own[token] += score;
      for (const token of tokens.length < least ? ends : []) own[token] = -Infinity;
    }
    // Enough candidates that `width` are left even if every beam's best are end tokens.
    const candidates = best(scores.values, Math.max(2, 1 + ends.length) * width).map((at) => {
      const { tokens, sequence } = alive[Math.floor(at / scores.size)];
      return { tokens: [...tokens, at % scores.size], score: scores.values[at], sequence };
    });
    const isOver = (/** @type {Beam} */ { tokens }) => tokens.length >= most || ends.includes(Number(tokens.at(-1)));
    ended = [...ended, ...candidates.slice(0, width).filter(isOver)]
      .sort((a, b) => merit(b) - merit(a))
      .slice(0, width);
    alive = candidates.filter((beam) => !isOver(beam)).slice(0, width);
    for (const beam of alive) beam.sequence = fork(beam.sequence);
  }
  return withoutEnd(model, ended[0].tokens);
}

/** @type {(model: Model, tokens: number[]) => number[]} */
export function withoutEnd({ card }, tokens) {
  return card.writing.end_tokens.includes(Number(tokens.at(-1))) ? tokens.slice(0, -1) : tokens;
}

/**
 * The log-probabilities of each beam's next token.
 * @type {(model: Model, prompt: number[], beams: Beam[], taps: Taps) => Rows}
 */
function step({ engine }, prompt, beams, taps) {
  // Without the mask a new token changes the earlier ones, so no cache can serve.
  const sequences = beams.map(({ sequence }) =>
    taps.edits.has("decoder.mask") ? newSequence(sequence.source) : sequence,
  );
  const unread = beams.map(({ tokens }, at) => [...prompt, ...tokens].slice(sequences[at].length));
  const { size, values, stride } = engine.read("decoder", sequences, unread, taps);
  const each = unread[0].length;
  return engine.head(new Rows(beams.length, size, values.subarray((each - 1) * stride), each * stride), true);
}
