/** @import {Range, Tensor} from "../core/types.js" */
/** @import {Context} from "../core/context.js" */
/** @import {Word} from "../core/words.js" */
import { h, svg } from "../core/dom.js";
import { fixed, heaviest, sum, weightBetween } from "../core/numbers.js";
import { contains, wordsOf } from "../core/words.js";
import { shownWords } from "./pickers.js";

export const MOST_ROWS = 24;
const FULL_WIDTH = 18; // in pixels, of a line with all the weight

/**
 * The attributes of a weight's line between two rows.
 * @param {number} start
 * @param {number} end
 * @param {number} weight
 */
export function curve(start, end, weight) {
  return { d: `M0 ${start}C.5 ${start} .5 ${end} 1 ${end}`, "stroke-width": FULL_WIDTH * weight };
}

/**
 * The selected word's weights as lines, over faint ones for the other words.
 * @param {Context} context
 * @param {string} id
 * @param {Tensor} weights [queries, keys]
 * @param {(query: Range) => void} chooseQuery
 * @param {((key: Range) => void) | null} chooseKey
 */
export function lines(context, id, weights, chooseQuery, chooseKey) {
  const { t, query, key, attention } = context;
  const weightOf = (/** @type {Word} */ word) => weightBetween(weights, query, word.range);
  const isChosen = (/** @type {Word} */ word) => contains(query, word.range[0]);
  const [allQueries, allKeys] = [shownWords(context, "queries", query), shownWords(context, "keys", key)];
  const queries = allQueries.length > MOST_ROWS ? allQueries.filter(isChosen) : allQueries;
  const keys = heaviest(allKeys, MOST_ROWS, weightOf);
  const rows = Math.max(queries.length, keys.length);
  const middle = (/** @type {Word[]} */ words, /** @type {number} */ at) => (rows - words.length) / 2 + at + 0.5;
  const isMasked = (/** @type {Word} */ word) => attention.causal && word.range[0] >= query[1];

  const paths = queries.flatMap((from, left) =>
    keys.flatMap((to, right) => {
      const weight = weightBetween(weights, from.range, to.range);
      const line = curve(middle(queries, left), middle(keys, right), weight);
      if (!isChosen(from)) return weight > 0.02 ? [svg("path.faint", line)] : [];
      const target =
        chooseKey && !isMasked(to) && svg("path.target", { d: line.d, onclick: () => chooseKey(to.range) });
      return [svg("g.line", { "data-key": to.range[0] }, svg("path", line), target)];
    }),
  );
  const queryButtons = queries.map((word) => {
    const attributes = {
      id: `${id}-from-${word.range[0]}`,
      "aria-pressed": isChosen(word),
      onclick: () => chooseQuery(word.range),
    };
    return h("button.end", attributes, h("span.name", {}, word.label));
  });
  const keyButtons = keys.map((word) =>
    h(
      chooseKey ? "button.end" : "div.end",
      { id: `${id}-to-${word.range[0]}`, onclick: chooseKey && (() => chooseKey(word.range)) },
      h("span.name", {}, word.label),
      h("span.number", {}, isMasked(word) ? t.masked : fixed(weightOf(word))),
    ),
  );

  const hidden = wordsOf(context.keys, false).filter((word) => word.special && !contains(key, word.range[0]));
  const left = allKeys.filter((word) => !keys.includes(word));
  return h(
    "div",
    { id },
    h("div.lines-heading", {}, h("span.query", {}, t.query), h("span.key", {}, t.keyAndWeight)),
    h(
      "div.lines",
      { style: `--rows: ${rows}` },
      h("div.ends.query", {}, queryButtons),
      svg("svg", { viewBox: `0 0 1 ${rows}`, preserveAspectRatio: "none", "aria-hidden": true }, paths),
      h("div.ends.key", {}, keyButtons),
    ),
    !context.state.special &&
      hidden.length > 0 &&
      h("p.note.hidden-share", {}, t.hiddenShare(fixed(sum(hidden.map(weightOf))))),
    left.length > 0 && h("p.note", {}, t.othersShare(left.length, fixed(sum(left.map(weightOf))))),
  );
}
