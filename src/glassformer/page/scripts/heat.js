/** @import {Tensor} from "./types.js" */
/** @import {Context} from "./context.js" */
import { h } from "./dom.js";
import { fixed, row } from "./numbers.js";
import { contains, isSpecial, tokenLabel, wordAt } from "./words.js";

const MOST_LABELLED = 32;
const INK = [139, 92, 246]; // shows on the light page and on the dark one

/**
 * A pixel for each weight. The square root keeps small weights in sight.
 * @param {number} rows
 * @param {number} columns
 * @param {(row: number, column: number) => number} weightAt
 */
export function paint(rows, columns, weightAt) {
  const canvas = /** @type {HTMLCanvasElement} */ (h("canvas", { width: columns, height: rows, "aria-hidden": true }));
  const image = new ImageData(columns, rows);
  const { data } = image;
  for (let at = 0; at < rows * columns; at++) {
    for (let channel = 0; channel < 3; channel++) data[4 * at + channel] = INK[channel];
    data[4 * at + 3] = 255 * Math.sqrt(weightAt(Math.floor(at / columns), at % columns));
  }
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}

/**
 * Every token's weights: a row for each query, a column for each key.
 * @param {Context} context
 * @param {Tensor} weights
 */
export function heatMap({ t, state, queries, keys, query, update }, weights) {
  const [rows, columns] = [queries, keys].map((side) => {
    const shown = [...side.labels.keys()].filter((at) => state.special || !isSpecial(side, at));
    return shown.length ? shown : [0];
  });
  const lines = rows.map((at) => row(weights, at));
  const canvas = paint(rows.length, columns.length, (at, column) => lines[at][columns[column]]);
  const reading = h("p.note.reading", {}, t.pointAtCell);

  /** @param {MouseEvent} event */
  function cellAt({ offsetX, offsetY }) {
    const along = (/** @type {number[]} */ tokens, /** @type {number} */ share) =>
      tokens[Math.max(Math.min(Math.floor(share * tokens.length), tokens.length - 1), 0)];
    return [along(rows, offsetY / canvas.clientHeight), along(columns, offsetX / canvas.clientWidth)];
  }
  canvas.onmousemove = (event) => {
    const [from, to] = cellAt(event);
    reading.textContent = `${tokenLabel(queries.labels[from])} → ${tokenLabel(keys.labels[to])}  ${fixed(row(weights, from)[to], 3)}`;
  };
  canvas.onclick = (event) => {
    const [queryToken, keyToken] = cellAt(event);
    const [query, key] = [wordAt(queries, state.words, queryToken).range, wordAt(keys, state.words, keyToken).range];
    update({ view: "arithmetic", query, key, queryToken, keyToken });
  };

  const isLabelled = Math.max(rows.length, columns.length) <= MOST_LABELLED;
  const names = (/** @type {string[]} */ labels, /** @type {number[]} */ tokens) =>
    isLabelled ? tokens.map((at) => h("span", {}, tokenLabel(labels[at]))) : [];
  const chosen = [...rows.keys()].filter((at) => contains(query, rows[at]));
  const frame = `top: ${(100 * chosen[0]) / rows.length}%; height: ${(100 * chosen.length) / rows.length}%`;
  const scale = [0, 0.1, 0.25, 0.5, 1].map((weight) =>
    h(
      "span",
      {},
      paint(1, 1, () => weight),
      String(weight),
    ),
  );
  return h(
    "div",
    {},
    h(
      "div.heat",
      { style: `--rows: ${rows.length}; --columns: ${columns.length}` },
      h("div.column-names.key", {}, names(keys.labels, columns)),
      h("div.row-names.query", {}, names(queries.labels, rows)),
      h("div.cells", {}, canvas, chosen.length > 0 && h("div.chosen-rows", { style: frame })),
    ),
    h("div.scale", {}, scale),
    reading,
  );
}
