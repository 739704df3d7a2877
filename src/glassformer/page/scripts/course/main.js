/** @import {Course, Lesson, LessonPage, Setting} from "./types.js" */
/** @import {State} from "../core/state.js" */

import { h, markup, redraw } from "../core/dom.js";
import { errorWords } from "../core/errors.js";
import { askOnce } from "../core/live.js";
import { readState, writeState } from "../core/state.js";
import { banner, dress, pageLink } from "../widgets/shell.js";
import { figure } from "./figures.js";
import { quiz } from "./quiz.js";
import { courseEn } from "./strings-en.js";
import { courseZh } from "./strings-zh.js";

/** @type {Course | null} */
const saved = JSON.parse(document.getElementById("content")?.textContent ?? "null");
const [header, main, footer] = [h("header"), h("main.course", { tabindex: -1 }), h("footer.turning")];
document.getElementById("page")?.append(header, main, footer);

/** @type {Map<LessonPage, HTMLElement>} A page keeps its answers and its figure's state when the reader comes back. */
const drawn = new Map();
let state = readState();
/** @type {Partial<Record<string, () => void>>} */
let keys = {};

/** @param {Partial<State>} changes */
function update(changes) {
  const earlier = state;
  state = { ...state, ...changes };
  const hasMoved = state.lesson !== earlier.lesson || state.page !== earlier.page;
  writeState(state, hasMoved);
  render().then(() => hasMoved && scrollTo(0, 0));
}

async function render() {
  const t = dress(state);
  const [language, c] = t.code === "en" ? ["en", courseEn] : ["zh", courseZh];
  document.documentElement.classList.toggle("presenting", state.present);
  main.ariaBusy = "true";
  const present = h(
    "button.plain",
    { id: "present", title: c.presentNote, onclick: () => update({ present: !state.present }) },
    state.present ? c.endPresenting : c.present,
  );
  redraw(header, [banner(t, update, !saved && pageLink("./", c.explorer, state), present)]);
  try {
    const [course, listing] = saved ? [saved, null] : await Promise.all([askOnce("course", {}), askOnce("models", {})]);
    show({ t, c, language: language in course.lessons ? language : Object.keys(course.lessons)[0], course, listing });
  } catch (error) {
    redraw(main, [h("p.message", { role: "alert" }, errorWords(t, error, null))]);
  }
  main.ariaBusy = "false";
}

/** @param {Setting} setting */
function show(setting) {
  const { c, course, language } = setting;
  const lessons = course.lessons[language];
  const lesson = lessons.find(({ name }) => name === state.lesson);
  const at = Math.max(Math.min(Math.floor(state.page), (lesson?.pages.length ?? 1) - 1), 0);
  const contents = { lesson: "", page: 0 };
  const places = [contents, ...lessons.flatMap(({ name, pages }) => pages.map((_, page) => ({ lesson: name, page })))];
  const here = places.findIndex((place) => place.lesson === (lesson?.name ?? "") && place.page === at);
  const [back, next] = [() => here > 0 && update(places[here - 1]), () => update(places[here + 1] ?? contents)];
  keys = { ArrowLeft: back, PageUp: back, ArrowRight: next, PageDown: next, Escape: () => update({ present: false }) };

  const isLast = lesson && at === lesson.pages.length - 1;
  const onwards = here === places.length - 1 ? c.finish : isLast ? c.nextLesson : lesson ? c.next : c.begin;
  redraw(main, lesson ? lessonView(setting, lesson, at) : contentsView(setting));
  redraw(footer, [
    lesson && h("button.plain", { id: "previous", onclick: back }, c.previous),
    lesson && h("button.link", { id: "contents", onclick: () => update(contents) }, c.contents),
    h("button.primary", { id: "next", onclick: next }, onwards),
  ]);
}

/** @param {Setting} setting */
function contentsView({ c, course, language }) {
  const items = course.lessons[language].map(({ name, question }) =>
    h("li", {}, h("button", { id: `lesson-${name}`, onclick: () => update({ lesson: name, page: 0 }) }, question)),
  );
  return [h("h2.question", {}, c.title), h("p.prose", {}, c.welcome), h("ol.contents", {}, items)];
}

/**
 * @param {Setting} setting
 * @param {Lesson} lesson
 * @param {number} at
 */
function lessonView(setting, lesson, at) {
  const { c, course, language } = setting;
  const page = lesson.pages[at];
  const tabs = lesson.pages.map(({ heading }, page) =>
    h(
      "button",
      { id: `page-${page}`, "aria-current": page === at ? "page" : null, onclick: () => update({ page }) },
      heading,
    ),
  );
  const body =
    drawn.get(page) ??
    h(
      page.figure ? "article.with-figure" : "article",
      {},
      markup(h("div.prose"), page.html),
      page.figure && figure(setting, page.figure),
      page.quizzes.length > 0 && h("div.quizzes", {}, page.quizzes.map(quiz.bind(null, c))),
    );
  drawn.set(page, body);
  const number = c.lesson(course.lessons[language].indexOf(lesson) + 1);
  return [
    h("h2.question", {}, h("span.label", {}, number), lesson.question),
    h("div.view-bar", {}, h("nav", { "aria-label": c.pages }, tabs)),
    body,
  ];
}

addEventListener("keydown", (event) => {
  const isTyping =
    event.target instanceof Element && event.target.matches("input:not([type=checkbox]), select, textarea");
  const action = keys[event.key];
  if (!state.present || !action || isTyping || event.defaultPrevented || event.altKey || event.metaKey) return;
  event.preventDefault();
  action();
});
addEventListener("hashchange", () => {
  state = readState();
  render();
});
render();
