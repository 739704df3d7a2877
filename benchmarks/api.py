"""`serve --api`: eight clients against one, a crowd that lasts, and replies under a schema. Linux only."""

import argparse
import json
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from statistics import median
from typing import Any
from urllib.parse import urlsplit

import glassformer as gf
from glassformer.engines.interface import shared_length
from resident import megabytes
from workloads import SMOL, THREADS, WORDS

Json = dict[str, Any]
NEW_TOKENS = 128
PEERS = {"fp32": "BF16", "int8": "Q8_0", "int4": "Q4_0"}  # SmolLM2 is published in bf16, which our fp32 reads as it is
SCHEMA = {
    "type": "object",
    "properties": {
        "名称": {"type": "string"},
        "数量": {"type": "integer", "minimum": 1, "maximum": 999},
        "颜色": {"type": "array", "items": {"enum": ["红", "绿", "blue"]}, "maxItems": 3},
        "details": {"type": "object", "properties": {"是否全新": {"type": "boolean"}}, "additionalProperties": False},
    },
    "required": ["名称", "数量", "颜色", "details"],
    "additionalProperties": False,
}


@contextmanager
def serving(model: str, precision: str) -> Iterator[tuple[str, int]]:
    """The address and the process."""
    flags = ["--api", "--port", "0", "-m", model, "--precision", precision]
    with subprocess.Popen([sys.executable, "-m", "glassformer", "serve", *flags], stdout=subprocess.PIPE) as server:
        assert server.stdout
        try:
            yield urlsplit(server.stdout.readline().decode()).netloc, server.pid
        finally:
            server.terminate()


def ask(address: str, body: Json, leaves: str | None = None) -> tuple[str, str, int] | None:
    """The text, why it ended, and its tokens."""
    sent = json.dumps(body | {"stream_options": {"include_usage": True}}).encode()
    with closing(HTTPConnection(address, timeout=600)) as connection:
        headers = {"Content-Length": str(len(sent))}
        connection.request("POST", "/v1/chat/completions", sent[:20] if leaves == "while asking" else sent, headers)
        if leaves == "while reading":
            connection.getresponse().read(700 if body["stream"] else 10)
        if leaves:
            return None
        response = connection.getresponse()
        lines = response.read().decode().split("\n\n")
    if response.status != 200:
        raise RuntimeError(lines[0])
    events = [json.loads(line.removeprefix("data: ")) for line in lines if line.endswith("}")]
    choices = [choice for event in events for choice in event["choices"]]
    text = "".join((choice.get("message") or choice["delta"]).get("content", "") for choice in choices)
    return text, choices[-1]["finish_reason"], events[-1]["usage"]["completion_tokens"]


def story(model: str, draw: random.Random, tokens: int) -> Json:
    """Only the template's opening is shared with another."""
    message = {"role": "user", "content": f"{' '.join(draw.sample(WORDS, 6))}. Write a long story with these words."}
    return {"model": model, "messages": [message], "temperature": 0, "max_tokens": tokens, "stream": True}


def llama_cpp(model: str, precision: str) -> Callable[[list[list[int]]], None]:
    """Through its C interface, with no server around it. Like ours, it reads the shared opening only once."""
    import llama_cpp as llama
    import numpy as np

    from contenders import CONVERTED
    from gguf_file import gguf_file

    llama.llama_backend_init()
    path = gguf_file(model, PEERS[precision], CONVERTED)
    weights = llama.llama_model_load_from_file(bytes(path), llama.llama_model_default_params())
    options = llama.llama_context_default_params()
    options.n_ctx, options.n_seq_max, options.n_threads, options.n_threads_batch = 8 * 256, 8, THREADS, THREADS
    context, batch = llama.llama_init_from_model(weights, options), llama.llama_batch_init(512, 0, 1)
    vocabulary, memory = gf.load(model).plan.head.outputs, llama.llama_get_memory(context)
    kept: list[list[int]] = [[] for _ in range(8)]

    def write(prompts: list[list[int]]) -> None:
        rows = []  # the sequence, the position, the token, and whether its logits are wanted
        for one, ids in enumerate(prompts):
            shared = shared_length(kept[one], ids[:-1])
            llama.llama_memory_seq_rm(memory, one, shared, -1)
            rows += [(one, at, ids[at], at == len(ids) - 1) for at in range(shared, len(ids))]
            kept[one] = ids
        for _ in range(NEW_TOKENS):
            batch.n_tokens = len(rows)
            for row, fields in enumerate(rows):
                batch.seq_id[row][0], batch.pos[row], batch.token[row], batch.logits[row] = fields
                batch.n_seq_id[row] = 1
            if llama.llama_decode(context, batch):
                raise RuntimeError("llama.cpp could not decode.")
            logits = partial(llama.llama_get_logits_ith, context)
            rows = [
                (one, at + 1, int(np.ctypeslib.as_array(logits(row), [vocabulary]).argmax()), True)
                for row, (one, at, _, is_wanted) in enumerate(rows)
                if is_wanted
            ]

    write([[1, 2]])
    return write


