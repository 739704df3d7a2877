"""The explorer on 512 tokens: how long a change of head takes to show, and the browser's memory. Linux only."""

import argparse
import json
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import takewhile
from pathlib import Path
from subprocess import PIPE
from typing import Any
from urllib.parse import urlencode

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
SHOWN = """new Promise((shown) => {
  const waiting = setInterval(() => document.getElementById("lines") && shown(clearInterval(waiting)), 100);
})"""


class Chromium:
    """Driven through its debugging pipe. Playwright would keep a copy of every reply in the tab that is measured."""

    def __init__(self, profile: str) -> None:
        flags = "--headless --no-sandbox --disable-background-networking --window-size=1366,900 --remote-debugging-pipe"
        command = f'exec chromium {flags} --user-data-dir="$0" about:blank 3<&0 4>&1 >/dev/null 2>&1'
        self.process = subprocess.Popen(["sh", "-c", command, profile], stdin=PIPE, stdout=PIPE)
        tab = next(one for one in self.ask("Target.getTargets")["targetInfos"] if one["type"] == "page")
        self.tab = self.ask("Target.attachToTarget", targetId=tab["targetId"], flatten=True)

    def ask(self, method: str, tab: dict[str, str] | None = None, **parameters: object) -> Any:
        writer, reader = self.process.stdin, self.process.stdout
        assert writer and reader
        writer.write(json.dumps({"id": 1, "method": method, "params": parameters} | (tab or {})).encode() + b"\0")
        writer.flush()
        reply: dict[str, Any] = {}
        while "id" not in reply:  # events have none
            reply = json.loads(b"".join(takewhile(any, iter(lambda: reader.read(1), b""))))
        return reply["result"]

    def evaluate(self, code: str) -> Any:
        return self.ask("Runtime.evaluate", self.tab, expression=code, awaitPromise=True)["result"].get("value")

    def megabytes(self) -> float:
        """Of all its processes, with shared pages counted once."""
        processes = self.ask("SystemInfo.getProcessInfo")["processInfo"]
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
    with subprocess.Popen(command, stdout=PIPE, text=True) as server, tempfile.TemporaryDirectory() as profile:
        browser = Chromium(profile)
        try:
            assert server.stdout is not None
            link = f"{server.stdout.readline().strip()}#{urlencode({'text': TEXT, 'layer': 0, 'head': 0})}"
            time.sleep(3)  # for the browser to finish starting
            empty = browser.megabytes()
            browser.ask("Page.navigate", browser.tab, url=link)
            browser.evaluate(SHOWN)
            times, memory = [], []
            for layer in range(sum(model.spec.stacks.values())):
                heads = range(1, model.spec.heads) if layer % 2 == 0 else range(model.spec.heads - 2, -1, -1)
                changes = [("layer", layer)] * (layer > 0) + [("head", head) for head in heads]
                times += [browser.evaluate(f"({CHANGE})({json.dumps(change)})") for change in changes]
                memory.append(browser.megabytes())
        finally:
            server.send_signal(signal.SIGINT)
            browser.ask("Browser.close")
            browser.process.wait()
    middle, high = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    print(f"{len(model.tokenize(TEXT).ids)} tokens, {len(times)} changes of head:", end=" ")
    print(f"median {middle:.0f} ms, 95% within {high:.0f} ms, slowest {max(times):.0f} ms")
    print(f"The browser held at most {max(memory):.0f} MB, and {empty:.0f} MB with an empty tab")


if __name__ == "__main__":
    main()
