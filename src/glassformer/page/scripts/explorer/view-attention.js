/** @import {Context} from "../core/context.js" */
import { need } from "../core/context.js";
import { h } from "../core/dom.js";
import { NO_KEY } from "../core/state.js";
import { labelOf } from "../core/words.js";
import { card } from "../widgets/basic.js";
import { heatMap } from "../widgets/heat.js";
import { lines } from "../widgets/lines.js";
import { headPicker, queryPicker } from "../widgets/pickers.js";

/** @param {Context} context */
export async function attentionView(context) {
  const { t, source, attention, layer, head, queries, query, tap, update } = context;
  const weights = await need(source, tap("weights"), head);
  const word = labelOf(queries, query);
  const picture = lines(
    context,
    "lines",
    weights,
    (query) => update({ query }),
    (key) => update({ view: "arithmetic", key }),
  );
  const pattern = attention.patterns[attention.layers.indexOf(layer)][head];
  return [
    h("div.selection", {}, queryPicker(context), headPicker(context)),
    h(
      "div.columns",
      {},
      card(
        attention.kind === "cross" ? t.whereWritingLooks(word) : t.whereLooks(word),
        t.linesNote,
        picture,
        pattern && h("p.note", {}, t.followsPattern(t.patterns[pattern])),
        h(
          "button.link",
          { id: "find-heads", onclick: () => update({ view: "heads", key: NO_KEY }) },
          t.findHeads(word),
        ),
      ),
      card(t.heatTitle, t.heatNote, heatMap(context, weights)),
    ),
  ];
}
