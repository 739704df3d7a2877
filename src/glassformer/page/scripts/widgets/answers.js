/** @import {Answer, Entity, Scene} from "../core/types.js" */
/** @import {Strings} from "../core/strings-en.js" */
import { h } from "../core/dom.js";
import { fixed } from "../core/numbers.js";
import { tokenLabel } from "../core/words.js";
import { candidateBars } from "./basic.js";

/**
 * What to call it: an output that the user gave is no answer of the model's.
 * @param {Strings} t
 * @param {Scene} scene
 */
export function answerName(t, { writer, edited }) {
  if (writer !== "model") return t.writers[writer];
  return edited.length ? t.editedAnswer : t.views.answer;
}

/**
 * The answer in a few words, if there is one.
 * @param {Strings} t
 * @param {Answer} answer
 */
export function shortAnswer(t, { written, entities, choices }) {
  if (written !== null) return written;
  if (entities)
    return entities.map((one) => `${one.text} (${one.label || fixed(one.score)})`).join(", ") || t.noEntities;
  return choices.map(([best]) => `${tokenLabel(best.token)} ${fixed(best.probability)}`).join(", ");
}

/**
 * @param {Strings} t
 * @param {Scene} scene
 * @param {Answer} answer
 */
export function wholeAnswer(t, scene, { written, entities, choices }) {
  if (written !== null) return [h("p.passage", {}, written)];
  if (entities) return marked(t, Object.values(scene.sides)[0].text, entities);
  if (!choices.length) return [h("p", {}, scene.spec.head === "masked-token" ? t.noBlank : t.noAnswer)];
  return choices.flatMap((candidates, at) => [
    choices.length > 1 && h("h3", {}, t.blank(at + 1)),
    candidateBars(candidates),
  ]);
}

/**
 * @param {Strings} t
 * @param {string} text
 * @param {Entity[]} entities
 */
export function marked(t, text, entities) {
  const pieces = withSpans(text, entities, (one) =>
    h("mark", {}, one.text, h("span.tag", {}, one.label, " ", h("span.number", {}, fixed(one.score)))),
  );
  return [h("p.passage", {}, pieces), !entities.length && h("p.note", {}, t.noEntities)];
}

/**
 * A text, with an element in place of each span.
 * @template {{start: number, end: number}} Span
 * @param {string} text
 * @param {Span[]} spans In the text's order, and in code points.
 * @param {(span: Span) => HTMLElement} draw
 */
export function withSpans(text, spans, draw) {
  const characters = [...text];
  const pieces = spans.flatMap((one, at) => [characters.slice(spans[at - 1]?.end ?? 0, one.start).join(""), draw(one)]);
  return [...pieces, characters.slice(spans.at(-1)?.end ?? 0).join("")];
}
