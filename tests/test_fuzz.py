"""Damaged input for each parser of ours: it is read, or refused with a message. FUZZ=20 tries 20 times as much."""

import copy
import io
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import glassformer as gf
from glassformer.data.datasets import read_dataset
from glassformer.data.layout import Layout
from glassformer.data.records import TASKS
from glassformer.lessons import TEXTS
from glassformer.lessons.markdown import read_lesson
from glassformer.text.printable import CONTROLS
from support.browser import ask, serving
from support.tiny import FAMILIES, edit_json
from support.training_files import write_file

STORED = Path(__file__).with_name("stored") / "format-1"
PIECES = [*'"\n\r\t,;|{}[]:#>-=`\\ 0９²\x00\x1b\ufeff', "\\ud800", "null", "1e999", "B-", "[x]", "## ", "\n\n"]
ODD = st.sampled_from(
    [None, True, -1, 0, 1, 3, 0.5, 1e300, 10**12, 10**30, "", "x", "\x1b[2J", [], [[]], [-1], ["x"], {}, {"x": 1}]
)


def tries(count):
    return settings(max_examples=count * int(os.environ.get("FUZZ", 1)))


@st.composite
def damaged(draw, content):
    insertions = st.sampled_from([piece.encode() for piece in PIECES] + [b""] * 4) | st.binary(max_size=2)
    for _ in range(draw(st.integers(1, 4))):
        at = draw(st.sampled_from(range(len(content) + 1)))
        content = content[:at] + draw(insertions) + content[at + draw(st.sampled_from([0, 1, 3, 20, 10**6])) :]
    return content


@st.composite
def altered(draw, content, more_keys=()):
    """JSON with one value, at any depth, replaced or removed."""
    content = holder = copy.deepcopy(content)
    while True:
        key = draw(st.sampled_from([*holder, *more_keys] if isinstance(holder, dict) else range(len(holder))))
        inner, more_keys = (holder.get(key) if isinstance(holder, dict) else holder[key]), ()
        if not (inner and isinstance(inner, dict | list) and draw(st.integers(0, 3))):
            break
        holder = inner
    holder[key] = draw(ODD)
    if draw(st.integers(0, 9)) == 9:
        del holder[key]
    return content


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def read(task, path):
    with suppress(gf.GlassformerError):
        dataset = read_dataset(task, path, Layout())
        assert dataset.describe() and dataset.facts(task)["records"] > 0
        for record in dataset.records:
            assert all(0 <= start < end <= len(record.text) for start, end, _ in record.spans)


@tries(400)
@given(st.data(), st.sampled_from(TASKS), st.sampled_from([".txt", ".csv", ".tsv", ".json", ".jsonl"]))
def test_a_data_file(folder, data, task, suffix):
    sample = write_file(data.draw(st.sampled_from([task, task, *TASKS])), folder, records=6).read_text(encoding="utf-8")
    sample = "text,label\n" + sample.replace("\t", ",") if suffix == ".csv" else sample
    content = sample.encode(data.draw(st.sampled_from(["utf-8", "utf-8", "gbk", "utf-16"])))
    (path := folder / f"data{suffix}").write_bytes(data.draw(damaged(content)))
    read(task, path)


RECORDS = [
    {"text": "北京很好", "label": "good"},
    {"translation": {"zh": "你好", "en": "hello"}},
    {"instruction": "问", "input": "题", "output": "答", "system": "你好", "history": [["问", "答"]]},
    {
        "messages": [
            {"role": "user", "content": "问"},
            {"role": "assistant", "content": [{"type": "text", "text": "答"}]},
        ]
    },
    {"conversations": [{"from": "human", "value": "问"}, {"from": "gpt", "value": "答"}]},
    {"text": "北京很好", "label": {"LOC": {"北京": [[0, 1]]}}},
    {"text": "北京很好", "entities": [[0, 2, "LOC"], {"start": 2, "end": 3, "label": "X"}]},
    {"tokens": ["北京", "好"], "tags": ["B-LOC", "O"]},
]


