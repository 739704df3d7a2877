/** @import {Quiz} from "./types.js" */
/** @import {CourseStrings} from "./strings-en.js" */
import { h, markup } from "../core/dom.js";

/**
 * A chosen option says why it is right or wrong. Once a right one is found, all do.
 * @param {CourseStrings} c
 * @param {Quiz} quiz
 * @param {number} number
 */
export function quiz(c, { question, options }, number) {
  const reasons = options.map(({ explanation, right }) =>
    h(
      right ? "div.why.right" : "div.why",
      { hidden: true },
      h("b", {}, right ? c.right : c.wrong),
      markup(h("div"), explanation),
    ),
  );
  const items = options.map(({ html, right }, at) => {
    /** @param {{currentTarget: HTMLElement}} event */
    function onclick({ currentTarget }) {
      currentTarget.ariaPressed = "true";
      for (const reason of right ? reasons : [reasons[at]]) reason.hidden = false;
    }
    const button = markup(h("button.plain", { id: `option-${number}-${at}`, "aria-pressed": false, onclick }), html);
    return h("li", {}, button, reasons[at]);
  });
  return h("section.card.quiz", {}, h("h3", {}, question), h("ol", { "aria-live": "polite" }, items));
}
