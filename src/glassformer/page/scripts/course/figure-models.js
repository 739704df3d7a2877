// What the figures of a model's output share: the model runs live if it is served, and is recorded otherwise.

/** @import {Ask, Setting} from "./types.js" */
/** @import {Child} from "../core/dom.js" */
import { h, redraw } from "../core/dom.js";
import { setDraft } from "../core/drafts.js";
import { askOnce, checkLength, Refusal } from "../core/live.js";
import { failure, textBox } from "../widgets/basic.js";

/**
 * @param {Setting} setting
 * @param {string} model
 */
export function isLive({ listing }, model) {
  return Boolean(listing?.models.some(({ name }) => name === model));
}

/**
 * @param {Setting} setting
 * @param {Ask} ask
 * @returns {Promise<any>}
 */
export async function resultOf(setting, ask) {
  if (setting.listing && isLive(setting, ask.model)) {
    checkLength(ask.text, setting.listing);
    return askOnce("figure", ask);
  }
  const key = (/** @type {Ask} */ { model, job, text, among }) => JSON.stringify([model, job, text, among ?? []]);
  const found = setting.course.recordings.find((one) => key(one.ask) === key(ask));
  if (!found) throw new Refusal({ code: null, message: setting.c.notRecorded(ask.model) });
  return found.result;
}

/**
 * A box whose content takes time. A slow drawing never replaces a later one, and a failure is shown in words.
 * @param {Setting} setting
 * @returns {[HTMLElement, (draw: () => Promise<Child[]>) => Promise<void>]}
 */
export function slowBox({ t }) {
  const box = h("div.slow", { "data-waiting": t.working });
  let latest = 0;
  /** @param {() => Promise<Child[]>} draw */
  async function fill(draw) {
    const turn = ++latest;
    box.ariaBusy = "true";
    const content = await draw().catch((error) => [failure(t, error)]);
    if (turn !== latest) return;
    redraw(box, content);
    box.ariaBusy = "false";
  }
  return [box, fill];
}

/**
 * Texts to click and, if `canType`, a box for the learner's own. The first is chosen at once.
 * @param {Setting} setting
 * @param {string} id
 * @param {string[]} texts
 * @param {boolean} canType
 * @param {(text: string) => void} choose
 */
export function textChooser({ t }, id, texts, canType, choose) {
  const [box, key] = [h("div.chooser"), `${id} ${texts[0]}`];
  /** @param {string} text */
  function takeExample(text) {
    if (canType) setDraft(key, null);
    take(text);
  }
  /** @param {string} chosen */
  function take(chosen) {
    const chips = texts.map((text, at) =>
      h(
        "button.example",
        { id: `${id}-${at}`, "aria-pressed": text === chosen, onclick: () => takeExample(text) },
        text,
      ),
    );
    redraw(box, [
      canType && h("div.ask", {}, textBox(id, t, chosen, take, key)),
      (texts.length > 1 || !canType) && h("div.examples", {}, chips),
    ]);
    choose(chosen);
  }
  take(texts[0]);
  return box;
}

/**
 * Says whose output a figure shows.
 * @param {Setting} setting
 * @param {string} model
 */
export function credit(setting, model) {
  const live = isLive(setting, model);
  return h("p.note.credit", { "data-live": String(live) }, live ? setting.c.live(model) : setting.c.recorded(model));
}
