// All of a trace but its tensors, as in explain/page_data.py.

/** @import {Attention, Range, Rank, Scene, Side} from "../core/types.js" */
/** @import {View} from "./ranking.js" */
/** @import {Trace} from "./trace.js" */
import { range } from "../core/dom.js";
import { rankHeads } from "../core/ranks.js";
import { rangeOf } from "../core/words.js";
import { likeliest, readAnswer } from "./answers.js";
import { plainPatterns, surprises, weightsIn } from "./ranking.js";
import { readable } from "./spelling.js";
import { MASK } from "./tokenizer.js";
import { logitsAt } from "./trace.js";
import { ALPHANUMERIC, groupWords, sideOf } from "./words.js";

/** @type {(trace: Trace) => Scene} */
export function describe(trace) {
  const { model, writer } = trace;
  const { scene, served, attentions: views } = model.card;
  /** @type {Record<string, Side>} */
  const sides = { ...trace.sides, ...(model.stacks.length > 1 && { written: writtenSide(trace) }) };
  const first = sides[model.firstStack];
  const word = served.examples.find(({ text }) => text === first.text)?.word ?? "";
  const chosen = views.find(({ queries }) => rangeOf(sides[queries], word)) ?? views[0];
  const attentions = views.map((view) => {
    const position = usualPosition(trace, view);
    const query = (view === chosen && rangeOf(sides[view.queries], word)) || [position, position + 1];
    const attention = { ...view, patterns: plainPatterns(trace, view) };
    const [{ layer, head }] = ranking(trace, attention, /** @type {Range} */ (query), null);
    return { ...attention, start: { query: /** @type {Range} */ (query), key: null, layer, head } };
  });
  const [answer, unknown] = [readAnswer(trace), model.unknownIn(first)];
  return { ...scene, sides, attentions, attention: chosen.name, answer, writer, unknown };
}

/** @type {(trace: Trace, attention: Omit<Attention, "start">, query: Range, key: Range | null) => Rank[]} */
export function ranking(trace, attention, query, key) {
  const weights = weightsIn(trace, attention);
  const each = key ? [] : range(...query).map((position) => surprises(trace, attention, position));
  return rankHeads(attention, query, key, (layer, head) => weights[layer][head], each);
}

/**
 * The step that writes the first word, a decoder's last token, an encoder's blank or its last word.
 * @type {(trace: Trace, view: View) => number}
 */
export function usualPosition({ sides }, { name, stack }) {
  const words = groupWords(sides[stack]);
  if (name === "cross") return (words[0]?.tokens[0] ?? 1) - 1;
  if (name === "decoder") return sides[stack].ids.length - 1;
  const lastWord = words.filter(({ text }) => ALPHANUMERIC.test(text)).at(-1);
  return words.find(({ text }) => text === MASK)?.tokens[0] ?? lastWord?.tokens.at(-1) ?? 0;
}

/**
 * The decoder's steps, each named for the token that it writes. The last, for the one that it finds likeliest.
 * @param {Trace} trace
 */
function writtenSide(trace) {
  const { model, sides } = trace;
  const { labels, offsets } = sides.decoder;
  const [last] = likeliest(model, logitsAt(trace, [labels.length - 1])[0], 1);
  const shifted = { ...sides.decoder, offsets: /** @type {Range[]} */ ([...offsets.slice(1), [0, 0]]) };
  return sideOf(model.card.vocabulary, shifted, [...labels.slice(1), readable(last.token)]);
}
