// A head, a link, an expert, the position code or the causal mask switched off, as in explain/switches.py.

/** @import {Edit} from "../engine/taps.js" */
/** @import {Model} from "./model.js" */
import { pick } from "../core/numbers.js";
import { Refusal } from "../core/refusal.js";
import { HIDDEN } from "../engine/attention.js";

/** @typedef {[string, ...number[]]} Place An attention or a stack, a layer, and then a head or an expert. */
/** @typedef {{heads?: Place[], links?: Place[], experts?: Place[], positions?: boolean, mask?: boolean}} Off */

/** @type {(model: Model, off: Off) => Map<string, Edit>} */
export function switchOff({ card, stacks }, { heads = [], links = [], experts = [], positions, mask }) {
  /** @type {Map<string, Edit>} */
  const edits = new Map();
  /** @type {(name: string, edit: Edit) => void} */
  function add(name, edit) {
    const earlier = edits.get(name);
    edits.set(name, (tensor, first) => {
      earlier?.(tensor, first);
      edit(tensor, first);
    });
  }
  /** @type {(place: Place, name: string) => string} */
  function tapName([attention, layer, head], name) {
    const view = card.attentions.find((one) => one.name === attention);
    if (!view?.layers.includes(layer) || !isBelow(head, view.heads)) throw new Refusal({ code: "request" });
    return `${view.stack}.${layer}.${view.kind}.${name}`;
  }

  for (const place of heads) add(tapName(place, "mixed"), (mixed) => pick(mixed, place[2]).values.fill(0));
  for (const place of links) add(tapName(place, "scores"), (scores, first) => cut(scores, first, place));
  for (const [stack, layer, expert] of experts) {
    const mixture = card.scene.mixtures.find((one) => one.stack === stack && one.layer === layer);
    if (!mixture || !isBelow(expert, mixture.experts)) throw new Refusal({ code: "request" });
    add(`${stack}.${layer}.ffn.routing`, ({ values }) => {
      for (let at = expert; at < values.length; at += mixture.experts) values[at] = 0;
    });
  }
  if (mask && !stacks.includes("decoder")) throw new Refusal({ code: "request" });
  const codes = stacks.flatMap((stack) => ["positions", "angles", "bias"].map((name) => `${stack}.${name}`));
  for (const name of [...(positions ? codes : []), ...(mask ? ["decoder.mask"] : [])])
    add(name, ({ values }) => values.fill(0));
  return edits;
}

/** @type {(index: number, count: number) => boolean} */
function isBelow(index, count) {
  return Number.isInteger(index) && index >= 0 && index < count;
}

/**
 * The mask is finite, so a query with all its links cut would otherwise turn to the keys that it hides.
 * @type {(scores: import("../core/types.js").Tensor, first: number, link: Place) => void}
 */
function cut(scores, first, [, , head, query, key]) {
  if (!isBelow(query - first, scores.shape[1])) return; // a text grows as it is written
  const { values } = pick(scores, head, query - first);
  values.set(values.map((score, at) => (at === key || score < HIDDEN / 2 ? -Infinity : score)));
}
