// The course's front page.

/** @import {Page} from "../core/context.js" */
/** @import {Setting} from "./types.js" */
import { h } from "../core/dom.js";
import { tracedFigure } from "./figure-traced.js";

const SHOWN_TERMS = 7;

/**
 * The welcome, and the course's first picture of attention.
 * @param {Setting} setting
 */
export function cover(setting) {
  const { c, course, language } = setting;
  const figures = course.lessons[language].flatMap(({ pages }) => pages.map(({ figure }) => figure));
  const lines = /** @type {any} */ (figures.find((figure) => figure?.show === "lines"));
  return h(
    "section.cover",
    {},
    h("div.stack", {}, h("h2", {}, c.title), h("p.prose", {}, c.welcome)),
    lines && h("figure", {}, tracedFigure(setting, { ...lines, show: "arcs" })),
  );
}

/**
 * Each lesson's question, and the terms that it teaches.
 * @param {Setting} setting
 * @param {Page["update"]} update
 */
export function contents({ course, language }, update) {
  const items = course.lessons[language].map(({ name, question, terms }, at) => {
    const button = h(
      "button",
      { id: `lesson-${name}`, onclick: () => update({ lesson: name, page: 0 }) },
      h("span.ordinal", {}, String(at + 1)),
      h("b", {}, question),
      h(
        "span.terms",
        {},
        terms.slice(0, SHOWN_TERMS).map((term) => h("span.tag", {}, term)),
      ),
    );
    return h("li", {}, button);
  });
  return h("ol.contents", {}, items);
}
