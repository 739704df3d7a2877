// How much the answer changes without a word, or with something switched off, as in explain/effects.py.

/** @import {Edit} from "../engine/taps.js" */
/** @import {Model} from "./model.js" */
/** @import {Ids, Progress} from "./types.js" */
/** @import {Trace} from "./trace.js" */
import { range } from "../core/dom.js";
import { sum } from "../core/numbers.js";
import { softmax } from "../engine/formulas.js";
import { dot } from "../engine/rows.js";
import { Taps } from "../engine/taps.js";
import { switchOff } from "./switches.js";
import { logitsAt } from "./trace.js";
import { groupWords } from "./words.js";

/**
 * Where no position holds the answer, all count.
 * @type {(model: Model, ids: Ids) => number[]}
 */
function asked(model, ids) {
  const positions = model.answerPositions(ids);
  return positions.length ? positions : range(0, ids[model.lastStack]?.length ?? 0);
}

/** @type {(model: Model, ids: Ids, edits?: Map<string, Edit>, positions?: number[]) => Float32Array[]} */
function outcomes(model, ids, edits, positions = asked(model, ids)) {
  return model.outcomes(model.run(ids, new Taps(edits)), positions);
}

/**
 * The share of the probability that moves to other answers or, with no head, (1 - cosine) / 2 of the vectors.
 * @type {(model: Model, before: Float32Array[], after: Float32Array[]) => number}
 */
function change(model, before, after) {
  const changes = before.map((x, at) => {
    const y = after[at];
    if (model.card.head.kind === "none") return Math.max(1 - dot(x, y) / Math.sqrt(dot(x, x) * dot(y, y)), 0) / 2;
    const [p, q] = [x, y].map((logits) => softmax(logits.length > 1 ? logits : [logits[0], 0])); // or a yes or no
    return sum(p.map((share, answer) => Math.abs(share - q[answer]))) / 2;
  });
  return sum(changes) / changes.length;
}

/** @param {Trace} trace */
function baseline(trace) {
  return logitsAt(trace, asked(trace.model, trace.ids));
}

/** @type {(trace: Trace, edits: Map<string, Edit>, before?: Float32Array[]) => number} */
export function editEffect(trace, edits, before = baseline(trace)) {
  const { model, ids } = trace;
  if (model.stacks.length === 1 || !edits.has("decoder.mask"))
    return change(model, before, outcomes(model, ids, edits));
  // As in writing, a step must not see the tokens still to come.
  const upTo = (/** @type {number} */ at) => ({ ...ids, decoder: ids.decoder?.slice(0, at + 1) });
  const steps = asked(model, ids).flatMap((at) => outcomes(model, upTo(at), edits, [at]));
  return change(model, before, steps);
}

/**
 * A blank is never left out, nor is a text's only word.
 * @type {(trace: Trace, progress: Progress) => {text: string, start: number, end: number, change: number}[]}
 */
export function wordEffects(trace, progress) {
  const [{ model }, before] = [trace, baseline(trace)];
  const side = trace.sides[model.firstStack];
  const words = groupWords(side);
  const effects = words.flatMap(({ tokens, ...word }, at) => {
    if (words.length === 1 || side.ids[tokens[0]] === model.card.vocabulary.mask) return [];
    progress(at / words.length);
    const isLeft = (/** @type {unknown} */ _, /** @type {number} */ token) => !tokens.includes(token);
    const after = outcomes(model, model.keeping(trace.ids, isLeft));
    return { ...word, change: change(model, after.length === before.length ? before : before.filter(isLeft), after) };
  });
  return effects.sort((a, b) => b.change - a.change);
}

/** @type {(trace: Trace, progress: Progress) => {attention: string, layer: number, head: number, change: number}[]} */
export function headEffects(trace, progress) {
  const [{ model }, before] = [trace, baseline(trace)];
  const heads = model.card.attentions.flatMap(({ name: attention, layers, heads }) =>
    layers.flatMap((layer) => range(0, heads).map((head) => ({ attention, layer, head }))),
  );
  const effects = heads.map((one, at) => {
    progress(at / heads.length);
    const edits = switchOff(model, { heads: [[one.attention, one.layer, one.head]] });
    return { ...one, change: editEffect(trace, edits, before) };
  });
  return effects.sort((a, b) => b.change - a.change);
}
