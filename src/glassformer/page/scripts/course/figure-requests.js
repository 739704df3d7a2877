/** @import {Setting} from "./types.js" */

import { h, range, redraw } from "../core/dom.js";
import { card, languageWarning, menu, unknownWarning } from "../widgets/basic.js";
import { credit, isLive, resultOf, slowBox, textChooser } from "./figure-models.js";

const TRIES = 8; // as in lessons/jobs.py

/** @typedef {{words: string, lines: number, length: number}} Form */

/**
 * One request, put to a model at each stage of its training. With forms, a rule marks several tries.
 * @param {Setting} setting
 * @param {{texts: string[], stages: {title: string, model: string}[], forms: Form[]}} figure
 */
export function requestsFigure(setting, { texts, stages, forms }) {
  const { c, t, listing } = setting;
  const parts = stages.map((stage) => ({
    ...stage,
    live: isLive(setting, stage.model, "sample"),
    slow: slowBox(setting),
  }));
  const [canType, count, asked] = [
    parts.some(({ live }) => live),
    forms.length ? TRIES : 1,
    h("span", { id: "request", lang: "zh" }),
  ];
  const warning = h("div");
  let [form, text, round] = [forms.at(0), texts[0], 0];

  function show() {
    const [wanted, held] = [form, text.trim()];
    const request = wanted && held ? wanted.words.replaceAll("{}", () => held) : text;
    asked.textContent = request;
    warning.replaceChildren();
    for (const [at, { model, live, slow }] of parts.entries())
      slow[1](async () => {
        if (!live && !texts.includes(text)) return [h("p.note", {}, c.onlyExamples)];
        const first = live ? round * count : 0;
        const seeds = range(first, first + count);
        const { replies, unknown } = await resultOf(setting, { model, job: "sample", text: request, seeds });
        if (asked.textContent === request)
          redraw(warning, [languageWarning(t, listing, { model, text: request }) || unknownWarning(t, unknown)]);
        return [wanted ? marked(setting, `try-${at}`, replies, wanted, held) : poem(setting, replies[0])];
      });
  }
  /** @param {string} at */
  function chooseForm(at) {
    [form, round] = [forms[Number(at)], 0];
    show();
  }
  function again() {
    round++;
    show();
  }
  const chooser = textChooser(setting, "text", texts, canType, (chosen) => {
    [text, round] = [chosen, 0];
    show();
  });
  const names = forms.map(({ lines, length }, at) => /** @type {[number, string]} */ ([at, c.formName(lines, length)]));
  return [
    chooser,
    h(
      "div.controls",
      {},
      forms.length > 1 && menu("form", c.form, names, 0, chooseForm),
      form && h("p", {}, h("span.label", {}, `${c.request} `), asked),
      canType && h("button.plain", { id: "again", onclick: again }, c.writeAgain),
    ),
    warning,
    h(
      "div.panels",
      {},
      parts.map(({ title, model, slow }) => card(title, null, slow[0], credit(setting, model, "sample"))),
    ),
  ];
}

/**
 * A mark for each try, and the one that is chosen, with the rule's two checks.
 * @type {(setting: Setting, id: string, replies: string[], form: Form, held: string) => HTMLElement}
 */
function marked(setting, id, replies, { lines, length }, held) {
  const [{ c }, box] = [setting, h("div.chooser")];
  const shape = new RegExp(`^(?:[\\u4e00-\\u9fff]{${length}}[，。？！；]){${lines}}$`);
  const checks = replies.map((reply) => [shape.test(reply), reply.includes(held)]);
  const passes = checks.map((own) => own.every(Boolean));
  const sign = (/** @type {boolean} */ isMet) => (isMet ? "✓" : "✗");
  /** @param {number} chosen */
  function show(chosen) {
    const buttons = passes.map((isMet, at) => {
      const attributes = { id: `${id}-${at}`, "aria-label": c.tryName(at + 1, isMet), "aria-pressed": at === chosen };
      return h(isMet ? "button.met" : "button", { ...attributes, onclick: () => show(at) }, sign(isMet));
    });
    const names = [c.formName(lines, length), c.holds(held)];
    redraw(box, [
      h("b.tally", {}, c.triesMet(passes.filter(Boolean).length, passes.length)),
      h("div.tries", {}, buttons),
      poem(setting, replies[chosen], held),
      h(
        "p.note.poem",
        {},
        names.flatMap((name, at) => [h("span", {}, `${sign(checks[chosen][at])} ${name}`), "　"]),
      ),
    ]);
  }
  show(0);
  return box;
}

/** @type {(setting: Setting, reply: string, held?: string) => HTMLElement} */
function poem({ c }, reply, held = "") {
  if (!reply) return h("p.note", {}, c.wroteNothing);
  const lines = (reply.match(/[^，。？！；]*[，。？！；]|[^，。？！；]+/g) ?? []).map((line) => {
    const pieces = held ? line.split(held) : [line];
    return h(
      "span",
      {},
      pieces.flatMap((piece, at) => [at > 0 && h("mark", {}, held), piece]),
    );
  });
  return h("p.passage.poem", { lang: "zh" }, lines);
}
