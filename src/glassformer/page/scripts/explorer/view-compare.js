/** @import {Range} from "../core/types.js" */
/** @import {Context} from "../core/context.js" */

import { need, select } from "../core/context.js";
import { h } from "../core/dom.js";
import { liveSource } from "../core/live.js";
import { NO_KEY } from "../core/state.js";
import { labelOf, wordsOf } from "../core/words.js";
import { shortAnswer } from "../widgets/answers.js";
import { card, menu, textBox } from "../widgets/basic.js";
import { lines, MOST_ROWS } from "../widgets/lines.js";
import { headPicker, queryPicker, shownWords, wordPicker } from "../widgets/pickers.js";

const SUGGESTED = new Map([
  ["我把苹果放在桌子上，它很圆", "我把苹果放在桌子上，它有四条腿"],
  ["小明喜欢小红。", "小红喜欢小明。"],
  ["我爱北京", "北京爱我"],
  ["床前明月", "海上生明月"],
  ["床前明[MASK]光", "举头望明[MASK]"],
  [
    "The animal did not cross the street because it was too tired.",
    "The animal did not cross the street because it was too wide.",
  ],
]);

/**
 * Two texts, or two models, on the same head.
 * @param {Context} context
 */
export async function compareView(context) {
  const { t, state, live, update } = context;
  const model = state.otherModel || live?.run.model || "";
  const text = state.otherText || (model === live?.run.model && SUGGESTED.get(live.run.text)) || live?.run.text || "";
  const source = live ? liveSource({ model, text, written: null }) : context.other;
  if (!source) return [card(t.views.compare, null, h("p", {}, t.nothingToCompare), h("code", {}, "--compare TEXT"))];

  /** @type {[string, string][]} */
  const models = live?.listing.models.map(({ name }) => [name, name]) ?? [];
  const form =
    live &&
    h(
      "div.ask",
      {},
      menu("other-model", t.compareWith, models, model, (otherModel) => update({ otherModel, otherQuery: null })),
      textBox("other-text", t, text, (otherText) => update({ otherText, otherQuery: null })),
    );
  const top = h(
    "div.selection",
    {},
    queryPicker({ ...context, update: (changes) => update({ ...changes, otherQuery: null }) }),
    headPicker(context),
  );
  const first = await panel(context, "first", (query) => update({ query, otherQuery: null }));
  // The form stays on the page when the second text is refused, so that it can be mended.
  const second = await secondPanel({ ...context, source }).catch((error) => {
    context.report(error);
    return null;
  });
  const isSame = model === live?.run.model && text === live.run.text;
  return [top, form, isSame && h("p.note", {}, t.changeSecond), h("div.columns", {}, first, second)];
}

/** @param {Context} context With the second source. */
async function secondPanel(context) {
  const { t, state, source, attention, layer, head, update } = context;
  const scene = await source.scene();
  const alike = { ...state, attention: attention.name, layer, head, key: NO_KEY };
  const wanted = labelOf(context.queries, context.query);
  const same = wordsOf(select(scene, alike).queries, state.words).filter((word) => word.label === wanted);
  const nearest = same.find((word) => word.range[0] >= context.query[0]) ?? same.at(-1);
  const other = { ...context, ...select(scene, { ...alike, query: state.otherQuery ?? nearest?.range ?? null }) };
  const choose = (/** @type {Range} */ otherQuery) => update({ otherQuery });
  const shown = await panel(other, "second", choose);
  const words = shownWords(other, "queries", other.query);
  if (words.length > MOST_ROWS) shown.append(wordPicker("other-query", "query", t.from, words, other.query, choose));
  if (other.layer !== layer || other.head !== head || other.attention.name !== attention.name)
    shown.append(h("p.note", {}, t.noSuchHead));
  return shown;
}

/**
 * @param {Context} context
 * @param {string} id
 * @param {(query: Range) => void} choose
 */
async function panel(context, id, choose) {
  const { t, scene, source, layer, head, tap } = context;
  const answer = shortAnswer(t, scene.answer);
  const facts = [
    scene.model,
    t.attentions[context.attention.name],
    t.headName(layer, head),
    answer && `${t.views.answer}: ${answer}`,
  ]
    .filter(Boolean)
    .join(" · ");
  const { text } = Object.values(scene.sides)[0];
  const title = text.length > 80 ? `${[...text].slice(0, 70).join("")}…` : text;
  return card(title, facts, lines(context, id, await need(source, tap("weights"), head), choose, null));
}
