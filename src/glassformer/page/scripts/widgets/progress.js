/** @import {Strings} from "../core/strings-en.js" */
import { h } from "../core/dom.js";
import { stopWork, watchWork } from "../core/in-page.js";

const QUICK = 250; // milliseconds. Work that takes less does not show

const [words, bar] = [h("span", { id: "work-name" }), h("progress", { "aria-labelledby": "work-name" })];
const stop = h("button.plain", { id: "stop-work", onclick: stopWork });
const box = h("div.work", { role: "status", hidden: true }, words, bar, stop);
document.body.prepend(box);
let timer = 0;

/**
 * From now on, shows how far the page's own models have come with long work, and offers to stop it.
 * @param {Strings} t
 */
export function showProgress(t) {
  stop.textContent = t.stop;
  watchWork((work) => {
    stop.toggleAttribute("disabled", !work);
    if (!work) {
      clearTimeout(timer);
      [timer, box.hidden] = [0, true];
      return;
    }
    timer ||= setTimeout(() => (box.hidden = false), QUICK);
    words.textContent = work.isLoading ? t.loadingModel : t.working;
    if (work.share === null) bar.removeAttribute("value");
    else bar.setAttribute("value", String(work.share));
  });
}
