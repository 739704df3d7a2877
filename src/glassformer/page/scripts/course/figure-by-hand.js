/** @import {Point, Setting} from "./types.js" */
import { h, redraw, svg } from "../core/dom.js";
import { fixed, sum } from "../core/numbers.js";
import { card, checkbox, menu } from "../widgets/basic.js";
import { curve } from "../widgets/lines.js";
import { editable, numberBox, plane } from "./plane.js";

const MOST_SCORE = 1000; // as in lessons/figures.py
const MOST_EXPONENT = 11; // beyond it, the top score is taken off before exp

/** @typedef {{q: Point[], k: Point[], v: Point[]}} Head */
/** @typedef {{queries: string[], keys: string[], heads: Head[], scores: number[][] | null, scaled: boolean}} ByHand */

const dot = (/** @type {Point} */ a, /** @type {Point} */ b) => a[0] * b[0] + a[1] * b[1];
const short = (/** @type {number} */ value) => String(Number(value.toFixed(2))).replace("-", "−");
const factor = (/** @type {number} */ value) => (value < 0 ? `(${short(value)})` : short(value));

/**
 * @param {Setting} setting
 * @param {{a: Point, b: Point}} figure
 */
export function dotFigure({ c }, figure) {
  const [picture, draw] = plane();
  const sums = h("p.passage");
  const [a, b] = [
    editable("a", "a", "query", [...figure.a], refresh),
    editable("b", "b", "key", [...figure.b], refresh),
  ];
  function refresh() {
    draw([a, b]);
    const terms = [0, 1].map((at) => `${factor(a.point[at])} × ${factor(b.point[at])}`);
    sums.replaceChildren(`a·b = ${terms.join(" + ")} = `, h("b.number", { id: "dot" }, short(dot(a.point, b.point))));
  }
  refresh();
  const boxes = [a, b].map(({ label, boxes }) => h("span.field", {}, `${label} =`, boxes));
  return [card(c.dotTitle, c.dragNote, h("div.controls", {}, boxes), picture, sums)];
}

/**
 * One query through one head, as `attend` does it. The last query belongs to the last key.
 * @param {number[]} products
 * @param {Point[]} values
 * @param {number} scale
 * @param {number} lastSeen
 */
function attend(products, values, scale, lastSeen) {
  const scores = products.map((product, key) => (key > lastSeen ? -Infinity : product * scale));
  const top = Math.max(...scores);
  const shift = top > MOST_EXPONENT || top < -MOST_EXPONENT / 2 ? top : 0;
  const exponentials = scores.map((score) => Math.exp(score - shift));
  const weights = exponentials.map((one) => one / sum(exponentials));
  const output = /** @type {Point} */ ([0, 1].map((at) => sum(weights.map((weight, key) => weight * values[key][at]))));
  return { scores, shift, exponentials, weights, output };
}

/**
 * @param {Setting} setting
 * @param {ByHand} figure
 */
export function byHandFigure(setting, figure) {
  const { t, c } = setting;
  const { queries, keys } = figure;
  const box = h("div.slow");
  const fresh = () => ({
    heads: structuredClone(figure.heads),
    /** @type {number[][][] | null} [heads][queries][keys] */
    typed: figure.scores && [structuredClone(figure.scores), products(figure.heads[1])],
    ...{ scaled: figure.scaled, masked: false, twoHeads: false, head: 0, query: 0 },
  });
  let state = fresh();
  /** @type {"scaled" | "masked" | "twoHeads"} The switch whose note is shown. */
  let latest = "scaled";
  /** @param {Head} head */
  function products({ q, k }) {
    return q.map((query) => k.map((key) => Number(dot(query, key).toFixed(6))));
  }

  /** @param {Partial<typeof state>} changes */
  function update(changes) {
    state = { ...state, ...changes };
    const { heads, typed, scaled, masked, twoHeads, head, query } = state;
    const lastSeen = masked ? query + keys.length - queries.length : keys.length;
    /** @param {number} at */
    const result = (at) =>
      attend((typed?.[at] ?? products(heads[at]))[query], heads[at].v, scaled ? Math.SQRT1_2 : 1, lastSeen);
    const numbered = (/** @type {string[]} */ names) => /** @type {[number, string][]} */ ([...names.entries()]);
    const notes = {
      scaled: scaled && c.scaledNote,
      masked: masked && (lastSeen < keys.length - 1 ? c.maskedNote : c.nothingMasked(queries[query])),
      twoHeads: twoHeads && c.headsNote,
    };
    latest = /** @type {(keyof typeof notes)[]} */ (Object.keys(notes)).find((name) => name in changes) ?? latest;
    redraw(box, [
      h(
        "div.controls",
        {},
        queries.length > 1 && menu("asker", c.asker, numbered(queries), query, (at) => update({ query: Number(at) })),
        checkbox("typed", c.typeScores, Boolean(typed), (on) => update({ typed: on ? heads.map(products) : null })),
        checkbox("scaled", c.scale, scaled, (scaled) => update({ scaled })),
        checkbox("masked", c.mask, masked, (masked) => update({ masked })),
        checkbox("two-heads", c.secondHead, twoHeads, (twoHeads) => update({ twoHeads, head: Number(twoHeads) })),
        twoHeads && menu("head", t.head, numbered(["0", "1"]), head, (at) => update({ head: Number(at) })),
        h("button.link", { id: "reset", onclick: () => update(fresh()) }, t.startAgain),
      ),
      notes[latest] && h("p.note", {}, notes[latest]),
      ...workings(setting, queries[query], keys, {
        q: heads[head].q[query],
        k: heads[head].k,
        v: heads[head].v,
        typed: typed?.[head][query] ?? null,
        isScaled: scaled,
        own: () => result(head),
        joined: twoHeads ? () => [...result(0).output, ...result(1).output] : null,
      }),
    ]);
  }
  update({});
  return [box];
}

