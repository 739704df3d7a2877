"""The page: the offline course on a slow phone, and the served explorer on 512 tokens. Linux only."""

import argparse
import json
import signal
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from subprocess import PIPE
from urllib.parse import urlencode

import glassformer as gf
from chromium import Chromium, chromium
from glassformer.checkpoints.hub import BUILTIN_NAMES

SENTENCE = "我把苹果放在桌子上，它很圆"
TEXT = ((SENTENCE + "。小明很聪明，他总是能够快速理解复杂的数学问题。") * 14)[:510]

# From choosing a head that has not been fetched to the frame after it is drawn.
CHANGE = """async ([id, value]) => {
  const [menu, main] = [document.getElementById(id), document.querySelector("main")];
  const start = performance.now();
  menu.value = value;
  menu.dispatchEvent(new Event("change"));
  await new Promise((drawn) => new MutationObserver(drawn).observe(main, { childList: true }));
  await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
  return performance.now() - start;
}"""
# Put into every page. Its times end at the frame after something is drawn.
HELPERS = """
const pause = (time) => new Promise((later) => setTimeout(later, time));
const find = (selector) => document.querySelector(selector);
async function until(selector) {
  while (!find(selector)) await pause(5);
  await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
  if (find("[role=alert]:not(:empty)")) throw new Error(find("[role=alert]:not(:empty)").textContent);
  return performance.now() / 1000;
}
const SETTLED = "main[aria-busy=false]:not(:has([aria-busy=true]))";
const settled = () => until(`${SETTLED} .card`);
async function timed(act, end = settled) {
  const start = performance.now() / 1000;
  await act();
  return (await end()) - start;
}
const visit = (state) => timed(() => new Promise((changed) => {
  addEventListener("hashchange", changed, { once: true });
  location.hash = new URLSearchParams(state);
}));
const type = (text) => timed(() => { find("#text").value = text; find("#text-run").click(); });
const scripts = new Set();
document.addEventListener("load", ({ target }) => target.src && scripts.add(target.getAttribute("src")), true);
let longestTask = 0;
new PerformanceObserver((tasks) => {
  for (const { duration } of tasks.getEntries()) longestTask = Math.max(longestTask, duration / 1000);
}).observe({ type: "longtask", buffered: true });
"""
BUSY_LOOP = """timed(() => { for (let i = 0, x = 1; i < 2e8 || x < 0; i++) x = x * 0.5 + 1; },
  () => performance.now() / 1000)"""
TYPED = [
    "我今天早上在学校的图书馆里看了一本好书。",
    "他的妹妹明天要坐火车去上海看她的老朋友。",
    "春江潮水连海平，海上明月共潮生，何处无月",
]
LONGEST = "山高月小，水落石出。" * 12
SLOWER = 4


def open_on_a_phone(browser: Chromium, address: str) -> float:
    """The seconds until a figure shows."""
    size = {"width": 390, "height": 844, "deviceScaleFactor": 2, "mobile": True}
    browser.ask("Emulation.setDeviceMetricsOverride", browser.tab, **size)
    browser.ask("Page.enable", browser.tab)
    browser.ask("Page.addScriptToEvaluateOnNewDocument", browser.tab, source=HELPERS)
    browser.ask("Page.navigate", browser.tab, url=f"{address}#language=zh&lesson=vectors")
    return float(browser.evaluate("settled()"))


