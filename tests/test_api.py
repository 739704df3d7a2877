"""`serve --api`, driven by OpenAI's own client, on a server of our own."""

import json
import os
import random
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace
from typing import Literal

import jsonschema
import openai
import pydantic
import pytest
import torch

import glassformer as gf
from glassformer.server import hosting
from glassformer.server.api import app as routes
from glassformer.server.api import gate
from glassformer.server.api.app import MOST_BYTES, create_api
from support.assistants import AS_GRANITE, AS_QWEN, CITY, TOOLS, WITH_CALLS, WITH_THOUGHT, trained, untrained
from support.browser import ask, running
from support.tiny import edit_json

pytestmark = pytest.mark.filterwarnings("ignore:deprecated$")  # as the client calls /v1/completions

HELLO, HI = WITH_THOUGHT[:1], [{"role": "user", "content": "Hi"}]


@pytest.fixture(scope="module")
def models(tiny):
    folders = {"org/granite": untrained(tiny, AS_GRANITE), "gpt2": tiny.usual("gpt2"), "t5": tiny.usual("t5")}
    folders |= {"bert": tiny.usual("bert"), "endless": tiny.build("gpt2", generation={"min_new_tokens": 1000})}
    folders["sampler"] = tiny.build("gpt2", generation={"do_sample": True, "temperature": 0.6, "top_k": 20})
    folders["greedy"], folders["parrot"] = tiny.build("gpt2"), untrained(tiny, AS_GRANITE)
    edit_json(folders["greedy"] / "generation_config.json", do_sample=False)
    size = gf.load(folders["parrot"]).spec.vocabulary
    edit_json(folders["parrot"] / "generation_config.json", suppress_tokens=[*range(50), *range(51, size)])
    return {"qwen": trained(tiny, AS_QWEN)} | {name: gf.load(folder) for name, folder in folders.items()}


@pytest.fixture(scope="module")
def api(models):
    with running(app := create_api(models)) as link, openai.OpenAI(base_url=link + "v1", api_key="-") as client:
        client.max_retries = 0
        chat, complete = client.chat.completions.create, client.completions.create
        yield SimpleNamespace(link=link, client=client, chat=chat, complete=complete, served=app.state.served)


def until(is_so):
    for _ in range(6000):
        if is_so():
            return
        time.sleep(0.01)
    pytest.fail("It never came about.")


def test_the_models_are_listed(api, models):
    assert [model.id for model in api.client.models.list()] == list(models)
    assert api.client.models.retrieve("org/granite").id == "org/granite"


@pytest.mark.parametrize(("name", "temperature"), [("sampler", 0.6), ("greedy", 0), ("gpt2", 1)])
def test_a_temperature_that_is_left_out_is_the_checkpoints(api, models, name, temperature):
    (choice,) = api.complete(model=name, prompt="Hi", seed=1).choices
    assert choice.text == models[name].generate("Hi", max_tokens=16, seed=1, temperature=temperature)


def test_a_client_learns_nothing_of_anothers_prompt(api):
    def cached(complete, **fields):
        usage = complete(model="gpt2", prompt="The secret is the cat", max_tokens=1, **fields).usage
        return usage.prompt_tokens_details.cached_tokens

    assert cached(api.complete) < cached(api.complete)
    assert [cached(api.complete, user="b"), cached(api.complete, extra_body={"prompt_cache_key": "c"})] == [0, 0]
    assert cached(api.client.with_options(api_key="another").completions.create) == 0
    # As a proxy on this machine passes on the address of its own client.
    assert cached(api.complete, extra_headers={"X-Forwarded-For": "192.0.2.1"}) == 0
    assert cached(api.complete, user="b") > 0


def test_a_loop_is_ended_and_says_so(api):
    answer = api.chat(model="parrot", messages=HI)
    assert (answer.choices[0].finish_reason, answer.usage.completion_tokens) == ("length", 544)
    assert "repeating" in answer.choices[0].stop_reason


@pytest.mark.parametrize(
    ("begun", "rest"),
    [
        ({"content": "<think>\nBe"}, {"reasoning_content": " kind.", "content": "你好，鲸鱼 END"}),
        ({"content": "你好，鲸鱼", "reasoning_content": "Be kind.", "prefix": True}, {"content": " END"}),
    ],
)
def test_a_last_message_of_the_assistants_is_continued(api, begun, rest):
    (choice,) = api.chat(model="qwen", messages=[*HELLO, {"role": "assistant"} | begun], temperature=0).choices
    assert choice.message.model_dump(exclude_none=True) == {"role": "assistant"} | rest