/**
 * The pictures and the table. Its boxes stay while the numbers around them change, so that typing is not disturbed.
 * @param {Setting} setting
 * @param {string} asker
 * @param {string[]} keys
 * @param {{q: Point, k: Point[], v: Point[], typed: number[] | null, isScaled: boolean, own: () => ReturnType<typeof attend>, joined: (() => number[]) | null}} numbers
 */
function workings({ t, c }, asker, keys, { typed, isScaled, own, joined, ...points }) {
  const q = editable("q", asker, "query", points.q, refresh);
  const k = keys.map((word, at) => editable(`k${at}`, word, "key", points.k[at], refresh));
  const v = keys.map((word, at) => editable(`v${at}`, word, "value", points.v[at], refresh));
  const [[matching, drawMatching], [gathering, drawGathering]] = [plane(), plane()];
  const fan = svg("svg", { viewBox: `0 0 1 ${keys.length}`, preserveAspectRatio: "none", "aria-hidden": true });
  const cells = (/** @type {string} */ kind) => keys.map(() => h(`td.number.${kind}`));
  const [product, score, exp, weight] = ["product", "score", "exp", "weight"].map(cells);
  const [total, result] = [h("td.number.total"), h("div.result", { id: "output" })];

  function refresh() {
    const { scores, shift, exponentials, weights, output } = own();
    // Enough decimals that dividing what is shown gives the weight that is shown.
    const digits = Math.max(2, 2 - Math.floor(Math.log10(sum(exponentials))));
    drawMatching([q, ...k]);
    drawGathering([...v, { id: "gathered", label: c.gathered, role: "gathered", point: output }]);
    fan.replaceChildren(...weights.map((one, at) => svg("path", curve(keys.length / 2, at + 0.5, one))));
    for (const at of keys.keys()) {
      if (!typed) product[at].textContent = short(dot(q.point, k[at].point));
      score[at].textContent = scores[at] === -Infinity ? t.masked : fixed(scores[at]);
      [exp[at].textContent, weight[at].textContent] = [
        fixed(exponentials[at], digits),
        fixed(weights[at], typed ? 3 : 2),
      ];
    }
    total.textContent = fixed(sum(exponentials), digits);
    const terms = weights.map((one, at) => `${fixed(one)} × (${v[at].point.map(short).join(", ")})`);
    /** @type {(values: number[]) => HTMLElement} */
    const tuple = (values) =>
      h("span.tuple", {}, "(", ...values.map((value, at) => [at ? ", " : "", h("b.number", {}, fixed(value))]), ")");
    redraw(result, [
      h("p", {}, `${c.gathered} = ${terms.join(" + ")} = `, tuple(output)),
      joined && h("p", { id: "joined" }, `${c.joined} `, tuple(joined())),
      shift !== 0 && h("p.note", {}, t.expNote(fixed(shift))),
    ]);
  }
  if (typed)
    for (const at of keys.keys())
      product[at].append(numberBox(`score-${at}`, `${c.score} ${keys[at]}`, typed, at, MOST_SCORE, refresh));
  refresh();

  const titles = [
    !typed && `${t.key} k`,
    typed ? c.score : `${c.score} q·k`,
    isScaled && "÷ √2",
    "exp",
    t.weight,
    `${c.value} v`,
  ];
  const rows = keys.map((word, at) =>
    h(
      "tr",
      {},
      h("th.key", { scope: "row" }, word),
      !typed && h("td", {}, k[at].boxes),
      product[at],
      isScaled && score[at],
      exp[at],
      weight[at],
      h("td", {}, v[at].boxes),
    ),
  );
  const table = h(
    "table",
    {},
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        h("td"),
        titles.map((title) => title && h("th", { scope: "col" }, title)),
      ),
    ),
    h("tbody", {}, rows),
    h(
      "tfoot",
      {},
      h("tr", {}, h("th", { scope: "row", colspan: 2 + Number(!typed) + Number(isScaled) }, t.sum), total),
    ),
  );
  const ends = (/** @type {string} */ role, /** @type {string[]} */ words) =>
    h(
      `div.ends.${role}`,
      {},
      words.map((word) => h("div.end", {}, word)),
    );
  const pictures = [
    !typed && [c.matching, matching],
    [c.weighing, h("div.lines", { style: `--rows: ${keys.length}` }, ends("query", [asker]), fan, ends("key", keys))],
    [c.gathering, gathering],
  ];
  return [
    h(
      "section.card",
      {},
      h(
        "div.hand-pictures",
        {},
        pictures.map((one) => one && h("div", {}, h("p.note", {}, one[0]), one[1])),
      ),
      !typed && h("span.field.query", {}, h("b.role", {}, c.queryOf(asker)), q.boxes),
      h("div.scroll", { id: "by-hand" }, table),
      result,
    ),
  ];
}
