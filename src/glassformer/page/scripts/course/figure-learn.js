/** @import {Setting, Snapshot} from "./types.js" */

import { h, range, redraw } from "../core/dom.js";
import { errorWords } from "../core/errors.js";
import { ask, Refusal } from "../core/live.js";
import { fixed, pick, unpack } from "../core/numbers.js";
import { card, menu, scrubber } from "../widgets/basic.js";
import { labelled, paint } from "../widgets/heat.js";
import { curves } from "./chart.js";

const POLL = 400; // milliseconds

/**
 * A tiny decoder's training: recorded, until the learner starts one.
 * @param {Setting} setting
 */
export function learnFigure({ t, c, course, language, listing }) {
  const [timeline, view, message] = [h("div.controls"), h("div.slow"), h("div.message", { role: "alert" })];
  const status = h("p.note.credit", { id: "learning" }, listing ? c.recordedRun : c.recordedRunOffline);
  let snapshots = course.learning[language];
  const chosen = { at: 0, layer: 0, head: 0 };
  let wantsStop = false;

  /** @param {Partial<typeof chosen>} changes */
  function show(changes) {
    const { at, layer, head } = Object.assign(chosen, changes);
    const { step, losses, sample, labels, weights } = snapshots[at];
    /** @type {(name: "layer" | "head", count: number) => HTMLElement} */
    const choice = (name, count) =>
      menu(
        name,
        t[name],
        range(0, count).map((one) => [one, String(one)]),
        chosen[name],
        (value) => show({ [name]: Number(value) }),
      );
    const heat = paint(pick(unpack(weights), layer, head));
    const menus = h("div.controls", {}, choice("layer", weights.shape[0]), choice("head", weights.shape[1]));
    redraw(view, [
      card(c.writesAfter(step), null, h("samp", { id: "sample" }, sample)),
      h(
        "div.columns",
        {},
        card(c.loss, c.lossNote(fixed(losses.seen), fixed(losses.unseen)), lossCurves(c, snapshots, at)),
        card(t.attention, c.attentionNote, menus, labelled("div.heat", labels, labels, [heat])),
      ),
    ]);
  }
  /** @param {number} at */
  function jump(at) {
    redraw(timeline, [scrubber("moment", c.moment, snapshots.length - 1, at, (at) => show({ at }), false)]);
    show({ at });
  }

  async function train() {
    [start.disabled, wantsStop] = [true, false];
    message.replaceChildren();
    try {
      const ticket = await ask("learn", { text: box.value });
      [stop.disabled, status.textContent] = [false, c.training];
      /** @type {Snapshot[]} */
      const own = [];
      let state = "running";
      while (state === "running") {
        await new Promise((later) => setTimeout(later, POLL));
        const news = await ask("learning", { ticket, since: own.length, stop: wantsStop });
        state = news.state;
        if (!news.snapshots.length) continue;
        own.push(...news.snapshots);
        snapshots = own;
        jump(own.length - 1);
      }
      if (state === "failed") throw new Refusal("failed", state);
      status.textContent = wantsStop ? c.stopped : c.trained;
    } catch (error) {
      message.append(errorWords(t, error, listing));
    }
    [start.disabled, stop.disabled] = [false, true];
  }
  const box = /** @type {HTMLTextAreaElement} */ (
    h("textarea", { id: "practice", rows: 2, "aria-label": c.paste, placeholder: c.paste }, course.practice[language])
  );
  const [start, stop] = /** @type {HTMLButtonElement[]} */ ([
    h("button.primary", { id: "train", onclick: train }, c.train),
    h("button.plain", { id: "stop", disabled: true, onclick: () => (wantsStop = true) }, c.stop),
  ]);
  jump(0);
  return [listing && h("div.ask.practice", {}, box, start, stop), message, status, timeline, view];
}

/**
 * @param {Setting["c"]} c
 * @param {Snapshot[]} snapshots
 * @param {number} at
 */
function lossCurves(c, snapshots, at) {
  const steps = snapshots.map(({ step }) => step);
  const parts = /** @type {const} */ (["seen", "unseen"]);
  const ticks = [0, 10, 100, 1000, 10000].filter((tick) => tick <= Math.max(...steps, 10));
  return curves(
    steps,
    parts.map((part) => [c[part], snapshots.map(({ losses }) => ({ mean: losses[part] }))]),
    { ticks, against: c.steps, markedAt: at },
  );
}