def test_a_reply_has_its_reasoning_apart_and_its_usage(api, models):
    answer = api.chat(model="qwen", messages=HELLO, temperature=0)
    (choice,), usage = answer.choices, answer.usage
    assert (choice.message.model_dump(exclude_none=True), choice.finish_reason) == (WITH_THOUGHT[1], "stop")
    read, written = (len(models["qwen"].tokenize(one).ids) for one in (HELLO, models["qwen"].chat(HELLO)))
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (read, written + 1, read + written + 1)
    assert api.chat(model="qwen", messages=HELLO).usage.prompt_tokens_details.cached_tokens == read - 1


@pytest.mark.parametrize(
    "fields", [{"reasoning_effort": "none"}, {"extra_body": {"chat_template_kwargs": {"enable_thinking": False}}}]
)
def test_thinking_can_be_switched_off(api, models, fields):
    message = api.chat(model="qwen", messages=HELLO, temperature=0, max_tokens=9, **fields).choices[0].message
    assert message.content == models["qwen"].chat(HELLO, thinking=False, max_tokens=9)


def test_the_newer_spellings_are_taken(api, models):
    parts = [{"type": "text", "text": "H"}, {"type": "text", "text": "i"}]
    messages = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": parts}]
    idle = {
        "frequency_penalty": 0,
        "logit_bias": {},
        "user": "me",
        "stop": [""],
        "tools": [],
        "extra_body": {"top_k": -1},
    }
    (choice,) = api.chat(model="org/granite", messages=messages, max_completion_tokens=7, temperature=0, **idle).choices
    expected = models["org/granite"].chat([{"role": "system", "content": "Be brief."}, *HI], max_tokens=7)
    assert (choice.message.content, choice.finish_reason) == (expected, "length")


def test_a_stream_keeps_its_order_whole_characters_and_no_part_of_a_stop_string(api):
    fields = {"model": "qwen", "messages": HELLO, "temperature": 0, "stop": [" END", "鲸鲨"], "logprobs": True}
    first, *middle, last, usage = api.chat(**fields, stream=True, stream_options={"include_usage": True})
    assert (first.choices[0].delta.role, last.choices[0].finish_reason, usage.choices) == ("assistant", "stop", [])
    choices, whole = [chunk.choices[0] for chunk in middle], api.chat(**fields)
    assert not any(choice.finish_reason for choice in choices)
    assert "".join(choice.delta.content or "" for choice in choices) == "你好，鲸鱼"
    assert "".join(getattr(choice.delta, "reasoning_content", "") for choice in choices) == "Be kind."
    chances = [one for choice in choices if choice.logprobs for one in choice.logprobs.content]
    assert chances == whole.choices[0].logprobs.content
    assert bytes(byte for one in chances for byte in one.bytes).decode().endswith("</think>\n\n你好，鲸鱼")
    assert usage.usage.completion_tokens == whole.usage.completion_tokens
    assert ask(api.link, "/v1/chat/completions", fields | {"stream": True})[1].endswith("}\n\ndata: [DONE]\n\n")


def test_log_probabilities_are_the_models_own(api, models):
    model, fields = models["gpt2"], {"model": "gpt2", "prompt": "The cat", "max_tokens": 1}
    expected = model.logits("The cat")[-1].log_softmax(0).topk(3).values.tolist()
    found = api.complete(**fields, logprobs=3, temperature=0).choices[0].logprobs
    assert [*found.top_logprobs[0].values()] == pytest.approx(expected, abs=1e-5)
    assert found.token_logprobs == pytest.approx(expected[:1], abs=1e-5)
    drawn = api.complete(**fields, logprobs=3, temperature=2, seed=0).choices[0].logprobs
    assert drawn.top_logprobs == [found.top_logprobs[0] | {drawn.tokens[0]: drawn.token_logprobs[0]}]


@pytest.mark.parametrize("name", ["gpt2", "t5"])
def test_completions_are_what_generate_writes(api, models, name):
    prompts, options = ["The cat", "猫"], {"max_tokens": 9, "temperature": 0.8, "top_p": 0.9}
    expected = [models[name].generate(prompt, seed=seed, **options) for prompt in prompts for seed in (4, 5)]
    for given in (prompts, [tokens.ids for tokens in models[name].tokenize(prompts)]):
        assert [one.text for one in api.complete(model=name, prompt=given, n=2, seed=4, **options).choices] == expected
    texts = [""] * 4
    for chunk in api.complete(model=name, prompt=prompts, n=2, seed=4, stream=True, **options):
        texts[chunk.choices[0].index] += chunk.choices[0].text
    assert texts == expected


