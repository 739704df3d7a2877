// What Python sends: see lessons/course.py, figures.py, jobs.py and live_training.py.

/** @import {Candidate, Entity, Listing, Packed, Stack} from "../core/types.js" */
/** @import {Strings} from "../core/strings-en.js" */
/** @import {CourseStrings} from "./strings-en.js" */

/** @typedef {{question: string, options: {html: string, explanation: string, right: boolean}[]}} Quiz */
/** @typedef {{heading: string, html: string, figure: {show: string} | null, quizzes: Quiz[]}} LessonPage */
/** @typedef {{name: string, question: string, terms: string[], pages: LessonPage[]}} Lesson */
/** @typedef {{model: string, job: string, text: string, among?: string[], seeds?: number[]}} Ask */
/** @typedef {{scheme: "sinusoidal" | "learned" | "relative" | "rotary", table: Packed}} Code */
/** @typedef {{mean: number, low: number, high: number}} Spread */
/** @typedef {{sides: Record<string, Spread[]>, style: string, points: number[], chance: number | null}} Measure */
/** @typedef {{measures: Measure[], samples: Record<string, string>, machine: {device: string, threads: number}}} Experiment */
/** @typedef {{step: number, losses: Record<"seen" | "unseen", number>, sample: string, labels: string[], weights: Packed}} Snapshot */
/** @typedef {{choices: Candidate[][], written: string | null, entities: Entity[] | null, labels: Record<Stack, string[]>, passage?: string}} Reply */

/**
 * @typedef {object} Course
 * @property {Record<string, Lesson[]>} lessons By language, as are `practice` and `learning`.
 * @property {Record<string, string>} practice
 * @property {Record<string, Snapshot[] | string>} learning Here and in a result, a string names a part.
 * @property {{ask: Ask, result: any}[]} recordings
 * @property {Record<string, Experiment>} experiments
 * @property {Code} fixedCode
 */

/**
 * @typedef {object} Setting What every figure has to work with.
 * @property {Strings} t
 * @property {CourseStrings} c
 * @property {string} language
 * @property {Course} course
 * @property {Listing | null} listing Null in a course that has only recordings.
 */

/** @typedef {[number, number]} Point */

export {};
