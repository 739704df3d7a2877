"""A class uses one server at once, and some leave mid-request. Every answer is checked. Linux only."""

import argparse
import json
import random
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np

import glassformer as gf
from resident import megabytes

CHARACTERS = "床前明月光疑是地上霜举头望低思故乡春眠不觉晓处闻啼鸟"
TAP = "decoder.3.self.weights"


def visit(address: str, model: gf.Model, draw: random.Random) -> str:
    """Each text is new, so an answer that was meant for another would show."""
    text = "".join(draw.choices(CHARACTERS, k=draw.randint(5, 150)))
    body = json.dumps({"run": {"model": "poet", "text": text}, "name": TAP, "index": [1]}).encode()
    leaves = draw.choice([None] * 7 + ["while asking", "while waiting", "while reading"])
    with closing(HTTPConnection(address, timeout=120)) as connection:
        headers = {"Content-Type": "application/json", "Content-Length": str(len(body))}
        connection.request("POST", "/api/tensor", body[:20] if leaves == "while asking" else body, headers)
        if leaves == "while reading":
            connection.getresponse().read(10)
        if leaves:
            return f"left {leaves}"
        response = connection.getresponse()
        content = response.read()
    if response.status != 200:
        return "busy" if response.status == 503 and json.loads(content)["code"] == "queue" else "WRONG"
    expected, given = model.trace(text, keep=TAP)[TAP][1].numpy().ravel(), np.frombuffer(content, "<f4")
    return "right" if len(given) == len(expected) and np.allclose(given, expected, atol=1e-4) else "WRONG"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=120)
    arguments, model = parser.parse_args(), gf.load("poet", device="cpu")
    command = [sys.executable, "-m", "glassformer", "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        address, end = urlsplit(server.stdout.readline()).netloc, time.monotonic() + arguments.seconds

        def client(seed: int) -> Counter[str]:
            draw, outcomes = random.Random(seed), Counter[str]()
            while not outcomes or time.monotonic() < end:
                outcomes[visit(address, model, draw)] += 1
                time.sleep(draw.random())
            return outcomes

        try:
            with ThreadPoolExecutor(arguments.clients) as pool:
                clients, memory = pool.map(client, range(arguments.clients)), []
                for _ in range(8):
                    time.sleep(arguments.seconds / 8)
                    memory.append(int(megabytes("VmRSS", process=server.pid)))
                outcomes = sum(clients, Counter[str]())
        finally:
            server.terminate()
    print(dict(outcomes.most_common()), f"\nThe server's memory at each eighth of the time, in MB: {memory}")
    sys.exit(outcomes["WRONG"] > 0 or not outcomes["right"])


if __name__ == "__main__":
    main()
