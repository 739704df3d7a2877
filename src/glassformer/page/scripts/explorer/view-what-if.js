/** @import {Answer, Effect, Range} from "../core/types.js" */
/** @import {Context} from "../core/context.js" */
/** @import {State} from "../core/state.js" */

import { need } from "../core/context.js";
import { h, range } from "../core/dom.js";
import { askOnce, liveSource } from "../core/live.js";
import { fixed, heaviest, weightBetween } from "../core/numbers.js";
import { NEW_ATTENTION } from "../core/state.js";
import { labelOf, tokenLabel, wordsOf } from "../core/words.js";
import { wholeAnswer } from "../widgets/answers.js";
import { barRow, card, checkbox } from "../widgets/basic.js";
import { headPicker, keyPicker, queryPicker } from "../widgets/pickers.js";
import { hideButton } from "./view-answer.js";

const SHOWN_EFFECTS = 10;

/** @param {Context} context */
export async function whatIfView(context) {
  const { t, scene, state, live, source, keys, query, head, tap } = context;
  if (!live) return [card(t.views.whatIf, null, h("p", {}, t.needsServer), h("code", {}, "glassformer serve"))];
  const weights = await need(source, tap("weights"), head);
  const key =
    context.key ??
    heaviest(wordsOf(keys, state.words), 1, (word) => weightBetween(weights, query, word.range))[0].range;
  const links = state.offLinks.flatMap(([name, layer, head, from, fromEnd, to, toEnd]) =>
    range(from, fromEnd).flatMap((query) => range(to, toEnd).map((key) => [name, layer, head, query, key])),
  );
  const off = { heads: state.offHeads, links, positions: state.offPositions, mask: state.offMask };
  const isChanged = off.heads.length + links.length > 0 || off.positions || off.mask;
  // Tokens that the reader chose would be the same before and after, so an encoder-decoder writes its own.
  const run = scene.spec.kind === "encoder-decoder" ? { ...live.run, written: null } : live.run;
  const before = (await liveSource(run).scene()).answer;
  /** @type {{answer: Answer, change: number} | null} */
  const after = isChanged ? await askOnce("without", { run, off }) : null;
  const fewer = (/** @type {Answer} */ answer) => ({
    ...answer,
    choices: answer.choices.map((some) => some.slice(0, 5)),
  });
  const hasAnswer = scene.answer.positions.length > 0;
  const beforeAndAfter = h(
    "div.before-after",
    {},
    h("div", { id: "before" }, h("h3", {}, t.before), wholeAnswer(t, scene, fewer(before))),
    h(
      "div",
      { id: "after" },
      h("h3", {}, t.afterwards),
      after ? wholeAnswer(t, scene, fewer(after.answer)) : h("p.note", {}, t.nothingOff),
    ),
  );
  return [
    h("div.selection", {}, queryPicker(context), keyPicker(context, key), headPicker(context)),
    h(
      "div.columns",
      {},
      card(
        t.switchOff,
        null,
        h("div.switches", {}, switches(context, key)),
        hasAnswer ? beforeAndAfter : [...wholeAnswer(t, scene, scene.answer), hideButton(context)],
        after && h("p.result", {}, `${t.change} `, h("b.number", { id: "change" }, fixed(after.change, 3))),
      ),
      await effects(context),
    ),
  ];
}

/**
 * The selected head and link, those that are off already, and the whole model's parts.
 * @param {Context} context
 * @param {Range} key
 */
function switches({ t, scene, state, attention, layer, head, query, update }, key) {
  const named = (/** @type {string} */ name) => scene.attentions.find((one) => one.name === name) ?? attention;
  /** @param {State["offHeads"][0]} item */
  const headName = (item) => fullHeadName(t, scene.attentions.length > 1, named(item[0]).name, item[1], item[2]);
  /**
   * @template {unknown[]} T
   * @param {T[]} off
   * @param {T} selected
   * @param {(item: T) => string} name
   * @param {(off: T[]) => void} set
   */
  function boxes(off, selected, name, set) {
    const without = (/** @type {T} */ item) => off.filter((other) => String(other) !== String(item));
    return [selected, ...without(selected)].map((item) =>
      checkbox(`off-${item.join("-")}`, name(item), without(item).length < off.length, (on) =>
        set(on ? [...off, item] : without(item)),
      ),
    );
  }
  /** @param {State["offLinks"][0]} link */
  function linkName(link) {
    const { queries, keys } = named(link[0]);
    const word = (/** @type {string} */ side, /** @type {Range} */ at) =>
      at[1] <= scene.sides[side].labels.length ? labelOf(scene.sides[side], at) : "…";
    return t.theLink(
      word(queries, [link[3], link[4]]),
      word(keys, [link[5], link[6]]),
      headName([link[0], link[1], link[2]]),
    );
  }
  return [
    ...boxes(state.offHeads, [attention.name, layer, head], headName, (offHeads) => update({ offHeads })),
    ...boxes(state.offLinks, [attention.name, layer, head, ...query, ...key], linkName, (offLinks) =>
      update({ offLinks }),
    ),
    scene.spec.positions !== "none" &&
      checkbox("off-positions", t.thePositions, state.offPositions, (offPositions) => update({ offPositions })),
    scene.spec.decoder_layers > 0 && checkbox("off-mask", t.theMask, state.offMask, (offMask) => update({ offMask })),
  ];
}

/**
 * @param {Context["t"]} t
 * @param {boolean} hasSeveralKinds
 * @param {Effect["attention"]} attention
 * @param {number} layer
 * @param {number} head
 */
function fullHeadName(t, hasSeveralKinds, attention, layer, head) {
  return (hasSeveralKinds ? `${t.attentions[attention]} · ` : "") + t.headName(layer, head);
}

/**
 * These run the model once for each word or head, so they wait to be asked for.
 * @param {Context} context
 */
async function effects({ t, scene, state, live, attention: shown, update }) {
  const most = live?.listing.limits.effects ?? 0;
  const tokens = (scene.sides.encoder?.labels.length ?? 0) + (scene.sides.decoder?.labels.length ?? 0);
  if (tokens > most) return card(t.effectsTitle, t.errors.effects(most));
  const kinds = /** @type {const} */ (["words", "heads"]);
  const of = kinds.find((kind) => kind === state.effects);
  /** @type {Effect[]} */
  const found = of ? await askOnce("effects", { run: live?.run, of }) : [];
  const rows = found.slice(0, SHOWN_EFFECTS).map(({ text, attention, layer, head, change }, at) => {
    const options = { id: `effect-${at}`, full: found[0].change || 1 };
    if (of === "words") return barRow(tokenLabel(text), change, options);
    const place = attention === shown.name ? {} : NEW_ATTENTION;
    const onclick = () => update({ ...place, attention, layer, head, offHeads: [[attention, layer, head]] });
    return barRow(fullHeadName(t, scene.attentions.length > 1, attention, layer, head), change, {
      ...options,
      onclick,
    });
  });
  const buttons = kinds.map((kind) =>
    h(
      "button.plain",
      { id: `rank-${kind}`, "aria-pressed": kind === of, onclick: () => update({ effects: kind }) },
      t.rankEffects[kind],
    ),
  );
  return card(
    t.effectsTitle,
    scene.spec.head === "none" ? t.vectorChangeNote : t.changeNote,
    h("div.controls", {}, buttons),
    h(of === "heads" ? "div.bars.wide" : "div.bars", { id: "effects" }, rows),
    of && !rows.length && h("p.note", {}, t.noWordToRemove),
  );
}
