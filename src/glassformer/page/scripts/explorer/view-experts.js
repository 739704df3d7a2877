/** @import {Mixture, Tensor} from "../core/types.js" */
/** @import {Context} from "../core/context.js" */
import { NotKept, need } from "../core/context.js";
import { h, range } from "../core/dom.js";
import { fixed, heaviest, row, sum } from "../core/numbers.js";
import { isAmong } from "../core/state.js";
import { tokenLabel, wordsOf } from "../core/words.js";
import { bar, card, command, menu } from "../widgets/basic.js";
import { moveFocus, wordPicker } from "../widgets/pickers.js";
import { expertsOff, switchBox } from "./switches.js";
import { tokenIn } from "./view-flow.js";
import { beforeAndAfter } from "./view-what-if.js";

const MOST_SCORES = 12;

/**
 * @typedef {object} Routed One token, in one layer that has experts.
 * @property {Mixture} mixture
 * @property {Tensor} routing [tokens, experts]
 * @property {string[]} labels
 * @property {number} token
 * @property {(token: number) => void} choose
 */

/**
 * Which experts a token takes, and which tokens an expert takes.
 * @param {Context} context
 * @param {number | null} [part] One of those two cards, from 1.
 */
export async function expertsView(context, part = null) {
  const { t, scene, state, source, attention, live, update } = context;
  if (!scene.mixtures.length) return [card(t.views.experts, null, h("p", {}, t.noExperts))];
  const kept = scene.mixtures.filter((one) => one.kept);
  if (!kept.length) throw new NotKept("*.ffn.routing");
  const stack = (kept.find((one) => one.stack === attention.stack) ?? kept[0]).stack;
  const layers = kept.filter((one) => one.stack === stack);
  const mixture = layers.find(({ layer }) => layer === state.layer) ?? layers[0];
  const [side, [token, choose]] = [scene.sides[stack], tokenIn(context, stack)];
  const routing = await need(source, tap(mixture, "routing"));
  const routed = { mixture, routing, labels: side.labels.map(tokenLabel), token, choose };

  /** @type {[number, string][]} */
  const numbers = layers.map(({ layer }) => [layer, String(layer)]);
  /** @type {[string, string][]} */
  const stacks = [...new Set(kept.map((one) => one.stack))].map((name) => [name, t.attentions[name]]);
  const selection = h(
    "div.selection",
    {},
    part !== 2 &&
      wordPicker("routed", "query", t.token, wordsOf(side, false), [token, token + 1], ([at]) => choose(at)),
    h(
      "div.controls",
      {},
      stacks.length > 1 &&
        menu("stack", t.stack, stacks, stack, (attention) => update({ attention, query: null, key: null })),
      menu("layer", t.layer, numbers, mixture.layer, (layer) => update({ layer: Number(layer) })),
    ),
  );
  if (part) return [selection, part === 1 ? await choiceCard(context, routed) : takenCard(context, routed, false)];
  const effect = live
    ? [h("div.switches", {}, expertsOff(context)), await beforeAndAfter(context, live.run, scene)]
    : [h("p", {}, t.needsServer), command("serve", scene.model)];
  return [
    selection,
    h(
      "div.columns",
      {},
      h("div.stack", {}, await choiceCard(context, routed), await pathCard(context, routed, layers)),
      h("div.stack", {}, takenCard(context, routed, Boolean(live)), card(t.switchOff, live && t.expertOffNote, effect)),
    ),
  ];
}

/** @type {(mixture: Mixture, name: string) => string} */
function tap({ stack, layer }, name) {
  return `${stack}.${layer}.ffn.${name}`;
}

/**
 * From the router's logits to the weights, a row for each expert.
 * @param {Context} context
 * @param {Routed} routed
 */
