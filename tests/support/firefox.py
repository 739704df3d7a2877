"""The system's Firefox, through its Marionette protocol. Playwright drives only a build of its own."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

import pytest

PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True}  # a free port, and no network


class Firefox:
    """It has one tab, with the few of Playwright's methods that the tests use."""

    def __init__(self, stream):
        self.stream = stream
        self._read()
        self.send("NewSession", capabilities={})
        self.send("SetTimeouts", script=300_000)

    def send(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        *_, error, result = self._read()
        assert not error, error
        return result.get("value")

    def _read(self):
        length = int(b"".join(takewhile(bytes.isdigit, iter(lambda: self.stream.read(1), b""))))
        return json.loads(self.stream.read(length))

    def new_page(self):
        return self

    def goto(self, url):
        self.send("Navigate", url=url)

    def evaluate(self, function, argument=None):
        return self.send("ExecuteScript", script=f"return ({function})(arguments[0])", args=[argument])

    def close(self):
        self.goto("about:blank")


@contextmanager
def firefox():
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("These tests need firefox on the PATH.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        lines = (f"user_pref({json.dumps(key)}, {json.dumps(value)});\n" for key, value in PREFERENCES.items())
        Path(profile, "user.js").write_text("".join(lines), encoding="ascii")
        command = [program, "--headless", "--marionette", "--profile", profile]
        port = Path(profile, "MarionetteActivePort")
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            try:
                while not (port.is_file() and port.read_bytes()):
                    assert process.poll() is None, "Firefox ended at once."
                    time.sleep(0.1)
                address = "127.0.0.1", int(port.read_bytes())
                with socket.create_connection(address) as link, link.makefile("rwb") as stream:
                    yield Firefox(stream)
            finally:
                process.terminate()
