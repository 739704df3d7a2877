/** @import {Course, Lesson, LessonPage, Setting} from "./types.js" */
/** @import {Changes} from "../core/state.js" */

import { h, markup, range, redraw } from "../core/dom.js";
import { carried } from "../core/in-page.js";
import { askOnce } from "../core/live.js";
import { given } from "../core/parts.js";
import { changed, readState, writeState } from "../core/state.js";
import { failure } from "../widgets/basic.js";
import { banner, dress, pageLink } from "../widgets/shell.js";
import { contents, cover } from "./cover.js";
import { figure } from "./figures.js";
import { quiz } from "./quiz.js";
import { courseEn } from "./strings-en.js";
import { courseZh } from "./strings-zh.js";

/** @type {Course | null} */
const saved = given("course-content");
const [header, main, footer] = [h("header"), h("main.course", { tabindex: -1 }), h("footer.turning")];

/** @type {Map<LessonPage, HTMLElement>} A page keeps its answers and its figure's state when the reader comes back. */
const drawn = new Map();
let state = readState();
/** @type {Partial<Record<string, () => void>>} */
let keys = {};

/** @param {Changes} changes */
function update(changes) {
  const earlier = state;
  state = changed(state, changes);
  const hasMoved = state.lesson !== earlier.lesson || state.page !== earlier.page;
  writeState(state, hasMoved);
  render().then(() => {
    if (hasMoved) for (const box of [window, main]) box.scrollTo(0, 0);
  });
}

async function render() {
  const t = dress(state);
  const [language, c] = t.code === "en" ? ["en", courseEn] : ["zh", courseZh];
  document.documentElement.classList.toggle("presenting", state.present);
  main.ariaBusy = "true";
  const link = (!saved || carried) && pageLink("explorer", c.explorer, state);
  redraw(header, [banner(t, update, link, !state.present && presentButton(c))]);
  try {
    const [course, listing] = saved
      ? [saved, carried?.listing ?? null]
      : await Promise.all([askOnce("course", {}), askOnce("models", {})]);
    show({ t, c, language: language in course.lessons ? language : Object.keys(course.lessons)[0], course, listing });
  } catch (error) {
    redraw(main, [failure(t, error)]);
  }
  main.ariaBusy = "false";
}

/** @param {Setting} setting */
function show(setting) {
  const { c, course, language } = setting;
  const lessons = course.lessons[language];
  const lesson = lessons.find(({ name }) => name === state.lesson);
  // In Present, the cover and the list of lessons have a page each.
  const front = range(0, state.present ? 2 : 1).map((page) => ({ lesson: "", page }));
  const at = Math.max(Math.min(Math.floor(state.page), (lesson?.pages ?? front).length - 1), 0);
  const places = [...front, ...lessons.flatMap(({ name, pages }) => pages.map((_, page) => ({ lesson: name, page })))];
  const here = places.findIndex((place) => place.lesson === (lesson?.name ?? "") && place.page === at);
  const list = front[front.length - 1];
  const back = () => scrolled(-1) || (here > 0 && update(places[here - 1]));
  const next = () => scrolled(1) || update(places[here + 1] ?? list);
  keys = { ArrowLeft: back, ArrowUp: back, PageUp: back, ArrowRight: next, ArrowDown: next, PageDown: next };
  keys.Escape = () => update({ present: false });

  const isLast = lesson && at === lesson.pages.length - 1;
  const onwards = here === places.length - 1 ? c.finish : isLast ? c.nextLesson : lesson ? c.next : c.begin;
  const number = lesson && c.lesson(lessons.indexOf(lesson) + 1);
  document.title = [lesson?.pages[at].heading, lesson?.question ?? c.title, "Glassformer"].filter(Boolean).join(" · ");
  redraw(
    main,
    lesson
      ? [h("h2.question", {}, h("span.label", {}, number), lesson.question), ...pageView(setting, lesson, at)]
      : [at === 0 && cover(setting), at === list.page && contents(setting, update)],
  );
  redraw(footer, [
    lesson && h("button.link", { id: "contents", onclick: () => update(list) }, c.contents),
    h("span.whereabouts.name.note", {}, lesson && `${number} · ${lesson.question}`),
    lesson && h("span.note.number", {}, `${at + 1} / ${lesson.pages.length}`),
    state.present && presentButton(c),
    here > 0 && h("button.plain", { id: "previous", onclick: back }, c.previous),
    h("button.primary", { id: "next", onclick: next }, onwards),
  ]);
}

/** @param {Setting["c"]} c */
function presentButton(c) {
  const onclick = () => update({ present: !state.present });
  return h(
    "button.plain",
    { id: "present", title: c.presentNote, onclick },
    state.present ? c.endPresenting : c.present,
  );
}

/**
 * In Present, a page that is too high for the screen shows the rest of itself before it is turned.
 * @param {1 | -1} direction
 */
function scrolled(direction) {
  const before = main.scrollTop;
  main.scrollBy(0, direction * 0.85 * main.clientHeight);
  return Math.abs(main.scrollTop - before) > 2;
}

/**
 * @param {Setting} setting
 * @param {Lesson} lesson
 * @param {number} at
 */
function pageView(setting, lesson, at) {
  const { c } = setting;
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
      h("h2.heading", {}, page.heading),
      markup(h("div.prose"), page.html),
      page.figure && figure(setting, page.figure),
      page.quizzes.length > 0 && h("div.quizzes", {}, page.quizzes.map(quiz.bind(null, c))),
    );
  drawn.set(page, body);
  return [h("div.view-bar", {}, h("nav", { "aria-label": c.pages }, tabs)), body];
}

/**
 * A clicker sends these keys, so they come before any control that has the focus. Only ↑ and ↓ still work a control,
 * and ← and → a text that is being typed.
 * @param {KeyboardEvent} event
 */
function turnPage(event) {
  const keeper = /Up|Down/.test(event.key) ? "input:not([type=checkbox]), select, textarea" : "[data-unsent=true]";
  const action = keys[event.key];
  if (!state.present || !main.isConnected || !action || event.isComposing || event.altKey || event.metaKey) return;
  if (event.key.startsWith("Arrow") && event.target instanceof Element && event.target.matches(keeper)) return;
  event.preventDefault();
  event.stopPropagation();
  action();
}

addEventListener("keydown", turnPage, { capture: true });

export function openCourse() {
  if (!main.isConnected) document.getElementById("page")?.replaceChildren(header, main, footer);
  state = readState();
  render();
}
