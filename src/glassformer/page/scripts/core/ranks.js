/** @import {Attention, Range, Rank, Tensor} from "./types.js" */
import { range } from "./dom.js";
import { sum, weightBetween } from "./numbers.js";

/**
 * Every head, best first, by the means and sums that rank_heads takes.
 * @param {Omit<Attention, "start">} attention
 * @param {Range} query
 * @param {Range | null} key
 * @param {(layer: number, head: number) => Tensor} weightsOf
 * @param {ArrayLike<number>[]} surprises For each token of the query, [layers, heads]. They count where there is no key.
 * @returns {Rank[]}
 */
export function rankHeads({ layers, heads, patterns }, query, key, weightsOf, surprises) {
  const ranks = layers.flatMap((layer, at) =>
    range(0, heads).map((head) => {
      const score = key
        ? weightBetween(weightsOf(layer, head), query, key)
        : sum(surprises.map((scores) => scores[at * heads + head])) / surprises.length;
      return { layer, head, score, pattern: patterns[at][head] };
    }),
  );
  return ranks.sort((a, b) => b.score - a.score);
}
