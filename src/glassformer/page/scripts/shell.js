/** @import {Listing, Run} from "./types.js" */
/** @import {Page} from "./context.js" */
/** @import {Strings} from "./strings-en.js" */
import { h } from "./dom.js";
import { NEW_MODEL, NEW_TEXT } from "./state.js";
import { menu, textBox } from "./widgets.js";

/**
 * @param {Strings} t
 * @param {Page["update"]} update
 */
export function banner(t, update) {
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
  const examples = listing.models.find(({ name }) => name === run.model)?.examples ?? [];
  const send = (/** @type {string} */ text) => {
    setText(text);
    update({ ...NEW_TEXT, model: run.model, text: text || " ", otherText: "" });
  };
  // The reader's own text is tried on the next model too.
  const ownText = examples.some(({ text }) => text === run.text) ? "" : run.text;
  const chips = examples.map(({ text }, at) =>
    h("button.example", { id: `example-${at}`, "aria-pressed": text === run.text, onclick: () => send(text) }, text),
  );
  return [
    h(
      "div.ask",
      {},
      menu("model", t.model, models, run.model, (model) => update({ ...NEW_MODEL, model, text: ownText })),
      textBox("text", t, run.text, send),
    ),
    h("div.examples", {}, h("span.label", {}, t.tryOne), chips),
  ];
}

/**
 * @param {Strings} t
 * @param {Page["update"]} update
 * @param {string} chosen
 */
export function tabs(t, update, chosen) {
  const buttons = Object.entries(t.views).map(([view, name]) =>
    h(
      "button",
      { id: `tab-${view}`, "aria-current": view === chosen ? "page" : null, onclick: () => update({ view }) },
      name,
    ),
  );
  return h("nav", { "aria-label": t.viewsLabel }, buttons);
}

/** @param {string} text */
export function setText(text) {
  /** @type {HTMLTextAreaElement} */ (document.getElementById("text")).value = text;
}
