// The course. Where it came with models, the explorer is in the same document.
import { carried } from "../core/in-page.js";
import { readState } from "../core/state.js";
import { openExplorer } from "../explorer/explorer.js";
import { openCourse } from "./course.js";

function open() {
  if (carried && readState().explorer) openExplorer();
  else openCourse();
}

addEventListener("hashchange", open);
open();
