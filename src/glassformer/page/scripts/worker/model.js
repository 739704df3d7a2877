/** @import {Stack} from "../core/types.js" */
/** @import {Card, Ids, Tokens} from "./types.js" */
import { checkLimit, Refusal } from "../core/refusal.js";
import { Engine, newSequence } from "../engine/engine.js";
import { Rows } from "../engine/rows.js";
import { Taps } from "../engine/taps.js";
import { MASK, Splitter } from "./tokenizer.js";

// As people type it: in any case, and with the brackets of a Chinese keyboard.
const TYPED_MASK = /[[［【]\s?mask\s?[\]］】]/gi;

export class Model {
  /**
   * @param {Card} card
   * @param {string[]} pieces The weights, in base64.
   */
  constructor(card, pieces) {
    this.card = card;
    this.splitter = new Splitter(card.vocabulary);
    this.engine = new Engine(card.program, readWeights(card, pieces));
    this.stacks = /** @type {Stack[]} */ (["encoder", "decoder"].filter((stack) => stack in card.program));
    this.firstStack = this.stacks[0];
    this.lastStack = this.stacks[this.stacks.length - 1];
  }

  /**
   * What the first stack reads of a text, if that is within the limits with `more` tokens after it.
   * @type {(typed: string, more?: number) => Tokens}
   */
  split(typed, more = 0) {
    const { head, closing, limits, served } = this.card;
    checkLimit("characters", [...typed].length, limits.characters);
    const { text, ids, offsets } = this.splitter.split(
      head.kind === "masked-token" ? typed.replace(TYPED_MASK, MASK) : typed,
    );
    if (!typed.trim() || offsets.every(([start, end]) => start === end)) throw new Refusal({ code: "empty" });
    checkLimit("tokens", ids.length + more, served.tokens);
    const count = ids.length - closing.length;
    if (Math.max(...ids) >= this.engine.weights[`${this.firstStack}.tokens.weight`].shape[0])
      throw new Refusal({ code: "request" });
    return { text, ids: ids.slice(0, count), offsets: offsets.slice(0, count) };
  }

  /**
   * The pieces of a text that the model has no token for.
   * @param {Tokens} tokens
   */
  unknownIn({ text, ids, offsets }) {
    const spans = offsets.filter((_, at) => this.card.vocabulary.unknown.includes(ids[at]));
    return [...new Set(spans.map((span) => [...text].slice(...span).join("")))];
  }

  /**
   * An empty sequence for the last stack.
   * @type {(ids: Ids, taps: Taps) => import("../engine/types.js").Sequence}
   */
  start({ encoder = [] }, taps) {
    return newSequence(this.stacks.length > 1 ? this.engine.encode(encoder, taps) : null);
  }

  /**
   * The last stack's output.
   * @param {Ids} ids
   */
  run(ids, taps = new Taps()) {
    return this.engine.read(this.lastStack, [this.start(ids, taps)], [ids[this.lastStack] ?? []], taps);
  }

  /**
   * The logits at some positions of that output or, with no head, the vectors themselves.
   * @type {(output: Rows, positions: number[]) => Float32Array[]}
   */
  outcomes(output, positions) {
    const picked = new Rows(positions.length, output.size);
    for (const [row, at] of positions.entries()) picked.row(row).set(output.row(at));
    const results = this.card.head.kind === "none" ? picked : this.engine.head(picked);
    const rows = positions.map((_, row) => results.row(row));
    if (!rows.every((row) => row.every(Number.isFinite))) throw new Refusal({ code: "notFinite" });
    return rows;
  }

  /**
   * Where the answer is read. There is no such place in a model with no head, or a text with no blank.
   * @param {Ids} stacks
   */
  answerPositions(stacks) {
    const [{ head, vocabulary }, ids] = [this.card, stacks[this.lastStack] ?? []];
    const all = [...ids.keys()];
    const lastWord = all.filter((at) => ids[at] !== head.padToken).at(-1) ?? 0;
    if (head.pooling) return [head.pooling === "last" ? lastWord : 0];
    if (head.kind === "masked-token") return all.filter((at) => ids[at] === vocabulary.mask);
    if (head.kind === "token-label" || this.stacks.length > 1) return all;
    return head.kind === "next-token" ? all.slice(-1) : [];
  }
}

/** @type {(card: Card, pieces: string[]) => import("../engine/types.js").Weights} */
function readWeights({ tensors }, pieces) {
  const texts = pieces.map((piece) => atob(piece));
  const bytes = new Uint8Array(texts.reduce((total, text) => total + text.length, 0));
  let end = 0;
  for (const text of texts) for (let at = 0; at < text.length; at++) bytes[end++] = text.charCodeAt(at);

  /** @type {Map<number, Float32Array>} Tied tables have one start. */
  const widened = new Map();
  const entries = Object.entries(tensors).map(([name, { shape, type, start }]) => {
    const count = shape.reduce((product, size) => product * size, 1);
    const values = widened.get(start) ?? widen(bytes.buffer, start, count, type);
    widened.set(start, values);
    return [name, { shape, values }];
  });
  return Object.fromEntries(entries);
}

/** @type {(buffer: ArrayBuffer, start: number, count: number, type: string) => Float32Array} */
function widen(buffer, start, count, type) {
  if (type === "fp32") return new Float32Array(buffer, start, count);
  const [halves, bits] = [new Uint16Array(buffer, start, count), new Uint32Array(count)];
  const values = new Float32Array(bits.buffer);
  if (type === "bf16") for (let at = 0; at < count; at++) bits[at] = halves[at] << 16;
  else
    for (let at = 0; at < count; at++) {
      bits[at] = ((halves[at] & 0x8000) << 16) | ((halves[at] & 0x7fff) << 13);
      values[at] *= 2 ** 112; // fp32 counts its exponent from 127, and fp16 from 15
    }
  return values;
}