def test_a_reply_is_parsed_into_the_clients_class(api):
    class Town(pydantic.BaseModel):
        名字: Literal["北京", "Rome"]
        is_large: bool

    for model in ("qwen", "org/granite"):
        answer = api.client.chat.completions.parse(model=model, messages=HELLO, response_format=Town, n=3)
        assert [type(choice.message.parsed) for choice in answer.choices] == [Town] * 3
    answer = api.chat(model="qwen", messages=HELLO, response_format={"type": "json_object"}, max_tokens=3)
    assert answer.choices[0].message.content.startswith("{")


def test_a_call_goes_out_and_its_results_come_back(api):
    fields = {"model": "qwen", "tools": TOOLS, "temperature": 0}
    with api.client.chat.completions.stream(messages=WITH_CALLS[:1], **fields) as stream:
        streamed = stream.get_final_completion()
    for answer in (api.chat(messages=WITH_CALLS[:1], **fields), streamed):
        message = answer.choices[0].message
        calls = [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls]
        assert (message.content, calls) == ("Wait.", [("weather", {"城市": "北京"}), ("now", {})])
        assert answer.choices[0].finish_reason == "tool_calls"
        results = [WITH_CALLS[2 + at] | {"tool_call_id": message.tool_calls[at].id} for at in (1, 0)]
        assert api.chat(messages=[WITH_CALLS[0], message, *results], **fields).choices[0].message.content == "It snows."


def test_tool_choice_is_kept_even_by_a_random_model(api):
    def calls(model="org/granite", messages=HI, **fields):
        choices = api.chat(model=model, messages=messages, tools=TOOLS, n=12, seed=0, **fields).choices
        return [[call.function for call in choice.message.tool_calls or ()] for choice in choices]

    assert {one.name for (one,) in calls(tool_choice="required", parallel_tool_calls=False)} == {"weather", "now"}
    for (one,) in calls(tool_choice={"type": "function", "function": {"name": "weather"}}):
        jsonschema.validate(json.loads(one.arguments), CITY)
    assert not any(calls("qwen", WITH_CALLS[:1], tool_choice="none", max_tokens=80))


@pytest.mark.parametrize("encoding", [{}, {"encoding_format": "float"}], ids=["base64", "float"])
def test_embeddings_are_the_models_at_length_1(api, models, encoding):
    texts = ["The cat", "猫" * 900, "a " * 900, "b " * 900]
    answer = api.client.embeddings.create(model="bert", input=texts, **encoding)
    expected = torch.nn.functional.normalize(models["bert"].embed(texts))
    assert torch.allclose(torch.tensor([one.embedding for one in answer.data]), expected, atol=1e-6)
    assert answer.usage.prompt_tokens == sum(len(one.ids) for one in models["bert"].tokenize(texts))


CHAT, COMPLETION = {"model": "qwen", "messages": HI}, {"model": "gpt2", "prompt": "A"}
PICTURE = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]
UNIQUE = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"type": "array", "uniqueItems": True}}}