def together(arguments: argparse.Namespace, address: str, _: int) -> bool:
    model, rates, is_same = gf.load(arguments.model, precision=arguments.precision), [], True
    peer, draw = llama_cpp(arguments.model, arguments.precision), random.Random(0)
    for _ in range(1 + arguments.rounds):  # the first warms both up
        rates.append(rate := {})
        for clients in (1, 8):
            bodies, start = [story(arguments.model, draw, NEW_TOKENS) for _ in range(clients)], time.perf_counter()
            with ThreadPoolExecutor(clients) as pool:
                answers = [one for one in pool.map(partial(ask, address), bodies) if one]
            rate[f"ours, {clients}"] = sum(tokens for *_, tokens in answers) / (time.perf_counter() - start)
            prompts, start = [model.tokenize(body["messages"]).ids for body in bodies], time.perf_counter()
            peer(prompts)
            rate[f"llama.cpp, {clients}"] = clients * NEW_TOKENS / (time.perf_counter() - start)
            alone = [model.chat(body["messages"], max_tokens=NEW_TOKENS) for body in bodies]
            is_same &= alone == [text for text, *_ in answers]
    print("Tokens a second:", {name: round(median(rate[name] for rate in rates[1:]), 1) for name in rates[0]})
    for over, under in (("ours, 8", "ours, 1"), ("llama.cpp, 8", "llama.cpp, 1"), ("ours, 8", "llama.cpp, 8")):
        ratios = [rate[over] / rate[under] for rate in rates[1:]]
        print(f"{over} against {under}: {median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})")
    print("Each text is the same as alone:", is_same)
    return is_same


def crowd(arguments: argparse.Namespace, address: str, process: int) -> bool:
    """Each request is new. The answers are checked afterwards, so that the server has the cores."""
    end = time.monotonic() + arguments.seconds

    def client(seed: int) -> list[tuple[Json, Any]]:
        draw, visits = random.Random(seed), []
        while time.monotonic() < end:
            body = story(arguments.model, draw, draw.randint(4, 48)) | {"stream": draw.random() < 0.5}
            leaves = draw.choice([None] * 7 + ["while asking", "while waiting", "while reading"])
            visits.append((body, ask(address, body, leaves) or f"left {leaves}"))
            time.sleep(draw.random())
        return visits

    with ThreadPoolExecutor(50) as pool:
        clients, memory = pool.map(client, range(50)), []
        for _ in range(10):
            time.sleep(arguments.seconds / 10)
            memory.append(int(megabytes("VmRSS", process=process)))
        visits = [visit for own in clients for visit in own]
    model, outcomes = gf.load(arguments.model, precision=arguments.precision), Counter[str]()
    for body, answer in visits:
        if not isinstance(answer, str):
            answer = "right" if answer[0] == model.chat(body["messages"], max_tokens=body["max_tokens"]) else "WRONG"
        outcomes[answer] += 1
    print(dict(outcomes.most_common()), f"\nThe server's memory at each tenth of the time, in MB: {memory}")
    return bool(outcomes["right"]) and not outcomes["WRONG"]


def schema(arguments: argparse.Namespace, address: str, _: int) -> bool:
    import jsonschema

    def reply(seed: int) -> str:
        message = {"role": "user", "content": f"Describe {('a car', '一本书', 'two hats', '苹果')[seed % 4]} in JSON."}
        held = {"type": "json_schema", "json_schema": {"name": "thing", "schema": SCHEMA}}
        body = {"model": arguments.model, "messages": [message], "seed": seed, "max_tokens": 200}
        text, reason, _ = ask(address, body | {"response_format": held}) or ("", "", 0)
        if reason == "length":
            return "cut short"
        return "valid" if jsonschema.Draft202012Validator(SCHEMA).is_valid(json.loads(text)) else "INVALID"

    with ThreadPoolExecutor(16) as pool:
        print(dict(outcomes := Counter(pool.map(reply, range(200)))))
    return bool(outcomes["valid"]) and not outcomes["INVALID"]


def main() -> None:
    parts = {part.__name__: part for part in (together, crowd, schema)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts, help="together needs the peers' environment")
    parser.add_argument("--model", default=SMOL)
    parser.add_argument("--precision", default="fp32", choices=PEERS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=300)
    arguments = parser.parse_args()
    with serving(arguments.model, arguments.precision) as (address, process):
        sys.exit(not parts[arguments.part](arguments, address, process))


if __name__ == "__main__":
    main()
