/** @import {Point} from "./types.js" */
import { h, range, svg } from "../core/dom.js";

const SNAP = 0.1;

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
    if (!held)
      unit =
        100 /
        (Math.max(2, ...arrows.flatMap(({ point }) => point.map((along) => Math.ceil(Math.abs(along) - 1e-6)))) + 0.6);
    const reach = Math.floor(100 / unit);
    const grid = range(-reach, reach + 1).map((at) =>
      svg(at ? "path.grid" : "path.grid.axis", { d: `M${at * unit}-100v200M-100 ${at * unit}h200` }),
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
          { x: Math.max(Math.min(x, 72), -72), y: y + (y >= 0 && !below ? 18 : -10) - 14 * below },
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
 * A box for numbers[at]. What is not a number within ±`most` is marked, and changes nothing.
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
    if (!box.validity.valid) return;
    numbers[at] = box.valueAsNumber;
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
  const boxes = [0, 1].map((at) => numberBox(`${id}-${at}`, `${id[0]} ${label} ${at + 1}`, point, at, 10, changed));
  /** @param {Point} to */
  function move(to) {
    for (const at of [0, 1]) [point[at], boxes[at].value] = [to[at], String(to[at])];
    changed();
  }
  return { id, label, role, point, move, boxes: h(`span.point.${role}`, {}, boxes) };
}
