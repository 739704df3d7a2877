// Choosing experts, and moving rows to them and back.

/** @import {Instruction, Kernel, Pass} from "./types.js" */
import { sum } from "../core/numbers.js";
import { best, sigmoid, softmax } from "./formulas.js";
import { Rows } from "./rows.js";
import { project } from "./rowwise.js";

/**
 * A row's experts, their weights, and its places in the experts' array.
 * @type {(step: Instruction, pass: Pass, row: number) => Float32Array[]}
 */
function choicesOf({ choices, active }, { work }, row) {
  return [0, 1, 2].map((run) => work.columns(choices + run * active, active).row(row));
}

/** @type {Kernel} */
export function route(step, pass) {
  const [routing, bias] = [new Rows(pass.work.count, step.experts), pass.weights[step.bias]?.values];
  for (let row = 0; row < routing.count; row++) {
    const logits = pass.work.columns(step.source, step.experts).row(row);
    const scores = step.scoring === "sigmoid" ? logits.map(sigmoid) : Float32Array.from(softmax(logits));
    const merit = scores.map((score, expert) => score + (bias?.[expert] ?? 0));
    closeGroups(step, merit);
    const chosen = best(merit, step.active);
    const total = step.normalise ? sum(chosen.map((expert) => scores[expert])) + 1e-20 : 1;
    for (const expert of chosen) routing.row(row)[expert] = (step.scale * scores[expert]) / total;
    choicesOf(step, pass, row)[0].set(chosen);
  }
  pass.taps.pass(step.tap, routing.tensor);
  for (let row = 0; row < routing.count; row++) {
    const [chosen, weights] = choicesOf(step, pass, row);
    weights.set(chosen.map((expert) => routing.row(row)[expert]));
  }
}

/**
 * All but the best.
 * @type {(step: Instruction, merit: Float32Array<ArrayBuffer>) => void}
 */
function closeGroups({ groups, active_groups, judged_by }, merit) {
  const byGroup = new Rows(groups, merit.length / groups, merit);
  const members = Array.from({ length: groups }, (_, group) => byGroup.row(group));
  const worth = members.map((own) => sum(best(own, judged_by).map((expert) => own[expert])));
  for (const group of best(worth, groups).slice(active_groups)) members[group].fill(-Infinity);
}

/** @type {Kernel} */
export function group(step, pass) {
  const choices = Array.from({ length: pass.work.count }, (_, row) => choicesOf(step, pass, row));
  let place = 0;
  pass.byExpert = Array.from({ length: step.experts }, (_, expert) => {
    const first = place;
    for (const [chosen, , places] of choices) if (chosen.includes(expert)) places[chosen.indexOf(expert)] = place++;
    return [first, place - first];
  });
  pass.grouped = new Rows(place, pass.grouped.size);
}

/** @type {Kernel} */
export function dispatch(step, pass) {
  const source = pass.work.columns(step.source, step.size);
  for (let row = 0; row < source.count; row++)
    for (const place of choicesOf(step, pass, row)[2]) pass.grouped.row(place).set(source.row(row), step.target);
}

/** @type {Kernel} */
export function groupedMatmul(step, pass) {
  const each = step.weights.length / step.experts;
  for (const [expert, [first, count]] of pass.byExpert.entries()) {
    const [weights, biases] = [step.weights, step.biases].map((all) => all.slice(expert * each, (expert + 1) * each));
    const rows = pass.grouped.rows(first, count);
    const made = project(rows.columns(step.source, pass.weights[weights[0]].shape[1]), weights, biases, pass);
    rows.columns(step.target, made.size).take(made);
  }
}

/** @type {Kernel} */
export function combine(step, pass) {
  const [results, made] = [pass.grouped.columns(step.source, step.size), new Rows(pass.work.count, step.size)];
  for (let row = 0; row < made.count; row++) {
    const [, weights, places] = choicesOf(step, pass, row);
    for (const [choice, place] of places.entries())
      made.rows(row, 1).take(results.rows(place, 1), weights[choice], true);
  }
  pass.work.columns(step.target, step.size).take(made, step.scale, true);
  const shared = pass.taps.recorded.get(step.tap);
  pass.taps.pass(step.tap, (shared ? made.take(Rows.of(shared), 1, true) : made).tensor);
}
