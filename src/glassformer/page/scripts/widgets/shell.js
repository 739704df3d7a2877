/** @import {Listing, Run} from "../core/types.js" */
/** @import {Page} from "../core/context.js" */
/** @import {Child} from "../core/dom.js" */
/** @import {State} from "../core/state.js" */
/** @import {Strings} from "../core/strings-en.js" */
import { h } from "../core/dom.js";
import { draft, setDraft, takeDraft } from "../core/drafts.js";
import { carried } from "../core/in-page.js";
import { NEW_MODEL, NEW_TEXT } from "../core/state.js";
import { en } from "../core/strings-en.js";
import { zh } from "../core/strings-zh.js";
import { PAIR_BREAK, pairIn } from "../core/words.js";
import { languageWarning, menu, textBox } from "./basic.js";
import { showProgress } from "./progress.js";

/**
 * Gives the document the reader's language and theme. Returns the language's strings.
 * @param {State} state
 */
export function dress({ language, theme }) {
  const t = (language || navigator.language).startsWith("zh") ? zh : en;
  const root = document.documentElement;
  if (root.lang !== t.code) root.lang = t.code; // setting it again would lay all text out anew
  if (root.dataset.theme !== theme) root.dataset.theme = theme;
  showProgress(t);
  return t;
}

/**
 * To the course or the explorer, with the language, the theme, the place in the course and a server's token.
 * @param {"lessons" | "explorer"} page
 * @param {string} name
 * @param {State} state
 */
export function pageLink(page, name, { language, theme, lesson, page: place }) {
  const path = carried ? "" : `${page === "lessons" ? page : "./"}${location.search}`;
  const inCourse = lesson ? { lesson, page: String(place) } : undefined;
  const choices = { language, theme, ...inCourse, ...(carried && page === "explorer" && { explorer: "true" }) };
  const href = `${path}#${new URLSearchParams(choices)}`;
  return h("a.link", { id: "other-page", href }, name);
}

/**
 * @param {Strings} t
 * @param {Page["update"]} update
 * @param {Child[]} extras
 */
export function banner(t, update, ...extras) {
  const flip = () => {
    const { theme } = document.documentElement.dataset;
    update({
      theme: (theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches) ? "light" : "dark",
    });
  };
  const other = t.code === "en" ? "zh" : "en";
  return h(
    "div.banner",
    {},
    h("h1", {}, "Glassformer"),
    h("span.motto", {}, t.motto),
    extras,
    h("button.plain", { id: "language", lang: other, onclick: () => update({ language: other }) }, t.otherLanguage),
    h("button.plain", { id: "theme", title: t.theme, "aria-label": t.theme, onclick: flip }, "◐"),
  );
}

/**
 * The model, the text, and sentences to click.
 * @param {Strings} t
 * @param {Page["update"]} update
 * @param {{run: Run, listing: Listing}} live
 */
export function form(t, update, { run, listing }) {
  /** @type {[string, string][]} */
  const models = listing.models.map(({ name, kind }) => [
    name,
    `${name} · ${t.kinds[/** @type {keyof Strings["kinds"]} */ (kind)]}`,
  ]);
  const { examples = [], pairs = false } = listing.models.find(({ name }) => name === run.model) ?? {};
  const [first, second] = pairs ? pairIn(run.text) : [run.text, null];
  const send = (/** @type {string} */ text) => {
    setDraft("text", null);
    setDraft("second", null);
    const otherText = takeDraft("other-text");
    update({ ...NEW_TEXT, model: run.model, text: text || " ", ...(otherText && { otherText }) });
  };
  const typed = (one = draft("text") ?? first, other = draft("second") ?? second) =>
    other === null ? one : one + PAIR_BREAK + other;
  // The reader's own text, run or not, is tried on the next model.
  function ownText(/** @type {string} */ next) {
    const own = typed(takeDraft("text") ?? first, takeDraft("second") ?? second);
    if (examples.some(({ text }) => text === own)) return "";
    const staysPair = listing.models.find(({ name }) => name === next)?.pairs;
    return second === null || staysPair ? own : pairIn(own).filter(Boolean).join(" ");
  }
  /** @param {string} example */
  function tryExample(example) {
    if (typed() !== run.text && typed().trim()) send(typed()); // so that Back brings it again
    send(example);
  }
  const chips = examples.map(({ text }, at) =>
    h(
      "button.example",
      { id: `example-${at}`, "aria-pressed": text === run.text, onclick: () => tryExample(text) },
      text.replace(PAIR_BREAK, " / "),
    ),
  );
  const firstBox = textBox("text", t, first, (text) => send(typed(text)));
  const onclick = () => send(typed(undefined, second === null ? "" : null));
  return [
    h(
      "div.ask",
      {},
      menu("model", t.model, models, run.model, (model) => update({ ...NEW_MODEL, model, text: ownText(model) })),
      second === null ? firstBox : firstBox.slice(0, -1), // the last box has the button
    ),
    second !== null &&
      h(
        "div.ask.second",
        {},
        textBox("second", { ...t, typeText: t.typeSecond }, second, (text) => send(typed(undefined, text))),
      ),
    h(
      "div.examples",
      {},
      h("span.label", {}, t.tryOne),
      chips,
      pairs && h("button.link", { id: "pair", onclick }, second === null ? t.addSecond : t.dropSecond),
    ),
    languageWarning(t, listing, run),
  ];
}

/**
 * @param {Strings} t
 * @param {Page["update"]} update
 * @param {string} chosen
 * @param {boolean} hasExperts
 */
export function tabs(t, update, chosen, hasExperts) {
  const offered = Object.entries(t.views).filter(([view]) => view !== "experts" || hasExperts || view === chosen);
  const buttons = offered.map(([view, name]) =>
    h(
      "button",
      { id: `tab-${view}`, "aria-current": view === chosen ? "page" : null, onclick: () => update({ view }) },
      name,
    ),
  );
  return h("nav", { "aria-label": t.viewsLabel }, buttons);
}
