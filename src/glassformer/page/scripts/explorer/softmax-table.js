/** @import {Tensor} from "../core/types.js" */
/** @import {Context} from "../core/context.js" */
import { h } from "../core/dom.js";
import { fixed, heaviest, sum } from "../core/numbers.js";
import { tokenLabel, wordAt } from "../core/words.js";
import { bar } from "../widgets/basic.js";

const MOST_ROWS = 20;

const isMasked = (/** @type {number} */ score) => score < -1e30;

/**
 * From q·k to the weight, a row for each key.
 * @param {Context} context
 * @param {{products: Tensor, scores: Tensor, weights: Tensor, bias: Tensor | null}} tensors [keys] each
 * @param {number} chosen
 */
export function softmaxTable({ t, state, attention, layer, keys, update }, tensors, chosen) {
  const [products, scores, weights] = [tensors.products.values, tensors.scores.values, tensors.weights.values];
  const bias = tensors.bias?.values;
  const scale = attention.scales[layer];
  const top = Math.max(...scores);
  const exponentials = scores.map((score) => Math.exp(score - top));
  const all = [...weights.keys()];
  const shown = heaviest(all, MOST_ROWS, (at) => (at === chosen ? 2 : weights[at]));
  const rest = all.filter((at) => !shown.includes(at));

  /** @type {[string, string, (at: number) => string][]} */
  const columns = [
    ["product", "q·k", (at) => fixed(products[at])],
    ["scaled", `× ${Number(scale.toPrecision(4))}`, (at) => fixed(products[at] * scale)],
  ];
  if (bias) columns.push(["bias", `+ ${t.bias}`, (at) => fixed(bias[at])]);
  if (attention.causal || scores.some(isMasked))
    columns.push(["mask", `+ ${t.mask}`, (at) => (isMasked(scores[at]) ? "−∞" : "0")]);

  /** @param {number[]} tokens */
  function totals(tokens) {
    const weight = sum(tokens.map((at) => weights[at]));
    return [
      h("td.number.exp", {}, fixed(sum(tokens.map((at) => exponentials[at])), 3)),
      h("td.number.weight", {}, fixed(weight, 3)),
      h("td.picture", {}, tokens !== all && bar(weight)),
    ];
  }
  const rows = shown.map((at) => {
    const onclick = () => update({ key: wordAt(keys, state.words, at).range, keyToken: at });
    const name = h("button.name", { id: `row-${at}`, "aria-pressed": at === chosen }, tokenLabel(keys.labels[at]));
    const cells = columns.map(([kind, , value]) => h(`td.number.${kind}`, {}, value(at)));
    return h(
      at === chosen ? "tr.chosen" : "tr",
      { "data-key": at, onclick },
      h("th.key", { scope: "row" }, name),
      cells,
      totals([at]),
    );
  });
  const summary = (/** @type {string} */ name, /** @type {number[]} */ tokens) =>
    h("tr", {}, h("th", { scope: "row", colspan: columns.length + 1 }, name), totals(tokens));
  const titles = [t.key, ...columns.map(([, title]) => title), "exp", t.weight];
  const table = h(
    "table",
    {},
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        titles.map((title) => h("th", { scope: "col" }, title)),
        h("td.picture"),
      ),
    ),
    h("tbody", {}, rows),
    h("tfoot", {}, rest.length > 0 && summary(t.others(rest.length), rest), summary(t.sum, all)),
  );
  return h("div", {}, h("div.scroll", { id: "softmax" }, table), h("p.note", {}, t.expNote(fixed(top))));
}
