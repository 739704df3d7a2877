/** @import {Listing, Saved, Scene} from "../core/types.js" */
/** @import {Context, Page} from "../core/context.js" */
/** @import {Child} from "../core/dom.js" */
/** @import {State} from "../core/state.js" */

import { select } from "../core/context.js";
import { h, redraw } from "../core/dom.js";
import { errorWords } from "../core/errors.js";
import { askOnce, liveSource, Refusal } from "../core/live.js";
import { savedSource } from "../core/saved.js";
import { readState, USUAL, writeState } from "../core/state.js";
import { shortAnswer } from "../widgets/answers.js";
import { unknownWarning } from "../widgets/basic.js";
import { banner, dress, form, pageLink, setText, tabs } from "../widgets/shell.js";
import { answerView } from "./view-answer.js";
import { arithmeticView } from "./view-arithmetic.js";
import { attentionView } from "./view-attention.js";
import { compareView } from "./view-compare.js";
import { flowView } from "./view-flow.js";
import { headsView } from "./view-heads.js";
import { whatIfView } from "./view-what-if.js";

/** @type {Map<string, (context: Context) => Promise<Child[]>>} */
const VIEWS = new Map(
  Object.entries({
    answer: answerView,
    attention: attentionView,
    heads: headsView,
    arithmetic: arithmeticView,
    flow: flowView,
    whatIf: whatIfView,
    compare: compareView,
  }),
);

const QUICK = 250; // milliseconds. A redraw that takes less does not say that it is working

/** @type {Saved[]} */
const traces = JSON.parse(document.getElementById("content")?.textContent ?? "null") ?? [];
const [saved, other] = traces.map(savedSource);

const header = h("header");
const [bar, message, main] = [h("div.view-bar"), h("div.message", { role: "alert" }), h("main", { tabindex: -1 })];
const status = h("div.status", { role: "status" });
document.getElementById("page")?.append(header, bar, message, main, status);

let state = readState();
/** @type {State | null} */
let lastShown = null;
let drawnHeader = "";
let latest = 0; // a slow drawing must not replace a later one
/** @type {Page["live"]} */
let live = null;

/** @param {Partial<State>} changes */
function update(changes) {
  const earlier = state;
  state = { ...state, ...changes };
  writeState(state, state.view !== earlier.view || state.model !== earlier.model || state.text !== earlier.text);
  render();
}

async function render() {
  const [t, turn, asked] = [dress(state), ++latest, state];
  const view = VIEWS.has(asked.view) ? asked.view : "attention";
  main.ariaBusy = "true";
  setTimeout(() => turn === latest && main.ariaBusy === "true" && status.replaceChildren(t.working), QUICK);
  message.replaceChildren();
  const report = (/** @type {unknown} */ error) => turn === latest && showError(error);
  /** @type {Scene | null} */
  let scene = null;
  /** @type {Child[]} */
  let content = [];
  try {
    if (!saved) live = chooseRun(await askOnce("models", {}));
    if (live) drawHeader(null);
    const source = live ? liveSource(live.run) : saved;
    const page = { state: asked, update, report, t, source, other: other ?? null, live };
    scene = await source.scene();
    content = (await VIEWS.get(view)?.({ ...page, ...select(scene, asked) })) ?? [];
  } catch (error) {
    report(error);
  }
  if (turn !== latest) return;
  if (content.length && !message.hasChildNodes()) lastShown = asked;
  drawHeader(scene);
  const answer = scene && shortAnswer(t, scene.answer);
  redraw(bar, [
    tabs(t, update, view),
    answer && h("p.short-answer", {}, h("span.label", {}, t.views.answer), h("b", {}, answer)),
  ]);
  const warning = unknownWarning(t, scene?.unknown ?? []);
  for (const canvas of main.querySelectorAll("canvas")) canvas.width = 0; // frees the old pictures at once
  redraw(main, [warning, ...content, content.length > 0 && h("footer.note", {}, t.help)]);
  main.ariaBusy = "false";
  status.textContent = "";
}

/** @param {Listing} listing */
function chooseRun(listing) {
  const model = listing.models.find(({ name }) => name === state.model) ?? listing.models[0];
  return {
    listing,
    run: { model: state.model || model.name, text: state.text || model.examples[0].text, written: state.written },
  };
}

/**
 * Only when it changes, so that what the reader is typing stays.
 * @param {Scene | null} scene
 */
function drawHeader(scene) {
  const t = dress(state);
  const wanted = JSON.stringify([t.code, state.theme, live?.run.model, live?.run.text, !live && Boolean(scene)]);
  if (wanted === drawnHeader) return;
  drawnHeader = wanted;
  const title =
    scene && h("p.saved-text.scroll", {}, h("span.label", {}, scene.model), Object.values(scene.sides)[0].text);
  const box = header.querySelector("textarea");
  const unsent = box && box.defaultValue === live?.run.text ? box.value : null;
  redraw(header, [
    banner(t, update, live && pageLink("lessons", t.lessons, state)),
    ...(live ? form(t, update, live) : [title]),
  ]);
  if (unsent !== null) setText(unsent);
}

/** @param {unknown} error */
function showError(error) {
  const t = dress(state);
  const words = errorWords(t, error, live?.listing ?? null, live?.run.model);
  const mayPass = error instanceof Refusal && ["queue", "unreachable"].includes(String(error.code));
  const remedy = mayPass
    ? h("button.plain", { id: "retry", onclick: render }, t.retry)
    : h("button.plain", { id: "undo", onclick: () => update(lastShown ?? USUAL) }, lastShown ? t.undo : t.startAgain);
  redraw(message, [h("p", {}, words), remedy]);
}

addEventListener("hashchange", () => {
  state = readState();
  render();
});
render();
