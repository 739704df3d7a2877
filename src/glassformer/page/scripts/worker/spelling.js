// From tokens back to text, as in text/tokenizer.py and labels.py. Bytes are strings with a character for each.

/** @import {Range} from "../core/types.js" */
/** @import {Tokens, Vocabulary} from "./types.js" */

const [encoder, decoder] = [new TextEncoder(), new TextDecoder("utf-8", { ignoreBOM: true })];
const CONTROLS = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

/** @param {string} text */
export function bytesOf(text) {
  return Array.from(encoder.encode(text), (byte) => String.fromCharCode(byte)).join("");
}

/**
 * Each character, with its place. A byte that belongs to none has no text.
 * @param {string} bytes
 */
function* charactersIn(bytes) {
  for (let start = 0, end = 0; start < bytes.length; start = end) {
    const own = bytes.slice(start, start + (Math.clz32(~bytes.charCodeAt(start) << 24) || 1));
    const text = decoder.decode(Uint8Array.from(own, (byte) => byte.charCodeAt(0)));
    const isWhole = bytesOf(text) === own;
    end += isWhole ? own.length : 1;
    yield { text: isWhole ? text : "", start, end };
  }
}

/**
 * "苹 1/3" for a third of 苹, "<0xE8>" for a byte of no character.
 * @type {(vocabulary: Vocabulary, ids: number[]) => string[]}
 */
export function labelsOf({ pieces, spellings }, ids) {
  const own = ids.map((id) => pieces[id] ?? spellings[id]);
  const [bytes, owners] = [own.join(""), own.flatMap((piece, token) => Array(piece.length).fill(token))];
  const [labels, endsInFraction] = [ids.map(() => ""), ids.map(() => false)];
  for (const { text, start, end } of charactersIn(bytes)) {
    const tokens = [...new Set(owners.slice(start, end))];
    for (const [part, token] of tokens.entries()) {
      labels[token] += endsInFraction[token] ? " " : "";
      labels[token] += text || `<0x${bytes.charCodeAt(start).toString(16).toUpperCase()}>`;
      endsInFraction[token] = tokens.length > 1;
      if (tokens.length > 1) labels[token] += ` ${part + 1}/${tokens.length}`;
    }
  }
  return labels;
}

/**
 * With control characters spelled out.
 * @param {string} label
 */
export function readable(label) {
  return label.replaceAll("\n", "↵").replace(CONTROLS, (control) => {
    const hex = control.charCodeAt(0).toString(16).padStart(2, "0");
    return { "\t": "\\t", "\r": "\\r" }[control] ?? `\\${hex.length > 2 ? "u" : "x"}${hex}`;
  });
}

/**
 * Without special tokens or broken characters. If it `continues` a prompt, a leading space counts.
 * @type {(vocabulary: Vocabulary, ids: number[], continues?: boolean) => string}
 */
export function decode({ special, spellings, openings, tidying }, ids, continues = false) {
  const plain = ids.filter((id) => !special.includes(id));
  const bytes = plain.map((id, at) => (at || continues ? null : openings[id]) ?? spellings[id]).join("");
  const text = Array.from(charactersIn(bytes), (character) => character.text).join("");
  return tidying.reduce((loose, [pattern, tidy]) => loose.replace(new RegExp(pattern, "gu"), tidy), text);
}

/**
 * The text that a model wrote as `ids`, and where each lies in it.
 * @type {(vocabulary: Vocabulary, ids: number[]) => Tokens}
 */
export function locate(vocabulary, ids) {
  const length = (/** @type {number[]} */ some) => [...decode(vocabulary, some)].length;
  /** @type {number[]} What a token adds to a text depends on the last few alone. */
  let recent = [];
  let end = 0;
  /** @type {Range[]} */
  const offsets = ids.map((id) => {
    if (vocabulary.special.includes(id)) return [0, 0];
    const start = end;
    end += length([...recent, id]) - length(recent);
    recent = [...recent.slice(-7), id];
    return [start, Math.max(end, start + 1)]; // it may be a part of a character
  });
  return { text: decode(vocabulary, ids), ids, offsets };
}
