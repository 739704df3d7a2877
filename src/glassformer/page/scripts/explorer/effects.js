// What the answer depends on. These run the model many times, so they wait to be asked for.

/** @import {Attribution, Effect, Run, Scene} from "../core/types.js" */
/** @import {Context} from "../core/context.js" */
/** @import {Child} from "../core/dom.js" */
/** @import {State} from "../core/state.js" */

import { h } from "../core/dom.js";
import { askOnce } from "../core/live.js";
import { fixed } from "../core/numbers.js";
import { Refusal } from "../core/refusal.js";
import { isAmong, NEW_ATTENTION, switched } from "../core/state.js";
import { tokenLabel } from "../core/words.js";
import { shortAnswer, withSpans } from "../widgets/answers.js";
import { barRow, card, refusal } from "../widgets/basic.js";
import { fullHeadName, switchedOff } from "./switches.js";

const SHOWN_ROWS = 10;
const SHOWN_WORDS = 6;
// Both scales are fixed. The colour's never ends, since a model that is very sure gives 15 to one word.
const HALF_COLOUR = 3; // log-odds
const FULL_BAR = 10;
const LEAST_LOG_ODDS = 0.1;
const LEAST_CHANGE = 0.0005; // any less would read 0.000

/**
 * @param {Context} context
 * @param {Run} run
 * @param {Scene} scene Of that run.
 */
export async function effectsCard(context, run, scene) {
  const { t, state, update } = context;
  const hasOneAnswer = !["token-label", "span"].includes(scene.spec.head) && scene.answer.positions.length > 0;
  const kinds = { words: hasOneAnswer ? attributions : wordEffects, heads: headEffects };
  const names = /** @type {(keyof typeof kinds)[]} */ (Object.keys(kinds));
  const chosen = names.find((kind) => kind === state.effects);
  const buttons = names.map((kind) =>
    h(
      "button.plain",
      { id: `rank-${kind}`, "aria-pressed": kind === chosen, onclick: () => update({ effects: kind }) },
      t.rankEffects[kind],
    ),
  );
  /** @param {unknown} error */
  function failed(error) {
    if (error instanceof Refusal && error.code === "stopped") update({ effects: "" }); // or a redraw would start it again
    return refusal(t, error);
  }
  const found = chosen && (await kinds[chosen](context, run, scene).catch(failed));
  return card(
    t.effectsTitle,
    found && switchedOff(state) ? t.withNothingOff : null,
    h("div.controls", {}, buttons),
    found && h("div.stack", { id: "effects" }, found),
  );
}

/** @type {(context: Context, run: Run, scene: Scene) => Promise<Child[]>} */
async function attributions({ t }, run, scene) {
  /** @type {{words: Attribution[], unprompted: number | null}} */
  const { words, unprompted } = await askOnce("attribute", { run });
  const inOrder = [...words].sort((a, b) => a.start - b.start);
  const pieces = withSpans(Object.values(scene.sides)[0].text, inOrder, ({ text, value }) => tinted(text, value));
  const strongest = words
    .filter(({ value }) => Math.abs(value) >= LEAST_LOG_ODDS)
    .sort((a, b) => Math.abs(b.value) - Math.abs(a.value))
    .slice(0, SHOWN_WORDS)
    .sort((a, b) => b.value - a.value);
  const rows = strongest.map(({ text, value }) => barRow(tokenLabel(text), value, { digits: 2, full: FULL_BAR }));
  const stops = [-10, -3, -1, 0, 1, 3, 10].map((value) => tinted(fixed(value, 0), value));
  return [
    h("p", {}, t.wordsBehind, h("b", {}, shortAnswer(t, scene.answer))),
    h("p.passage", { id: "attributed" }, pieces),
    h("div.scale", {}, t.against, stops, t.inFavour),
    rows.length ? h("div.bars", {}, rows) : h("p.warning", {}, t.noWordMatters),
    unprompted !== null && h("p", { id: "unprompted" }, t.withNoWords(fixed(unprompted))),
    h("p.note", {}, t.attributionNote),
  ];
}

/**
 * @param {string} text
 * @param {number} logOdds
 */
function tinted(text, logOdds) {
  const style = `--strength: ${(Math.abs(logOdds) / (Math.abs(logOdds) + HALF_COLOUR)).toFixed(3)}`;
  return h(logOdds < 0 ? "span.tinted.against" : "span.tinted", { style, title: fixed(logOdds) }, text);
}

/** @type {(context: Context, run: Run, scene: Scene) => Promise<HTMLElement[]>} */
async function wordEffects({ t }, run, scene) {
  const rows = (await greatest(run, "words")).map(({ text, change }) => barRow(tokenLabel(text), change));
  return [rows.length ? h("div.bars", {}, rows) : h("p.warning", {}, t.noWordMatters), changeNote(t, scene)];
}

/** @type {(context: Context, run: Run, scene: Scene) => Promise<HTMLElement[]>} */
async function headEffects({ t, state, attention: shown, update }, run, scene) {
  const rows = (await greatest(run, "heads")).map(({ attention, layer, head, change }, at) => {
    /** @type {State["offHeads"][0]} */
    const item = [attention, layer, head];
    const pressed = isAmong(state.offHeads, item);
    const place = { ...(attention !== shown.name && NEW_ATTENTION), attention, layer, head };
    const onclick = () => update((now) => ({ ...place, offHeads: switched(now.offHeads, item, !pressed) }));
    return barRow(fullHeadName(t, scene, item), change, { id: `effect-${at}`, pressed, onclick });
  });
  return [rows.length ? h("div.bars.wide", {}, rows) : h("p.warning", {}, t.noHeadMatters), changeNote(t, scene)];
}

/** @type {(run: Run, of: "words" | "heads") => Promise<Effect[]>} */
async function greatest(run, of) {
  /** @type {Effect[]} */
  const effects = await askOnce("effects", { run, of });
  return effects.slice(0, SHOWN_ROWS).filter(({ change }) => change >= LEAST_CHANGE);
}

/** @type {(t: Context["t"], scene: Scene) => HTMLElement} */
function changeNote(t, scene) {
  return h("p.note", {}, scene.spec.head === "none" ? t.vectorChangeNote : t.changeNote);
}
