"""Downloads, against a small hub of our own on loopback."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

from support.tiny import Oracle, edit_json

COMMIT = "a" * 40


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer()

    def do_GET(self):
        body = self.answer()
        is_cut = self.server.cuts_weights and self.path.endswith(".safetensors")
        self.wfile.write(body[: len(body) // 2] if is_cut else body)

    def answer(self):
        path = unquote(self.path.partition("?")[0])
        self.server.requests.append((self.command, path))
        if "silent" in path:
            self.server.may_answer.wait()
        repo, _, rest = path.removeprefix("/api/models").removeprefix("/our/").partition("/")
        folder = self.server.repos.get(repo)
        files = {file.name: file.read_bytes() for file in folder.iterdir()} if folder else {}
        if rest.startswith("resolve"):
            body = files.get(rest.rpartition("/")[2])
        elif rest.startswith("tree"):
            tree = [
                {"type": "file", "path": n, "size": len(x), "oid": hashlib.sha1(x).hexdigest()}
                for n, x in files.items()
            ]
            body = json.dumps(tree).encode()
        else:
            body = json.dumps({"id": f"our/{repo}", "sha": COMMIT}).encode()
        found = folder is not None and body is not None
        body = body if found else b""
        self.send_response(200 if found else 404)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
        if self.server.lists_xet and rest.startswith("resolve"):  # but no token is served
            self.send_header("X-Xet-Hash", "b" * 64)
            self.send_header("X-Xet-Refresh-Route", f"http://127.0.0.1:{self.server.server_port}/api/xet-read-token")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def log_message(self, *_):
        """Keep the test's output clean."""


# huggingface_hub reads its settings once, so it runs in a process of its own, a line of input at a time.
CLIENT = """
import sys, glassformer as gf
for line in sys.stdin:
    try:
        print(gf.load(line.strip()).kind, flush=True)
    except gf.GlassformerError as error:
        print(repr(str(error)), flush=True)
"""


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.repos, server.requests, server.cache = {}, [], tmp_path_factory.mktemp("hub")
    server.cuts_weights, server.lists_xet, server.may_answer = False, False, threading.Event()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
    environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(server.cache)}
    environment["HF_HUB_DISABLE_SYMLINKS"] = str(sys.platform == "win32")  # as for most users there
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLIENT], env=environment, **pipes) as client:

        def load(name):
            server.requests.clear()
            print(name, file=client.stdin, flush=True)
            return client.stdout.readline().strip()

        server.load = load
        yield server
    server.may_answer.set()
    server.shutdown()
    server.server_close()


def fetched(hub):
    return {path.rpartition("/")[2] for method, path in hub.requests if method == "GET" and "/resolve/" in path}


def test_only_the_needed_files_come_and_then_the_network_is_left_alone(tiny, hub):
    hub.repos["plain"] = folder = tiny.copy("gpt2")
    needed = {path.name for path in folder.iterdir()}
    for name in ("pytorch_model.bin", "tf_model.h5", "model.onnx", "README.md", "vocab.json", "modeling.py"):
        (folder / name).write_text(name)
    assert hub.load("our/plain") == "decoder"
    assert fetched(hub) == needed
    assert hub.load("our/plain") == "decoder"
    assert hub.requests == []


def test_shards_come_and_a_missing_one_is_fetched_again(tiny, hub, tmp_path):
    oracle = Oracle.open(tiny.usual("bert"))
    oracle.model.save_pretrained(tmp_path, max_shard_size="50KB")
    oracle.tokenizer.save_pretrained(tmp_path)
    (first := next(tmp_path.glob("model-00001*"))).rename(tmp_path / "part[1].safetensors")  # a name, not a pattern
    index = tmp_path / "model.safetensors.index.json"
    index.write_bytes(index.read_bytes().replace(first.name.encode(), b"part[1].safetensors"))
    hub.repos["sharded"] = tmp_path
    assert hub.load("our/sharded") == "encoder"
    shard = next(hub.cache.glob("hub/*sharded/snapshots/*/model-00002*"))
    shard.resolve().unlink()
    shard.unlink(missing_ok=True)
    assert hub.load("our/sharded") == "encoder"
    assert fetched(hub) == {shard.name}


def test_a_download_cut_short_is_not_taken_for_a_model_and_the_next_try_works(tiny, hub, monkeypatch):
    hub.repos["cut"] = tiny.usual("llama")
    with monkeypatch.context() as patch:
        patch.setattr(hub, "cuts_weights", True)
        assert "downloading it failed" in hub.load("our/cut")
    assert hub.load("our/cut") == "decoder"
    (weights,) = hub.cache.glob("hub/*cut/snapshots/*/model.safetensors")
    assert weights.read_bytes() == (tiny.usual("llama") / "model.safetensors").read_bytes()


def test_a_copy_that_another_program_fetched_needs_no_network(tiny, hub):
    repo = hub.cache / "hub" / "models--our--theirs"
    shutil.copytree(tiny.usual("t5"), repo / "snapshots" / COMMIT)
    (repo / "refs").mkdir()
    (repo / "refs" / "main").write_text(COMMIT)
    assert hub.load("our/theirs") == "encoder-decoder"
    assert hub.requests == []


def test_an_unsupported_model_is_refused_before_its_weights_come(tiny, hub):
    hub.repos["mamba"] = tiny.copy("gpt2")
    edit_json(hub.repos["mamba"] / "config.json", model_type="mamba")
    assert "not supported" in hub.load("our/mamba")
    assert fetched(hub) == {"config.json"}


def test_an_unknown_name_says_so(hub):
    assert "Check the spelling" in hub.load("our/nothing")
    assert "no folder" in hub.load("./some/missing folder")
    assert hub.requests == []


def test_a_mirror_that_lists_xet_hashes_serves_plain_files(tiny, hub, monkeypatch):
    hub.repos["mirrored"] = tiny.usual("gpt2")
    monkeypatch.setattr(hub, "lists_xet", True)
    assert hub.load("our/mirrored") == "decoder"
    assert not [path for _, path in hub.requests if "xet" in path]


def test_a_hub_that_never_answers_is_given_up_with_advice(hub):
    advice = hub.load("our/silent")
    assert "did not answer within 8 seconds" in advice
    assert "HF_ENDPOINT" in advice
    assert "ModelScope" in advice
