/** @import {Range, Side} from "./types.js" */
/** @typedef {{range: Range, label: string, special: boolean}} Word One or more tokens that are shown as one. */

/** @type {WeakMap<Side, Map<string, Word[]>>} Each redraw asks for them several times. */
const knownWords = new WeakMap();
const MOST_KNOWN = 8;

/**
 * A side's words, or its tokens. A `selected` range is one word, whatever it cuts through. Words also end at `edges`.
 * @param {Side} side
 * @param {boolean} whole
 * @param {Range | null} [selected]
 * @param {number[]} [edges]
 * @returns {Word[]}
 */
export function wordsOf(side, whole, selected = null, edges = []) {
  const known = knownWords.get(side) ?? new Map();
  if (known.size > MOST_KNOWN) known.clear();
  const key = `${whole} ${selected} ${edges}`;
  knownWords.set(side, known.set(key, known.get(key) ?? cut(side, whole, selected, edges)));
  return known.get(key);
}

/** @type {(side: Side, whole: boolean, selected: Range | null, edges: number[]) => Word[]} */
function cut(side, whole, selected, edges) {
  const count = side.labels.length;
  const [first, end] = selected ?? [0, 0];
  const starts = (whole ? [...side.starts, ...edges] : [...side.labels.keys()]).filter(
    (at) => at <= first || at >= end,
  );
  const cuts = [...new Set([...starts, first, end, count])].sort((a, b) => a - b);
  const characters = [...side.text];
  return cuts.slice(1).map((until, at) => ({
    range: [cuts[at], until],
    label:
      whole || until - cuts[at] > 1 ? spell(side, characters, [cuts[at], until]) : tokenLabel(side.labels[cuts[at]]),
    special: isSpecial(side, cuts[at]) && until - cuts[at] === 1,
  }));
}

/**
 * @param {Side} side
 * @param {boolean} whole
 * @param {number} token
 */
export function wordAt(side, whole, token) {
  return /** @type {Word} */ (wordsOf(side, whole).find((word) => contains(word.range, token)));
}

/**
 * @param {Side} side
 * @param {Range} range
 */
export function labelOf(side, range) {
  return spell(side, [...side.text], range);
}

/**
 * The tokens where a word first occurs, in any letter case: as a whole word if it can, as in query_token.py.
 * @param {Side} side
 * @param {string} word
 * @returns {Range | null}
 */
export function rangeOf({ text, offsets }, word) {
  const plain = word.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&");
  const found = new RegExp(`\\b${plain}\\b`, "iu").exec(text) ?? new RegExp(plain, "iu").exec(text);
  if (!word || !found) return null;
  const start = [...text.slice(0, found.index)].length;
  const end = start + [...word].length;
  const tokens = [...offsets.keys()].filter((at) => Math.max(offsets[at][0], start) < Math.min(offsets[at][1], end));
  return tokens.length ? [tokens[0], tokens[tokens.length - 1] + 1] : null;
}

/** @param {string} label */
export function tokenLabel(label) {
  return label.replaceAll("\n", "↵").replace(/^ +| +$/g, (spaces) => "␣".repeat(spaces.length)) || "∅";
}

/**
 * @param {Side} side
 * @param {number} token
 */
export function isSpecial(side, token) {
  return side.offsets[token][1] === 0;
}

/**
 * @param {Range | null} range
 * @param {number | null} token
 */
export function contains(range, token) {
  return range !== null && token !== null && range[0] <= token && token < range[1];
}

/**
 * The text itself, unless the range holds only a part of a character.
 * @param {Side} side
 * @param {string[]} characters
 * @param {Range} range
 */
function spell(side, characters, [first, end]) {
  const isPlain =
    [first, end].every((at) => !splitsCharacter(side, at)) && !isSpecial(side, first) && !isSpecial(side, end - 1);
  const text = isPlain
    ? characters
        .slice(side.offsets[first][0], side.offsets[end - 1][1])
        .join("")
        .trim()
    : "";
  return tokenLabel(text || side.labels.slice(first, end).join(""));
}

/**
 * @param {Side} side
 * @param {number} token
 */
function splitsCharacter({ offsets }, token) {
  return token > 0 && token < offsets.length && offsets[token][1] > 0 && offsets[token][0] < offsets[token - 1][1];
}

export const PAIR_BREAK = "\t";

/**
 * The two texts of a pair, as the page keeps them. The second is null where there is no break.
 * @type {(text: string) => [string, string | null]}
 */
export function pairIn(text) {
  const at = text.indexOf(PAIR_BREAK);
  return at < 0 ? [text, null] : [text.slice(0, at), text.slice(at + 1)];
}
