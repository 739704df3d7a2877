// What the figures of a model's output share: the model runs live if it is served or in the page, and is recorded otherwise.

/** @import {Ask, Setting} from "./types.js" */
/** @import {Child} from "../core/dom.js" */
import { h, redraw } from "../core/dom.js";
import { draft, setDraft, takeDraft } from "../core/drafts.js";
import { carried } from "../core/in-page.js";
import { askOnce, checkLength } from "../core/live.js";
import { inFull } from "../core/parts.js";
import { Refusal } from "../core/refusal.js";
import { failure, textBox } from "../widgets/basic.js";

// The worker lacks these jobs. The first two take no text.
const ONLY_ON_A_SERVER = ["code", "cache", "chat", "search"];

/** @type {(setting: Setting, model: string, job?: string) => boolean} */
export function isLive({ listing }, model, job = "") {
  const served = listing?.models.find(({ name }) => name === model);
  if (!served || !carried) return Boolean(served);
  return job === "sample" ? Boolean(served.samples) : !ONLY_ON_A_SERVER.includes(job);
}

/**
 * What is shown from a recording. In the page, a model is not loaded for a text that has one.
 * @type {(setting: Setting, ask: Ask) => Promise<any> | null}
 */
export function recordingOf(setting, ask) {
  if (!carried && isLive(setting, ask.model)) return null;
  const key = (/** @type {Ask} */ { model, job, text, among, seeds }) =>
    JSON.stringify([model, job, text, among ?? [], seeds ?? []]);
  const found = setting.course.recordings.find((one) => key(one.ask) === key(ask));
  return found ? inFull(found.result).then((result) => (found.result = result)) : null;
}

/** @type {(setting: Setting, ask: Ask) => Promise<any>} */
export async function resultOf(setting, ask) {
  const recording = recordingOf(setting, ask);
  if (recording) return recording;
  if (!setting.listing || !isLive(setting, ask.model, ask.job))
    throw new Refusal({ code: null, message: setting.c.notRecorded(ask.model) });
  checkLength(ask.text, setting.listing);
  return askOnce("figure", ask);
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
  // The learner's own text stays among the examples, after a reload too.
  const own = () => (canType ? draft(`${key} own`) : null);
  /** @param {string} chosen */
  function take(chosen) {
    if (canType) {
      const typed = takeDraft(key) ?? chosen;
      if (typed.trim() && !texts.includes(typed)) setDraft(`${key} own`, typed);
    }
    show(chosen);
  }
  /** @param {string} chosen */
  function show(chosen) {
    const chips = [...texts, own()].flatMap((text, at) => {
      const attributes = { id: `${id}-${at}`, "aria-pressed": text === chosen, onclick: () => take(String(text)) };
      return text === null ? [] : h(at < texts.length ? "button.example" : "button.example.name", attributes, text);
    });
    redraw(box, [
      canType && h("div.ask", {}, textBox(id, t, chosen, take, key)),
      (chips.length > 1 || !canType) && h("div.examples", {}, chips),
    ]);
    choose(chosen);
  }
  show(own() ?? texts[0]);
  return box;
}

/**
 * Says whose output a figure shows.
 * @type {(setting: Setting, model: string, job?: string) => HTMLElement}
 */
export function credit(setting, model, job) {
  const live = isLive(setting, model, job);
  return h("p.note.credit", { "data-live": String(live) }, live ? setting.c.live(model) : setting.c.recorded(model));
}
