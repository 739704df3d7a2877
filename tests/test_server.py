"""The server's guards and limits, on a server of our own."""

import json
import socket
import subprocess
import sys
import threading
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from signal import SIGINT
from urllib.parse import urlsplit

import pytest

import glassformer as gf
from glassformer.explain.answers import logits_at
from glassformer.lessons.course import open_models
from glassformer.server.hosting import listen
from glassformer.server.limits import LIMITS
from glassformer.server.refusal import Refusal
from glassformer.server.runs import Run, Runs
from support.browser import ask, serving

RUN = {"model": "tiny", "text": "The cat sat"}


@pytest.fixture(scope="module")
def models(tiny):
    return {"tiny": gf.load(tiny.usual("gpt2"))}


@pytest.fixture(scope="module")
def address(models):
    with serving(models) as link:
        yield link


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "other.test"}, 403),
        ({"Host": "127.0.0.1.other.test:80"}, 403),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
    ],
)
def test_host_and_origin_are_checked(address, headers, status):
    assert (ask(address, "/", **headers)[0], ask(address, "/api/models", {}, **headers)[0]) == (status, status)


def test_with_a_token_any_host_is_served_but_no_data_without_it(models):
    with serving(models, token="secret") as link:
        assert ask(link, "/", Host="classroom.test")[0] == 200
        given = ("secret", "secre", "", "é")
        statuses = [ask(link, "/api/models", {}, Host="classroom.test", X_Glassformer_Token=one)[0] for one in given]
        assert statuses == [200, 403, 403, 403]


@pytest.mark.parametrize(
    ("route", "body", "status", "code"),
    [
        ("scene", {"run": RUN | {"model": "poet"}}, 404, "model"),
        ("scene", {"run": RUN | {"text": "a" * 70_000}}, 413, "body"),
        ("scene", {"run": RUN | {"text": "a" * 5_001}}, 413, "characters"),
        ("scene", {"run": RUN | {"text": "猫" * 600}}, 413, "tokens"),
        ("scene", {"run": RUN | {"written": [1] * 129}}, 413, "written"),
        ("scene", {"run": RUN | {"written": [-1]}}, 400, "request"),
        ("scene", {"run": 3}, 400, "request"),
        ("tensor", {"run": RUN, "name": "decoder.0.self.weights", "index": []}, 400, "request"),
        ("tensor", {"run": RUN, "name": "decoder.0.self.weights", "index": [99]}, 400, None),
        ("tensor", {"run": RUN, "name": "*", "index": [0]}, 400, "request"),
        ("ranking", {"run": RUN, "attention": "cross", "query": [0, 1]}, 400, None),
        ("ranking", {"run": RUN, "attention": "decoder", "query": [0, 1], "key": [2, 99]}, 400, None),
        ("step", {"run": RUN, "position": 99}, 400, "request"),
        ("without", {"run": RUN, "off": {"heads": [["decoder", 9, 0]]}}, 400, None),
    ],
)
def test_a_request_past_a_limit_or_out_of_range_is_refused(address, route, body, status, code):
    given, reply = ask(address, f"/api/{route}", body)
    assert (given, reply["code"]) == (status, code)


def test_a_request_names_no_path_and_the_page_tells_none(address, models):
    folder = str(models["tiny"].checkpoint.folder)
    assert ask(address, "/api/scene", {"run": RUN | {"model": folder}})[0] == 404
    assert [ask(address, path)[0] for path in ("/index.html", "/docs", "/openapi.json")] == [404] * 3
    assert folder not in str([ask(address, "/api/scene", {"run": RUN}), ask(address, "/api/models", {})])


