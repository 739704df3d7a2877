/** @import {Stack} from "../core/types.js" */
/** @import {Card, Ids, Tokens} from "./types.js" */
import { sum } from "../core/numbers.js";
import { checkLimit, Refusal } from "../core/refusal.js";
import { pairIn } from "../core/words.js";
import { Engine, newSequence } from "../engine/engine.js";
import { roomForWeights } from "../engine/multiply.js";
import { Rows } from "../engine/rows.js";
import { Taps } from "../engine/taps.js";
import { withAdapterMerged } from "./adapter.js";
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
    this.engine = new Engine(card.program, withAdapterMerged(readWeights(card, pieces)));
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
    const whole = head.kind === "masked-token" ? typed.replace(TYPED_MASK, MASK) : typed;
    const [first, second] = served.pairs && pairIn(whole)[0].trim() ? pairIn(whole) : [whole, null];
    const { text, ids, offsets, segments } = second?.trim()
      ? this.splitter.splitPair(first, second)
      : this.splitter.split(first);
    if (!typed.trim() || offsets.every(([start, end]) => start === end)) throw new Refusal({ code: "empty" });
    checkLimit("tokens", ids.length + more, served.tokens);
    const count = ids.length - closing.length;
    if (Math.max(...ids) >= this.engine.weights[`${this.firstStack}.tokens.weight`].shape[0])
      throw new Refusal({ code: "request" });
    return {
      text,
      ids: ids.slice(0, count),
      offsets: offsets.slice(0, count),
      ...(this.card.tellsSegments && { segments }),
    };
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
    return this.engine.read(this.lastStack, [this.start(ids, taps)], [ids[this.lastStack] ?? []], taps, ids.segments);
  }

  /**
   * What the stacks read if the text has only some of its tokens. A written output stays as it is.
   * @type {(ids: Ids, isKept: (value: unknown, position: number) => boolean) => Ids}
   */
  keeping(ids, isKept) {
    const left = ids[this.firstStack]?.filter(isKept);
    const tokens = left?.length ? left : [this.card.endToken ?? 0]; // it cannot read nothing
    return { ...ids, [this.firstStack]: tokens, segments: ids.segments?.filter(isKept) };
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

  const sizeOf = (/** @type {number[]} */ shape) => shape.reduce((product, size) => product * size, 1);
  const stored = [...new Map(Object.values(tensors).map((one) => [one.start, one])).values()]; // tied ones have one start
  const longest = Math.max(...stored.flatMap(({ shape }) => shape));
  let room = roomForWeights(sum(stored.map(({ shape }) => sizeOf(shape))), longest);
  const widened = new Map();
  for (const { shape, type, start } of stored) {
    widened.set(start, widen(bytes.buffer, start, type, room.subarray(0, sizeOf(shape))));
    room = room.subarray(sizeOf(shape));
  }
  return Object.fromEntries(
    Object.entries(tensors).map(([name, { shape, start }]) => [name, { shape, values: widened.get(start) }]),
  );
}

/** @type {(buffer: ArrayBuffer, start: number, type: string, values: Float32Array) => Float32Array} */
function widen(buffer, start, type, values) {
  const count = values.length;
  const [halves, bits] = [
    new Uint16Array(buffer, start, count),
    new Uint32Array(values.buffer, values.byteOffset, count),
  ];
  if (type === "fp32") values.set(new Float32Array(buffer, start, count));
  else if (type === "bf16") for (let at = 0; at < count; at++) bits[at] = halves[at] << 16;
  else
    for (let at = 0; at < count; at++) {
      bits[at] = ((halves[at] & 0x8000) << 16) | ((halves[at] & 0x7fff) << 13);
      values[at] *= 2 ** 112; // fp32 counts its exponent from 127, and fp16 from 15
    }
  return values;
}
