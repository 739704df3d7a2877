/** @import {Pattern, Rank, Tensor} from "../core/types.js" */
/** @import {Context} from "../core/context.js" */
/** @import {Child} from "../core/dom.js" */
import { h, range } from "../core/dom.js";
import { pick } from "../core/numbers.js";
import { labelOf } from "../core/words.js";
import { barRow, card } from "../widgets/basic.js";
import { paint } from "../widgets/heat.js";
import { headPicker, keyPicker, moveFocus, queryPicker } from "../widgets/pickers.js";

const SHOWN_RANKS = 8;

/** @type {Record<Pattern, string>} */
const MARKS = { previous: "←", next: "→", itself: "●", first: "⇤", last: "⇥", induction: "↻" };

/** @param {Context} context */
export async function headsView(context) {
  const { t, source, attention, query, key } = context;
  const [thumbnails, ranks] = await Promise.all([source.thumbnails(attention), source.ranking(attention, query, key)]);
  const used = new Set(attention.patterns.flat());
  const legend = /** @type {Pattern[]} */ (Object.keys(MARKS)).filter((pattern) => used.has(pattern));
  return [
    h("div.selection", {}, queryPicker(context), keyPicker(context, key), headPicker(context)),
    h(
      "div.columns",
      {},
      rankingCard(context, ranks, key ? t.linkNote : t.surpriseNote, h("p.note", {}, t.weightIsNoProof)),
      card(
        t.allHeads(attention.layers.length, attention.heads),
        t.allHeadsNote,
        h(
          "p.legend",
          {},
          legend.map((pattern) => h("span", {}, h("b", {}, MARKS[pattern]), t.patterns[pattern])),
        ),
        grid(context, thumbnails, bestOf(ranks)),
      ),
    ),
  ];
}

/** @param {Rank[]} ranks */
function bestOf(ranks) {
  return ranks.slice(0, SHOWN_RANKS).filter((rank) => rank.score >= 0.005);
}

/**
 * @param {Context} context
 * @param {Rank[]} ranks
 * @param {string} note
 * @param {Child} [after]
 */
export function rankingCard({ t, attention, queries, keys, query, key, update }, ranks, note, after) {
  const word = labelOf(queries, query);
  const isAhead = attention.causal && key !== null && key[0] >= query[1];
  const rows = bestOf(ranks).map(({ layer, head, score, pattern }, at) =>
    barRow([t.headName(layer, head), pattern && h("span.tag", {}, t.patterns[pattern])], score, {
      id: `rank-${at}`,
      digits: 2,
      onclick: () => update({ view: "arithmetic", layer, head }),
    }),
  );
  return card(
    key ? t.whichHeadsLink(word, labelOf(keys, key)) : t.whichHeadsSingle(word),
    note,
    rows.length ? h("div.bars.wide", { id: "ranking" }, rows) : h("p", {}, isAhead ? t.cannotSeeAhead : t.noHead),
    after,
  );
}

/**
 * @param {Context} context
 * @param {Tensor} thumbnails [layers, heads, rows, columns]
 * @param {Rank[]} best
 */
function grid({ t, attention, update, ...chosen }, thumbnails, best) {
  const heads = thumbnails.shape[1];
  const cells = attention.layers.flatMap((layer, at) => [
    h("span.axis", {}, String(layer)),
    ...range(0, heads).map((head) => {
      const pattern = attention.patterns[at][head];
      const isChosen = layer === chosen.layer && head === chosen.head;
      const isRanked = best.some((rank) => rank.layer === layer && rank.head === head);
      const name = t.headName(layer, head) + (pattern ? `: ${t.patterns[pattern]}` : "");
      return h(
        isRanked ? "button.thumbnail.ranked" : "button.thumbnail",
        {
          id: `head-${layer}-${head}`,
          title: name,
          "aria-label": name,
          "aria-pressed": isChosen,
          tabindex: isChosen ? 0 : -1,
          onclick: () => update({ view: "attention", layer, head }),
        },
        paint(pick(thumbnails, at, head)),
        pattern && h("span.mark", {}, MARKS[pattern]),
      );
    }),
  ]);
  const numbers = range(0, heads).map((head) => h("span.axis", {}, String(head)));
  const attributes = {
    id: "grid",
    style: `--heads: ${heads}`,
    onkeydown: (/** @type {KeyboardEvent} */ event) => moveFocus(event, heads),
  };
  return h("div.heads.scroll", attributes, h("span"), numbers, cells);
}
