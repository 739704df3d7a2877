// Which heads have a plain pattern, and which have something to say about a word, as in explain/ranking.py.

/** @import {Attention, Pattern, Tensor} from "../core/types.js" */
/** @import {Trace} from "./trace.js" */
import { range } from "../core/dom.js";
import { sum } from "../core/numbers.js";
import { tapOf } from "./trace.js";
import { ALPHANUMERIC } from "./words.js";

/** @typedef {Omit<Attention, "patterns" | "start">} View */

const PLAIN_SHARE = 0.5; // of its weight, on average, that a head gives to one place to count as following a pattern
const FEWEST_REPEATS = 3; // of tokens, in a text that is to show induction
const THUMBNAIL = 24; // cells along a side, at the most

/**
 * [layers][heads], each [queries, keys].
 * @type {(trace: Trace, view: View) => Tensor[][]}
 */
export function weightsIn(trace, { stack, kind, layers, heads }) {
  return layers.map((layer) => range(0, heads).map((head) => tapOf(trace, `${stack}.${layer}.${kind}.weights`, head)));
}

/** @type {(trace: Trace, view: View) => (Pattern | null)[][]} */
export function plainPatterns(trace, view) {
  const [{ ids }, keys] = [trace.sides[view.stack], trace.sides[view.keys].ids.length];
  const [all, first] = [range(0, ids.length), view.causal ? 1 : 0]; // a decoder's first token has no choice
  /** @type {[Pattern, number[][][]][]} For each query that counts, its links. */
  const places = [
    ["first", all.slice(first).map((query) => [[query, 0]])],
    ["last", all.map((query) => [[query, keys - 1]])],
    ["itself", all.slice(first).map((query) => [[query, query]])],
    ["previous", all.slice(1).map((query) => [[query, query - 1]])],
    ["next", all.slice(0, -1).map((query) => [[query, query + 1]])],
  ];
  // The keys that came after an earlier copy of a query's token. In "a a a a", an even spread would pass for that.
  const followers = all
    .map((query) => range(1, query - 1).flatMap((key) => (ids[key - 1] === ids[query] ? [[query, key]] : [])))
    .filter((links, query) => view.kind === "self" && links.length > 0 && 3 * links.length <= query + 1);

  /** @param {Tensor} weights */
  function patternOf({ values }) {
    const share = (/** @type {number[][][]} */ links) =>
      sum(links.flat().map(([query, key]) => values[query * keys + key])) / links.length;
    if (followers.length >= FEWEST_REPEATS && share(followers) > PLAIN_SHARE) return "induction";
    const shares = places.slice(0, view.kind === "self" ? undefined : 2).map(([, links]) => share(links));
    const isPlain = Math.max(...shares) > PLAIN_SHARE && Math.min(ids.length, keys) > 3; // fewer tokens show no habit
    return isPlain ? places[shares.indexOf(Math.max(...shares))][0] : null;
  }
  return weightsIn(trace, view).map((heads) => heads.map(patternOf));
}

/**
 * For each layer and head, the weight that it gives to two word tokens beyond its habit. That is the mean weight that
 * the other tokens give to the same key, or at the same distance, whichever is more.
 * @type {(trace: Trace, view: View, position: number) => number[]}
 */
export function surprises(trace, view, position) {
  const { text, offsets } = trace.sides[view.keys];
  const [characters, isSelf] = [[...text], view.kind === "self"];
  const others = range(0, trace.sides[view.stack].ids.length).filter((query) => query !== position);
  const counted = [...offsets.keys()].filter(
    (key) =>
      !(isSelf && String(offsets[key]) === String(offsets[position])) &&
      characters.slice(...offsets[key]).some((one) => ALPHANUMERIC.test(one)),
  );
  /** @param {Tensor} weights */
  function surprise({ shape: [, keys], values }) {
    const beyond = counted.map((key) => {
      let [toKey, seeing, atDistance, reaching] = [0, 0, 0, 0];
      for (const query of others) {
        toKey += values[query * keys + key];
        seeing += Number(!view.causal || key <= query);
        const shifted = query + key - position;
        if (!isSelf || shifted < 0 || shifted >= keys) continue;
        atDistance += values[query * keys + shifted];
        reaching++;
      }
      return Math.max(values[position * keys + key] - Math.max(toKey / (seeing || 1), atDistance / (reaching || 1)), 0);
    });
    return sum(beyond.sort((a, b) => b - a).slice(0, 2));
  }
  return weightsIn(trace, view).flat().map(surprise);
}

/**
 * [layers, heads, rows, columns]. A cell that stands for several weights shows the greatest.
 * @type {(trace: Trace, view: View) => Tensor}
 */
export function thumbnails(trace, view) {
  const tables = weightsIn(trace, view).flat();
  const [rows, columns] = tables[0].shape.map((size) => {
    const cells = Math.min(size, THUMBNAIL);
    return range(0, cells).map((at) => range(Math.floor((at * size) / cells), Math.ceil(((at + 1) * size) / cells)));
  });
  const cells = tables.flatMap(({ shape, values }) =>
    rows.flatMap((queries) =>
      columns.map((keys) => Math.max(...queries.flatMap((query) => keys.map((key) => values[query * shape[1] + key])))),
    ),
  );
  return { shape: [view.layers.length, view.heads, rows.length, columns.length], values: Float32Array.from(cells) };
}
