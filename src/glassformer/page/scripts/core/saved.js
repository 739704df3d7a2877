/** @import {Saved, Source, Tensor} from "./types.js" */
import { range } from "./dom.js";
import { pick, unpack, weightBetween } from "./numbers.js";

/**
 * A trace that came inside the page.
 * @param {Saved} saved
 * @returns {Source}
 */
export function savedSource(saved) {
  /** @type {Record<string, Tensor>} */
  const unpacked = {};
  /** @param {string} name */
  function whole(name) {
    unpacked[name] ??= unpack(saved.tensors[name]);
    return unpacked[name];
  }
  return {
    scene: async () => saved.scene,
    tensor: async (name, ...index) => (name in saved.tensors ? pick(whole(name), ...index) : null),
    thumbnails: async (attention) => unpack(saved.thumbnails[attention.name]),
    step: async (position) => saved.steps[position] ?? null,
    // With no Python to ask, this takes the means and sums that rank_heads takes.
    async ranking({ name, stack, kind, layers, heads, patterns }, query, key) {
      const surprises = range(...query).map((at) => unpack(saved.surprise[name][at]).values);
      const ranks = layers.flatMap((layer, at) =>
        range(0, heads).map((head) => {
          const score = key
            ? weightBetween(pick(whole(`${stack}.${layer}.${kind}.weights`), head), query, key)
            : surprises.reduce((total, scores) => total + scores[at * heads + head], 0) / surprises.length;
          return { layer, head, score, pattern: patterns[at][head] };
        }),
      );
      return ranks.sort((a, b) => b.score - a.score);
    },
  };
}
