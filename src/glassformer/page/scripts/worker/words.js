// Grouping tokens into the words that a reader sees, as in text/words.py.

/** @import {Range, Side} from "../core/types.js" */
/** @import {Tokens, Vocabulary} from "./types.js" */
import { labelsOf, readable } from "./spelling.js";

/** @typedef {{text: string, start: number, end: number, tokens: number[]}} Word */

const HAN = /[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\u{20000}-\u{323af}]/u;
// biome-ignore lint/suspicious/noControlCharactersInRegex: Python counts these as spaces
const SPACE = /[\p{White_Space}\x1c-\x1f]/u;
export const ALPHANUMERIC = /^[\p{L}\p{N}]+$/u;

// Python has jieba's dictionary, which would add 5 MB. The browser's own differs from it now and then.
const dictionary = Intl.Segmenter && new Intl.Segmenter("zh", { granularity: "word" });

/**
 * Pieces of a word, and bytes of a character, go together. Each Chinese token stands alone.
 * @type {(tokens: {text: string, offsets: Range[]}, inside?: Set<number>) => Word[]}
 */
export function groupWords({ text, offsets }, inside = new Set()) {
  const characters = [...text];
  /** @type {Omit<Word, "text">[]} */
  const words = [];
  for (let [position, [start, end]] of offsets.entries()) {
    end = Math.min(end, characters.length);
    while (start < end && SPACE.test(characters[start])) start++;
    while (start < end && SPACE.test(characters[end - 1])) end--;
    if (start >= end) continue; // white space, or a token that the tokenizer added
    const [last, pair] = [words.at(-1), characters[start - 1] + characters[start]];
    const joins = start === last?.end && ALPHANUMERIC.test(pair) && !HAN.test(pair);
    if (last && (start < last.end || joins || inside.has(start))) {
      last.end = Math.max(last.end, end);
      last.tokens.push(position);
    } else words.push({ start, end, tokens: [position] });
  }
  return words.map((word) => ({ ...word, text: characters.slice(word.start, word.end).join("") }));
}

/**
 * The same, but "don't" is one, and so are Chinese tokens that a dictionary has as one word.
 * @param {{text: string, offsets: Range[]}} tokens
 */
export function wholeWords(tokens) {
  const { text } = tokens;
  const found = Array.from(text.matchAll(/[a-z]+['’][a-z]+/gi), ({ 0: segment, index }) => ({ segment, index }));
  // A phrase that is the whole text, such as 我爱你, would leave nothing to look at.
  const longest = Math.max([...text.trim()].length, 3) - 1;
  for (const run of text.matchAll(new RegExp(`${HAN.source}+`, "gu")))
    for (const { segment, index } of dictionary?.segment(run[0]) ?? [])
      if ([...segment].length <= longest) found.push({ segment, index: run.index + index });
  const inside = found.flatMap(({ segment, index }) => {
    const start = [...text.slice(0, index)].length;
    return [...segment].map((_, at) => start + at).slice(1);
  });
  return groupWords(tokens, new Set(inside));
}

/** @type {(vocabulary: Vocabulary, tokens: Tokens, labels?: string[]) => Side} */
export function sideOf(vocabulary, { text, ids, offsets, segments }, labels = labelsOf(vocabulary, ids).map(readable)) {
  const inner = new Set(wholeWords({ text, offsets }).flatMap(({ tokens }) => tokens.slice(1)));
  const starts = [...ids.keys()].filter((token) => !inner.has(token));
  return { text, ids, labels, offsets, starts, ...(segments && { segments }) };
}
