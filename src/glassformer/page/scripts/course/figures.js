/** @import {Setting} from "./types.js" */
/** @import {Child} from "../core/dom.js" */
import { h } from "../core/dom.js";
import { answersFigure } from "./figure-answers.js";
import { byHandFigure, dotFigure } from "./figure-by-hand.js";
import { cacheFigure, reworkFigure } from "./figure-cache.js";
import { chartFigure } from "./figure-chart.js";
import { learnFigure } from "./figure-learn.js";
import { codesFigure, orderFigure } from "./figure-positions.js";
import { raceFigure } from "./figure-race.js";
import { requestsFigure } from "./figure-requests.js";
import { removalFigure, tokensFigure } from "./figure-tokens.js";
import { tracedFigure } from "./figure-traced.js";

/** @type {Record<string, (setting: Setting, figure: any) => Child[]>} */
const FIGURES = {
  answers: answersFigure,
  "by-hand": byHandFigure,
  cache: cacheFigure,
  chart: chartFigure,
  codes: codesFigure,
  dot: dotFigure,
  learn: learnFigure,
  order: orderFigure,
  race: raceFigure,
  removal: removalFigure,
  requests: requestsFigure,
  rework: reworkFigure,
  tokens: tokensFigure,
};

/**
 * The kinds that are not listed are views of the explorer.
 * @param {Setting} setting
 * @param {{show: string}} figure
 */
export function figure(setting, figure) {
  return h("figure", { "data-show": figure.show }, (FIGURES[figure.show] ?? tracedFigure)(setting, figure));
}
