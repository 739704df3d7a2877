/** @import {Code, Setting} from "./types.js" */
/** @import {Tensor} from "../core/types.js" */
import { h, svg } from "../core/dom.js";
import { fixed, row, unpack } from "../core/numbers.js";
import { card, checkbox, scrubber, vector } from "../widgets/basic.js";
import { paintSigned } from "../widgets/heat.js";
import { credit, isLive, resultOf, slowBox, textChooser } from "./figure-models.js";

const DIALS = 6;

/**
 * Two texts of the same tokens in another order, with the position code and without.
 * @param {Setting} setting
 * @param {{model: string, pairs: [string, string][]}} figure
 */
export function orderFigure(setting, { model, pairs }) {
  const { t, c } = setting;
  const [box, fill] = slowBox(setting);
  let [pair, isOn] = [pairs[0], false];
  async function draw() {
    const results = await Promise.all(pair.map((text) => resultOf(setting, { model, job: "order", text })));
    const [first, second] = results.map((result) => unpack(result[isOn ? "on" : "off"]).values);
    const difference = first.map((value, at) => value - second[at]);
    const gap = Math.hypot(...difference) / Math.hypot(...first);
    const largest = Math.max(...first.map(Math.abs));
    return [
      card(
        c.orderTitle,
        c.orderNote,
        vector(t, "first", pair[0], first, "plain", largest),
        vector(t, "second", pair[1], second, "plain", largest),
        h("div.result", {}, vector(t, "difference", c.difference, difference, "plain", largest)),
        h("p", {}, `${c.gap} `, h("b.number", { id: "gap" }, fixed(gap, 3))),
      ),
    ];
  }
  const names = pairs.map((both) => both.join(" / "));
  const chooser = textChooser(setting, "pair", names, isLive(setting, model), (name) => {
    pair = pairs[names.indexOf(name)] ?? typedPair(name);
    fill(draw);
  });
  const toggle = checkbox("code", c.useCode, isOn, (checked) => {
    isOn = checked;
    fill(draw);
  });
  return [h("div.selection", {}, chooser, toggle), box, credit(setting, model)];
}

/**
 * Two texts with a slash between them, or one text and its words backwards.
 * @param {string} typed
 * @returns {[string, string]}
 */
function typedPair(typed) {
  const [first, ...rest] = typed.split(/[/／]/).map((text) => text.trim());
  const backwards = first.match(/\[MASK\]|(?:(?!\p{Script=Han})[\p{L}\p{N}'’])+|./gsu)?.reverse() ?? [];
  return [first, rest.length ? rest.join("/") : backwards.join("")];
}

/**
 * The sinusoidal code, and each of these models' own.
 * @param {Setting} setting
 * @param {{models: string[]}} figure
 */
export function codesFigure(setting, { models }) {
  const { c, course } = setting;
  const [box, fill] = slowBox(setting);
  /** @param {number} position */
  async function draw(position) {
    /** @type {Code[]} */
    const own = await Promise.all(models.map((model) => resultOf(setting, { model, job: "code", text: "" })));
    const cards = [course.fixedCode, ...own].map(({ scheme, table }, at) =>
      card(
        c.codes[scheme],
        c.codeNotes[scheme],
        (scheme === "rotary" ? dials : map)(unpack(table), position),
        at > 0 && credit(setting, models[at - 1], "code"),
      ),
    );
    return [h("div.columns", {}, cards)];
  }
  const slider = scrubber("position", c.position, course.fixedCode.table.shape[0] - 1, 3, (at) => fill(() => draw(at)));
  fill(() => draw(3));
  return [h("div.controls", {}, slider, h("span.note", {}, c.signs)), box];
}

/**
 * @param {Tensor} table [positions, columns]
 * @param {number} position
 */
function map(table, position) {
  const frame = `top: ${(100 * position) / table.shape[0]}%; height: ${100 / table.shape[0]}%`;
  return h("div.code", {}, paintSigned(table), h("div.chosen-rows", { style: frame }));
}

/**
 * @param {Tensor} angles [positions, pairs of channels]
 * @param {number} position
 */
function dials(angles, position) {
  const stride = Math.max(Math.floor(angles.shape[1] / 2 / DIALS), 1);
  const shown = [...row(angles, position)].filter((_, at) => at % stride === 0).slice(0, DIALS);
  const faces = shown.map((angle) =>
    h(
      "span",
      {},
      svg(
        "svg",
        { viewBox: "-11 -11 22 22" },
        svg("circle", { r: 10 }),
        svg("line", { x2: 10 * Math.cos(angle), y2: -10 * Math.sin(angle) }),
      ),
      h("span.number", {}, `${Math.round((angle * 180) / Math.PI)}°`),
    ),
  );
  return h("div.dials", {}, faces);
}
