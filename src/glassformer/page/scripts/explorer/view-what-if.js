/** @import {Answer, Range, Run, Scene} from "../core/types.js" */
/** @import {Context} from "../core/context.js" */

import { need } from "../core/context.js";
import { h } from "../core/dom.js";
import { askOnce, liveSource } from "../core/live.js";
import { fixed, heaviest, weightBetween } from "../core/numbers.js";
import { labelOf } from "../core/words.js";
import { wholeAnswer } from "../widgets/answers.js";
import { card, command, refusal } from "../widgets/basic.js";
import { headPicker, keyPicker, queryPicker, shownWords } from "../widgets/pickers.js";
import { effectsCard } from "./effects.js";
import { switchedOff, switches } from "./switches.js";
import { hideButton, withQueryHidden } from "./view-answer.js";

const SHOWN_CHOICES = 5;

/** @param {Context} context */
export async function whatIfView(context) {
  const { t, state, live, source, queries, query, head, tap } = context;
  if (!live) return [card(t.views.whatIf, null, h("p", {}, t.needsServer), command("serve", context.scene.model))];
  const weights = await need(source, tap("weights"), head);
  const key =
    context.key ??
    heaviest(shownWords(context, "keys", null), 1, (word) => weightBetween(weights, query, word.range))[0].range;
  // A text with no blank has no answer to change. So the blank is the word whose link was cut first, or the selected one.
  const [link] = state.offLinks.filter(([, , , , end]) => end <= queries.labels.length);
  const asked = { ...context, key, query: link ? /** @type {Range} */ ([link[3], link[4]]) : query };
  const hidden = withQueryHidden(asked);
  const run = hidden ? { ...live.run, text: hidden } : live.run;
  const scene = await liveSource(run, live.listing).scene();
  return [
    h("div.selection", {}, queryPicker(context), keyPicker(context, key), headPicker(context)),
    h(
      "div.columns",
      {},
      card(
        t.switchOff,
        null,
        h("div.switches", {}, switches(context, key)),
        hidden && h("p.result", {}, t.guessesHidden(labelOf(queries, asked.query))),
        await beforeAndAfter(context, run, scene),
        hideButton(asked),
      ),
      await effectsCard(context, run, scene),
    ),
  ];
}

/**
 * The answer as it is, and without all that is switched off.
 * @param {Context} context
 * @param {Run} run
 * @param {Scene} scene Of that run.
 */
export async function beforeAndAfter({ t, state }, run, scene) {
  const off = switchedOff(state);
  /** @type {(answer: Answer) => ReturnType<typeof wholeAnswer>} */
  const shown = (answer) =>
    wholeAnswer(t, scene, { ...answer, choices: answer.choices.map((some) => some.slice(0, SHOWN_CHOICES)) });
  /** @param {{answer: Answer, change: number}} after */
  const changed = ({ answer, change }) => [
    ...shown(answer),
    h("p.result", {}, `${t.change} `, h("b.number", { id: "change" }, fixed(change, 3))),
    answer.written !== null && answer.written === scene.answer.written && h("p.note", {}, t.sameWords),
  ];
  const after = off
    ? await askOnce("without", { run, off }).then(changed, (error) => refusal(t, error))
    : h("p.note", {}, t.nothingOff);
  return h(
    "div.before-after",
    {},
    h("div", { id: "before" }, h("h3", {}, t.before), shown(scene.answer)),
    h("div", { id: "after" }, h("h3", {}, t.afterwards), after),
  );
}
