/** @import {Range, Run, Source} from "../core/types.js" */
/** @import {Context} from "../core/context.js" */

import { need, select } from "../core/context.js";
import { h } from "../core/dom.js";
import { takeDraft } from "../core/drafts.js";
import { liveSource } from "../core/live.js";
import { NO_KEY } from "../core/state.js";
import { labelOf, rangeOf, wordsOf } from "../core/words.js";
import { answerName, shortAnswer } from "../widgets/answers.js";
import { card, command, menu, refusal, textBox } from "../widgets/basic.js";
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
  if (!live && !context.other) {
    const hint = command("explain TEXT --compare TEXT -o page.html", context.scene.model);
    return [card(t.views.compare, null, h("p", {}, t.nothingToCompare), hint)];
  }

  /** @type {[string, string][]} */
  const models = live?.listing.models.map(({ name }) => [name, name]) ?? [];
  /** @param {string} otherModel */
  const chooseModel = (otherModel) =>
    update((now) => ({ otherModel, otherText: takeDraft("other-text") ?? now.otherText, otherQuery: null }));
  const choose = (/** @type {Range} */ query) => update({ query, otherQuery: null });
  const isLong = shownWords(context, "queries", context.query).length > MOST_ROWS;
  const picker = (live || isLong) && queryPicker(context, choose);
  const first = await panel(context, "first", choose);
  // The form stays on the page when the second text is refused, so that it can be mended.
  const second = await secondPanel(context, { model, text, written: null }).catch((error) =>
    card(model, null, refusal(t, error)),
  );
  // Made after the waiting, so that it holds what was typed meanwhile.
  const form =
    live &&
    h(
      "div.ask",
      {},
      menu("other-model", t.compareWith, models, model, chooseModel),
      textBox("other-text", t, text, (otherText) => update({ otherText, otherQuery: null })),
    );
  const isSame = model === live?.run.model && text === live.run.text && !state.written && !state.otherQuery;
  return [
    h("div.selection", {}, picker, headPicker(context)),
    form,
    isSame && h("p.note", {}, t.changeSecond),
    h("div.columns", {}, first, second),
  ];
}

/**
 * @param {Context} context
 * @param {Run} run
 */
async function secondPanel(context, run) {
  const { t, state, live, attention, layer, head, update } = context;
  const source = live ? liveSource(run, live.listing) : /** @type {Source} */ (context.other);
  const scene = await source.scene();
  const alike = { ...state, attention: attention.name, layer, head, key: NO_KEY };
  const wanted = labelOf(context.queries, context.query);
  const { queries } = select(scene, alike);
  const same = wordsOf(queries, state.words).filter((word) => word.label === wanted);
  const nearest = same.find((word) => word.range[0] >= context.query[0]) ?? same.at(-1);
  const query = state.otherQuery ?? nearest?.range ?? rangeOf(queries, wanted);
  const other = { ...context, source, ...select(scene, { ...alike, query }) };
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
    answer && `${answerName(t, scene)}: ${answer}`,
    scene.edited.length > 0 && t.edited(scene.edited.join(", ")),
  ]
    .filter(Boolean)
    .join(" · ");
  const { text } = Object.values(scene.sides)[0];
  const title = text.length > 80 ? `${[...text].slice(0, 70).join("")}…` : text;
  return card(title, facts, lines(context, id, await need(source, tap("weights"), head), choose, null));
}
