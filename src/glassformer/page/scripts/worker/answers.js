// What the model made of a text, at the end and after each layer, as in explain/answers.py.

/** @import {Answer, Candidate, Sampling, Step} from "../core/types.js" */
/** @import {Model} from "./model.js" */
/** @import {Trace} from "./trace.js" */
import { range } from "../core/dom.js";
import { sum } from "../core/numbers.js";
import { best, sigmoid, softmax } from "../engine/formulas.js";
import { Rows } from "../engine/rows.js";
import { entitiesIn } from "./entities.js";
import { labelsOf } from "./spelling.js";
import { logitsAt, tapOf } from "./trace.js";

const SHOWN = 8; // candidates

/** @type {(model: Model, logits: Float32Array, top: number) => Candidate[]} */
export function likeliest({ card: { head, vocabulary } }, logits, top) {
  const standsAlone = head.problem === "multi_label_classification" || head.labels.length === 1;
  const scores = head.problem === "regression" ? logits : standsAlone ? logits.map(sigmoid) : softmax(logits);
  return best(logits, top).map((at) => ({
    token: head.labels[at] ?? labelsOf(vocabulary, [at])[0],
    probability: scores[at],
  }));
}

/** @type {(trace: Trace, top?: number) => Answer} */
export function readAnswer(trace, top = SHOWN) {
  const { model, sides, ids } = trace;
  const [side, positions] = [sides[model.lastStack], model.answerPositions(ids)];
  const answer = { positions, choices: [], written: null, entities: null };
  if (model.stacks.length > 1) return { ...answer, written: side.text };
  const logits = logitsAt(trace, positions);
  if (model.card.head.kind === "token-label") return { ...answer, entities: entitiesIn(model.card.head, side, logits) };
  return { ...answer, choices: logits.map((row) => likeliest(model, row, top)) };
}

/** @type {(trace: Trace, position: number) => Step} */
export function readStep(trace, position) {
  const { model } = trace;
  const [logits] = logitsAt(trace, [position]);
  const isElsewhere = model.card.head.pooling && position !== model.answerPositions(trace.ids)[0];
  return {
    choices: likeliest(model, logits, SHOWN),
    by_layer: isElsewhere ? [] : earlyLogits(trace, position).map((row) => likeliest(model, row, 3)),
    sampling: model.card.head.kind === "next-token" ? sampling(model, logits) : null,
  };
}

/**
 * Each block's output, put straight through the last norm and the head.
 * @type {(trace: Trace, position: number) => Float32Array[]}
 */
function earlyLogits(trace, position) {
  const { model } = trace;
  const names = [...trace.taps.keys()].filter((name) => name.match(`^${model.lastStack}\\.\\d+\\.output$`));
  const x = new Rows(names.length, tapOf(trace, names[0], position).shape[0]);
  for (const [layer, name] of names.entries()) x.row(layer).set(tapOf(trace, name, position).values);
  return model.outcomes(model.engine.resume(model.lastStack, names[names.length - 1], x), range(0, names.length));
}

/**
 * The chances at a temperature, from the likeliest token down.
 * @type {(logits: Float32Array, temperature: number) => Float64Array}
 */
function rankedChances(logits, temperature) {
  const ranked = Float64Array.from(logits).sort().reverse();
  return softmax(ranked.map((logit) => logit / temperature));
}

/**
 * How many of those stay in the draw.
 * @type {(chances: Float64Array, topP: number) => number}
 */
function nucleus(chances, topP) {
  let count = 0;
  for (let total = 0; total < topP && count < chances.length; count++) total += chances[count];
  return topP < 1 ? count : chances.length;
}

/** @type {(model: Model, logits: Float32Array) => Sampling} */
function sampling({ card: { scene } }, logits) {
  const chances = scene.temperatures.map((temperature) => rankedChances(logits, temperature));
  const kept = chances.map((row) => scene.topPs.map((topP) => nucleus(row, topP)));
  return {
    ids: best(logits, SHOWN),
    chances: chances.map((row) => [...row.subarray(0, SHOWN)]),
    kept,
    mass: kept.map((counts, heat) => counts.map((count) => sum(chances[heat].subarray(0, count)))),
  };
}

/** @type {(trace: Trace, how: {position: number, temperature: number, top_p: number}) => number} */
export function drawToken(trace, { position, temperature, top_p }) {
  const [logits] = logitsAt(trace, [position]);
  if (!(temperature > 0 && top_p > 0)) return best(logits, 1)[0];
  const chances = rankedChances(logits, temperature);
  const kept = chances.subarray(0, nucleus(chances, top_p));
  const rank = Math.max(nucleus(kept, Math.random() * sum(kept)), 1);
  return best(logits, rank)[rank - 1];
}
