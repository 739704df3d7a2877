/** @import {Candidate, Listing} from "../core/types.js" */
/** @import {Child} from "../core/dom.js" */
/** @import {Strings} from "../core/strings-en.js" */
import { h, svg } from "../core/dom.js";
import { draft, setDraft } from "../core/drafts.js";
import { errorWords, mayPass } from "../core/errors.js";
import { fixed } from "../core/numbers.js";
import { tokenLabel } from "../core/words.js";

/**
 * @param {string} title
 * @param {string | null} note
 * @param {(Child | Child[])[]} children
 */
export function card(title, note, ...children) {
  return h("section.card", {}, h("h2", {}, title), note && h("p.note", {}, note), ...children);
}

/**
 * @param {Strings} t
 * @param {string[]} unknown
 */
export function unknownWarning(t, unknown) {
  return unknown.length > 0 && h("p.warning", {}, t.unknown(unknown.slice(0, 20).map(tokenLabel).join(" ")));
}

/**
 * The built-in models answer any text, however little they can make of it.
 * @type {(t: Strings, listing: Listing | null, run: {model: string, text: string}) => HTMLElement | false}
 */
export function languageWarning(t, listing, { model, text }) {
  const isForeign = /\p{L}/u.test(text) && !/\p{Script=Han}/u.test(text);
  const chineseOnly = Boolean(listing?.models.find(({ name }) => name === model)?.chineseOnly);
  return isForeign && chineseOnly && h("p.warning", { id: "chinese-only" }, t.chineseOnly);
}

/**
 * @param {Strings} t
 * @param {unknown} error
 */
export function failure(t, error) {
  return h("p.message", { role: "alert" }, errorWords(t, error));
}

/**
 * The same for one part of a view. What may pass is left to the page, which offers to try again.
 * @param {Strings} t
 * @param {unknown} error
 */
export function refusal(t, error) {
  if (mayPass(error)) throw error;
  return failure(t, error);
}

/**
 * A command to type. A name that a shell might not take as it stands is left for the reader to fill in.
 * @param {string} words
 * @param {string} model
 */
export function command(words, model) {
  return h("code", {}, `glassformer ${words} -m ${/^[\p{L}\p{N}_./-]+$/u.test(model) ? model : "FOLDER"}`);
}

/** @param {number} share */
export function bar(share) {
  const filled = h("span", { style: `width: ${100 * Math.min(Math.abs(share), 1)}%` });
  return h(share < 0 ? "span.bar.against" : "span.bar", { "aria-hidden": true }, filled);
}

/**
 * A name, a bar and a number.
 * @param {Child | Child[]} name
 * @param {number} value
 * @param {{id?: string, onclick?: () => void, digits?: number, full?: number, pressed?: boolean}} [options]
 */
export function barRow(name, value, { id, onclick, digits = 3, full = 1, pressed } = {}) {
  const parts = [h("span.name", {}, name), bar(value / full), h("span.number", {}, fixed(value, digits))];
  return h(onclick ? "button.bar-row" : "div.bar-row", { id, onclick, "aria-pressed": pressed }, parts);
}

/** @param {Candidate[]} candidates */
export function candidateBars(candidates) {
  return h(
    "div.bars",
    {},
    candidates.map((one) => barRow(tokenLabel(one.token), one.probability)),
  );
}

/**
 * A vector as a bar for each number, up or down from zero. It opens to show them all.
 * @param {Strings} t
 * @param {string} id
 * @param {string} name
 * @param {ArrayLike<number>} values
 * @param {string} [role] "query", "key" or "value", for the colour.
 * @param {number} [full] The size that fills the height, to share a scale among vectors.
 */
