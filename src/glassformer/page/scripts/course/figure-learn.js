/** @import {Setting, Snapshot} from "./types.js" */

import { h, range, redraw } from "../core/dom.js";
import { draft, setDraft } from "../core/drafts.js";
import { errorWords } from "../core/errors.js";
import { ask, checkLength } from "../core/live.js";
import { fixed, pick, unpack } from "../core/numbers.js";
import { inFull } from "../core/parts.js";
import { Refusal } from "../core/refusal.js";
import { card, menu, scrubber } from "../widgets/basic.js";
import { labelled, paint } from "../widgets/heat.js";
import { curves } from "./chart.js";

const POLL = 400; // milliseconds
const TICKET = "training";

/**
 * A tiny decoder's training: recorded, until the learner starts one.
 * @param {Setting} setting
 */
export function learnFigure({ t, c, course, language, listing }) {
  const [timeline, view, message] = [h("div.controls"), h("div.slow"), h("div.message", { role: "alert" })];
  const status = h("p.note.credit", { id: "learning" });
  /** @type {Snapshot[]} */
  let snapshots = [];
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
  /** @type {(run: Snapshot[], at: number) => void} */
  function jump(run, at) {
    snapshots = run;
    redraw(timeline, [scrubber("moment", c.moment, snapshots.length - 1, at, (at) => show({ at }), false)]);
    show({ at });
  }

  /**
   * Follows the run that this tab began, be it before a reload.
   * @param {() => Promise<string>} begin Gives its ticket.
   */
  async function follow(begin) {
    [start.disabled, wantsStop] = [true, false];
    message.replaceChildren();
    /** @type {Snapshot[]} */
    const own = [];
    try {
      const ticket = await begin();
      sessionStorage.setItem(TICKET, ticket);
      [stop.disabled, status.textContent] = [false, c.training];
      for (const box of [timeline, view]) box.replaceChildren(); // they show another run
      let state = "running";
      while (state === "running") {
        const news = await ask("learning", { ticket, since: own.length, stop: wantsStop });
        state = news.state;
        if (state === "failed") throw new Refusal({ code: "failed" });
        if (news.snapshots.length) jump(own, own.push(...news.snapshots) - 1);
        if (state === "running") await new Promise((later) => setTimeout(later, POLL));
      }
      if (own.length) status.textContent = { stopped: c.stopped, ended: c.trained }[state] ?? c.interrupted;
      else showRecorded();
    } catch (error) {
      message.append(errorWords(t, error));
      if (own.length) status.textContent = c.interrupted;
      else if (!stop.disabled) showRecorded();
    }
    [start.disabled, stop.disabled] = [false, true];
  }
  function showRecorded() {
    status.textContent = listing?.limits.practice ? c.recordedRun : c.recordedRunOffline;
    view.ariaBusy = "true";
    inFull(course.learning[language])
      .then(
        (run) => jump(run, 0),
        (error) => message.append(errorWords(t, error)),
      )
      .finally(() => (view.ariaBusy = "false"));
  }
  showRecorded();
  if (!listing?.limits.practice) return [status, timeline, view];

  const attributes = { id: "practice", rows: 1, "aria-label": c.paste, placeholder: c.paste };
  const box = /** @type {HTMLTextAreaElement} */ (
    h("textarea", attributes, draft("practice") ?? course.practice[language])
  );
  box.oninput = () => {
    setDraft("practice", box.value);
    box.dataset.unsent = "true";
  };
  const train = () =>
    follow(async () => {
      checkLength(box.value, listing, "practice");
      box.dataset.unsent = "false";
      return ask("learn", { text: box.value });
    });
  const [start, stop] = /** @type {HTMLButtonElement[]} */ ([
    h("button.primary", { id: "train", onclick: train }, c.train),
    h("button.plain", { id: "stop", disabled: true, onclick: () => (wantsStop = true) }, t.stop),
  ]);
  const earlier = sessionStorage.getItem(TICKET);
  if (earlier) follow(async () => earlier);
  return [h("div.ask.practice", {}, box, start, stop), message, status, timeline, view];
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