async function choiceCard({ t, source }, { mixture, routing, labels, token }) {
  const [logits, weights] = [(await need(source, tap(mixture, "router"), token)).values, row(routing, token)];
  const { biases, scoring, experts, active, groups } = mixture;
  const top = Math.max(...logits);
  const total = sum(logits.map((logit) => Math.exp(logit - top)));
  const scores = logits.map((logit) =>
    scoring === "sigmoid" ? 1 / (1 + Math.exp(-logit)) : Math.exp(logit - top) / total,
  );
  const merit = (/** @type {number} */ expert) => scores[expert] + (biases?.[expert] ?? 0);
  const shown = heaviest(range(0, experts), Math.max(MOST_SCORES, active + 2), (at) =>
    weights[at] ? Infinity : merit(at),
  );

  const highest = Math.max(...scores);
  const rows = shown.map((expert) =>
    h(
      weights[expert] ? "tr.chosen" : "tr",
      { "data-expert": expert },
      h("th", { scope: "row" }, String(expert)),
      h("td.number.logit", {}, fixed(logits[expert])),
      h("td.number.score", {}, fixed(scores[expert], 3)),
      h("td.picture", {}, bar(scores[expert] / highest)),
      biases && h("td.number.merit", {}, fixed(merit(expert), 3)),
      h("td.number.weight", {}, weights[expert] ? fixed(weights[expert], 3) : "–"),
    ),
  );
  const titles = [t.expert, t.routerLogit, t.scorings[scoring], null, ...(biases ? [t.withBias] : []), t.weight].map(
    (title) => (title ? h("th", { scope: "col" }, title) : h("td.picture")),
  );
  const notes = [
    shown.length < experts && t.lowerExperts(experts - shown.length),
    groups > 1 && t.groupsNote(groups, mixture.active_groups),
    biases && t.biasNote,
    mixture.normalise ? t.normalisedNote : t.plainWeightNote,
    mixture.scale !== 1 && t.routingScaleNote(mixture.scale),
    mixture.shared && t.sharedNote,
  ];
  return card(
    t.whichExperts(labels[token]),
    t.routerNote(experts, active),
    h("div.scroll", { id: "router" }, h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, rows))),
    h("p.note", {}, notes.filter(Boolean).join(" ")),
  );
}

/**
 * The token's experts in every layer.
 * @param {Context} context
 * @param {Routed} routed
 * @param {Mixture[]} layers
 */
async function pathCard({ t, source, update }, { mixture, labels, token }, layers) {
  const rows = layers.map(async (one) => {
    const weights = [...(await need(source, tap(one, "routing"), token)).values];
    const cells = weights.map((weight) => h("span", { style: weight ? strength(weight, weights) : null }));
    const taken = [...weights.keys()].filter((expert) => weights[expert]);
    const attributes = {
      id: `path-${one.layer}`,
      "aria-pressed": one === mixture,
      "aria-label": t.expertName(one.layer, taken.join(", ")),
      title: t.expertName(one.layer, taken.join(", ")),
      onclick: () => update({ layer: one.layer }),
    };
    return h("button", attributes, h("span.axis", {}, String(one.layer)), cells);
  });
  const style = `--experts: ${mixture.experts}`;
  return card(t.pathOf(labels[token]), t.pathNote, h("div.path", { style }, await Promise.all(rows)));
}

/**
 * @param {Context} context
 * @param {Routed} routed
 * @param {boolean} canSwitch
 */
function takenCard(context, { mixture, routing, labels, token, choose }, canSwitch) {
  const { t, state } = context;
  const rows = range(0, mixture.experts).map((expert) => {
    const [item, name] = [[mixture.stack, mixture.layer, expert], `${t.expert} ${expert}`];
    const taken = [...labels.keys()].filter((at) => row(routing, at)[expert]);
    const chips = taken.map((at, place) => {
      const weights = row(routing, at);
      const attributes = {
        id: `taken-${expert}-${at}`,
        "data-token": at,
        "aria-pressed": at === token,
        tabindex: place ? -1 : 0,
      };
      return h(
        "button.word",
        { ...attributes, title: fixed(weights[expert], 3), style: strength(weights[expert], weights) },
        labels[at],
      );
    });
    return h(
      canSwitch && isAmong(state.offExperts, item) ? "div.expert.off" : "div.expert",
      { "data-expert": expert },
      canSwitch ? switchBox(context, "offExperts", item, `expert-${expert}`, name) : h("span", {}, name),
      h("div", { onkeydown: moveFocus }, taken.length ? chips : h("span.note", {}, t.noTokens)),
    );
  });
  const onclick = (/** @type {{target: HTMLElement}} */ { target }) =>
    target.dataset.token && choose(Number(target.dataset.token));
  return card(t.whichTokens, t.takenNote, h("div.taken.scroll", { id: "taken", onclick }, rows));
}

/**
 * The colour of a weight, beside the token's greatest.
 * @param {number} weight
 * @param {Iterable<number>} all
 */
function strength(weight, all) {
  return `--strength: ${(weight / Math.max(...all)).toFixed(3)}`;
}
