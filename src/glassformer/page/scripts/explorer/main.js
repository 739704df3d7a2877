import { openExplorer } from "./explorer.js";

addEventListener("hashchange", openExplorer);
openExplorer();
