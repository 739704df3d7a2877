/** @import {Tensor} from "../core/types.js" */
/** @import {Context} from "../core/context.js" */
/** @import {Child} from "../core/dom.js" */
import { h, range } from "../core/dom.js";
import { fixed, row } from "../core/numbers.js";
import { contains, isSpecial, tokenLabel, wordAt } from "../core/words.js";

const MOST_FITTED = 24; // tokens. A larger table keeps its cells' size, and scrolls
const MOST_SCROLLED = 128; // and a still larger one is shown whole, with a name every so many tokens
const INK = [139, 92, 246]; // shows on the light page and on the dark one
const GREY = [125, 128, 135];

let pixels = new Uint8ClampedArray(0); // reused, since a long text's map is a megabyte

/**
 * A pixel for each weight. The square root keeps small weights in sight.
 * @param {Tensor} weights [queries, keys]
 * @param {number[]} rows Those to show.
 * @param {number[]} columns
 */
export function paint({ shape, values }, rows = range(0, shape[0]), columns = range(0, shape[1])) {
  const count = rows.length * columns.length;
  if (pixels.length < 4 * count) pixels = new Uint8ClampedArray(4 * count);
  const data = pixels.subarray(0, 4 * count);
  new Uint32Array(data.buffer, 0, count).fill(new Uint32Array(Uint8Array.of(...INK, 0).buffer)[0]);
  for (let at = 0, alpha = 3; at < rows.length; at++)
    for (let column = 0; column < columns.length; column++, alpha += 4)
      data[alpha] = 255 * Math.sqrt(values[rows[at] * shape[1] + columns[column]]);
  return canvasOf(new ImageData(data, columns.length, rows.length));
}

/** @param {Tensor} table */
export function paintSigned({ shape: [rows, columns], values }) {
  const sizes = values.map(Math.abs).sort();
  const full = sizes[Math.floor(0.97 * sizes.length)]; // a few huge numbers would make all others faint
  const bytes = [...values].flatMap((value) => [...(value > 0 ? INK : GREY), (255 * Math.abs(value)) / full]);
  return canvasOf(new ImageData(Uint8ClampedArray.from(bytes), columns, rows));
}

/** @param {ImageData} image */
function canvasOf(image) {
  const { width, height } = image;
  const canvas = /** @type {HTMLCanvasElement} */ (h("canvas", { width, height, "aria-hidden": true }));
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}

/**
 * A table's cells with the tokens around them.
 * @param {string} kind
 * @param {string[]} rows
 * @param {string[]} columns
 * @param {Child[]} cells
 */
export function labelled(kind, rows, columns, cells) {
  const longest = Math.max(rows.length, columns.length);
  /** @type {(kind: string, labels: string[]) => HTMLElement} */
  const names = (kind, labels) => {
    const stride = longest > MOST_SCROLLED ? Math.ceil(labels.length / MOST_FITTED) : 1;
    const shown = range(0, Math.ceil(labels.length / stride)).map((at) => labels[at * stride]);
    const spans = shown.map((one) => h("span", {}, tokenLabel(one) + (stride > 1 ? "…" : "")));
    return h(kind, { style: `--stride: ${stride}` }, spans);
  };
  const scrolls = longest > MOST_FITTED && longest <= MOST_SCROLLED;
  return h(
    scrolls ? `${kind}.large.scroll` : kind,
    { id: scrolls && "heat", tabindex: scrolls && 0, style: `--rows: ${rows.length}; --columns: ${columns.length}` },
    names("div.column-names.key", columns),
    names("div.row-names.query", rows),
    h("div.cells", {}, cells),
  );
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
  const canvas = paint(weights, rows, columns);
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

  const chosen = [...rows.keys()].filter((at) => contains(query, rows[at]));
  const frame = `top: ${(100 * chosen[0]) / rows.length}%; height: ${(100 * chosen.length) / rows.length}%`;
  const scale = [0, 0.1, 0.25, 0.5, 1].map((weight) =>
    h("span", {}, paint({ shape: [1, 1], values: Float32Array.of(weight) }), String(weight)),
  );
  return h(
    "div",
    {},
    labelled(
      "div.heat",
      rows.map((at) => queries.labels[at]),
      columns.map((at) => keys.labels[at]),
      [canvas, chosen.length > 0 && h("div.chosen-rows", { style: frame })],
    ),
    h("div.scale", {}, scale),
    reading,
  );
}
