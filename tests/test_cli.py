"""The commands, as a user types them."""

import io
import json
import math
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest
from rich.cells import cell_len

import glassformer as gf
from glassformer.cli import defaults
from glassformer.data.text_files import TextFile
from support.texts import CHINESE
from support.tiny import edit_weights

ESCAPE = "\x1b[31m"


def test_help_does_not_import_pytorch():
    command = [sys.executable, "-X", "importtime", "-m", "glassformer", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(verb.split()[0] in done.stdout for verb in (*defaults.DEFAULTS, "attend", "info"))
    assert "typer" in done.stderr
    assert "torch" not in done.stderr


def test_the_product_runs_without_transformers(tiny, tmp_path):
    code = (
        "import sys; sys.modules['transformers'] = None; import glassformer as gf; model = gf.load(sys.argv[1]); "
        "model.save(sys.argv[2]); model.trace('Hi'); print(len(model.predict('Hi')), 'torch._dynamo' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code, tiny.usual("gpt2"), tmp_path], capture_output=True, text=True)
    assert done.stdout == "5 False\n", done.stderr


@pytest.fixture(scope="module")
def models(tiny):
    return {
        "predict": tiny.usual("gpt2"),
        "generate": tiny.usual("llama"),
        "translate": tiny.build("t5", generation={"max_new_tokens": 9}),
        "fill": tiny.usual("bert"),
        "classify": tiny.build("bert", "ForSequenceClassification", id2label={0: "好", 1: f"{ESCAPE}[red]bad"}),
        "entities": tiny.build("bert", "ForTokenClassification", id2label={0: "B-PER", 1: "B-LOC"}),
        "embed": tiny.usual("bert"),
    }


@pytest.mark.parametrize("verb", ["predict", "generate", "translate", "fill", "classify", "entities", "embed"])
def test_json_is_the_methods_result_from_an_argument_a_pipe_or_a_file(run, models, verb, tmp_path):
    texts = ["我爱[MASK]京", "The [MASK] sat"]
    results = getattr(gf.load(models[verb]), verb)(texts)
    expected = json.loads(json.dumps(results.tolist() if verb == "embed" else results, default=asdict))
    (tmp_path / "texts.txt").write_text("\n\n".join(texts), encoding="utf-8")

    def printed(*arguments, stdin=""):
        outcome = run(verb, *arguments, "-m", models[verb], "--json", stdin=stdin.encode())
        assert outcome.status == 0
        return json.loads(outcome.out)

    assert printed(texts[0]) == printed(stdin=texts[0] + "\r\n") == expected[0]
    assert printed("--file", tmp_path / "texts.txt") == printed("--file", "-", stdin="\n".join(texts)) == expected

    plain = run(verb, "--file", tmp_path / "texts.txt", "-m", models[verb]).out
    assert "\x1b" not in plain
    lines = {"generate": 2, "translate": 3, "embed": 2}  # a translation keeps the blank line
    assert len(plain.splitlines()) == lines[verb] if verb in lines else texts[1] in plain


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk", "big5"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(run, models, tmp_path, encoding, newline):
    lines = ["我在北京工作，他也在北京。", "床前明月光，疑是地上霜。", "今天的天空很好看"]
    (tmp_path / "文 本.txt").write_bytes(newline.join([lines[0], "", f" {lines[1]}\t", lines[2], ""]).encode(encoding))
    outcome = run("search", "北京", "--file", tmp_path / "文 本.txt", "-m", models["embed"], "--json")
    assert sorted((one["index"], one["text"]) for one in json.loads(outcome.out)) == list(enumerate(lines))


@pytest.mark.parametrize("text", ["¿Qué?", "25°C", "A→B", "é\x1b\x1b\x1b", "𠮷😀"])
def test_short_utf8_is_never_taken_for_something_else(text):
    assert TextFile(Path("The file"), stream=io.BytesIO(text.encode())).read() == text


def test_a_guessed_encoding_is_named(run, models):
    assert "read as gb18030" in run("embed", "-m", models["embed"], stdin="今天天气很好".encode("gbk")).err


def test_generate_passes_every_option_on(run, tiny):
    options = {"max_tokens": 30, "min_tokens": 20, "temperature": 0.8, "top_k": 90, "top_p": 0.9, "seed": 4}
    options |= {"repetition_penalty": 1.3}
    model = gf.load(tiny.usual("bart"), precision="int8")
    options["stop"] = model.generate("Hi", **options)[-6:]
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    outcome = run("generate", "Hi", "-m", tiny.usual("bart"), "--precision", "int8", "--json", *flags)
    assert json.loads(outcome.out) == model.generate("Hi", **options)


def test_generate_prints_the_text_and_notices_go_to_standard_error(run, tiny):
    folder = tiny.build("t5", generation={"max_new_tokens": 9, "min_new_tokens": 9})
    outcome = run("generate", "Hi", "-m", folder)
    assert outcome.out == gf.load(folder).generate("Hi") + "\n"
    assert "limit of 9" in outcome.err


def test_chat_keeps_the_conversation_until_it_is_cleared(run, tiny, monkeypatch):
    asked = []
    monkeypatch.setattr(gf.Model, "stream", lambda _, messages, **options: asked.append(messages) or ["O", "K"])
    outcome = run("chat", "-m", tiny.usual("llama"), "--system", "Be brief", stdin="Hi\n\n你好\n/clear\nBye\n".encode())
    assert outcome.out == "OK\n" * 3
    contents = [[message["content"] for message in messages] for messages in asked]
    assert contents == [["Be brief", "Hi"], ["Be brief", "Hi", "OK", "你好"], ["Be brief", "Bye"]]


def test_without_a_model_the_script_picks_one_and_says_so(run, tiny, monkeypatch):
    monkeypatch.setitem(defaults.DEFAULTS, "embed", (str(tiny.usual("roberta")), str(tiny.usual("bert"))))
    assert f"Using {tiny.usual('roberta')}." in run("embed", "Hi").err
    assert f"Using {tiny.usual('bert')}." in run("embed", "Hi 北京").err
    outcome = run("classify", "很好")
    assert outcome.status == 2
    assert "glassformer train classify" in outcome.err


def test_text_is_never_a_terminal_command_or_markup(run, models):
    assert r"\x1b[31m[red]bad" in run("classify", "Hi", "-m", models["classify"]).out
    for flags in ([], ["--json"]):
        outcome = run("explain", f"a {ESCAPE}\x9b\x07 [/b] b", "-m", models["predict"], *flags)
        assert outcome.status == 0
        assert not {"\x1b", "\x9b", "\x07"} & set(outcome.out)
    assert "\x1b" not in run("info", ESCAPE).err


def test_info_describes_a_model_or_the_installation(run, tiny):
    facts = json.loads(run("info", tiny.usual("llama"), "--json").out)
    assert (facts["family"], facts["kind"], facts["spec"]["kv_heads"]) == ("Llama", "decoder", 2)
    assert facts["parameters"] == sum(x.numel() for x in gf.load(tiny.usual("llama")).checkpoint.weights.values())
    assert "chat" in facts["commands"]
    assert "relative" in run("info", tiny.usual("t5")).out
    assert "opus-mt-zh-en" in run("info").out


def test_attend_prints_the_worked_example(run):
    outcome = run("attend", "--q", "1,1", "--k", "苹果=1,1", "--k", "桌子＝（1，0）", "--k", "放=0 0", "--scale", "1")
    assert [line.split()[:5] for line in outcome.out.splitlines()[1:]] == [
        ["苹果", "2", "2", "7.39", "0.665"],
        ["桌子", "1", "1", "2.72", "0.245"],
        ["放", "0", "0", "1.00", "0.090"],
        ["sum", "11.11", "1.000"],
    ]
    assert json.loads(run("attend", "--scores", "8.2,3.1,5.7", "--json").out)["weights"] == pytest.approx(
        [0.919, 0.006, 0.075], abs=5e-4
    )
    masked = json.loads(run("attend", "--scores=1,2", "--scores=-1,-1", "--v=2", "--v=4", "--causal", "--json").out)
    assert (masked["scores"], masked["output"]) == ([[1, None], [-1, -1]], [[2], [3]])


@pytest.mark.parametrize("family", ["bert", "llama", "t5"])
def test_explain_shows_the_traces_own_numbers(run, tiny, family):
    target = {"target": "I love 北京"} if family == "t5" else {}
    arguments = ["explain", CHINESE[0], "-m", tiny.usual(family), "--word", "love" if target else "它", "--to", "苹果"]
    arguments += ["--layer", "1", "--head", "2", *(f"--target={text}" for text in target.values())]
    found = json.loads(run(*arguments, "--json").out)
    trace, sums, at = gf.load(tiny.usual(family)).trace(CHINESE[0], **target), found["arithmetic"], found["position"]
    name = f"{found['stack']}.{{}}.{found['attention']}.weights"
    assert found["attention"] == ("cross" if target else "self")
    assert sums["weights"] == trace[name.format(1)][2, at].tolist()
    products = [sum(a * b for a, b in zip(sums["q"], k, strict=True)) for k in sums["k"]]
    assert sums["products"] == pytest.approx(products, abs=1e-5)
    exponentials = [0 if score is None else math.exp(score) for score in sums["scores"]]
    assert sums["weights"] == pytest.approx([x / sum(exponentials) for x in exponentials], abs=1e-6)

    apple = [key for key, (start, end) in enumerate(next(iter(trace.tokens.values())).offsets) if start < 4 and end > 2]
    heaviest = max(float(trace[name.format(layer)][:, at, apple].sum(dim=1).max()) for layer in range(2))
    assert found["heads"][0]["score"] == pytest.approx(heaviest)

    lines = run(*arguments).out.splitlines()
    table = lines[next(n for n, line in enumerate(lines) if " key " in line) + 1 :][: len(found["keys"])]
    weights = [f"{weight:.3f}" for weight in sums["weights"]]
    assert len({cell_len(line[: line.rindex(weight)]) for line, weight in zip(table, weights, strict=True)}) == 1


def test_explain_takes_a_whole_word_before_a_part_of_one(run, tiny):
    found = json.loads(run("explain", "with It", "--word", "it", "-m", tiny.usual("gpt2"), "--json").out)
    assert found["position"] == len(found["keys"]) - 1


def test_explain_reaches_all_three_attentions_of_an_encoder_decoder(run, tiny):
    for view, expected in {"encoder": "encoder self", "decoder": "decoder self", "cross": "decoder cross"}.items():
        arguments = ["in Beijing", "--target", "to Beijing", "--word", "beijing", "--attention", view, "--json"]
        found = json.loads(run("explain", *arguments, "-m", tiny.usual("bart")).out)
        assert f"{found['stack']} {found['attention']}" == expected


@pytest.mark.parametrize("text", ["a", "!", " ".join(CHINESE * 2)])
@pytest.mark.parametrize("verb", ["predict", "translate", "fill", "classify", "entities"])
def test_explain_needs_no_word(run, models, verb, text):
    outcome = run("explain", text, "-m", models[verb])
    assert outcome.status == 0
    assert "1.000" in next(line for line in outcome.out.splitlines() if line.strip().startswith("sum"))


@pytest.mark.parametrize(
    ("family", "arguments", "message"),
    [
        (None, ["predict", "Hi", "-m", "./no/such/folder"], "no folder"),
        ("bert", ["generate", "Hi"], "cannot write"),
        ("gpt2", ["translate", "Hi"], "cannot translate"),
        ("gpt2", ["chat"], "cannot chat"),
        ("gpt2", ["predict", ""], "empty"),
        ("gpt2", ["predict"], "empty"),
        ("gpt2", ["predict", "!" * 2000], "2000 tokens"),
        ("bert", ["fill", "no blank"], "[MASK]"),
        ("gpt2", ["predict", "--file", "missing.txt"], "missing.txt"),
        ("gpt2", ["predict", "--file", sys.executable], "not text"),
        ("gpt2", ["predict", "Hi", "--file", "a.txt"], "not both"),
        ("gpt2", ["predict", "Hi", "--precision", "int2"], "fp32, bf16, int8, int4"),
        ("bert", ["explain", "the cat", "--word", "dog"], "does not occur"),
        ("bert", ["explain", "the cat", "--layer", "2"], "from 0 to 1"),
        ("bert", ["explain", "the cat", "--position", "99"], "position"),
        (None, ["attend", "--q", "1,x", "--k", "1,1"], "as numbers"),
        (None, ["attend"], "scores"),
        (None, ["attend", "--scores", "a=1,b=2"], "as numbers"),
        ("gpt2", ["explain", "the cat sat", "--word", "cat", "--to", "sat"], "cannot see ahead"),
        ("gpt2", ["explain", "the cat", "--attention", "cross"], "one of decoder"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_mistake_gives_two_lines_at_most_and_status_2(run, tiny, family, arguments, message):
    outcome = run(*arguments, *(["-m", tiny.usual(family)] if family else []))
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
    assert len(outcome.err.splitlines()) <= 2


@pytest.mark.parametrize(
    "verb", ["predict", "generate", "translate", "fill", "classify", "entities", "embed", "search"]
)
def test_a_nan_weight_is_refused_and_never_printed(run, models, tmp_path, verb):
    folder = shutil.copytree(models.get(verb, models["embed"]), tmp_path / "m")
    edit_weights(folder, lambda weights: {n: x * math.nan if ".1." in n else x for n, x in weights.items()})
    (texts := tmp_path / "a.txt").write_text("Ho")
    more = ["--file", texts] * (verb == "search")
    for form in ([], ["--json"]):
        done = run(verb, "The [MASK]", *more, "-m", folder, *form)
        assert (done.status, done.out.strip()) == (2, "")
        assert "NaN" in done.err


@pytest.mark.parametrize("verb", ["classify", "generate"])
def test_a_mistake_in_a_file_is_named_by_its_line(run, models, tmp_path, verb):
    (file := tmp_path / "a.txt").write_text(f"Hi\n\n\nHo\n{'我' * 2000}\n", encoding="utf-8")
    assert "at line 5" in run(verb, "--file", file, "-m", models[verb]).err
