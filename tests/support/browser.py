"""Real Chromium, a server of our own on loopback, and reading numbers off the page."""

import json
import os
import shutil
import threading
from contextlib import contextmanager
from decimal import Decimal
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import numpy as np
import pytest
import uvicorn
from playwright.sync_api import sync_playwright

from glassformer.lessons import TEXTS
from glassformer.lessons.markdown import read_lessons
from glassformer.server.app import create_app
from glassformer.server.hosting import listen

HOSTILE = "</script><img src=x onerror=alert(1)> $x^2$"
HOLD_REPLIES = """() => {
    const [held, direct] = [[], window.fetch];
    const pause = () => new Promise((later) => setTimeout(later, 10));
    window.fetch = (...request) => {
        const reply = direct(...request);
        const arrived = reply.catch(() => {});
        return new Promise((release) => held.push([arrived, release])).then(() => reply);
    };
    window.letThrough = async (share) => {
        const [arrived, release] = held.splice(Math.floor(share * held.length), 1)[0] ?? [];
        await arrived;
        release?.();
        await pause();
    };
    window.stopHolding = async () => {
        window.fetch = direct;
        while (held.length) await letThrough(0.999);
    };
}"""
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-gpu"]


def serving(models, token=None, lessons=TEXTS):
    return running(create_app(models, read_lessons(lessons), token))


@contextmanager
def running(app):
    with listen("127.0.0.1", 0) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join()


def ask(address, route, body=None, **headers):
    connection = HTTPConnection(urlsplit(address).netloc)
    headers = {name.replace("_", "-"): value for name, value in headers.items()} | {"Content-Type": "application/json"}
    connection.request("GET" if body is None else "POST", route, None if body is None else json.dumps(body), headers)
    response = connection.getresponse()
    content = response.read().decode(errors="replace")
    connection.close()
    return response.status, json.loads(content) if "json" in response.getheader("Content-Type", "") else content


@contextmanager
def chromium():
    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("The page's tests need chromium on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


class Visit:
    """One tab. On closing it must have had no error, and have asked for nothing beyond its own address."""

    def __init__(self, browser, address, locale="en", width=1366, height=768, **state):
        self.page = browser.new_page(viewport={"width": width, "height": height}, locale=locale)
        self.address, self.errors, self.requests = address, [], []
        self.page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        self.page.on("pageerror", self.errors.append)
        self.page.on("dialog", self.errors.append)
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.goto(f"{address}#{urlencode({key: str(value) for key, value in state.items()})}")

    def __enter__(self):
        return self.settle()

    def __exit__(self, kind, *_):
        self.page.close()
        if kind is None:
            own = ("data:", "blob:", self.address.partition("?")[0].removesuffix("lessons").removesuffix("index.html"))
            assert (self.errors, [url for url in self.requests if not url.startswith(own)]) == ([], [])

    def settle(self):
        self.page.wait_for_selector(
            "main[aria-busy=false]:not(:has([aria-busy=true]))", state="attached", timeout=120_000
        )
        return self

    @contextmanager
    def on_a_slow_line(self):
        """Replies are held, but for those that are let through. At the end all come, the earliest last."""
        self.page.evaluate(HOLD_REPLIES)
        yield lambda share: self.page.evaluate("share => letThrough(share)", share)
        self.page.evaluate("stopHolding()")
        self.settle()

    def click(self, selector, **options):
        self.page.click(selector, **options)
        return self.settle()

    def choose(self, selector, value):
        self.page.select_option(selector, str(value))
        self.settle()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.settle()

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def shows(self, selector, expected):
        """The numbers equal `expected` to the digits shown."""
        shown, expected = self.texts(selector), np.asarray(expected, dtype=float).ravel()
        assert len(shown) == len(expected) > 0, selector
        for text, value in zip(shown, expected, strict=True):
            half_a_digit = 0.5 * 10 ** Decimal(text.lstrip("−")).as_tuple().exponent
            assert abs(float(text.replace("−", "-")) - value) <= half_a_digit + 3e-5 * (1 + abs(value)), selector

    def shows_vector(self, name, expected):
        vector = f'[data-vector="{name}"]'
        self.shows(f"{vector} .first-numbers .number", expected[:3])
        self.page.click(f"{vector} summary")
        self.page.wait_for_selector(f"{vector} .all-numbers .number")
        self.shows(f"{vector} .all-numbers .number", expected)
