import { h, range, svg } from "../core/dom.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [400, 230, 52, 20, 10, 42];
// The first curve has the colour. The others differ by dash and marker, which needs no colour vision.
const LOOKS = [
  ["", "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0"],
  ["2 3", "M-3-3h6v6h-6z"],
  ["7 4", "M0-4l4 7h-8z"],
  ["", "M0-4l4 4l-4 4l-4-4z"],
];

/**
 * Curves over a logarithmic axis. A band runs from each point's `low` to its `high`.
 * @param {number[]} points
 * @param {[string, {mean: number, low?: number, high?: number}[]][]} series
 * @param {{ticks: number[], against: string, markedAt?: number}} options With `markedAt`, that point alone has markers.
 */
export function curves(points, series, { ticks, against, markedAt }) {
  const highest = Math.max(...series.flatMap(([, values]) => values.map(({ mean, high }) => high ?? mean)), 1e-9);
  const stride =
    [1, 2, 2.5, 5, 10]
      .map((size) => size * 10 ** Math.floor(Math.log10(highest / 5)))
      .find((size) => 5 * size >= highest) ?? 1;
  const levels = range(0, Math.ceil(highest / stride) + 1).map((at) => Number((at * stride).toPrecision(6)));
  const [first, last] = [points[0], Math.max(...points, ...ticks)].map(Math.log1p);
  const x = (/** @type {number} */ point) =>
    LEFT + ((WIDTH - LEFT - RIGHT) * (Math.log1p(point) - first)) / (last - first || 1);
  const y = (/** @type {number} */ value) => HEIGHT - BOTTOM - ((HEIGHT - TOP - BOTTOM) * value) / Math.max(...levels);
  const path = (/** @type {number[]} */ values) => values.map((value, at) => `${x(points[at])},${y(value)}`);

  const axes = [
    ...levels.flatMap((level) => [
      svg("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(level), y2: y(level) }),
      svg("text", { x: LEFT - 8, y: y(level) + 4, "text-anchor": "end" }, level.toLocaleString("en")),
    ]),
    ...ticks.map((tick) => svg("text", { x: x(tick), y: HEIGHT - BOTTOM + 18 }, tick.toLocaleString("en"))),
    svg("text", { x: (WIDTH + LEFT - RIGHT) / 2, y: HEIGHT - 4 }, against),
  ];
  const drawn = series.map(([name, values], at) => {
    const [dash, marker] = LOOKS[at % LOOKS.length];
    const band = [
      ...path(values.map(({ mean, low }) => low ?? mean)),
      ...path(values.map(({ mean, high }) => high ?? mean)).reverse(),
    ];
    const line = path(values.map(({ mean }) => mean));
    const markers = line.filter((_, point) => point === (markedAt ?? point));
    const kind = at ? "g.series" : "g.series.first";
    const sample = svg(
      kind,
      {},
      svg("polyline", { points: "-14,0 14,0", "stroke-dasharray": dash }),
      svg("path", { d: marker }),
    );
    return {
      legend: h("span", {}, svg("svg", { viewBox: "-14 -6 28 12" }, sample), name),
      curve: svg(
        kind,
        {},
        svg("polygon", { points: band.join(" ") }),
        svg("polyline", { points: line.join(" "), "stroke-dasharray": dash }),
        markers.map((place) => svg("path", { d: marker, transform: `translate(${place})` })),
      ),
    };
  });
  return h(
    "div.chart",
    {},
    h(
      "p.legend",
      {},
      drawn.map(({ legend }) => legend),
    ),
    svg(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, "aria-hidden": true },
      axes,
      drawn.map(({ curve }) => curve),
    ),
  );
}
