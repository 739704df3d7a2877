// Which words decided the answer: each word's Shapley value, in log-odds, as in explain/attribution.py.

/** @import {Attribution} from "../core/types.js" */
/** @import {Ids, Progress} from "./types.js" */
/** @import {Trace} from "./trace.js" */
import { range } from "../core/dom.js";
import { sum } from "../core/numbers.js";
import { best, logSumExp, sigmoid } from "../engine/formulas.js";
import { logitsAt } from "./trace.js";
import { wholeWords } from "./words.js";

const [FEWEST_ORDERS, MOST_ORDERS] = [4, 32];
const AFFORDABLE = 3e9; // multiplications: a few seconds in a browser
const MOST_WORDS_FOR_ALL_ORDERS = 6;

/** @type {(trace: Trace, progress: Progress) => {words: Attribution[], unprompted: number | null}} */
export function attribute(trace, progress) {
  const { card, firstStack } = trace.model;
  const side = trace.sides[firstStack];
  const mask = card.head.kind === "masked-token" ? card.vocabulary.mask : null;
  const words = wholeWords(side).filter(({ tokens }) => side.ids[tokens[0]] !== mask);
  const cost = (words.length * Object.values(trace.sides).flatMap(({ ids }) => ids).length * card.tokenCost) / 2;
  const orders = ordersOf(words.length, Math.min(Math.max(AFFORDABLE / cost, FEWEST_ORDERS), MOST_ORDERS));

  const [judge, known] = [judgeOf(trace), new Map()];
  /** @type {(absent: number[]) => number} */
  function without(absent) {
    const key = String([...absent].sort());
    const left = trace.model.keeping(trace.ids, (_, at) => !absent.some((word) => words[word].tokens.includes(at)));
    if (!known.has(key)) known.set(key, judge(left));
    return known.get(key);
  }
  const values = words.map(() => 0);
  for (const [done, order] of orders.entries())
    for (const [at, word] of order.entries()) {
      progress((done + at / order.length) / orders.length);
      values[word] += (without(order.slice(at + 1)) - without(order.slice(at))) / orders.length;
    }
  const found = words.map(({ text, start, end }, at) => ({ text, start, end, value: values[at] }));
  const unprompted = card.head.problem === "regression" ? null : sigmoid(without([...words.keys()]));
  return { words: found.sort((a, b) => b.value - a.value), unprompted };
}

/**
 * What gives log(p / (1 - p)), where p is the probability of the trace's answer after other tokens.
 * @type {(trace: Trace) => (ids: Ids) => number}
 */
function judgeOf(trace) {
  const { model } = trace;
  const written = model.stacks.length > 1 ? (trace.ids.decoder ?? []).slice(1) : []; // beams need not take the likeliest
  const chosen = logitsAt(trace, model.answerPositions(trace.ids)).map((row, at) => written[at] ?? best(row, 1)[0]);
  const standsAlone = ["regression", "multi_label_classification"].includes(String(model.card.head.problem));
  return (ids) => {
    const each = model.outcomes(model.run(ids), model.answerPositions(ids)).map((row, at) => {
      const own = row[chosen[at]]; // a score that has a sigmoid is log-odds already
      return standsAlone || row.length === 1 ? own : own - logSumExp(row.fill(-Infinity, chosen[at], chosen[at] + 1));
    });
    const logP = -sum(each.map((logOdds) => Math.max(-logOdds, 0) + Math.log1p(Math.exp(-Math.abs(logOdds)))));
    return each.length === 1 ? each[0] : logP - Math.log(-Math.expm1(logP));
  };
}

/**
 * Always the same ones. Each comes with its reverse, so that of any two words each is first equally often.
 * @type {(words: number, count: number) => number[][]}
 */
function ordersOf(words, count) {
  if (words <= MOST_WORDS_FOR_ALL_ORDERS) return permutations(range(0, words));
  let seed = 1;
  const chance = () => (seed = (seed * 48271) % 2147483647); // Lehmer's generator
  return range(0, Math.floor(count / 2)).flatMap(() => {
    const order = best(range(0, words).map(chance), words);
    return [order, [...order].reverse()];
  });
}

/** @type {(items: number[]) => number[][]} */
function permutations(items) {
  if (!items.length) return [[]];
  return items.flatMap((first) => permutations(items.filter((one) => one !== first)).map((rest) => [first, ...rest]));
}