def test_no_request_changes_a_kept_trace(models, monkeypatch):
    kept, record = [], Runs.record
    monkeypatch.setattr(Runs, "record", lambda *given: kept.append(record(*given)) or kept[-1])
    with serving(models) as link:
        step = ask(link, "/api/step", {"run": RUN, "position": 1})
        before = {name: tensor.clone() for name, tensor in kept[0].items()}
        for route, more in [
            *(("draw", {"draw": {"position": 1, "temperature": 0.7, "top_p": top_p}}) for top_p in (1, 0.5)),
            ("scene", {}),
            ("ranking", {"attention": "decoder", "query": [1, 2]}),
            ("without", {"off": {"heads": [["decoder", 0, 0]]}}),
            ("effects", {"of": "words"}),
            ("effects", {"of": "heads"}),
            ("attribute", {}),
        ]:
            assert ask(link, f"/api/{route}", {"run": RUN} | more)[0] == 200
        assert ask(link, "/api/step", {"run": RUN, "position": 1}) == step
    assert all(tensor.equal(before[name]) for name, tensor in kept[0].items())
    with pytest.raises(ValueError, match="read-only"):
        logits_at(kept[0], 1)[:] = 0


def test_a_full_queue_refuses_but_a_kept_trace_is_still_served(models, monkeypatch):
    monkeypatch.setitem(LIMITS, "queue", 0)
    runs, busy, done = Runs(models), threading.Event(), threading.Event()
    kept = runs.trace(Run(**RUN))

    def work():
        with runs.turn():
            busy.set()
            done.wait()

    (worker := threading.Thread(target=work)).start()
    try:
        busy.wait()
        with pytest.raises(Refusal, match="queue"):
            runs.trace(Run(model="tiny", text="Hi"))
        assert runs.trace(Run(**RUN)) is kept
    finally:
        done.set()
        worker.join()
    assert runs.trace(Run(model="tiny", text="Hi")).texts == {"decoder": "Hi"}


def test_requests_whose_clients_have_gone_are_not_worked_out(models, monkeypatch):
    worked, begun, may_end, record = [], threading.Event(), threading.Event(), Runs.record
    left, refuse = threading.Semaphore(0), Refusal.__init__

    def slowly(runs, run, *more):
        worked.append(run.text)
        begun.set()
        may_end.wait()
        return record(runs, run, *more)

    monkeypatch.setattr(Runs, "record", slowly)
    monkeypatch.setattr(Refusal, "__init__", lambda *given, **more: (refuse(*given, **more), left.release())[0])
    with serving(models) as link:
        try:
            for number in range(41):
                with closing(HTTPConnection(urlsplit(link).netloc)) as connection:
                    body = json.dumps({"run": RUN | {"text": f"Text {number}"}})
                    connection.request("POST", "/api/scene", body, {"Content-Type": "application/json"})
                    begun.wait()
                    ask(link, "/api/models", {})  # by now the server has read it
                assert number == 0 or left.acquire(timeout=30)
        finally:
            may_end.set()
        assert ask(link, "/api/scene", {"run": RUN})[0] == 200
    assert worked == ["Text 0", RUN["text"]]


def test_two_folders_of_one_name_are_both_served(models, tmp_path):
    for side in "ab":
        models["tiny"].save(tmp_path / side / "mine")
    names = list(open_models([str(tmp_path / side / "mine") for side in "aab"], "cpu"))
    assert names[:2] == ["mine", "mine (2)"]
    assert "translator" in names


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_the_command_prints_its_link_and_stops_on_ctrl_c():
    command = [sys.executable, "-m", "glassformer", "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            link = server.stdout.readline().strip()
            status, listing = ask(link, "/api/models", {})
        finally:
            server.send_signal(SIGINT)
        assert (link.rpartition(":")[0], status) == ("http://127.0.0.1", 200)
        assert all(model["examples"] for model in listing["models"])
        assert ("Traceback" in server.stderr.read(), server.wait()) == (False, 0)


def test_a_port_in_use_is_named(run):
    with listen("127.0.0.1", 0) as taken:
        outcome = run("serve", "--port", taken.getsockname()[1])
    assert (outcome.status, "--port" in outcome.err) == (2, True)


def test_a_short_reply_is_not_held_back():
    with listen("127.0.0.1", 0) as listener, socket.create_connection(listener.getsockname()):
        connection, _ = listener.accept()
        with connection:
            assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_each_of_a_crowd_gets_its_own_answer_or_is_told_to_wait():
    crowd = Path(__file__).parents[1] / "benchmarks/crowd.py"
    done = subprocess.run([sys.executable, crowd, "--seconds", "3"], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stdout + done.stderr
    assert "left while asking" in done.stdout
