// From a tag for each word to the names in a text, as in text/tags.py.

/** @import {Entity, Side} from "../core/types.js" */
/** @import {Head} from "./types.js" */
import { sum } from "../core/numbers.js";
import { best, softmax } from "../engine/formulas.js";
import { groupWords } from "./words.js";

/**
 * A word takes the tag of its first token. An entity's score is its words' mean.
 * @type {(head: Head, side: Side, logits: Float32Array[]) => Entity[]}
 */
export function entitiesIn(head, side, logits) {
  const words = groupWords(side);
  const rows = words.map(({ tokens }) => logits[tokens[0]]);
  /** @type {{label: string, start: number, end: number, scores: number[]}[]} */
  const runs = [];
  let isOpen = false;
  for (const [at, tag] of bestTags(head, rows).entries()) {
    const [, place = "", label] = /^(?:([BIMELSU])[-_])?(.*)/s.exec(head.labels[tag]) ?? [];
    const isOutside = label === "O" && !place;
    const goesOn = isOpen && !/[BSU]/.test(place) && label === runs.at(-1)?.label;
    isOpen = !isOutside && !/[ELSU]/.test(place);
    if (isOutside) continue;
    if (!goesOn) runs.push({ label, start: words[at].start, end: 0, scores: [] });
    Object.assign(runs[runs.length - 1], { end: words[at].end }).scores.push(softmax(rows[at])[tag]);
  }
  return runs.map(({ scores, ...run }) => ({
    ...run,
    text: [...side.text].slice(run.start, run.end).join(""),
    score: sum(scores) / scores.length,
  }));
}

/**
 * The likeliest sequence. Where entities begin with B, an I must continue one of its kind (Viterbi's search).
 * @type {(head: Head, rows: Float32Array[]) => number[]}
 */
function bestTags({ labels, beginsWithB }, rows) {
  const begins = labels.map((tag) => (beginsWithB && tag.startsWith("I-") ? labels.indexOf(`B${tag.slice(1)}`) : -1));
  /** @type {{total: number, tags: number[]}[]} The best that ends in each tag. */
  let paths = begins.map((begin) => ({ total: begin < 0 ? 0 : -Infinity, tags: [] }));
  const leader = () =>
    paths[
      best(
        Array.from(paths, ({ total }) => total),
        1,
      )[0]
    ];
  for (const row of rows) {
    const free = leader();
    paths = begins.map((begin, tag) => {
      const inside = begin >= 0 && paths[free.tags.length && paths[begin].total > paths[tag].total ? begin : tag];
      const { total, tags } = inside || free;
      return { total: total + row[tag], tags: [...tags, tag] };
    });
  }
  return leader().tags;
}
