// The explorer's views, with a selection of their own.

/** @import {Context} from "../core/context.js" */
/** @import {Setting} from "./types.js" */
/** @import {Child} from "../core/dom.js" */
/** @import {Changes, State} from "../core/state.js" */
/** @import {Source} from "../core/types.js" */
import { need, select } from "../core/context.js";
import { h } from "../core/dom.js";
import { liveSource } from "../core/live.js";
import { savedSource } from "../core/saved.js";
import { changed, NO_KEY, USUAL } from "../core/state.js";
import { labelOf, rangeOf } from "../core/words.js";
import { stepping } from "../explorer/stepping.js";
import { arithmeticView } from "../explorer/view-arithmetic.js";
import { compareView } from "../explorer/view-compare.js";
import { expertsView } from "../explorer/view-experts.js";
import { rankingCard } from "../explorer/view-heads.js";
import { arcs } from "../widgets/arcs.js";
import { card, unknownWarning } from "../widgets/basic.js";
import { lines, MOST_ROWS } from "../widgets/lines.js";
import { headPicker, keyPicker, queryPicker, shownWords } from "../widgets/pickers.js";
import { credit, isLive, recordingOf, resultOf, slowBox, textChooser } from "./figure-models.js";

/**
 * @typedef {object} Traced
 * @property {keyof typeof VIEWS} show
 * @property {string} model
 * @property {string[]} texts
 * @property {string} attention
 * @property {string} word
 * @property {string} to
 * @property {number | null} layer
 * @property {number | null} head
 * @property {number | null} part
 */

const MOST_ARCS = 12;
const NEED_THE_MODEL = ["steps", "mask", "experts", "compare"]; // to write on, to switch off, or for a second text

/** @satisfies {Record<string, [string, (context: Context, part: number | null) => Promise<Child[]>]>} The job that records it, and the view. */
const VIEWS = {
  steps: ["steps", (context) => stepping(context, { withMask: false })],
  mask: ["steps", (context) => stepping(context)],
  arcs: ["weights", arcsView],
  lines: ["weights", linesView],
  heads: ["weights", headsView],
  arithmetic: ["trace", arithmeticView],
  experts: ["routing", expertsView],
  compare: ["weights", (context) => compareView(context)],
};

/**
 * @param {Setting} setting
 * @param {Traced} figure
 */
export function tracedFigure(setting, { show, model, texts, attention, word, to, layer, head, part }) {
  const { t, listing } = setting;
  const [job, view] = VIEWS[show];
  const [box, fill] = slowBox(setting);
  const served = isLive(setting, model) ? listing : null;
  /** @type {(text: string, written: number[] | null) => Promise<Source>} */
  async function open(text, written) {
    const recording = !(served && NEED_THE_MODEL.includes(show)) && recordingOf(setting, { model, job, text });
    if (served && !recording) return liveSource({ model, text, written }, served);
    return savedSource(await (recording || resultOf(setting, { model, job, text })));
  }

  /** @param {State} given */
  async function draw(given) {
    const { text, written } = given;
    const source = await open(text, written);
    const scene = await source.scene();
    const { queries, keys } = select(scene, given);
    // A recorded decoder has already written on, so its steps begin where the text ends.
    const query = rangeOf(queries, word) ?? (job === "steps" ? rangeOf(queries, text) : null);
    const state = { ...given, query: given.query ?? query, key: given.key ?? rangeOf(keys, to) ?? NO_KEY };
    const content = await view(
      {
        t,
        state,
        source,
        other: show === "compare" && !served ? await open(texts[1], null) : null,
        live: served && { run: { model, text, written }, listing: served },
        // A control, or a reply, that belongs to an earlier text must not act on this one.
        update: (changes) => now.text === text && go(changed(now, changes)),
        report: (error) => now.text === text && fill(() => Promise.reject(error)),
        ...select(scene, state),
      },
      part,
    );
    return [unknownWarning(t, scene.unknown), ...content];
  }
  let now = USUAL;
  /** @param {State} state */
  function go(state) {
    now = state;
    fill(() => draw(state));
  }
  /** @param {string} text */
  const begin = (text) =>
    go({ ...USUAL, special: false, text, otherText: now.otherText || (texts[1] ?? ""), attention, layer, head });
  const hasChooser = show !== "arcs" && (show !== "compare" || Boolean(served));
  const examples = show === "compare" ? texts.slice(0, 1) : texts;
  if (!hasChooser) begin(texts[0]);
  return [hasChooser && textChooser(setting, "text", examples, Boolean(served), begin), box, credit(setting, model)];
}

/** @param {Context} context */
async function linesCard(context) {
  const { t, source, attention, layer, head, queries, query, tap, update } = context;
  const word = labelOf(queries, query);
  const picture = lines(context, "lines", await need(source, tap("weights"), head), (query) => update({ query }), null);
  return card(
    attention.kind === "cross" ? t.whereWritingLooks(word) : t.whereLooks(word),
    t.headName(layer, head),
    picture,
  );
}

/** @param {Context} context */
async function linesView(context) {
  const isLong = shownWords(context, "queries", context.query).length > MOST_ROWS;
  return [h("div.selection", {}, isLong && queryPicker(context), headPicker(context)), await linesCard(context)];
}

/** @param {Context} context */
async function arcsView(context) {
  const { t, source, attention, head, queries, query, tap } = context;
  if (attention.kind === "cross" || shownWords(context, "queries", query).length > MOST_ARCS)
    return [await linesCard(context)];
  return [
    card(t.whereLooks(labelOf(queries, query)), t.arcsNote, arcs(context, await need(source, tap("weights"), head))),
  ];
}

/** @param {Context} context */
async function headsView(context) {
  const { t, source, attention, query, key, update } = context;
  const ranks = await source.ranking(attention, query, key);
  // Until the learner picks a head, the lines are those of the best.
  const best = ranks.find(({ head }) => head === (context.state.head ?? head)) ?? ranks[0];
  const { layer, head } = context.state.layer === null ? best : context;
  const chosen = { ...context, ...select(context.scene, { ...context.state, layer, head }) };
  const picking = {
    ...context,
    update: (/** @type {Changes} */ words) => update({ ...words, layer: null, head: null }),
  };
  return [
    h("div.selection", {}, queryPicker(picking), keyPicker(picking, key)),
    h("div.columns", {}, rankingCard(chosen, ranks, t.pickHead), await linesCard(chosen)),
  ];
}