@pytest.mark.parametrize(
    ("route", "body", "status", "code", "words"),
    [
        ("chat/completions", CHAT | {"model": "gpt-4o"}, 404, "model_not_found", "There is: qwen"),
        ("chat/completions", CHAT | {"frequency_penalty": 0.5}, 400, "unsupported_parameter", "frequency_penalty"),
        ("chat/completions", CHAT | {"logit_bias": {"1": 5}}, 400, "unsupported_parameter", "logit_bias"),
        ("chat/completions", CHAT | {"messages": PICTURE}, 400, None, "messages.0.content.0"),
        ("chat/completions", CHAT | {"messages": []}, 400, "invalid_value", "messages"),
        ("chat/completions", CHAT | {"temperature": 3}, 400, "invalid_value", "temperature"),
        ("chat/completions", CHAT | {"max_tokens": 10**6}, 400, "context_length_exceeded", "do not fit"),
        ("chat/completions", CHAT | {"response_format": UNIQUE, "stream": True}, 400, None, "uniqueItems"),
        ("chat/completions", CHAT | {"response_format": {"type": "json_schema"}}, 400, None, "go together"),
        ("chat/completions", CHAT | {"tool_choice": "required"}, 400, None, "not among the tools"),
        ("chat/completions", CHAT | {"top_logprobs": 2}, 400, None, "needs logprobs"),
        ("chat/completions", CHAT | {"model": "bert"}, 400, None, "cannot chat"),
        ("chat/completions", [], 400, "invalid_value", "The body"),
        ("completions", COMPLETION | {"prompt": "猫" * 2000}, 400, "context_length_exceeded", "too long"),
        ("completions", COMPLETION | {"prompt": "a" * MOST_BYTES}, 413, "request_too_large", "4,000,000"),
        ("completions", COMPLETION | {"prompt": [10**6]}, 400, None, "token 1000000"),
        ("completions", COMPLETION | {"prompt": []}, 400, None, "empty"),
        ("completions", COMPLETION | {"prompt": ["a", "b"], "n": 100}, 400, None, "128"),
        ("completions", COMPLETION | {"echo": True}, 400, "unsupported_parameter", "echo"),
        ("embeddings", {"model": "bert", "input": [[1, 2]]}, 400, None, "takes texts"),
        ("embeddings", {"model": "bert", "input": ["a", ""]}, 400, None, "index 1"),
        ("embeddings", {"model": "bert", "input": "猫" * 2000}, 400, "context_length_exceeded", "too long"),
        ("embeddings", {"model": "bert", "input": "a", "dimensions": 3}, 400, None, "24 dimensions"),
        ("responses", CHAT, 404, "unknown_url", "/v1/chat/completions"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_has_openais_shape_and_names_its_cause(api, route, body, status, code, words):
    with pytest.raises(openai.APIStatusError) as refused:
        api.client.post(f"/{route}", body=body, cast_to=object)
    assert refused.value.status_code == status
    assert refused.value.code == code or code is None
    assert words in refused.value.body["message"]


def test_a_failure_in_mid_stream_is_raised_by_the_client(api):
    held = {"type": "json_schema", "json_schema": {"schema": {"const": "☃"}}}
    with pytest.raises(openai.APIError, match="No token"):
        list(api.complete(model="t5", prompt="A", stream=True, extra_body={"response_format": held}))


def test_clients_at_once_get_what_each_would_alone(api, models):
    prompts = [f"The cat {'sat ' * count}" for count in range(24)]
    with ThreadPoolExecutor(24) as pool:
        answers = pool.map(lambda one: api.complete(model="gpt2", prompt=one, temperature=0, max_tokens=30), prompts)
    assert [answer.choices[0].text for answer in answers] == models["gpt2"].generate(prompts, max_tokens=30)


@contextmanager
def paced(scheduler):
    """Each step waits for the test."""
    steps, step = threading.Semaphore(0), scheduler.step
    scheduler.step = lambda: steps.acquire() and step()
    try:
        yield steps
    finally:
        del scheduler.step
        steps.release()


@pytest.mark.parametrize("stream", [True, False])
def test_a_client_that_hangs_up_loses_its_place_and_its_pages(api, stream):
    scheduler, connection = api.served["endless"].scheduler, HTTPConnection(api.link.split("/")[2])
    with paced(scheduler) as steps:
        body = {"model": "endless", "prompt": "A", "max_tokens": 1000, "stream": stream}
        connection.request("POST", "/v1/completions", json.dumps(body))
        steps.release()
        until(lambda: scheduler.requests and scheduler.requests[0].new)
        new, page = scheduler.requests[0].new, weakref.ref(scheduler.requests[0].handle.pages[0])
        connection.close()
        api.client.models.list()  # by its answer, the server has seen the other go
        steps.release()
        until(lambda: not scheduler.requests and page() is None)
    assert len(new) <= 2


def test_a_full_queue_is_refused_until_there_is_room(api, monkeypatch):
    monkeypatch.setattr(gate, "MOST_REQUESTS", 2)
    with paced(api.served["gpt2"].scheduler):
        waiting = [api.complete(**COMPLETION, stream=True) for _ in range(2)]
        with pytest.raises(openai.RateLimitError):
            api.complete(**COMPLETION)
    assert all([*stream][-1].choices[0].finish_reason for stream in waiting)
    assert api.complete(**COMPLETION).choices


def test_a_body_that_never_ends_loses_its_place(api, monkeypatch):
    monkeypatch.setattr(routes, "BODY_SECONDS", 0.1)
    connection = HTTPConnection(api.link.split("/")[2])
    connection.request("POST", "/v1/completions", '{"model"', {"Content-Length": "100"})
    assert connection.getresponse().status == 408


def test_without_a_key_no_other_site_may_ask(api):
    given = ({}, {"Host": "other.test"}, {"Origin": "http://other.test"})
    assert [ask(api.link, "/v1/completions", COMPLETION, **headers)[0] for headers in given] == [200, 403, 403]


@contextmanager
def command(*arguments, **environment):
    line = [sys.executable, "-X", "importtime", "-m", "glassformer", "serve", "--api", "--port", "0", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    with subprocess.Popen(line, env=os.environ | environment, **pipes) as process:
        try:
            said = ""
            while not (last := process.stdout.readline()).startswith("http://"):
                assert last, said
                said += last
            yield f"http://127.0.0.1:{last.strip().rpartition(':')[2]}", said
        finally:
            process.kill()


def test_the_command_asks_for_its_key_and_spares_pytorch():
    with command("-m", "poet", "--precision", "int8", GLASSFORMER_API_KEY="sesame") as (link, said):
        assert " torch\n" not in said
        with pytest.raises(openai.AuthenticationError):
            openai.OpenAI(base_url=link, api_key="sesam").models.list()
        assert openai.OpenAI(base_url=link, api_key="sesame").completions.create(model="poet", prompt="春").choices


@pytest.mark.parametrize(("address", "needs_key"), [("127.0.0.1", False), ("::1", False), ("0.0.0.0", True)])
def test_beyond_loopback_a_key_is_made(run, monkeypatch, address, needs_key):
    apps = []
    monkeypatch.setattr(hosting, "listen", lambda *_: nullcontext(SimpleNamespace(getsockname=lambda: (address, 1))))
    monkeypatch.setattr(hosting, "run", lambda app, _: apps.append(app))
    key = run("serve", "--api", "-m", "poet", "--host", address).err.partition("this key: ")[2].partition("\n")[0]
    with running(apps[0]) as link:
        assert ask(link, "/v1/models")[0] == (401 if needs_key else 200)
        assert ask(link, "/v1/models", Authorization=f"Bearer {key}")[0] == 200


@pytest.mark.parametrize(
    "flags", [["--key", "a"], ["--precision", "int8"], ["--api", "--lessons", "."], ["--api", "--key", ""]]
)
def test_flags_that_would_do_nothing_are_refused(run, flags):
    outcome = run("serve", "--port", 0, *flags)
    assert outcome.status != 0
    assert flags[-2].strip("-") in outcome.err


def paths(value, prefix=""):
    for one in value if isinstance(value, list) else [value]:
        for key, inner in one.items() if isinstance(one, dict) else ():
            yield prefix + key
            yield from paths(inner, f"{prefix}{key}.")


RELEASED = json.loads(Path(__file__).with_name("stored").joinpath("api-1.json").read_bytes())


@pytest.mark.parametrize("case", RELEASED)
def test_a_released_request_is_still_answered_with_its_keys(api, case):
    status, answer = ask(api.link, case["route"], case.get("body"))
    if isinstance(answer, str):
        answer = [json.loads(line[6:]) for line in answer.split("\n\n") if line.startswith("data: {")]
    assert status == case["status"]
    assert set(case["keys"]) <= set(paths(answer))


def spoilt(value, draw):
    """With one part, at any depth, replaced."""
    if not isinstance(value, dict | list) or not value or draw.random() < 0.15:
        return draw.choice([None, True, -1, 0, 10**30, 1e308, "", "\0", "<|im_end|>", [], [[]], [None], {}, {"a": {}}])
    copy = value.copy()
    place = draw.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    copy[place] = spoilt(copy[place], draw)
    return copy


def test_no_spoilt_request_is_the_servers_fault(api):
    draw, cases = random.Random(0), [case for case in RELEASED if "body" in case]
    cases.append({"route": "/v1/chat/completions", "body": {"model": "qwen", "messages": WITH_CALLS[:4]}})
    for case in draw.choices(cases, k=400):
        body = spoilt(case["body"] | {"max_tokens": 5} if "embed" not in case["route"] else case["body"], draw)
        status, answer = ask(api.link, case["route"], [] if body is None else body)
        assert status in (200, 400, 404) and "server_error" not in str(answer), body
