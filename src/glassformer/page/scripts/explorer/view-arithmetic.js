/** @import {Tensor} from "../core/types.js" */
/** @import {Context} from "../core/context.js" */
import { need } from "../core/context.js";
import { h, range } from "../core/dom.js";
import { fixed, heaviest, row, sum, weightBetween } from "../core/numbers.js";
import { onSameHead } from "../core/state.js";
import { contains, labelOf, tokenLabel } from "../core/words.js";
import { card, menu, vector } from "../widgets/basic.js";
import { headPicker, queryPicker } from "../widgets/pickers.js";
import { softmaxTable } from "./softmax-table.js";

const SHOWN_VALUES = 5;

/**
 * One query token through one head, in the order that the model computes.
 * @param {Context} context
 * @param {number | null} [part] One of the four cards, from 1.
 */
export async function arithmeticView(context, part = null) {
  const { t, source, state, attention, head, queries, keys, query, key, queryToken, tap, update } = context;
  const shared = Math.floor(head / attention.group);
  const [[q, products, scores, weights], [k, v], mixed, output] = await Promise.all([
    Promise.all(["q", "products", "scores", "weights"].map((name) => need(source, tap(name), head, queryToken))),
    Promise.all(["k", "v"].map((name) => need(source, tap(name), shared))),
    need(source, tap("mixed"), null, queryToken),
    need(source, tap("output"), queryToken),
  ]);
  const { positions, distance_bias, rotary_size: turned, latent_size: latentSize } = context.scene.spec;
  const hasBias = (positions === "relative" || distance_bias) && attention.kind === "self";
  const bias = hasBias ? await need(source, `${attention.stack}.bias`, head, queryToken) : null;

  const candidates = range(...(key ?? [0, keys.labels.length]));
  const keyToken = contains(key, state.keyToken)
    ? Number(state.keyToken)
    : heaviest(candidates, 1, (at) => weights.values[at])[0];
  /** @type {[number, string][]} */
  const ownTokens = range(...query).map((at) => [at, tokenLabel(queries.labels[at])]);
  const [asker, asked] = [tokenLabel(queries.labels[queryToken]), tokenLabel(keys.labels[keyToken])];
  const wordWeight =
    key && key[1] - key[0] > 1 && t.wordWeight(labelOf(keys, key), fixed(sum(weights.values.subarray(...key))));
  const whole = ownTokens.length > 1 && key && (await need(source, tap("weights"), head));
  const meanWeight =
    whole && t.meanWeight(asker, labelOf(queries, query), labelOf(keys, key), fixed(weightBetween(whole, query, key)));
  const isTurned = positions === "rotary" && attention.kind === "self";
  const rotation = isTurned ? ` ${turned && turned < q.values.length ? t.partlyTurned(turned) : t.turned}` : "";
  const latent = latentSize && attention.kind === "self" ? await source.tensor(tap("latent"), keyToken) : null;
  const origin =
    attention.kind === "cross" ? ` ${t.crossQuery(tokenLabel(context.scene.sides.decoder.labels[queryToken]))}` : "";
  const cards = [
    card(
      t.productTitle(asker, asked),
      t.productNote(q.values.length) + origin + rotation,
      ownTokens.length > 1 &&
        menu("query-token", t.askingToken, ownTokens, queryToken, (at) => update({ query, queryToken: Number(at) })),
      product(context, [asker, asked], q.values, row(k, keyToken), products.values[keyToken]),
      latent && [
        h("p.note", {}, t.latentNote(asked, latent.values.length, Number(turned))),
        vector(t, "latent", `${t.latent}  ${asked}`, latent.values),
      ],
    ),
    card(
      t.softmaxTitle,
      t.softmaxNote(Number(attention.scales[context.layer].toPrecision(4))),
      softmaxTable(context, { products, scores, weights, bias }, keyToken),
      wordWeight && h("p.word-weight", {}, wordWeight),
      meanWeight && h("p.note.mean-weight", {}, meanWeight),
    ),
    card(t.mixTitle, t.mixNote, mixture(context, weights, v, row(mixed, head))),
    card(t.joinTitle, t.joinNote(attention.heads, mixed.shape[1]), joining(context, mixed, output)),
  ];
  return [
    h("div.selection", {}, queryPicker(context), headPicker(context)),
    part ? cards[part - 1] : h("div.columns.steps", {}, cards),
  ];
}

/**
 * @param {Context} context
 * @param {string[]} labels
 * @param {Float32Array} q
 * @param {Float32Array} k
 * @param {number} total
 */
function product({ t }, [asker, asked], q, k, total) {
  return [
    vector(t, "q", `q  ${asker}`, q, "query"),
    vector(t, "k", `k  ${asked}`, k, "key"),
    vector(
      t,
      "products",
      "q × k",
      q.map((value, at) => value * k[at]),
    ),
    h("p.result", {}, t.sumOfProducts(q.length), " q·k = ", h("b.number", { id: "product" }, fixed(total))),
  ];
}

/**
 * @param {Context} context
 * @param {Tensor} weights [keys]
 * @param {Tensor} v [keys, head size]
 * @param {Float32Array} mixed
 */
function mixture({ t, keys }, { values: weights }, v, mixed) {
  const seen = [...weights.keys()].filter((at) => weights[at] > 0);
  const shown = heaviest(seen, SHOWN_VALUES, (at) => weights[at]);
  const rest = seen.filter((at) => !shown.includes(at));
  const restMixed = mixed.map((_, channel) => sum(rest.map((at) => weights[at] * row(v, at)[channel])));
  return [
    ...shown.map((at, place) =>
      vector(
        t,
        `v-${at}`,
        `${place ? "+ " : ""}${fixed(weights[at], 3)} × v  ${tokenLabel(keys.labels[at])}`,
        row(v, at),
        "value",
      ),
    ),
    rest.length > 0 && vector(t, "rest", `+ ${t.others(rest.length)}`, restMixed, "value"),
    h("div.result", {}, vector(t, "mixed", `= ${t.headResult}`, mixed)),
  ];
}

/**
 * @param {Context} context
 * @param {Tensor} mixed [heads, head size]
 * @param {Tensor} output [width]
 */
function joining({ t, head, layer, attention, update }, mixed, output) {
  const heads = range(0, attention.heads).map((at) =>
    h(
      "button",
      {
        id: `joined-${at}`,
        "aria-pressed": at === head,
        "aria-label": t.headName(layer, at),
        onclick: () => update(onSameHead({ layer, head }, { head: at })),
      },
      String(at),
    ),
  );
  return [
    h("div.joined-heads", {}, h("span.name", {}, t.head), h("div.scroll", {}, heads)),
    vector(t, "joined", t.joined, mixed.values),
    h("p.arrow", {}, `↓ ${t.project(mixed.values.length, output.values.length)}`),
    h("div.result", {}, vector(t, "output", `= ${t.attentionAdds}`, output.values)),
  ];
}
