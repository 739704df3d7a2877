// From text to tokens. The library gives their ids, but not where each lies in the text.

/** @import {Range} from "../core/types.js" */
/** @import {Tokens, Vocabulary} from "./types.js" */
import { PAIR_BREAK } from "../core/words.js";
import { Tokenizer } from "../vendor/tokenizers.js";
import { bytesOf } from "./spelling.js";

export const MASK = "[MASK]";
const BREAK = "\ufdd0"; // as in text/chat_template.py

// The library misses these when it sets Chinese characters apart for BERT.
const RARE_HAN = /[\u{20000}-\u{2a6df}\u{2a700}-\u{2b81f}\u{2b920}-\u{2ceaf}\u{2f800}-\u{2fa1f}]/u;

export class Splitter {
  /** @param {Vocabulary} vocabulary */
  constructor(vocabulary) {
    this.vocabulary = vocabulary;
    /** @type {{id: number, content: string, lstrip: boolean, rstrip: boolean}[]} */
    const added = vocabulary.pipeline.added_tokens;
    const added_tokens = added.map((one) => ({ ...one, lstrip: false, rstrip: false })); // see #stripped
    this.added = new Map(added.map((one) => [one.id, one]));
    this.library = new Tokenizer({ ...vocabulary.pipeline, added_tokens, post_processor: null }, {});
    const { normalizer } = this.library;
    const setsApart = vocabulary.pipeline.normalizer?.handle_chinese_chars;
    // A character at a time, as in Python's library, so that each byte is known to come from one.
    this.normalise = (/** @type {string} */ text) =>
      Array.from(text, (one) => normalizer?.(setsApart && RARE_HAN.test(one) ? ` ${one} ` : one) ?? one).join("");
    if (normalizer) this.library.normalizer = this.normalise;
  }

  /**
   * With whatever tokens the model expects before and after a text.
   * @type {(text: string) => Tokens}
   */
  split(text) {
    const [before, after] = this.vocabulary.frame;
    const ownMask = this.added.get(this.vocabulary.mask ?? -1)?.content ?? MASK;
    const { ids } = this.library.encode(this.#stripped(text.replaceAll(MASK, () => ownMask)));
    const nowhere = () => /** @type {Range} */ ([0, 0]);
    const offsets = [...before.map(nowhere), ...this.#find(text, ids), ...after.map(nowhere)];
    return { text, ids: [...before, ...ids, ...after], offsets };
  }

  /**
   * A message inside a template's words. A special token that it spells out is plain text.
   * @type {(before: string, message: string, after: string) => number[]}
   */
  splitMessage(before, message, after) {
    const special = this.vocabulary.special.flatMap((id) => this.added.get(id)?.content ?? []);
    const broken = special.reduce((text, one) => text.replaceAll(one, () => one[0] + BREAK + one.slice(1)), message);
    return (before + broken + after).split(BREAK).flatMap((piece) => this.library.encode(this.#stripped(piece)).ids);
  }

  /**
   * Two texts as one, with offsets that count in both and the break between them.
   * @type {(first: string, second: string) => Required<Tokens>}
   */
  splitPair(first, second) {
    const [[before, after], [joint, segment]] = [this.vocabulary.frame, this.vocabulary.joint];
    const [one, other, shift] = [this.split(first), this.split(second), [...first].length + 1];
    const [end, later] = [one.ids.length - after.length, other.offsets.slice(before.length)];
    const ids = [...one.ids.slice(0, end), ...joint, ...other.ids.slice(before.length)];
    const shifted = later.map((span) => (span[1] ? span.map((at) => at + shift) : span));
    const offsets = /** @type {Range[]} */ ([...one.offsets.slice(0, end), ...joint.map(() => [0, 0]), ...shifted]);
    const segments = ids.map((_, at) => (at < end + joint.length ? 0 : segment));
    return { text: first + PAIR_BREAK + second, ids, offsets, segments };
  }

  /**
   * Without the spaces that some tokens take in. The library's own idea of a space is not Python's.
   * @param {string} text
   */
  #stripped(text) {
    for (const { content, lstrip, rstrip } of this.added.values()) {
      const pieces = text.split(content);
      const left = pieces.map((one, at) =>
        lstrip && at < pieces.length - 1 ? one.replace(/\p{White_Space}+$/u, "") : one,
      );
      text = left.map((one, at) => (rstrip && at ? one.replace(/^\p{White_Space}+/u, "") : one)).join(content);
    }
    return text;
  }

  /**
   * Walks through the text's bytes, as the model sees them, and takes each token's spelling off their front.
   * @type {(text: string, ids: number[]) => Range[]}
   */
  #find(text, ids) {
    const characters = Array.from(text, this.normalise);
    const owners = characters.flatMap((one, at) => Array(bytesOf(one).length).fill(at));
    const bytes = bytesOf(characters.join(""));
    const pastSpaces = (/** @type {number} */ at) => at + bytes.slice(at).search(/[^\t-\r ]|$/);
    const dropsSpaces = this.vocabulary.pipeline.model.type === "WordPiece";
    let end = 0;
    return ids.map((id) => {
      const added = this.added.get(id);
      let start = dropsSpaces && !added?.lstrip ? pastSpaces(end) : end;
      const spelling = this.vocabulary.spellings[id];
      const forms = added
        ? [added.content, ...(id === this.vocabulary.mask ? [MASK] : [])].map((one) => bytesOf(this.normalise(one)))
        : [spelling, spelling.replace(/^ /, "")]; // the tokenizer may have put a space before a word
      const places = added?.lstrip ? forms.map((form) => bytes.indexOf(form, start)) : forms.map(() => start);
      const found = [...forms.keys()].filter((at) => places[at] >= 0 && bytes.startsWith(forms[at], places[at]));
      const [nearest] = found.sort((a, b) => places[a] - places[b]);
      if (found.length) end = places[nearest] + forms[nearest].length;
      else end = start + bytesOf(this.#unknownWord(characters.slice(owners[start]).join(""), dropsSpaces)).length;
      if (added?.rstrip) end = pastSpaces(end);
      start = Math.min(start, bytes.length - 1);
      return [owners[start], owners[Math.max(Math.min(end, bytes.length) - 1, start)] + 1];
    });
  }

  /**
   * What the unknown token stands for, at the front of a text.
   * @type {(text: string, isWholeWord: boolean) => string}
   */
  #unknownWord(text, isWholeWord) {
    return (isWholeWord ? this.library.pre_tokenizer?.(text) : [...text])?.[0] ?? "";
  }
}
