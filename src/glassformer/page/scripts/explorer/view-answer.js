/** @import {Context} from "../core/context.js" */

import { NotKept } from "../core/context.js";
import { h } from "../core/dom.js";
import { onSameHead } from "../core/state.js";
import { isSpecial, labelOf, tokenLabel } from "../core/words.js";
import { wholeAnswer } from "../widgets/answers.js";
import { candidateBars, card } from "../widgets/basic.js";
import { queryPicker } from "../widgets/pickers.js";
import { stepping } from "./stepping.js";

/** @param {Context} context */
export async function answerView(context) {
  const { t, scene, source, queries, queryToken } = context;
  const { head } = scene.spec;
  if (head === "next-token") return stepping(context);
  const step = head === "none" ? null : await source.step(queryToken);
  if (head !== "none" && !step) throw new NotKept("logits");
  const answer = card(
    t.answerTitles[head],
    null,
    h("div", { id: "answer" }, wholeAnswer(t, scene, scene.answer)),
    hideButton(context),
  );
  if (!step || head === "sentence-label") return [answer];
  const token = tokenLabel(queries.labels[queryToken]);
  const isBlank = head === "masked-token" && scene.answer.positions.includes(queryToken); // the answer shows it
  const here = card(
    t.atToken(token),
    t.atTokenNotes[head === "token-label" || head === "span" ? head : "masked-token"],
    candidateBars(step.choices),
  );
  return [h("div.selection", {}, queryPicker(context)), h("div.columns", {}, answer, !isBlank && here)];
}

/**
 * The text with a blank for each token of the selected word. Null if it has a blank, or the model fills none.
 * @param {Context} context
 */
export function withQueryHidden({ scene, queries, query }) {
  if (scene.spec.head !== "masked-token" || scene.answer.positions.length) return null;
  if (isSpecial(queries, query[0]) || isSpecial(queries, query[1] - 1)) return null;
  const characters = [...queries.text];
  const [before, after] = [
    characters.slice(0, queries.offsets[query[0]][0]),
    characters.slice(queries.offsets[query[1] - 1][1]),
  ];
  return before.join("") + "[MASK]".repeat(query[1] - query[0]) + after.join("");
}

/**
 * Every token keeps its place, so all that was chosen or switched off stays.
 * @param {Context} context
 */
export function hideButton(context) {
  const { t, live, queries, query, key, update } = context;
  const text = live && withQueryHidden(context);
  if (!text) return null;
  const onclick = () => update(onSameHead(context, { text, query, key }));
  return h("button.plain", { id: "hide", onclick }, t.hideWord(labelOf(queries, query)));
}