export function vector(t, id, name, values, role = "plain", full = 0) {
  const numbers = Array.from(values);
  // Many models have a few huge channels, which would flatten all the others.
  const sizes = numbers.map(Math.abs).sort((a, b) => b - a);
  const largest = full || Math.min(sizes[0], 2 * sizes[Math.floor(sizes.length / 50)]) || sizes[0] || 1;
  const path = numbers.map((value, at) => `M${at} 0v${(-value / largest).toFixed(2)}h1V0z`).join("");
  const picture = { viewBox: `0 -1 ${numbers.length} 2`, preserveAspectRatio: "none", "aria-hidden": true };
  const cells = (/** @type {number[]} */ some) => some.map((value) => h("span.number", {}, fixed(value)));
  const all = h("div.all-numbers.scroll", { tabindex: 0 });
  return h(
    `details.vector.${role}`,
    { "data-vector": id, ontoggle: () => all.replaceChildren(...cells(numbers)) },
    h(
      "summary",
      { title: t.showNumbers(numbers.length) },
      h("span.name", {}, name),
      svg("svg", picture, svg("path", { d: path })),
      h("span.first-numbers", {}, cells(numbers.slice(0, 3)), h("span.more", {}, `… ${numbers.length}`)),
    ),
    all,
  );
}

/**
 * @param {string} id
 * @param {string} label
 * @param {[string | number, string][]} options Values and their names.
 * @param {string | number} chosen
 * @param {(value: string) => void} choose
 */
export function menu(id, label, options, chosen, choose) {
  const items = options.map(([value, name]) => h("option", { value, selected: value === chosen }, name));
  return h(
    "label.field",
    {},
    h("span", {}, label),
    h("select", { id, onchange: (event) => choose(event.target.value) }, items),
  );
}

/**
 * @param {string} id
 * @param {string} label
 * @param {boolean} checked
 * @param {(checked: boolean) => void} choose
 */
export function checkbox(id, label, checked, choose) {
  const box = h("input", { id, type: "checkbox", checked, onchange: (event) => choose(event.target.checked) });
  return h("label.check", {}, box, h("span", {}, label));
}

/**
 * @param {string} id
 * @param {string} label
 * @param {number[]} stops
 * @param {number} at
 * @param {(value: number) => void} choose
 */
export function slider(id, label, stops, at, choose) {
  const shown = h("span.number", {}, String(stops[at]));
  const input = h("input", {
    id,
    type: "range",
    max: stops.length - 1,
    value: at,
    "aria-valuetext": stops[at],
    oninput: (event) => shown.replaceChildren(String(stops[event.target.value])),
    onchange: (event) => choose(stops[event.target.value]),
  });
  return h("label.field", {}, h("span", {}, label), input, shown);
}

/**
 * A slider over 0 to `most` that acts while it is dragged, so it must stand outside of what it redraws.
 * @param {string} id
 * @param {string} label
 * @param {number} most
 * @param {number} value
 * @param {(value: number) => void} choose
 */
export function scrubber(id, label, most, value, choose, showsValue = true) {
  const shown = h("span.number", {}, String(value));
  /** @param {{target: HTMLInputElement}} event */
  function oninput({ target }) {
    shown.textContent = target.value;
    choose(target.valueAsNumber);
  }
  const input = h("input", { id, type: "range", max: most, value, oninput });
  return h("label.field", {}, h("span", {}, label), input, showsValue && shown);
}

/**
 * A box to type a text in. Enter sends it, unless it only ends a Chinese input method's word.
 * @param {string} id
 * @param {Strings} t
 * @param {string} text The one that was sent last.
 * @param {(text: string) => void} send
 * @param {string} [key] Of its draft.
 */
export function textBox(id, t, text, send, key = id) {
  if (draft(key) === text) setDraft(key, null); // it has been run
  const attributes = { id, rows: 1, "aria-label": t.typeText, placeholder: t.typeText };
  const box = /** @type {HTMLTextAreaElement} */ (h("textarea", attributes, draft(key) ?? text));
  box.dataset.unsent = String(box.value !== text);
  // `redraw` may hand these handlers on to the box that is on the page already.
  const shown = () => /** @type {HTMLTextAreaElement} */ (document.getElementById(id));
  const run = () => send(shown().value);
  box.oninput = () => {
    setDraft(key, shown().value);
    shown().dataset.unsent = String(shown().value !== text);
  };
  box.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    run();
  };
  return [box, h("span.unsent.note", {}, t.notRun), h("button.primary", { id: `${id}-run`, onclick: run }, t.run)];
}