def one_file(path: Path) -> None:
    print(f"The one file: {path.stat().st_size / 1e6:.1f} MB")
    with chromium() as browser:
        with browser.slowed(SLOWER):
            print(f"Its first lesson shows after {open_on_a_phone(browser, path.as_uri()):.1f} s")
            for name in BUILTIN_NAMES:
                loading = browser.evaluate(f"visit({{explorer: true, model: '{name}'}})")
                times = ", ".join(f"{browser.evaluate(f'type({text!r})'):.1f}" for text in TYPED)
                print(f"{name} loads in {loading:.1f} s, and traces 20 characters in {times} s", end="")
                print(f", and {len(LONGEST)} in {browser.evaluate(f'type({LONGEST!r})'):.1f} s")
                for view in ("answer", "heads", "arithmetic", "flow", "whatIf"):
                    browser.evaluate(f"timed(() => find('#tab-{view}').click())")
            shows = browser.evaluate("timed(() => find('#rank-heads').click(), () => until('.work:not([hidden])'))")
            stops = browser.evaluate("timed(() => find('#stop-work').click())")
            print(f"Ranking heads shows its progress after {shows:.1f} s, and stops in {stops:.1f} s")
            print(f"The page's longest task took {browser.evaluate('longestTask'):.2f} s")
            slow = browser.evaluate(BUSY_LOOP)
        print(f"A plain loop ran {slow / browser.evaluate(BUSY_LOOP):.1f} times slower than usual")
        print(f"The tab held at most {browser.tab_megabytes():.0f} MB")


def site(folder: Path) -> None:
    with chromium() as browser, browser.slowed(SLOWER):
        seconds = open_on_a_phone(browser, (folder / "index.html").as_uri())
        for page in range(browser.evaluate("document.querySelectorAll('nav button').length")):
            browser.evaluate(f"timed(() => find('#page-{page}').click(), () => until(SETTLED))")
        browser.evaluate("visit({language: 'zh'})")
        files = [folder / "index.html", *(folder / name for name in browser.evaluate("[...scripts]"))]
    size = sum(path.stat().st_size for path in files) / 1e6
    print(f"The site's first lesson shows after {seconds:.1f} s. With the front page it loads {size:.2f} MB")


def offline() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for flag, name, measure in (("-o", "course.html", one_file), ("--site", "site", site)):
            command = [sys.executable, "-m", "glassformer", "lessons", flag, str(path := Path(folder, name))]
            subprocess.run(command, check=True, capture_output=True)
            measure(path)


def served(name: str) -> None:
    model = gf.load(name)
    with tempfile.TemporaryDirectory() as folder:
        gf.draw(model.trace(SENTENCE), saved := Path(folder, "page.html"))
        print(f"The saved page of {SENTENCE}: {saved.stat().st_size / 1e6:.1f} MB")

    command = [sys.executable, "-m", "glassformer", "serve", "-m", name, "--port", "0"]
    with subprocess.Popen(command, stdout=PIPE, text=True) as server, chromium() as browser:
        try:
            assert server.stdout is not None
            link = f"{server.stdout.readline().strip()}#{urlencode({'text': TEXT, 'layer': 0, 'head': 0})}"
            empty = browser.megabytes()
            browser.ask("Page.navigate", browser.tab, url=link)
            browser.evaluate(f"{HELPERS} until('#lines')")
            times, memory = [], []
            for layer in range(sum(model.spec.stacks.values())):
                heads = range(1, model.spec.heads) if layer % 2 == 0 else range(model.spec.heads - 2, -1, -1)
                changes = [("layer", layer)] * (layer > 0) + [("head", head) for head in heads]
                times += [browser.evaluate(f"({CHANGE})({json.dumps(change)})") for change in changes]
                memory.append(browser.megabytes())
        finally:
            server.send_signal(signal.SIGINT)
    middle, high = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    print(f"{len(model.tokenize(TEXT).ids)} tokens, {len(times)} changes of head:", end=" ")
    print(f"median {middle:.0f} ms, 95% within {high:.0f} ms, slowest {max(times):.0f} ms")
    print(f"The browser held at most {max(memory):.0f} MB, and {empty:.0f} MB with an empty tab")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("offline", "served"))
    parser.add_argument("--model", default="google-bert/bert-base-chinese", help="to serve")
    arguments = parser.parse_args()
    if arguments.only != "served":
        offline()
    if arguments.only != "offline":
        served(arguments.model)


if __name__ == "__main__":
    main()
