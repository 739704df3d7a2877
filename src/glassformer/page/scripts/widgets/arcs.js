/** @import {Tensor} from "../core/types.js" */
/** @import {Context} from "../core/context.js" */
import { h, svg } from "../core/dom.js";
import { fixed, weightBetween } from "../core/numbers.js";
import { contains } from "../core/words.js";
import { shownWords } from "./pickers.js";

const FULL_WIDTH = 22; // in pixels, of an arc with all the weight

/**
 * A sentence in one row, with an arc from the selected word to each word.
 * @param {Context} context Of self-attention.
 * @param {Tensor} weights [queries, keys]
 */
export function arcs(context, weights) {
  const { query, update } = context;
  const words = shownWords(context, "queries", query);
  const from = words.findIndex((word) => contains(query, word.range[0])) + 0.5;
  const shares = words.map((word) => weightBetween(weights, query, word.range));
  const paths = shares.map((share, at) => {
    const [to, top] = [at + 0.5, 0.65 - (0.95 * Math.abs(at + 0.5 - from)) / (words.length - 1 || 1)];
    const sway = to === from ? 0.4 : 0; // a word's look at itself is a loop
    const d = `M${from} 1C${from - sway} ${top} ${to + sway} ${top} ${to} 1`;
    return svg("path", { d, "stroke-width": Math.max(FULL_WIDTH * share, 0.5) });
  });
  const buttons = words.map(({ label, range }, at) =>
    h(
      "button",
      { id: `arc-${range[0]}`, onclick: () => update({ query: range }), "aria-pressed": at + 0.5 === from },
      h("span.name", {}, label),
      h("span.number.note", {}, fixed(shares[at])),
    ),
  );
  const picture = { viewBox: `0 0 ${words.length} 1`, preserveAspectRatio: "none", "aria-hidden": true };
  return h("div.arcs", { style: `--columns: ${words.length}` }, svg("svg", picture, paths), buttons);
}
