/** @import {AttentionName, Range, Stack} from "./types.js" */

/** All that the reader has chosen. It lives in the URL, after the #. Null leaves the choice to the page. */
export const USUAL = {
  view: "attention",
  model: "",
  text: "",
  written: /** @type {number[] | null} */ (null),
  attention: "",
  layer: /** @type {number | null} */ (null),
  head: /** @type {number | null} */ (null),
  query: /** @type {Range | null} */ (null),
  key: /** @type {Range | null} */ (null),
  queryToken: /** @type {number | null} */ (null),
  keyToken: /** @type {number | null} */ (null),
  step: /** @type {number | null} */ (null),
  temperature: 1,
  topP: 1,
  words: true,
  special: true,
  offHeads: /** @type {[AttentionName, number, number][]} */ ([]),
  offLinks: /** @type {[AttentionName, number, number, ...Range, ...Range][]} */ ([]),
  offExperts: /** @type {[Stack, number, number][]} */ ([]),
  offPositions: false,
  offMask: false,
  effects: "",
  otherModel: "",
  otherText: "",
  otherQuery: /** @type {Range | null} */ (null),
  explorer: false, // in a document that holds the course too
  lesson: "",
  page: 0,
  present: false,
  language: "",
  theme: "",
};

/** @typedef {typeof USUAL} State */
/**
 * @typedef {Partial<State> | ((now: State) => Partial<State>)} Changes A control may have been drawn before the latest
 * change. So one that builds on the state gives a function of the state as it is now.
 */

/** As a key: none, where null would leave it to the page. */
export const NO_KEY = /** @type {Range} */ ([0, 0]);

/** Changes that forget what was chosen among one attention's tokens and heads. */
export const NEW_ATTENTION = usual("layer", "head", "query", "key", "queryToken", "keyToken", "otherQuery");
export const NEW_TEXT = { ...NEW_ATTENTION, ...usual("written", "step", "offLinks", "effects") };
export const NEW_MODEL = { ...NEW_TEXT, ...usual("attention", "offHeads", "offExperts", "offPositions", "offMask") };

/**
 * @param {(keyof State)[]} keys
 * @returns {Partial<State>}
 */
function usual(...keys) {
  return Object.fromEntries(keys.map((key) => [key, USUAL[key]]));
}

/**
 * @param {State} state
 * @param {Changes} changes
 * @returns {State}
 */
export function changed(state, changes) {
  return { ...state, ...(typeof changes === "function" ? changes(state) : changes) };
}

/**
 * Changes that stay on the head that was chosen last or, with none chosen, on the one that is shown.
 * @param {{layer: number, head: number}} shown
 * @param {Partial<State>} changes
 * @returns {(now: State) => Partial<State>}
 */
export function onSameHead(shown, { layer, head, ...changes }) {
  return (now) => ({ ...changes, layer: layer ?? now.layer ?? shown.layer, head: head ?? now.head ?? shown.head });
}

/** @type {(items: any[][], item: unknown[]) => boolean} */
export function isAmong(items, item) {
  return items.some((other) => String(other) === String(item));
}

/**
 * A list with an item put in, or taken out.
 * @type {(items: any[][], item: unknown[], isIn: boolean) => any[]}
 */
export function switched(items, item, isIn) {
  return [...items.filter((other) => String(other) !== String(item)), ...(isIn ? [item] : [])];
}

/** @returns {State} */
export function readState() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.assign(
    { ...USUAL },
    ...Object.entries(USUAL).map(([key, value]) => ({ [key]: parse(key, given.get(key), value) ?? value })),
  );
}

/**
 * @param {State} state
 * @param {boolean} isNewPlace One that the browser's Back should undo.
 */
export function writeState(state, isNewPlace) {
  if (location.protocol === "about:") return; // a notebook's frame has no address
  const entries = Object.entries(state).map(([key, value]) => [key, write(value)]);
  const changed = entries.filter(([key, value]) => value !== write(USUAL[/** @type {keyof State} */ (key)]));
  history[isNewPlace ? "pushState" : "replaceState"](null, "", `#${new URLSearchParams(changed)}`);
}

/** @param {unknown} value */
function write(value) {
  return typeof value === "string" ? value : JSON.stringify(value);
}

/**
 * Null for what a link has garbled.
 * @param {string} key
 * @param {string | null} text
 * @param {unknown} like
 */
function parse(key, text, like) {
  if (text === null || typeof like === "string") return text;
  try {
    const value = JSON.parse(text);
    if (Array.isArray(like)) return value.every(Array.isArray) ? value : null;
    if (like !== null) return typeof value === typeof like ? value : null;
    const isList = ["written", "query", "key", "otherQuery"].includes(key);
    return (isList ? value : [value]).every((/** @type {any} */ at) => Number.isInteger(at) && at >= 0) ? value : null;
  } catch {
    return null;
  }
}
