/** @import {Range, Scene} from "../core/types.js" */
/** @import {Context} from "../core/context.js" */
/** @import {State} from "../core/state.js" */

import { range } from "../core/dom.js";
import { isAmong, switched } from "../core/state.js";
import { labelOf } from "../core/words.js";
import { checkbox } from "../widgets/basic.js";

/**
 * What is off, as `model.switch_off` takes it. Null if nothing is.
 * @param {State} state
 */
export function switchedOff({
  offHeads: heads,
  offLinks,
  offExperts: experts,
  offPositions: positions,
  offMask: mask,
}) {
  const links = offLinks.flatMap(([name, layer, head, from, fromEnd, to, toEnd]) =>
    range(from, fromEnd).flatMap((query) => range(to, toEnd).map((key) => [name, layer, head, query, key])),
  );
  const isAny = heads.length + links.length + experts.length > 0 || positions || mask;
  return isAny ? { heads, links, experts, positions, mask } : null;
}

/**
 * The selected head and link, those that are off already, and the whole model's parts.
 * @param {Context} context
 * @param {Range} key
 */
export function switches(context, key) {
  const { t, scene, state, attention, layer, head, query, update } = context;
  /** @type {(field: "offHeads" | "offLinks", selected: unknown[], name: (item: any) => string) => HTMLElement[]} */
  const boxes = (field, selected, name) =>
    [selected, ...switched(state[field], selected, false)].map((item) =>
      switchBox(context, field, item, `off-${item.join("-")}`, name(item)),
    );
  /** @param {State["offLinks"][0]} link */
  function linkName([name, layer, head, from, fromEnd, to, toEnd]) {
    const { queries, keys } = scene.attentions.find((one) => one.name === name) ?? attention;
    const word = (/** @type {string} */ side, /** @type {Range} */ at) =>
      at[1] <= scene.sides[side].labels.length ? labelOf(scene.sides[side], at) : "…";
    return t.theLink(
      word(queries, [from, fromEnd]),
      word(keys, [to, toEnd]),
      fullHeadName(t, scene, [name, layer, head]),
    );
  }
  return [
    ...boxes("offHeads", [attention.name, layer, head], (item) => fullHeadName(t, scene, item)),
    ...boxes("offLinks", [attention.name, layer, head, ...query, ...key], linkName),
    ...expertsOff(context),
    (scene.spec.positions !== "none" || scene.spec.distance_bias) &&
      checkbox("off-positions", t.thePositions, state.offPositions, (offPositions) => update({ offPositions })),
    scene.spec.decoder_layers > 0 && checkbox("off-mask", t.theMask, state.offMask, (offMask) => update({ offMask })),
  ];
}

/**
 * @param {Context} context
 * @param {"offHeads" | "offLinks" | "offExperts"} field
 * @param {unknown[]} item
 * @param {string} id
 * @param {string} name
 */
export function switchBox({ state, update }, field, item, id, name) {
  const choose = (/** @type {boolean} */ off) => update((now) => ({ [field]: switched(now[field], item, off) }));
  return checkbox(id, name, isAmong(state[field], item), choose);
}

/**
 * Those that are off already, in any layer.
 * @param {Context} context
 */
export function expertsOff(context) {
  const { t, scene, state } = context;
  return state.offExperts.map(([stack, layer, expert]) => {
    const name = (scene.attentions.length > 1 ? `${t.stacks[stack]} · ` : "") + t.expertName(layer, expert);
    return switchBox(context, "offExperts", [stack, layer, expert], `off-expert-${stack}-${layer}-${expert}`, name);
  });
}

/**
 * @param {Context["t"]} t
 * @param {Scene} scene
 * @param {State["offHeads"][0]} head
 */
export function fullHeadName(t, scene, [attention, layer, head]) {
  return (scene.attentions.length > 1 ? `${t.attentions[attention]} · ` : "") + t.headName(layer, head);
}
