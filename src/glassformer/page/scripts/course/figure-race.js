/** @import {Setting} from "./types.js" */
import { h, range } from "../core/dom.js";
import { card, slider } from "../widgets/basic.js";

const LENGTHS = [5, 10, 20, 50, 100];
const SECONDS = 5; // for the longest

/**
 * One layer of each kind reads a text. A step begins only when the steps that it needs have ended.
 * @param {Setting} setting
 */
export function raceFigure({ c }) {
  const lanes = [
    { id: "serial", title: c.serial, note: c.serialNote, stepOf: (/** @type {number} */ token) => token + 1 },
    { id: "parallel", title: c.parallel, note: c.parallelNote, stepOf: () => 1 },
  ].map((lane) => ({ ...lane, track: h("div.track", { id: lane.id }), count: h("p.result") }));
  let [tokens, timer] = [LENGTHS[2], 0];

  /** @param {number} step */
  function show(step) {
    for (const { track, count, stepOf } of lanes) {
      track.replaceChildren(...range(0, tokens).map((at) => h(stepOf(at) <= step ? "span.done" : "span")));
      const needed = stepOf(tokens - 1);
      count.textContent = step < needed ? c.stepsSoFar(step) : c.stepsNeeded(needed);
    }
    clearTimeout(timer);
    if (step && step < tokens) timer = setTimeout(show, Math.min((1000 * SECONDS) / tokens, 400), step + 1);
  }
  show(0);
  const length = slider("length", c.tokens, LENGTHS, LENGTHS.indexOf(tokens), (chosen) => {
    tokens = chosen;
    show(0);
  });
  return [
    h("div.controls", {}, h("button.primary", { id: "go", onclick: () => show(1) }, c.go), length),
    ...lanes.map(({ title, note, track, count }) => card(title, note, track, count)),
  ];
}
