/** @import {Saved, Source, Tensor} from "./types.js" */
import { range } from "./dom.js";
import { pick, unpack } from "./numbers.js";
import { rankHeads } from "./ranks.js";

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
    async ranking(attention, query, key) {
      const { name, stack, kind } = attention;
      const surprises = range(...query).map((at) => unpack(saved.surprise[name][at]).values);
      /** @type {(layer: number, head: number) => Tensor} */
      const weightsOf = (layer, head) => pick(whole(`${stack}.${layer}.${kind}.weights`), head);
      return rankHeads(attention, query, key, weightsOf, surprises);
    },
  };
}
