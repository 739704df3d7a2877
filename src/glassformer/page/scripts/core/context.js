/** @import {Attention, Listing, Range, Run, Scene, Side, Source, Stack} from "./types.js" */
/** @import {Changes, State} from "./state.js" */
/** @import {Strings} from "./strings-en.js" */
import { contains, wordAt } from "./words.js";

/**
 * @typedef {object} Page
 * @property {State} state
 * @property {(changes: Changes) => void} update
 * @property {(error: unknown) => void} report
 * @property {Strings} t
 * @property {Source} source
 * @property {Source | null} other What a saved page compares with.
 * @property {{run: Run, listing: Listing} | null} live
 */

/**
 * @typedef {object} Selection What all views share.
 * @property {Scene} scene
 * @property {Attention} attention
 * @property {Side} queries
 * @property {Side} keys
 * @property {number} layer
 * @property {number} head
 * @property {Range} query
 * @property {Range | null} key
 * @property {number} queryToken The one in `query` whose vectors are shown.
 * @property {(name: string) => string} tap Of this layer's attention.
 */

/** @typedef {Page & Selection} Context */

/**
 * The reader's choices, with the scene's own in place of those that are open or do not fit it.
 * @param {Scene} scene
 * @param {State} state
 * @returns {Selection}
 */
export function select(scene, state) {
  const named = (/** @type {string} */ name) => scene.attentions.find((one) => one.name === name);
  const attention = named(state.attention) ?? named(scene.attention) ?? scene.attentions[0];
  const { start } = attention;
  const [queries, keys] = [scene.sides[attention.queries], scene.sides[attention.keys]];
  const layer = state.layer !== null && attention.layers.includes(state.layer) ? state.layer : start.layer;
  const first = start.query[1] - start.query[0] > 1 ? start.query : wordAt(queries, state.words, start.query[0]).range;
  const query = fitting(state.query, queries) ?? first;
  const usualToken = attention.kind === "cross" ? query[0] : query[1] - 1;
  return {
    scene,
    attention,
    queries,
    keys,
    layer,
    head: state.head !== null && state.head < attention.heads ? state.head : start.head,
    query,
    key: state.key ? fitting(state.key, keys) : start.key,
    queryToken: contains(query, state.queryToken) ? Number(state.queryToken) : usualToken,
    tap: (name) => `${attention.stack}.${layer}.${attention.kind}.${name}`,
  };
}

/**
 * @param {Range | null} range
 * @param {Side} side
 */
function fitting(range, side) {
  return range?.length === 2 && range[0] < range[1] && range[1] <= side.labels.length ? range : null;
}

/**
 * @param {Scene} scene
 * @returns {Stack}
 */
export function lastStack(scene) {
  return scene.spec.decoder_layers ? "decoder" : "encoder";
}

/** A page was saved without a tap that a view needs. */
export class NotKept extends Error {}

/**
 * @param {Source} source
 * @param {string} name
 * @param {(number | null)[]} index
 */
export async function need(source, name, ...index) {
  const tensor = await source.tensor(name, ...index);
  if (!tensor) throw new NotKept(name);
  return tensor;
}
