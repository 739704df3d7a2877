/** @import {Listing, Run, Saved, Scene} from "../core/types.js" */
/** @import {Context, Page} from "../core/context.js" */
/** @import {Child} from "../core/dom.js" */
/** @import {Changes, State} from "../core/state.js" */

import { select } from "../core/context.js";
import { h, redraw } from "../core/dom.js";
import { draft, setDraft } from "../core/drafts.js";
import { errorWords, mayPass } from "../core/errors.js";
import { carried } from "../core/in-page.js";
import { abandon, askOnce, liveSource } from "../core/live.js";
import { given } from "../core/parts.js";
import { Refusal } from "../core/refusal.js";
import { savedSource } from "../core/saved.js";
import { changed, NEW_TEXT, readState, USUAL, writeState } from "../core/state.js";
import { answerName, shortAnswer } from "../widgets/answers.js";
import { unknownWarning } from "../widgets/basic.js";
import { banner, dress, form, pageLink, tabs } from "../widgets/shell.js";
import { answerView } from "./view-answer.js";
import { arithmeticView } from "./view-arithmetic.js";
import { attentionView } from "./view-attention.js";
import { compareView } from "./view-compare.js";
import { expertsView } from "./view-experts.js";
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
    experts: expertsView,
    flow: flowView,
    whatIf: whatIfView,
    compare: compareView,
  }),
);

/** A change of these is a step for the browser's Back. */
const PLACE = /** @type {const} */ (["view", "model", "text", "otherModel", "otherText"]);
const QUICK = 250; // milliseconds. A redraw that takes less does not say that it is working

/** @type {Saved[]} */
const traces = given("explorer-content") ?? [];
const [saved, other] = traces.map(savedSource);

const header = h("header");
const [bar, message, main] = [h("div.view-bar"), h("div.message", { role: "alert" }), h("main", { tabindex: -1 })];
const status = h("div.status", { role: "status" });

let state = readState();
/** @type {State | null} */
let lastShown = null;
let latest = 0; // a slow drawing must not replace a later one
/** @type {Page["live"]} */
let live = null;

/** @param {Changes} changes */
function update(changes) {
  const earlier = state;
  state = changed(state, changes);
  writeState(
    state,
    PLACE.some((field) => state[field] !== earlier[field]),
  );
  render();
}

async function render() {
  const [t, turn, asked] = [dress(state), ++latest, state];
  const view = VIEWS.has(asked.view) ? asked.view : "attention";
  main.ariaBusy = "true";
  setTimeout(() => turn === latest && main.ariaBusy === "true" && !carried && status.replaceChildren(t.working), QUICK);
  message.replaceChildren();
  /** @type {Scene | null} */
  let scene = null;
  /** @type {Child[]} */
  let content = [];
  try {
    if (!saved) chooseRun(live?.listing ?? (await askOnce("models", {})));
    const own = live;
    if (own) drawHeader(form(t, update, own));
    const source = own ? liveSource(own.run, own.listing) : saved;
    scene = await source.scene();
    /** @type {Page} */
    const page = {
      ...{ t, state: asked, source, other: other ?? null, live: own },
      // A control, or a reply, that belongs to an earlier text must not act on this one.
      update: (changes) => isCurrent(own?.run) && update(changes),
      report: (error) => isCurrent(own?.run) && showError(error),
    };
    content = (await VIEWS.get(view)?.({ ...page, ...select(scene, asked) })) ?? [];
  } catch (error) {
    if (turn === latest) showError(error);
  }
  if (turn !== latest) return;
  if (content.length) lastShown = asked;
  const text = scene && Object.values(scene.sides)[0].text;
  if (!live) drawHeader([scene && h("p.saved-text.scroll", {}, h("span.label", {}, scene.model), text)]);
  else if (main.isConnected)
    document.title = `${[...live.run.text].slice(0, 40).join("")} · ${live.run.model} · Glassformer`;
  const answer = scene && shortAnswer(t, scene.answer);
  redraw(bar, [
    tabs(t, update, view, Boolean(scene?.mixtures.length)),
    scene && answer && h("p.short-answer.scroll", {}, h("span.label", {}, answerName(t, scene)), h("b", {}, answer)),
  ]);
  for (const canvas of main.querySelectorAll("canvas")) canvas.width = 0; // frees the old pictures at once
  main.classList.remove("stale");
  redraw(main, [scene && notices(t, scene), ...content, content.length > 0 && h("footer.note", {}, t.help)]);
  main.ariaBusy = "false";
  status.textContent = "";
}

/** @param {Listing} listing */
function chooseRun(listing) {
  const model = listing.models.find(({ name }) => name === state.model) ?? listing.models[0];
  const run = { model: state.model || model.name, text: state.text || model.examples[0].text, written: state.written };
  if (!isCurrent(run)) {
    abandon();
    main.classList.add("stale");
  }
  live = { listing, run };
}

/** @param {Run} [run] */
function isCurrent(run) {
  return run?.model === live?.run.model && run?.text === live?.run.text;
}

/** @param {Child[]} below */
function drawHeader(below) {
  const t = dress(state);
  redraw(header, [banner(t, update, live && !carried?.start && pageLink("lessons", t.lessons, state)), ...below]);
}

/**
 * What the reader must know about this trace, in every view.
 * @param {Page["t"]} t
 * @param {Scene} scene
 */
function notices(t, { unknown, edited, writer }) {
  const restore = h("button.plain", { id: "own-answer", onclick: () => update(NEW_TEXT) }, t.ownAnswer);
  return h(
    "div.stack.notices",
    {},
    unknownWarning(t, unknown),
    edited.length > 0 && h("p.warning", {}, t.edited(edited.join(", "))),
    writer !== "model" && h("p.warning", {}, t.writerNotes[writer], writer === "steered" && restore),
  );
}

/** @param {unknown} error */
function showError(error) {
  const t = dress(state);
  function undo() {
    if (live && state.text.trim() && state.text !== lastShown?.text) setDraft("text", draft("text") ?? state.text);
    update(lastShown ?? { ...USUAL, explorer: state.explorer });
  }
  const wasStopped = error instanceof Refusal && error.code === "stopped";
  redraw(message, [
    h("p", {}, errorWords(t, error)),
    (mayPass(error) || wasStopped) && h("button.plain", { id: "retry", onclick: render }, t.retry),
    !mayPass(error) && h("button.plain", { id: "undo", onclick: undo }, lastShown ? t.undo : t.startAgain),
  ]);
}

/** With the choices that the address holds or, where it has none, those that the page was saved with. */
export function openExplorer() {
  if (!main.isConnected) document.getElementById("page")?.replaceChildren(header, bar, message, main, status);
  document.documentElement.classList.remove("presenting");
  state = { ...readState(), ...(!location.hash && carried?.start) };
  render();
}
