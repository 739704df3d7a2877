"""The explorer on 512 tokens: how long a change of head takes to show, and the browser's memory. Linux only."""

import argparse
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import Browser, sync_playwright

import glassformer as gf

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


def megabytes(browser: Browser) -> float:
    """Of all its processes, with shared pages counted once."""
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    texts = (Path(f"/proc/{process['id']}/smaps_rollup").read_text() for process in processes)
    return sum(int(re.findall(r"^Pss: +(\d+)", text, re.MULTILINE)[0]) for text in texts) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google-bert/bert-base-chinese")
    model = gf.load(name := parser.parse_args().model)
    with tempfile.TemporaryDirectory() as folder:
        gf.draw(model.trace(SENTENCE), saved := Path(folder, "page.html"))
        print(f"The saved page of {SENTENCE}: {saved.stat().st_size / 1e6:.1f} MB")

    command = [sys.executable, "-m", "glassformer", "serve", "-m", name, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            assert server.stdout is not None
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1366, "height": 768})
            empty = megabytes(browser)
            page.goto(f"{server.stdout.readline().strip()}#{urlencode({'text': TEXT, 'layer': 0, 'head': 0})}")
            page.wait_for_selector("#lines", timeout=120_000)
            times, memory = [], []
            for layer in range(sum(model.spec.stacks.values())):
                heads = range(1, model.spec.heads) if layer % 2 == 0 else range(model.spec.heads - 2, -1, -1)
                changes = [("layer", layer)] * (layer > 0) + [("head", head) for head in heads]
                times += [page.evaluate(CHANGE, change) for change in changes]
                memory.append(megabytes(browser))
        finally:
            server.send_signal(signal.SIGINT)
    middle, high = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    print(f"{len(model.tokenize(TEXT).ids)} tokens, {len(times)} changes of head:", end=" ")
    print(f"median {middle:.0f} ms, 95% within {high:.0f} ms, slowest {max(times):.0f} ms")
    print(f"The browser held at most {max(memory):.0f} MB, and {empty:.0f} MB with an empty tab")


if __name__ == "__main__":
    main()
