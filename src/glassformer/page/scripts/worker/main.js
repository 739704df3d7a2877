// The worker: it answers the routes of server/app.py, from models that came with the page.

/** @import {Run, Scene} from "../core/types.js" */
/** @import {Progress} from "./types.js" */
/** @import {Trace} from "./trace.js" */
import { range } from "../core/dom.js";
import { pick } from "../core/numbers.js";
import { checkLimit, Refusal } from "../core/refusal.js";
import { drawToken, readAnswer, readStep } from "./answers.js";
import { attribute } from "./attribution.js";
import { editEffect, headEffects, wordEffects } from "./effects.js";
import { figure } from "./figures.js";
import { Model } from "./model.js";
import { thumbnails } from "./ranking.js";
import { describe, ranking } from "./scene.js";
import { switchOff } from "./switches.js";
import { logitsAt, record, tapOf } from "./trace.js";

const MOST_KEPT = 3; // traces
const REPORT_EVERY = 100; // milliseconds
const NO_MEMORY = /allocation failed|out of memory|grow (instance )?memory/i; // as browsers word it

/** @type {Map<string, Model>} */
const models = new Map();
/** @type {Map<string, Trace & {scene: Scene}>} */
const kept = new Map();
let reported = 0;

/** @type {Progress} */
function progress(share) {
  if (performance.now() - reported < REPORT_EVERY) return;
  reported = performance.now();
  postMessage({ share });
}

/** @param {string} name */
function modelOf(name) {
  return /** @type {Model} */ (models.get(name));
}

/**
 * Its arrays and plain objects become read-only, all the way down.
 * @type {<T>(value: T) => T}
 */
function frozen(value) {
  if (!Array.isArray(value) && value?.constructor !== Object) return value;
  for (const part of Object.values(Object.freeze(value))) frozen(part);
  return value;
}

/** @param {Run} run */
function traceOf(run) {
  const key = JSON.stringify([run.model, run.text, run.written ?? []]);
  let trace = kept.get(key);
  kept.delete(key);
  if (kept.size >= MOST_KEPT) kept.delete(String(kept.keys().next().value));
  if (!trace) {
    const recorded = record(modelOf(run.model), run, progress);
    trace = frozen({ ...recorded, scene: describe(recorded) });
  }
  kept.set(key, trace);
  return trace;
}

/** @type {(run: Run, name: string) => Scene["attentions"][0]} */
function attentionOf(run, name) {
  return /** @type {Scene["attentions"][0]} */ (traceOf(run).scene.attentions.find((one) => one.name === name));
}

/** @type {Record<string, (body: any) => unknown>} */
const ROUTES = {
  load: ({ model, card, weights }) => void models.set(model, new Model(card, weights)),
  tokens: ({ model, text }) => modelOf(model).splitter.split(text),
  scene: ({ run }) => traceOf(run).scene,
  tensor({ run, name, index }) {
    const trace = traceOf(run);
    if (name !== "logits") return tapOf(trace, name, ...index);
    const { shape, values } = pick(allLogits(trace), ...index);
    return { shape, values: values.slice() }; // or all the logits would be sent
  },
  thumbnails: ({ run, attention }) => thumbnails(traceOf(run), attentionOf(run, attention)),
  ranking({ run, attention, query, key }) {
    checkLimit("selection", query[1] - query[0], modelOf(run.model).card.limits.selection);
    return ranking(traceOf(run), attentionOf(run, attention), query, key);
  },
  step: ({ run, position }) => readStep(traceOf(run), position),
  draw: ({ run, draw }) => drawToken(traceOf(run), draw),
  without({ run, off }) {
    const [model, edits] = [modelOf(run.model), switchOff(modelOf(run.model), off)];
    return { answer: readAnswer(record(model, run, progress, edits)), change: editEffect(traceOf(run), edits) };
  },
  effects: ({ run, of }) => (of === "words" ? wordEffects : headEffects)(traceOf(run), progress),
  attribute: ({ run }) => attribute(traceOf(run), progress),
  figure: (ask) => figure(modelOf(ask.model), ask, progress),
};

/** @param {Trace} trace */
function allLogits(trace) {
  const rows = logitsAt(trace, range(0, trace.sides[trace.model.lastStack].ids.length));
  return { shape: [rows.length, rows[0].length], values: Float32Array.from(rows.flatMap((row) => [...row])) };
}

self.onmessage = ({ data: { route, body } }) => {
  reported = performance.now();
  try {
    postMessage({ reply: ROUTES[route](body) });
  } catch (error) {
    postMessage({ refusal: refusalFor(error) });
  }
};

/** @param {unknown} error */
function refusalFor(error) {
  if (error instanceof Refusal) return { ...error };
  if (!NO_MEMORY.test(String(error))) return { code: null, message: String(error) };
  kept.clear();
  return { code: "memory" };
}
