"""Chromium, for measuring a page. Linux only."""

import json
import os
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from subprocess import PIPE
from typing import Any

_SLICE = 0.01  # seconds that a slowed browser runs at a time


class Chromium:
    """Driven through its debugging pipe. Playwright would keep a copy of every reply in the tab that is measured."""

    def __init__(self, profile: str) -> None:
        flags = "--headless --no-sandbox --disable-background-networking --window-size=1366,900 --remote-debugging-pipe"
        command = f'exec chromium {flags} --user-data-dir="$0" about:blank 3<&0 4>&1 >/dev/null 2>&1'
        self.process = subprocess.Popen(["sh", "-c", command, profile], stdin=PIPE, stdout=PIPE, process_group=0)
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
        reply = self.ask("Runtime.evaluate", self.tab, expression=code, awaitPromise=True, returnByValue=True)
        if "exceptionDetails" in reply:
            raise RuntimeError(reply["exceptionDetails"])
        return reply["result"].get("value")

    @contextmanager
    def slowed(self, times: int) -> Iterator[None]:
        """Its processes are stopped for most of the time. Chromium's own throttling leaves workers at full speed."""
        done = threading.Event()

        def hold_back() -> None:
            start = time.perf_counter()
            while not done.is_set():
                time.sleep(_SLICE)
                os.killpg(self.process.pid, signal.SIGSTOP)
                time.sleep((times - 1) * (time.perf_counter() - start))
                start = time.perf_counter()
                os.killpg(self.process.pid, signal.SIGCONT)

        (thread := threading.Thread(target=hold_back)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def tab_megabytes(self) -> float:
        """The most that the tab's process has held, with its worker and the shared libraries."""
        processes = self.ask("SystemInfo.getProcessInfo")["processInfo"]
        texts = (Path(f"/proc/{one['id']}/status").read_text() for one in processes if one["type"] == "renderer")
        return max(int(re.findall(r"^VmHWM:\s+(\d+)", text, re.MULTILINE)[0]) for text in texts) * 1024 / 1e6

    def megabytes(self) -> float:
        """Of all its processes, with shared pages counted once."""
        processes = self.ask("SystemInfo.getProcessInfo")["processInfo"]
        texts = (Path(f"/proc/{process['id']}/smaps_rollup").read_text() for process in processes)
        return sum(int(re.findall(r"^Pss: +(\d+)", text, re.MULTILINE)[0]) for text in texts) * 1024 / 1e6


@contextmanager
def chromium() -> Iterator[Chromium]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        browser = Chromium(profile)
        time.sleep(3)  # for it to finish starting
        try:
            yield browser
        finally:
            browser.ask("Browser.close")
            browser.process.wait()
