/** @import {Point} from "./types.js" */
import { h, range, svg } from "../core/dom.js";

const SNAP = 0.1;
const MOST_ALONG = 100; // as in lessons/figures.py

/** @typedef {{id: string, label: string, role: string, point: Point, move?: (point: Point) => void}} Arrow */

/**
 * Vectors of two numbers, as arrows. Those that can `move` are dragged by their tips.
 * @returns {[SVGElement, (arrows: Arrow[]) => void]}
 */
export function plane() {
  const picture = svg("svg.plane", { viewBox: "-100 -100 200 200", "aria-hidden": true });
  let unit = 1; // of the picture, for 1
  /** @type {Arrow | null} */
  let held = null;
  picture.onpointermove = ({ clientX, clientY }) => {
    if (!held) return;
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(picture.getScreenCTM()?.inverse());
    const reach = Math.floor(100 / unit);
    const snapped = [x, -y].map((along) =>
      Number((Math.round(Math.max(Math.min(along / unit, reach), -reach) / SNAP) * SNAP).toFixed(1)),
    );
    held.move?.(/** @type {Point} */ (snapped));
  };
  picture.onlostpointercapture = () => {
    held = null;
  };

  /** @param {Arrow[]} arrows */
  function draw(arrows) {
    const farthest = Math.max(2, ...arrows.flatMap(({ point }) => point.map((x) => Math.ceil(Math.abs(x) - 1e-6))));
    if (!held) unit = 100 / (farthest + Math.max(0.6, farthest / 10));
    const gap = unit < 8 ? 10 * unit : unit;
    const grid = range(-Math.floor(100 / gap), Math.floor(100 / gap) + 1).map((at) =>
      svg(at ? "path.grid" : "path.grid.axis", { d: `M${at * gap}-100v200M-100 ${at * gap}h200` }),
    );
    // Arrows that share a tip put their names one above another. The first arrow lies on top, to be grabbed.
    const drawn = arrows.map((arrow, at) => {
      const [x, y] = [arrow.point[0] * unit, -arrow.point[1] * unit];
      const below = arrows
        .slice(0, at)
        .filter(({ point }) => Math.hypot(point[0] * unit - x, -point[1] * unit - y) < 12).length;
      /** @param {PointerEvent} event */
      function onpointerdown(event) {
        held = arrow;
        picture.setPointerCapture(event.pointerId);
      }
      return svg(
        `g.${arrow.role}`,
        {},
        svg("line", { x2: x, y2: y }),
        svg(
          "text",
          { x: Math.max(Math.min(x, 72), -72), y: y + (y >= 0 && !below ? 18 : -10) - 16 * below },
          arrow.label,
        ),
        svg(arrow.move ? "circle.handle" : "circle", {
          id: arrow.id,
          cx: x,
          cy: y,
          r: arrow.move ? 4.5 + 2.5 * below : 3,
          onpointerdown: arrow.move && onpointerdown,
        }),
      );
    });
    picture.replaceChildren(...grid, ...drawn.reverse());
  }
  return [picture, draw];
}

/**
 * A box for numbers[at]. A number beyond ±`most` is put back to that at once, so the box shows what is computed with.
 * @param {string} id
 * @param {string} label
 * @param {number[]} numbers
 * @param {number} at
 * @param {number} most
 * @param {() => void} changed
 */
export function numberBox(id, label, numbers, at, most, changed) {
  const attributes = { id, type: "number", min: -most, max: most, step: "any", required: true, value: numbers[at] };
  const box = /** @type {HTMLInputElement} */ (
    h("input", { ...attributes, "aria-label": label, title: `−${most} … ${most}` })
  );
  box.oninput = () => {
    if (Number.isNaN(box.valueAsNumber)) return; // only begun, such as "-"
    numbers[at] = Math.max(Math.min(box.valueAsNumber, most), -most);
    if (numbers[at] !== box.valueAsNumber) box.value = String(numbers[at]);
    changed();
  };
  box.onblur = () => {
    box.value = String(numbers[at]);
  };
  return box;
}

/**
 * A vector that is both typed and dragged.
 * @param {string} id
 * @param {string} label
 * @param {string} role
 * @param {Point} point
 * @param {() => void} changed
 * @returns {Arrow & {boxes: HTMLElement}}
 */
export function editable(id, label, role, point, changed) {
  const boxes = [0, 1].map((at) =>
    numberBox(`${id}-${at}`, `${id[0]} ${label} ${at + 1}`, point, at, MOST_ALONG, changed),
  );
  /** @param {Point} to */
  function move(to) {
    for (const at of [0, 1]) [point[at], boxes[at].value] = [to[at], String(to[at])];
    changed();
  }
  return { id, label, role, point, move, boxes: h(`span.point.${role}`, {}, boxes) };
}
