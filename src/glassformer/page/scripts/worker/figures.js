// What a lesson's figure asks of a model, as in lessons/jobs.py.

/** @import {Model} from "./model.js" */
/** @import {Progress} from "./types.js" */
import { range } from "../core/dom.js";
import { pick, sum } from "../core/numbers.js";
import { checkLimit, Refusal } from "../core/refusal.js";
import { best } from "../engine/formulas.js";
import { dot, Rows } from "../engine/rows.js";
import { likeliest, readAnswer } from "./answers.js";
import { editEffect } from "./effects.js";
import { weightsIn } from "./ranking.js";
import { writeByChance } from "./sampling.js";
import { usualPosition } from "./scene.js";
import { decode, labelsOf, readable } from "./spelling.js";
import { switchOff } from "./switches.js";
import { record, tapOf } from "./trace.js";
import { sideOf } from "./words.js";
import { write } from "./writing.js";

const NEW_TOKENS = 48;
const [TRY_TOKENS, TRY_TEMPERATURE] = [72, 0.8];
const [TOP, NEAREST, SHOWN_LINKS] = [5, 5, 8];

/** @typedef {(model: Model, text: string, progress: Progress, seeds: number[]) => object} Job */

/** @type {Record<string, Job>} */
const JOBS = { tokens, order, removal, generate, sample, predict, fill, classify: labels, entities: labels };

/** @type {(model: Model, ask: {job: string, text: string, seeds?: number[]}, progress: Progress) => object} */
export function figure(model, { job, text, seeds = [] }, progress) {
  return { ...JOBS[job](model, text, progress, seeds), unknown: model.unknownIn(model.split(text)) };
}

/**
 * A job's answer, with the tokens that each stack would read.
 * @type {(model: Model, text: string, found: object, written?: number[]) => object}
 */
function reply(model, text, found, written = []) {
  const named = (/** @type {number[]} */ ids) => labelsOf(model.card.vocabulary, ids).map(readable);
  const labels = { [model.firstStack]: named(model.split(text).ids) };
  if (model.stacks.length > 1) labels.decoder = named([Number(model.card.writing.start), ...written]);
  return { choices: [], written: null, entities: null, ...found, labels };
}

/** @type {(model: Model, text: string) => import("./types.js").Ids} */
function prompt(model, text) {
  return { decoder: [Number(model.card.writing.start)], [model.firstStack]: model.split(text).ids };
}

/** @type {Job} */
function generate(model, text, progress) {
  const [{ writing, served, vocabulary }, ids] = [model.card, prompt(model, text)];
  const read = ids.decoder?.length ?? 0;
  checkLimit("tokens", read, served.tokens - 1);
  const most = Math.min(NEW_TOKENS, served.tokens - read + 1); // the last new token is never read
  const tokens = write(model, ids, { most, least: writing.min_tokens ?? writing.min_length - read }, progress);
  return reply(model, text, { written: decode(vocabulary, tokens, model.stacks.length === 1) }, tokens);
}

/**
 * A reply for each seed. A model with no chat template continues the text.
 * @type {Job}
 */
function sample(model, text, progress, seeds) {
  const [{ chats, aroundRequest, served, vocabulary }, { ids }] = [model.card, model.split(text)];
  if (!aroundRequest) throw new Refusal({ code: "request" });
  const read = chats ? model.splitter.splitMessage(aroundRequest[0], text, aroundRequest[1]) : ids;
  checkLimit("tokens", read.length, served.tokens);
  const most = Math.min(TRY_TOKENS, served.tokens - read.length + 1);
  const written = writeByChance(model, read, { most, temperature: TRY_TEMPERATURE, seeds }, progress);
  return { replies: written.map((tokens) => decode(vocabulary, tokens, !chats)) };
}

/** @type {Job} */
function predict(model, text, progress) {
  const written = record(model, { text, written: null }, progress).ids.decoder?.slice(1);
  const output = model.run(prompt(model, text));
  return reply(
    model,
    text,
    { choices: [likeliest(model, model.outcomes(output, [output.count - 1])[0], TOP)] },
    written,
  );
}

/** @type {Job} */
function fill(model, text, progress) {
  const { choices } = readAnswer(record(model, { text, written: null }, progress), TOP);
  if (!choices.length) throw new Refusal({ code: "noBlank" });
  return reply(model, text, { choices });
}

/** @type {Job} */
function labels(model, text, progress) {
  const { choices, entities } = readAnswer(record(model, { text, written: null }, progress), Infinity);
  return reply(model, text, { choices, entities });
}

/**
 * Each token's own vector, and the tokens whose vectors point most nearly the same way.
 * @type {Job}
 */
function tokens(model, text, progress) {
  const [{ firstStack, card, engine }, trace] = [model, record(model, { text, written: null }, progress)];
  const table = Rows.of(engine.weights[`${firstStack}.tokens.weight`]);
  const rows = range(0, table.count).map((id) => table.row(id));
  const lengths = rows.map((row) => Math.sqrt(dot(row, row)) || 1);
  const nearest = trace.sides[firstStack].ids.map((id) => {
    const cosines = rows.map((row, other) => dot(row, rows[id]) / lengths[other] / lengths[id]);
    const others = best(cosines, NEAREST + 1).slice(1);
    return others.map((other) => ({ token: labelsOf(card.vocabulary, [other])[0], probability: cosines[other] }));
  });
  return { side: sideOf(card.vocabulary, model.split(text)), vectors: tapOf(trace, `${firstStack}.tokens`), nearest };
}

/**
 * The mean of the tokens' last vectors, with the position code and without.
 * @type {Job}
 */
function order(model, text, progress) {
  const [on, off] = [false, true].map((positions) => {
    const trace = record(model, { text, written: null }, progress, switchOff(model, { positions }));
    const output = tapOf(trace, `${model.firstStack}.output`);
    const [count, width] = output.shape;
    return {
      shape: [width],
      values: Float32Array.from(range(0, width), (at) => sum(pick(output, null, at).values) / count),
    };
  });
  return { on, off };
}

/**
 * The heaviest link of each head from where the answer is read, and what cutting it changes.
 * @type {Job}
 */
function removal(model, text, progress) {
  const [trace, [view]] = [record(model, { text, written: null }, progress), model.card.attentions];
  const query = usualPosition(trace, view);
  const heaviest = weightsIn(trace, view).flatMap((heads, layer) =>
    heads.map((weights, head) => {
      const { values } = pick(weights, query);
      return { layer, head, key: best(values, 1)[0], weight: Math.max(...values) };
    }),
  );
  heaviest.sort((a, b) => b.weight - a.weight);
  const links = heaviest.slice(0, SHOWN_LINKS).map((link, at) => {
    progress(at / SHOWN_LINKS);
    const cut = switchOff(model, { links: [[view.name, link.layer, link.head, query, link.key]] });
    return { ...link, change: editEffect(trace, cut) };
  });
  const word = trace.sides[view.stack].labels[query + Number(view.kind === "cross")] ?? "…";
  return { word: word.trim(), keys: trace.sides[view.keys].labels, links };
}
