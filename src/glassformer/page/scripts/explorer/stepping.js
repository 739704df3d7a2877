/** @import {Sampling, Step} from "../core/types.js" */
/** @import {Context} from "../core/context.js" */
/** @import {State} from "../core/state.js" */

import { NotKept } from "../core/context.js";
import { h, range } from "../core/dom.js";
import { ask, askOnce } from "../core/live.js";
import { NEW_TEXT, onSameHead } from "../core/state.js";
import { tokenLabel, wordsOf } from "../core/words.js";
import { barRow, card, slider } from "../widgets/basic.js";
import { labelled } from "../widgets/heat.js";
import { wordPicker } from "../widgets/pickers.js";

const MOST_MASK_TOKENS = 14;

/**
 * A decoder's answer, a token at a time.
 * @param {Context} context
 */
export async function stepping(context, { withMask = true } = {}) {
  const { t, scene, source, state, live, attention, update } = context;
  const side = scene.sides.decoder;
  const last = side.labels.length - 1;
  const isShared = attention.stack === "decoder" && state.query !== null;
  const position = isShared
    ? context.queryToken
    : Math.min(state.step ?? (scene.spec.kind === "decoder" ? last : 0), last);
  const goTo = (/** @type {number} */ step) => update(onSameHead(context, atStep(context, step)));
  const step = await source.step(position);
  if (!step?.sampling) throw new NotKept("logits");

  const ends = live?.listing.models.find((one) => one.name === live.run.model)?.ends ?? [];
  const hasWrittenEnd = Boolean(state.written?.length) && ends.includes(side.ids[last]);
  const write = live && !(hasWrittenEnd && position === last) ? await writer(context, position) : null;
  const hasEnded = position === last && (hasWrittenEnd || (scene.spec.kind !== "decoder" && scene.writer !== "given"));
  const { sampling } = step;
  const forward = position < last ? () => goTo(position + 1) : write && !hasEnded && (() => write(sampling.ids[0]));
  const taken = side.ids[position + 1];
  const usesBeams = scene.spec.kind !== "decoder" && scene.writer !== "given" && scene.beams > 1;
  const buttons = [
    h("button.plain", { id: "back", disabled: position === 0, onclick: () => goTo(position - 1) }, t.back),
    h(
      "button.primary",
      { id: "forward", disabled: !forward, onclick: forward },
      position < last || !forward ? t.forward : t.writeLikeliest,
    ),
    write &&
      h(
        "button.plain",
        { id: "draw", onclick: () => drawOne(context, position).then(write, context.report) },
        t.drawOne,
      ),
    state.written &&
      h("button.plain", { id: "again", onclick: () => update(onSameHead(context, NEW_TEXT)) }, t.startAgain),
  ];
  const picker = wordPicker("step", "query", t.hasRead, wordsOf(side, false), [position, position + 1], ([step]) =>
    goTo(step),
  );
  picker.classList.add("reading-so-far");
  const showsMask = withMask && scene.attentions.every(({ name, causal }) => causal || name !== "decoder");
  return [
    h("div.selection", {}, picker, h("div.controls", {}, buttons, hasEnded && h("span.note", {}, t.hasEnded))),
    h(
      showsMask ? "div.columns" : "div",
      {},
      card(
        t.after(tokenLabel(side.labels[position])),
        write && (scene.spec.kind === "decoder" ? t.clickToWrite : t.clickToSteer),
        chances(context, step, sampling, write, taken),
        taken !== undefined &&
          taken !== sampling.ids[0] &&
          h("p.note", { id: "taken" }, t.notLikeliest(tokenLabel(side.labels[position + 1]))),
        usesBeams && h("p.note", { id: "beams" }, t.beamsNote(scene.beams)),
      ),
      showsMask && card(t.maskTitle, t.maskNote(position + 1), mask(side.labels, position)),
    ),
  ];
}

/**
 * The step becomes the other views' query.
 * @param {Context} context
 * @param {number} step
 * @returns {Partial<State>}
 */
function atStep({ attention }, step) {
  return { step, ...(attention.stack === "decoder" && { query: [step, step + 1] }) };
}

/**
 * What writes a token after `position`, in place of any that follow. A prompt is not written over.
 * @param {Context} context
 * @param {number} position
 */
async function writer(context, position) {
  const { scene, state, live, update } = context;
  const prompt =
    scene.spec.kind === "decoder"
      ? (await askOnce("scene", { run: { ...live?.run, written: null } })).sides.decoder.ids.length
      : 1;
  if (position < prompt - 1) return null;
  const { ids } = scene.sides.decoder;
  return (/** @type {number} */ id) => {
    const written = id === ids[position + 1] ? state.written : [...ids.slice(prompt, position + 1), id];
    const changes = onSameHead(context, { written, ...atStep(context, position + 1) });
    update((now) => (String(now.written) === String(state.written) ? changes(now) : {})); // a draw may come late
  };
}

/**
 * @param {Context} context
 * @param {number} position
 */
function drawOne({ live, state }, position) {
  return ask("draw", { run: live?.run, draw: { position, temperature: state.temperature, top_p: state.topP } });
}

/**
 * @param {Context} context
 * @param {Step} step
 * @param {Sampling} sampling
 * @param {((id: number) => void) | null} write
 * @param {number} [taken] The token that does follow.
 */
function chances({ t, scene, state, update }, { choices }, sampling, write, taken) {
  const stop = (/** @type {number[]} */ stops, /** @type {number} */ value) =>
    stops.indexOf(stops.includes(value) ? value : 1);
  const [heat, cut] = [stop(scene.temperatures, state.temperature), stop(scene.topPs, state.topP)];
  const kept = sampling.kept[heat][cut];
  const shares = choices.map((_, at) => (at < kept ? sampling.chances[heat][at] / sampling.mass[heat][cut] : 0));
  const rows = choices.map(({ token }, at) =>
    barRow([tokenLabel(token), sampling.ids[at] === taken && h("span.tag", {}, t.taken)], shares[at], {
      id: `choice-${at}`,
      onclick: write ? () => write(sampling.ids[at]) : undefined,
    }),
  );
  const rest = Math.max(
    shares.reduce((left, share) => left - share, 1),
    0,
  );
  return [
    h(
      "div.bars",
      { id: "answer" },
      rows,
      kept > choices.length && barRow(h("span.note", {}, t.others(kept - choices.length)), rest),
    ),
    h(
      "div.controls",
      {},
      slider("temperature", t.temperature, scene.temperatures, heat, (temperature) => update({ temperature })),
      slider("top-p", "top-p", scene.topPs, cut, (topP) => update({ topP })),
    ),
    h("p.note", {}, t.samplingNote(kept)),
  ];
}

/**
 * The causal mask as far as it has grown; of a long text, its end.
 * @param {string[]} labels
 * @param {number} position
 */
function mask(labels, position) {
  const first = Math.max(position + 1 - MOST_MASK_TOKENS, 0);
  const tokens = range(first, Math.min(labels.length, first + MOST_MASK_TOKENS));
  const names = tokens.map((at) => labels[at]);
  const cell = (/** @type {number} */ query, /** @type {number} */ key) =>
    h(query > position || key > query ? "span" : query === position ? "span.seen.now" : "span.seen");
  return labelled(
    "div.heat.mask",
    names,
    names,
    tokens.flatMap((query) => tokens.map((key) => cell(query, key))),
  );
}