@tries(400)
@given(st.data(), st.sampled_from(TASKS), st.sampled_from(RECORDS))
def test_a_json_record(folder, data, task, record):
    (path := folder / "data.json").write_text(json.dumps([data.draw(altered(record)), record]), encoding="utf-8")
    read(task, path)


@tries(60)
@given(st.data(), st.sampled_from(TASKS))
def test_a_spreadsheet(folder, data, task):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in data.draw(st.lists(st.lists(st.sampled_from([None, "text", "label", "好", "O", 1, 2.5, True])))):
        book.active.append(row)
    book.save(content)
    (path := folder / "data.xlsx").write_bytes(content.getvalue())
    read(task, path)
    at = data.draw(st.sampled_from(range(4000)))
    path.write_bytes(content.getvalue()[:-at] + b"\x07" + content.getvalue()[1 - at :])
    read(task, path)


@tries(60)
@given(st.data(), st.sampled_from(TASKS))
def test_a_parquet_file(folder, data, task):
    content = Path(__file__).with_name("misread").joinpath("reviews.parquet").read_bytes()
    at = data.draw(st.sampled_from(range(len(content))))
    (path := folder / "data.parquet").write_bytes(content[:at] + b"\x07" + content[at + 1 :])
    read(task, path)


@tries(150)
@given(st.data(), st.sampled_from(sorted(TEXTS.glob("en/*.md"))))
def test_a_lesson(folder, data, original):
    (path := folder / "lesson.md").write_bytes(data.draw(damaged(original.read_bytes())))
    with suppress(gf.GlassformerError):
        assert all("<script" not in page.html for page in read_lesson(path).pages)


USUALLY_ABSENT = {
    "config.json": ["id2label", "num_labels", "tokenizer_class", "rope_scaling", "head_dim", "problem_type"],
    "generation_config.json": [
        *("bad_words_ids", "suppress_tokens", "forced_bos_token_id", "max_length", "num_beams", "stop_strings"),
        *("no_repeat_ngram_size", "min_length", "length_penalty", "decoder_start_token_id", "repetition_penalty"),
    ],
    "tokenizer_config.json": ["chat_template", "added_tokens_decoder", "extra_special_tokens", "mask_token"],
    "tokenizer.json": [],
}


@tries(400)
@given(st.data(), st.sampled_from([*FAMILIES, "own"]), st.sampled_from([*USUALLY_ABSENT, "config.json"]))
def test_a_checkpoints_settings(tiny, folder, data, family, name):
    shutil.rmtree(folder := folder / "checkpoint", ignore_errors=True)
    shutil.copytree(STORED / "model" if family == "own" else tiny.usual(family), folder)
    path = folder / name if (folder / name).exists() else folder / "config.json"
    content = data.draw(altered(json.loads(path.read_bytes()), USUALLY_ABSENT[path.name]))
    path.write_text(json.dumps(content), encoding="utf-8")
    with suppress(gf.GlassformerError):
        model = gf.load(folder, precision=data.draw(st.sampled_from(["fp32", "int8"])))
        assert len(model.embed("一 cat 二")) == model.spec.width
        assert model.fill("一 [MASK]") if model.kind == "encoder" else model.generate(["一 cat"], max_tokens=3)
        assert model.trace("一 cat", target="one" if model.kind == "encoder-decoder" else None)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("generation_config.json", {"bad_words_ids": [5]}),
        ("tokenizer.json", {"normalizer": {"type": "Precompiled", "precompiled_charsmap": 3}}),
        ("tokenizer.json", {"model": {"type": "Unigram", "unk_id": None, "vocab": [["a", -1.0]]}}),
    ],
)
def test_settings_that_a_longer_search_found(tmp_path, name, changes):
    edit_json(shutil.copytree(STORED / "model", tmp_path / "model") / name, **changes)
    with pytest.raises(gf.GlassformerError, match=r"bad_words_ids|tokenizer"):
        gf.load(tmp_path / "model").generate("猫")


