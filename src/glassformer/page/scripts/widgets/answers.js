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
export function answerName(t, { spec, writer, edited }) {
  if (spec.kind === "encoder-decoder" && writer !== "model") return t.writers[writer];
  return edited.length ? t.editedAnswer : t.views.answer;
}

/**
 * The answer in a few words, if there is one.
 * @param {Strings} t
 * @param {Answer} answer
 */
export function shortAnswer(t, { written, entities, choices }) {
  if (written !== null) return written;
  if (entities) return entities.map((one) => `${one.text} (${one.label})`).join(", ") || t.noEntities;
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
  const characters = [...text];
  const pieces = entities.flatMap((one, at) => [
    characters.slice(entities[at - 1]?.end ?? 0, one.start).join(""),
    h("mark", {}, one.text, h("span.tag", {}, one.label, " ", h("span.number", {}, fixed(one.score)))),
  ]);
  const rest = characters.slice(entities.at(-1)?.end ?? 0).join("");
  return [h("p.passage", {}, pieces, rest), !entities.length && h("p.note", {}, t.noEntities)];
}
