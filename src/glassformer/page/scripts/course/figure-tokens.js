/** @import {Setting} from "./types.js" */
/** @import {Child} from "../core/dom.js" */
/** @import {Candidate, Packed, Side} from "../core/types.js" */
import { h } from "../core/dom.js";
import { fixed, row, unpack } from "../core/numbers.js";
import { tokenLabel, wordsOf } from "../core/words.js";
import { bar, candidateBars, card, unknownWarning, vector } from "../widgets/basic.js";
import { wordPicker } from "../widgets/pickers.js";
import { credit, isLive, resultOf, slowBox, textChooser } from "./figure-models.js";

/** @typedef {{show: string, model: string, texts: string[]}} OfTexts */

/**
 * A text's tokens, each one's vector, and the tokens with the most similar vectors.
 * @param {Setting} setting
 * @param {OfTexts} figure
 */
export function tokensFigure(setting, figure) {
  const { t, c } = setting;
  /** @type {(result: {side: Side, vectors: Packed, nearest: Candidate[][]}, redo: (token: number) => void, chosen?: number) => Child[]} */
  const draw = ({ side, vectors, nearest }, redo, chosen) => {
    const words = wordsOf(side, false).filter(({ special }) => !special);
    const token = chosen ?? words[0]?.range[0] ?? 0;
    const name = tokenLabel(side.labels[token]);
    return [
      wordPicker("token", "query", t.token, words, [token, token + 1], ([at]) => redo(at)),
      card(
        c.tokenTitle(name, side.ids[token]),
        c.vectorNote(vectors.shape[1]),
        vector(t, "token", name, row(unpack(vectors), token)),
      ),
      card(c.nearestTitle(name), c.nearestNote, candidateBars(nearest[token])),
    ];
  };
  return ofTexts(setting, figure, draw);
}

/**
 * Heavy links, beside what cutting each does to the answer.
 * @param {Setting} setting
 * @param {OfTexts} figure
 */
export function removalFigure(setting, figure) {
  const { t, c } = setting;
  /** @type {(result: {word: string, keys: string[], links: Record<string, number>[]}) => Child[]} */
  const draw = ({ word, keys, links }) => {
    const rows = links.map(({ layer, head, key, weight, change }) =>
      h(
        "tr",
        {},
        h("th", { scope: "row" }, t.headName(layer, head)),
        h("td.name", {}, tokenLabel(keys[key])),
        [weight, change].flatMap((value) => [h("td.number", {}, fixed(value)), h("td.picture", {}, bar(value))]),
      ),
    );
    const titles = [
      h("td"),
      h("th", {}, c.looksAt),
      [t.weight, c.change].map((title) => [h("th", {}, title), h("td.picture")]),
    ];
    const table = h("table", {}, h("thead", {}, h("tr", {}, titles.flat(2))), h("tbody", {}, rows));
    return [card(c.removalTitle(word), c.removalNote, table)];
  };
  return ofTexts(setting, figure, draw);
}

/**
 * @param {Setting} setting
 * @param {OfTexts} figure
 * @param {(result: any, redo: (chosen: number) => void, chosen?: number) => Child[]} draw
 */
function ofTexts(setting, { show, model, texts }, draw) {
  const [box, fill] = slowBox(setting);
  /** @type {(text: string, chosen?: number) => void} */
  const begin = (text, chosen) =>
    fill(async () => {
      const result = await resultOf(setting, { model, job: show, text });
      return [unknownWarning(setting.t, result.unknown), ...draw(result, (other) => begin(text, other), chosen)];
    });
  return [textChooser(setting, "text", texts, isLive(setting, model), begin), box, credit(setting, model)];
}
