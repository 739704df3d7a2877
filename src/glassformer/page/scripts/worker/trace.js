// From a run, as the page names it, to the values at the taps. server/runs.py does the same.

/** @import {Run, Scene, Side, Tensor} from "../core/types.js" */
/** @import {Edit} from "../engine/taps.js" */
/** @import {Model} from "./model.js" */
/** @import {Ids, Progress, Tokens} from "./types.js" */
import { pick } from "../core/numbers.js";
import { checkLimit, Refusal } from "../core/refusal.js";
import { Rows } from "../engine/rows.js";
import { Taps } from "../engine/taps.js";
import { locate } from "./spelling.js";
import { sideOf } from "./words.js";
import { withoutEnd, write } from "./writing.js";

/**
 * @typedef {object} Trace
 * @property {Model} model
 * @property {Record<string, Side>} sides One for each stack.
 * @property {Ids} ids
 * @property {ReadonlyMap<string, Tensor>} taps Read them with `tapOf`.
 * @property {Scene["writer"]} writer
 */

/** @type {(model: Model, run: Pick<Run, "text" | "written">, progress: Progress, edits?: Map<string, Edit>) => Trace} */
export function record(model, run, progress, edits) {
  const [read, taps] = [Object.entries(reading(model, run, progress, edits)), new Taps(edits, true)];
  const ids = Object.fromEntries(read.map(([stack, tokens]) => [stack, tokens.ids]));
  const sides = Object.fromEntries(read.map(([stack, tokens]) => [stack, sideOf(model.card.vocabulary, tokens)]));
  if (read[0][1].segments) ids.segments = read[0][1].segments;
  model.run(ids, taps);
  return { model, sides, ids, taps: taps.recorded, writer: run.written?.length && read[1] ? "steered" : "model" };
}

/** @type {(model: Model, run: Pick<Run, "text" | "written">, progress: Progress, edits?: Map<string, Edit>) => Record<string, Tokens>} */
function reading(model, run, progress, edits) {
  const { vocabulary, head, limits, scene, writing, served } = model.card;
  let written = run.written ?? [];
  checkLimit("written", written.length, limits.written);
  if (written.length && (head.kind !== "next-token" || Math.max(...written) >= scene.spec.outputs))
    throw new Refusal({ code: "request" });
  if (model.stacks.length === 1) {
    const tokens = model.split(run.text, written.length);
    return { [model.firstStack]: written.length ? locate(vocabulary, [...tokens.ids, ...written]) : tokens };
  }

  const [encoder, start] = [model.split(run.text), Number(writing.start)];
  const most = Math.min(writing.max_tokens, limits.written, served.tokens - 1) - written.length;
  if (most > 0 && withoutEnd(model, written).length === written.length) {
    const least = (writing.min_tokens ?? writing.min_length - 1) - written.length;
    const ids = { encoder: encoder.ids, decoder: [start, ...written] };
    written = [...written, ...write(model, ids, { most, least }, progress, edits)];
  }
  const { text, ids, offsets } = locate(vocabulary, withoutEnd(model, written));
  checkLimit("tokens", ids.length + 1, served.tokens);
  return { encoder, decoder: { text, ids: [start, ...ids], offsets: [[0, 0], ...offsets] } };
}

/**
 * A copy of a tap, or of the part of it at `index`. Traces are kept for later requests, and typed arrays cannot be frozen.
 * @type {(trace: Trace, name: string, ...index: (number | null)[]) => Tensor}
 */
export function tapOf({ taps }, name, ...index) {
  const tensor = taps.get(name);
  if (!tensor) throw new Refusal({ code: "request" });
  const { shape, values } = pick(tensor, ...index);
  return { shape: [...shape], values: values.slice() };
}

/**
 * The head is costly, so it runs only where it is asked.
 * @type {(trace: Trace, positions: number[]) => Float32Array[]}
 */
export function logitsAt(trace, positions) {
  const { model } = trace;
  const output = Rows.of(tapOf(trace, `${model.lastStack}.output`));
  if (positions.some((at) => at >= output.count)) throw new Refusal({ code: "request" });
  return model.outcomes(output, model.card.head.pooling ? model.answerPositions(trace.ids) : positions);
}
