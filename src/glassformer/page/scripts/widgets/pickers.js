/** @import {Range} from "../core/types.js" */
/** @import {Context} from "../core/context.js" */
/** @import {Word} from "../core/words.js" */
import { h, range } from "../core/dom.js";
import { NEW_ATTENTION, NO_KEY, onSameHead } from "../core/state.js";
import { contains, wordsOf } from "../core/words.js";
import { checkbox, menu } from "./basic.js";

const LONG_WORD = 12; // characters
const MOST_SELECTED = 32; // tokens, as in server/limits.py

/**
 * Words to click. The arrow keys move among them, and Shift joins the next to the selection.
 * @param {string} id
 * @param {"query" | "key"} role
 * @param {string} label
 * @param {Word[]} words
 * @param {Range | null} selected
 * @param {(range: Range) => void} choose
 */
export function wordPicker(id, role, label, words, selected, choose) {
  const stop = words.find((word) => contains(selected, word.range[0])) ?? words[0];
  const buttons = words.map((word) =>
    h(
      word.special ? "button.word.special" : "button.word",
      {
        id: `${id}-${word.range[0]}`,
        title: word.label.length > LONG_WORD && word.label,
        tabindex: word === stop ? 0 : -1,
        "aria-pressed": contains(selected, word.range[0]),
      },
      word.label,
    ),
  );
  const box = h("div.words.scroll", { id, role: "toolbar", "aria-label": label, onkeydown: moveFocus }, buttons);
  // One handler for all, which `redraw` can hand on to a list that it keeps.
  box.onclick = ({ target, currentTarget, shiftKey }) => {
    const word = words[[.../** @type {Element} */ (currentTarget).children].indexOf(/** @type {Element} */ (target))];
    if (word) choose(shiftKey && selected ? joined(selected, word.range) : word.range);
  };
  return h(`div.picker.${role}`, {}, h("span.label", {}, label), box);
}

/**
 * @param {Range} one
 * @param {Range} other
 * @returns {Range}
 */
function joined(one, other) {
  const [first, end] = [Math.min(one[0], other[0]), Math.max(one[1], other[1])];
  return end - first > MOST_SELECTED ? other : [first, end];
}

/**
 * The arrow keys go from button to button, so that Tab can pass them all at once.
 * @param {KeyboardEvent} event
 * @param {number} [columns]
 */
export function moveFocus(event, columns = 1) {
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  if (!step) return;
  event.preventDefault();
  const buttons = [.../** @type {HTMLElement} */ (event.currentTarget).querySelectorAll("button")];
  buttons[buttons.indexOf(/** @type {HTMLButtonElement} */ (event.target)) + step]?.focus();
}

/**
 * @param {Context} context
 * @param {"queries" | "keys"} side
 * @param {Range | null} selected
 */
export function shownWords({ state, ...context }, side, selected) {
  const edges = side === "keys" && context.attention.kind === "self" ? context.query : [];
  const words = wordsOf(context[side], state.words, selected, edges);
  return words.filter((word) => state.special || !word.special || contains(selected, word.range[0]));
}

/**
 * @param {Context} context
 * @param {(query: Range) => void} [choose]
 */
export function queryPicker(context, choose = (query) => context.update({ query })) {
  const { t, query, attention } = context;
  const label = attention.kind === "cross" ? t.writing : t.from;
  return wordPicker("query", "query", label, shownWords(context, "queries", query), query, choose);
}

/**
 * Choosing the chosen word again leaves none.
 * @param {Context} context
 * @param {Range | null} key
 */
export function keyPicker(context, key) {
  return wordPicker("key", "key", context.t.to, shownWords(context, "keys", key), key, (chosen) =>
    context.update({ key: String(chosen) === String(key) ? NO_KEY : chosen }),
  );
}

/** @param {Context} context */
export function headPicker(context) {
  const { t, scene, attention, layer, head, queryToken, state, update } = context;
  /** @type {(numbers: number[]) => [number, string][]} */
  const numbered = (numbers) => numbers.map((number) => [number, String(number)]);
  /** @type {[string, string][]} */
  const kinds = scene.attentions.map(({ name }) => [name, t.attentions[name]]);
  return h(
    "div.controls",
    {},
    kinds.length > 1 &&
      menu("attention", t.attention, kinds, attention.name, (attention) => update({ ...NEW_ATTENTION, attention })),
    menu("layer", t.layer, numbered(attention.layers), layer, (chosen) =>
      update(onSameHead(context, { layer: Number(chosen) })),
    ),
    menu("head", t.head, numbered(range(0, attention.heads)), head, (chosen) =>
      update(onSameHead(context, { head: Number(chosen) })),
    ),
    checkbox("words", t.wholeWords, state.words, (words) =>
      update(words ? { words } : { words, query: [queryToken, queryToken + 1], key: NO_KEY }),
    ),
    checkbox("special", t.specialTokens, state.special, (special) => update({ special })),
  );
}
