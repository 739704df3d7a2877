/** @import {Candidate, Stack, Step} from "../core/types.js" */
/** @import {Context} from "../core/context.js" */
/** @import {Child} from "../core/dom.js" */
import { lastStack, need } from "../core/context.js";
import { h, range } from "../core/dom.js";
import { fixed } from "../core/numbers.js";
import { onSameHead } from "../core/state.js";
import { contains, tokenLabel, wordAt, wordsOf } from "../core/words.js";
import { candidateBars, card, vector } from "../widgets/basic.js";
import { wordPicker } from "../widgets/pickers.js";

/**
 * One token's way through each stack.
 * @param {Context} context
 */
export async function flowView(context) {
  const stacks = /** @type {Stack[]} */ (["encoder", "decoder"]).filter(
    (stack) => context.scene.spec[`${stack}_layers`],
  );
  const columns = await Promise.all(stacks.map((stack) => stackColumn(context, stack)));
  return [h(columns.length > 1 ? "div.columns" : "div.single", {}, columns)];
}

/**
 * The stack that asks follows the selected query, and the other follows the key or the step.
 * @param {Context} context
 * @param {Stack} stack
 * @returns {[number, (token: number) => void]}
 */
export function tokenIn({ scene, state, attention, queries, key, queryToken, update }, stack) {
  const side = scene.sides[stack];
  if (stack === attention.stack) {
    return [queryToken, (queryToken) => update({ query: wordAt(queries, state.words, queryToken).range, queryToken })];
  }
  if (stack === "encoder" && attention.kind === "cross") {
    const token = contains(key, state.keyToken) ? Number(state.keyToken) : (key?.[0] ?? 0);
    return [token, (keyToken) => update({ key: wordAt(side, state.words, keyToken).range, keyToken })];
  }
  return [Math.min(state.step ?? 0, side.labels.length - 1), (step) => update({ step })];
}

/**
 * @param {Context} context
 * @param {Stack} stack
 */
async function stackColumn(context, stack) {
  const { t, scene, source } = context;
  const { spec } = scene;
  const side = scene.sides[stack];
  const [token, choose] = tokenIn(context, stack);
  const answers = stack === lastStack(scene) && spec.head !== "none";
  const readAt = spec.head === "sentence-label" ? scene.answer.positions[0] : token;
  const step = answers ? await source.step(readAt) : null;
  const tap = async (/** @type {string} */ name, /** @type {string} */ label) =>
    vector(t, `${stack}.${name}`, label, (await need(source, `${stack}.${name}`, token)).values);

  const positionTap = { learned: "positions", sinusoidal: "positions", rotary: "angles", relative: "", none: "" }[
    spec.positions
  ];
  const [tokens, segments, positions, input, output, blocks] = await Promise.all([
    tap("tokens", t.tokenVector),
    side.segments && tap("segments", `+ ${t.segmentVectors[side.segments[token]]}`),
    positionTap && tap(positionTap, positionTap === "angles" ? t.angles : `+ ${t.positionVector}`),
    tap("input", t.firstInput),
    tap("output", t.lastVector),
    Promise.all(range(0, spec[`${stack}_layers`]).map((layer) => block(context, stack, layer, token, step))),
  ]);
  const extras = [
    t.positionNotes[spec.positions],
    spec.distance_bias && t.distanceBiasNote,
    spec.segments > 0 && !side.segments && t.segmentNote,
    spec.embedding_norm && t.inputNormNote,
  ];
  const label = tokenLabel(side.labels[token]);
  const written = stack === "decoder" && scene.sides.written?.labels[token];
  const writes = written ? ` ${t.stepWrites(label, tokenLabel(written))}` : "";
  return card(
    t.wayOf(t.stacks[stack], label),
    t.flowNote(spec.width) + writes,
    wordPicker(`flow-${stack}`, "query", t.token, wordsOf(side, false), [token, token + 1], ([at]) => choose(at)),
    h(
      "ol.flow",
      {},
      stage(
        t.embeddingTitle(side.ids[token], token),
        tokens,
        segments,
        positions,
        input,
        h("p.note", {}, extras.filter(Boolean).join(" ")),
      ),
      step && step.by_layer.length > 0 && h("li.lens-note.note", {}, t.lensNote(tokenLabel(side.labels[readAt]))),
      blocks,
      stage(
        spec.norm_place === "pre" ? t.lastNorm : t.stackOutput,
        output,
        !answers && spec.decoder_layers > 0 && stack === "encoder" && h("p.note", {}, t.memoryNote),
      ),
      step && stage(t.headTitle(spec.outputs), candidateBars(step.choices.slice(0, 5))),
    ),
  );
}

/**
 * @param {string} title
 * @param {Child[]} children
 */
function stage(title, ...children) {
  return h("li.stage", {}, h("h3", {}, title), children);
}

/**
 * A block's output and what the model would answer there. The selected layer is open.
 * @param {Context} context
 * @param {Stack} stack
 * @param {number} layer
 * @param {number} token
 * @param {Step | null} step
 */
async function block({ t, scene, source, update, ...chosen }, stack, layer, token, step) {
  const isOpen = layer === chosen.layer;
  const hasCross = stack === "decoder" && scene.spec.encoder_layers > 0;
  const hasExperts = scene.mixtures.some((one) => one.stack === stack && one.layer === layer);
  const plus = scene.spec.residual_scale === 1 ? "+" : `+ ${scene.spec.residual_scale} ×`;
  const inside = [
    ["self.output", `${plus} ${t.selfAdds}`],
    ...(hasCross ? [["cross.output", `${plus} ${t.crossAdds}`]] : []),
    hasExperts ? ["ffn.routing", t.expertWeights] : ["ffn.hidden", t.ffnHidden],
    ["ffn.output", `${plus} ${hasExperts ? t.expertsAdd : t.ffnAdds}`],
  ];
  const vectors = await Promise.all(
    [...(isOpen ? inside : []), ["output", isOpen ? `= ${t.blockOutput}` : t.blockOutput]].map(
      async ([name, label]) => {
        const tensor = await source.tensor(`${stack}.${layer}.${name}`, token);
        return tensor && vector(t, `${stack}.${layer}.${name}`, label, tensor.values);
      },
    ),
  );
  const opener = {
    id: `block-${stack}-${layer}`,
    "aria-expanded": isOpen,
    onclick: () => update(onSameHead(chosen, { layer })),
  };
  return h(
    isOpen ? "li.stage.block.open" : "li.stage.block",
    {},
    h("div.block-title", {}, h("button.link", opener, t.layerName(layer)), guesses(step?.by_layer[layer] ?? [])),
    vectors,
    isOpen && h("p.note", {}, t.normNotes[scene.spec.norm_place]),
  );
}

/** @param {Candidate[]} candidates */
function guesses(candidates) {
  const shown = candidates.map(({ token, probability }) =>
    h(
      "span.guess",
      { style: `--share: ${100 * probability}%` },
      h("span.name", {}, tokenLabel(token)),
      h("span.number", {}, fixed(probability)),
    ),
  );
  return h("span.guesses", {}, shown);
}