COMMANDS = [
    "attend --q 1,1 --k 苹果=1,1 --k 桌子=1,0 --v 1,2 --v 3,4 --scale 1",
    "attend --scores 1,2 --scores 3,4 --causal --json",
    "generate 春江 -m poet --max-tokens 3 --temperature 0.8 --top-k 5 --top-p 0.9 --stop 。 --seed 1",
    "explain 我爱北京 -m translator --word love --to 爱 --layer 1 --head 2 --target love",
    "fill 床前明[MASK]光 -m reader --top 3",
    "train classify classify-0.tsv --dry-run --text-column 0 --label-column 1 --separator tab",
    "train lm lm-0.txt --out out --overwrite --steps 1 --width 16 --layers 1 --context 8 --set heads=2",
]
WORDS = ["", " ", "-1", "0", "2", "²", "nan", "inf", "1e400", "9" * 30, "=", "1,", "\x1b[2J", "\udcff", "[MASK]", "*"]
WORDS += [f"{field}={value}" for field in ("width", "labels", "norm", "rotary_scaling") for value in ("", "[1]", "-1")]


@tries(80)
@given(st.data(), st.sampled_from(COMMANDS))
def test_a_command_line(run, monkeypatch, folder, data, command):
    monkeypatch.chdir(folder)
    for task in ("lm", "classify"):
        write_file(task, folder, records=30)
    words = command.split()
    values = [at for at, word in enumerate(words) if at and word[0] != "-" and words[at - 1] not in ("-m", "--out")]
    words[data.draw(st.sampled_from(values))] = data.draw(st.sampled_from(WORDS))
    outcome = run(*words)
    assert outcome.status in (0, 2)
    assert not CONTROLS.search((outcome.out + outcome.err).replace("\n", "").replace("\t", ""))


@tries(60)
@given(damaged(b'[spec]\nwidth = 16\nlayers = 1\nheads = 2\ncontext = 8\nnorm = "rms"\ndropout = 0.1\n'))
def test_a_file_of_sizes(folder, content):
    (path := folder / "sizes.toml").write_bytes(content)
    with suppress(gf.GlassformerError):
        options = {"config": path, "steps": 1, "overwrite": True, "progress": False, "batch_tokens": 32}
        assert gf.train("lm", write_file("lm", folder, records=30), folder / "sized", **options).kind == "decoder"


RUN = {"model": "translator", "text": "我爱你", "written": [37, 40]}
REQUESTS = {
    "scene": {"run": RUN},
    "tensor": {"run": RUN, "name": "decoder.0.cross.weights", "index": [0, None]},
    "thumbnails": {"run": RUN, "attention": "cross"},
    "ranking": {"run": RUN, "attention": "cross", "query": [0, 1], "key": [1, 2]},
    "step": {"run": RUN, "position": 1},
    "draw": {"run": RUN, "draw": {"position": 1, "temperature": 1, "top_p": 0.5}},
    "without": {"run": RUN, "off": {"heads": [["cross", 0, 1]], "links": [["cross", 0, 1, 1, 2]], "mask": True}},
    "effects": {"run": RUN, "of": "words"},
    "figure": {"model": "reader", "job": "search", "text": "猫", "among": ["狗"]},
    "learning": {"ticket": "a", "since": 0, "stop": False},
}


@pytest.fixture(scope="module")
def address():
    with serving({name: gf.load(name) for name in ("translator", "reader")}) as link:
        yield link


@tries(250)
@given(st.data(), st.sampled_from(list(REQUESTS)))
def test_a_request(address, data, route):
    assert ask(address, f"/api/{route}", data.draw(altered(REQUESTS[route])))[0] in (200, 400, 404, 413)
