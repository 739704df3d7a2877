/** @import {Measure, Setting, Spread} from "./types.js" */

import { h } from "../core/dom.js";
import { bar, card } from "../widgets/basic.js";
import { curves } from "./chart.js";

/**
 * What an experiment measured.
 * @param {Setting} setting
 * @param {{experiment: string, command: string, titles: string[], names: Record<string, string>}} figure
 */
export function chartFigure({ c, course }, { experiment, command, titles, names }) {
  const { measures, samples, machine } = course.experiments[experiment];
  const cards = measures.map((measure, at) => {
    /** @type {[string, Spread[]][]} */
    const sides = Object.entries(measure.sides).map(([side, values]) => [names[side] ?? side, values]);
    const content = measure.points.length
      ? [curves(measure.points, sides, { ticks: measure.points, against: c.tokens }), table(c.numbers, measure, sides)]
      : [bars(measure, sides)];
    const chance = measure.chance === null ? null : c.guessing(written(measure, measure.chance));
    return titles[at] && card(titles[at], chance, content);
  });
  const wrote = Object.entries(samples).map(([side, text]) =>
    h("p", {}, h("span.label", {}, `${names[side] ?? side} `), h("samp", {}, text)),
  );
  return [
    h("div.panels", {}, cards),
    wrote.length > 0 && card(c.samples, null, wrote),
    h("p.note.credit", {}, `${c.measured(machine.device, machine.threads)} `, h("code", {}, command)),
  ];
}

/**
 * @param {Measure} measure
 * @param {number} value
 */
function written({ style }, value) {
  const digits = Number(style.match(/\.(\d)f/)?.[1]);
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

/**
 * @param {Measure} measure
 * @param {[string, Spread[]][]} sides
 */
function bars(measure, sides) {
  const full = Math.max(...sides.map(([, [{ mean }]]) => mean));
  const rows = sides.map(([name, [{ mean, low, high }]]) => {
    const [least, most] = [written(measure, low), written(measure, high)];
    const spread = least !== most && h("span.note", {}, ` (${least}–${most})`);
    return h(
      "div.bar-row",
      {},
      h("span.name", {}, name),
      bar(mean / full),
      h("span", {}, h("span.number", {}, written(measure, mean)), spread),
    );
  });
  return h("div.bars", {}, rows);
}

/**
 * @param {string} title
 * @param {Measure} measure
 * @param {[string, Spread[]][]} sides
 */
function table(title, measure, sides) {
  const heads = measure.points.map((point) => h("th", { scope: "col" }, String(point)));
  const rows = sides.map(([name, values]) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, name),
      values.map(({ mean }) => h("td.number", {}, written(measure, mean))),
    ),
  );
  const whole = h("table", {}, h("thead", {}, h("tr", {}, h("td"), heads)), h("tbody", {}, rows));
  return h("details", {}, h("summary.note", {}, title), h("div.scroll", {}, whole));
}
