// Writing by chance, as in decoding/sampling.py.

/** @import {Model} from "./model.js" */
/** @import {Progress} from "./types.js" */
import { fork, newSequence } from "../engine/engine.js";
import { softmax } from "../engine/formulas.js";
import { Taps } from "../engine/taps.js";
import { seeded } from "./random.js";
import { withoutEnd } from "./writing.js";

/**
 * For each seed, a decoder's new tokens after the prompt, with no end token. The texts share their steps.
 * @param {Model} model
 * @param {number[]} prompt
 * @param {{most: number, temperature: number, seeds: number[]}} how
 * @param {Progress} progress
 */
export function writeByChance(model, prompt, { most, temperature, seeds }, progress) {
  const [{ engine, card }, taps, start] = [model, new Taps(), newSequence()];
  if (prompt.length > 1) engine.read("decoder", [start], [prompt.slice(0, -1)], taps);
  const texts = seeds.map((seed) => ({ random: seeded(seed), sequence: fork(start), tokens: prompt.slice(-1) }));
  let alive = texts;
  for (let step = 0; step < most && alive.length; step++) {
    progress(null);
    const [sequences, unread] = [alive.map(({ sequence }) => sequence), alive.map(({ tokens }) => tokens.slice(-1))];
    const logits = model.outcomes(engine.read("decoder", sequences, unread, taps), [...alive.keys()]);
    for (const [at, { tokens, random }] of alive.entries()) tokens.push(draw(logits[at], temperature, random()));
    alive = alive.filter(({ tokens }) => !card.writing.end_tokens.includes(tokens[step + 1]));
  }
  return texts.map(({ tokens }) => withoutEnd(model, tokens.slice(1)));
}

/**
 * Where this share of the chances is reached, in the vocabulary's order.
 * @type {(logits: Float32Array, temperature: number, share: number) => number}
 */
function draw(logits, temperature, share) {
  const chances = softmax(new Float64Array(logits).map((logit) => logit / temperature));
  let token = 0;
  for (let total = chances[0]; total <= share && token < chances.length - 1; total += chances[token]) token++;
  return token;
}
