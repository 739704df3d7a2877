/** @import {Reply, Setting} from "./types.js" */

import { h } from "../core/dom.js";
import { marked } from "../widgets/answers.js";
import { candidateBars, card, languageWarning, unknownWarning } from "../widgets/basic.js";
import { labelled } from "../widgets/heat.js";
import { credit, isLive, resultOf, slowBox, textChooser } from "./figure-models.js";

const MOST_MASK_TOKENS = 8; // of each stack

/** @typedef {{title: string, model: string, job: string, texts: string[], among: string[], mask: boolean, names: Record<string, string>}} Panel */

/**
 * Models at their jobs, side by side.
 * @param {Setting} setting
 * @param {{texts: string[], panels: Panel[]}} figure
 */
export function answersFigure(setting, { texts, panels }) {
  const parts = panels.map((panel, at) => {
    const { title, model, job, among } = panel;
    const [box, fill] = slowBox(setting);
    const live = isLive(setting, model, job);
    /** @param {string} text */
    const show = (text) =>
      fill(async () =>
        live || texts.includes(text) || panel.texts.includes(text)
          ? reply(setting, panel, text, await resultOf(setting, { model, job, text, among }))
          : [h("p.note", {}, setting.c.onlyExamples)],
      );
    const own = panel.texts.length > 0 && textChooser(setting, `text-${at}`, panel.texts, live, show);
    return { live, show, isShared: !own, element: card(title, null, own, box, credit(setting, model, job)) };
  });
  const sharing = parts.filter(({ isShared }) => isShared);
  const canType = sharing.some(({ live }) => live);
  return [
    sharing.length > 0 &&
      textChooser(setting, "text", texts, canType, (text) => {
        for (const { show } of sharing) show(text);
      }),
    h(
      "div.panels",
      {},
      parts.map(({ element }) => element),
    ),
  ];
}

/**
 * @param {Setting} setting
 * @param {Panel} panel
 * @param {string} text
 * @param {Reply & {unknown: string[]}} reply
 */
function reply(
  { t, listing },
  { model, job, mask, names },
  text,
  { choices, written, entities, labels, passage, unknown },
) {
  const named = (/** @type {string} */ label) => (Object.hasOwn(names, label) ? names[label] : label);
  const goesOn = job === "generate" && !labels.encoder;
  return [
    languageWarning(t, listing, { model, text }) || unknownWarning(t, unknown),
    mask && whoSeesWhom(labels),
    written !== null && h("p.passage", {}, goesOn && h("span.given", {}, text), written),
    ...(entities
      ? marked(
          t,
          passage ?? text,
          entities.map((one) => ({ ...one, label: named(one.label) })),
        )
      : []),
    ...choices.map((some) =>
      candidateBars(some.slice(0, mask ? 3 : undefined).map((one) => ({ ...one, token: named(one.token) }))),
    ),
  ];
}

/**
 * An encoder's tokens see one another. A decoder's see those too, and their own past.
 * @param {Reply["labels"]} labels
 */
function whoSeesWhom({ encoder = [], decoder = [] }) {
  const read = encoder.slice(0, MOST_MASK_TOKENS);
  const names = [...read, ...decoder.slice(0, MOST_MASK_TOKENS)];
  const cells = names.flatMap((_, query) =>
    names.map((_, key) => h(key < read.length || key <= query ? "span.seen" : "span")),
  );
  return labelled("div.heat.mask", names, names, cells);
}
