"""`train` and `evaluate`, from a file to a model that answers."""

import json
import math
from functools import cache

import pytest
import sacrebleu
import torch
import transformers as tf

import glassformer as gf
from glassformer.data.records import TASKS
from support.compare import measure_gaps
from support.tiny import Oracle
from support.training_files import VERSE, write_file

QUICK = {"batch_tokens": 256, "progress": False, "precision": "fp32", "device": "cpu"}
SMALL = {"width": 48, "layers": 2, "context": 64}
STEPS = {"lm": 40, "mlm": 150, "translate": 200, "classify": 30, "entities": 40, "chat": 50}


def metrics_of(folder):
    return json.loads((folder / "metrics.json").read_bytes())


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    @cache
    def folder_for(task):
        folder = tmp_path_factory.mktemp(task)
        gf.train(task, write_file(task, folder), folder / "model", steps=STEPS[task], spec=SMALL, **QUICK)
        return folder / "model"

    return folder_for


def test_each_task_is_learned_from_scratch(trained):
    assert {*TASKS} - {*STEPS} == {"embed", "answer", "prefer"}  # those have files of their own
    model = {task: gf.load(trained(task)) for task in STEPS}
    assert model["lm"].generate(VERSE[:5], max_tokens=12) == VERSE[5:17]
    assert model["mlm"].fill(VERSE.replace("霜", "[MASK]"))[0][0].token == "霜"
    assert model["translate"].generate(["三一", "六二五"]) == ["three one", "six two five"]
    writer = model["translate"].checkpoint.tokenizers.target
    assert writer.decode(writer.ids(" one two")) == "one two"
    assert [ranked[0].label for ranked in model["classify"].classify(["二号房间很好", "二号房间太差"])] == [
        "good",
        "bad",
    ]
    found = model["entities"].entities("五月王小二去了乌鲁木齐")
    assert [(one.text, one.label) for one in found] == [("王小二", "PER"), ("乌鲁木齐", "LOC")]
    assert model["entities"].checkpoint.config["entities_begin_with_b"]
    assert model["chat"].chat("四四，你是谁？") == "I am Glass."


@pytest.mark.parametrize("task", ["lm", "mlm", "classify", "entities", "chat"])
def test_transformers_loads_a_new_decoder_or_encoder(trained, task):
    model, oracle = gf.load(trained(task)), Oracle.open(trained(task))
    texts = [VERSE[:12], "Unseen words 😀"]
    assert [tokens.ids for tokens in model.tokenize(texts)] == oracle.tokenizer(texts).input_ids
    assert measure_gaps(model, oracle, texts)["logits"] < 1e-4


def test_a_finished_run_leaves_a_model_and_its_report(trained):
    folder = trained("classify")
    names = {"config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"}
    assert {path.name for path in folder.iterdir()} == names | {"metrics.json", "loss.png", "README.md"}
    metrics, card = metrics_of(folder), (folder / "README.md").read_text(encoding="utf-8")
    assert (metrics["steps"], metrics["data"]["records"], metrics["scores"]["accuracy"]) == (30, 300, 100)
    assert metrics["scores"]["loss"] == min(check["loss"] for check in metrics["validation"])
    assert all(words in card for words in ("| records | `300` |", "| accuracy | `100.0` |", "learning_rate"))
    assert (folder / "loss.png").read_bytes().startswith(b"\x89PNG")


def test_evaluate_gives_the_loss_of_each_token_once(trained, tmp_path):
    text, model = "举头望明月，床前明月光。疑是地上霜", gf.load(trained("lm"))
    (tmp_path / "a.txt").write_text(text, encoding="utf-8")
    expected = torch.nn.functional.cross_entropy(model.logits(text)[:-1], torch.tensor(model.tokenize(text).ids[1:]))
    assert gf.evaluate(model, tmp_path / "a.txt")["loss"] == pytest.approx(expected.item(), rel=1e-5)


def test_with_each_line_a_decoder_learns_where_a_text_ends(tmp_path):
    model = gf.train("lm", write_file("lm", tmp_path), tmp_path / "m", each_line=True, steps=40, spec=SMALL, **QUICK)
    assert model.generate(VERSE[0]) == VERSE[1:]

    lines = [VERSE[6:], VERSE[:9]]
    (tmp_path / "a.txt").write_text(f"{lines[0]}\n\n {lines[1]}", encoding="utf-8")
    end = model.checkpoint.config["eos_token_id"]
    answers = [token for line in lines for token in (*model.tokenize(line).ids[1:], end)]
    expected = torch.nn.functional.cross_entropy(torch.cat(model.logits(lines)), torch.tensor(answers))
    assert gf.evaluate(model, tmp_path / "a.txt")["loss"] == pytest.approx(expected.item(), rel=1e-5)


def test_with_each_line_an_encoder_learns_from_whole_lines(tmp_path):
    model = gf.train("mlm", write_file("mlm", tmp_path), tmp_path / "m", each_line=True, steps=60, spec=SMALL, **QUICK)
    assert model.fill("[MASK]" + VERSE[1:])[0][0].token == VERSE[0]
    assert metrics_of(tmp_path / "m")["tokens"] % len(model.tokenize(VERSE).ids) == 0


def test_weight_decay_shrinks_the_blocks(tmp_path):
    file, sizes = write_file("lm", tmp_path), []
    for decay in (0, 1):
        model = gf.train("lm", file, tmp_path / str(decay), weight_decay=decay, steps=9, spec=SMALL, **QUICK)
        sizes.append(model.checkpoint.weights["decoder.blocks.0.ffn.up.weight"].norm())
    assert sizes[1] < 0.95 * sizes[0]


def test_characters_that_training_never_met_are_pointed_out(run, trained):
    assert "does not know: 电 😀\n" in run("predict", "床前电😀电", "-m", trained("lm")).err
    assert "does not know" not in run("predict", "床前", "-m", trained("lm")).err


def test_evaluate_agrees_with_sacrebleu(trained, tmp_path):
    pairs = [("一二三四", "one two three four"), ("四三二一", "four three two five"), ("六六五一", "six six five one")]
    (tmp_path / "a.tsv").write_text("".join(f"{source}\t{target}\n" for source, target in pairs), encoding="utf-8")
    model = gf.load(trained("translate"))
    written, wanted = model.generate([source for source, _ in pairs], beams=2), [[target for _, target in pairs]]
    scores = gf.evaluate(model, tmp_path / "a.tsv", beams=2)
    assert 0 < scores["bleu"] == sacrebleu.corpus_bleu(written, wanted).score < 100
    assert scores["chrf"] == sacrebleu.corpus_chrf(written, wanted).score


@pytest.mark.parametrize(
    ("task", "family"),
    [
        *(("lm", family) for family in ("gpt2", "llama", "qwen3")),
        *(("mlm", family) for family in ("bert", "roberta")),
        *(("translate", family) for family in ("t5", "bart", "marian")),
        *(("classify", family) for family in ("bert", "distilbert", "xlm-roberta", "gpt2")),
        *(("entities", family) for family in ("bert", "qwen2")),
        *(("chat", family) for family in ("gpt2", "llama", "granitemoe")),
        *(("lm", family) for family in ("deepseek_v3", "qwen2_moe")),
    ],
)
def test_fine_tuning_lowers_the_loss_and_transformers_loads_the_result(tiny, tmp_path, task, family):
    base, file = tiny.usual(family), write_file(task, tmp_path, records=40)
    before = (base / "model.safetensors").read_bytes()
    options = QUICK | {"from_model": base, "length": 160}
    gf.train(task, file, tmp_path / "start", steps=1, learning_rate=1e-9, **options)
    model = gf.train(task, file, tmp_path / "end", steps=16, learning_rate=5e-3, **options)
    assert metrics_of(tmp_path / "end")["scores"]["loss"] < 0.9 * metrics_of(tmp_path / "start")["scores"]["loss"]
    assert measure_gaps(model, Oracle.open(tmp_path / "end"), ["The cat sat", VERSE])["logits"] < 1e-4
    assert (base / "model.safetensors").read_bytes() == before


def test_a_base_model_gets_chatml_and_transformers_uses_it(tiny, tmp_path):
    file, out = write_file("chat", tmp_path, records=40), tmp_path / "model"
    model = gf.train("chat", file, out, from_model=tiny.usual("gpt2"), steps=80, learning_rate=0.02, **QUICK)
    oracle, messages = Oracle.open(out), [{"role": "user", "content": "一，你是谁？"}]
    prompt = oracle.tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    assert prompt == "<|im_start|>user\n一，你是谁？<|im_end|>\n<|im_start|>assistant\n"
    inputs = oracle.tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    new = oracle.model.generate(**inputs, max_new_tokens=30)[0, inputs["input_ids"].shape[1] :]
    assert oracle.tokenizer.decode(new) == "I am Glass.<|im_end|>"
    assert model.chat(messages) == "I am Glass."


def test_an_encoder_from_mlm_can_be_fine_tuned_and_a_fitting_head_is_kept(trained, tmp_path):
    file = write_file("classify", tmp_path)
    assert gf.train("classify", file, tmp_path / "a", from_model=trained("mlm"), steps=2, **QUICK).spec.labels
    gf.train("classify", file, tmp_path / "b", from_model=trained("classify"), steps=1, learning_rate=1e-9, **QUICK)
    before = gf.evaluate(trained("classify"), file)
    assert gf.evaluate(tmp_path / "b", file) == before | {"loss": pytest.approx(before["loss"], abs=1e-5)}


@pytest.mark.parametrize(("task", "family"), [("classify", "bert"), ("entities", "qwen2")])
def test_frozen_layers_stay_and_the_others_learn(tiny, tmp_path, task, family):
    base, file = gf.load(tiny.usual(family)), write_file(task, tmp_path, records=40)
    tuned = gf.train(task, file, tmp_path / "m", from_model=tiny.usual(family), freeze=1, steps=3, **QUICK)
    before, after = base.checkpoint.weights, tuned.checkpoint.weights
    changed = {name for name in before if "coder." in name and not torch.equal(before[name], after[name])}
    assert {name for name in before if ".blocks.1." in name and name.endswith("weight")} <= changed
    assert not [name for name in changed if ".blocks.0." in name or "tokens" in name or "positions" in name]


def test_the_preset_flags_and_a_toml_file_shape_the_model(run, tmp_path):
    (tmp_path / "shape.toml").write_text("width = 32\nheads = 2\nffn_width = 40\n", encoding="utf-8")
    flags = ["--preset", "original", "--config", tmp_path / "shape.toml", "--heads", 4, "--set", "norm_eps=1e-3"]
    result = run("train", "translate", write_file("translate", tmp_path), "--out", tmp_path / "m", "--steps", 2, *flags)
    assert result.status == 0, result.err
    spec = gf.load(tmp_path / "m").spec
    assert (spec.width, spec.heads, spec.ffn_width, spec.norm_eps) == (32, 4, 40, 1e-3)
    assert (spec.positions, spec.norm_place, spec.activation) == ("sinusoidal", "post", "relu")


def test_the_commands_say_what_they_read_and_print_json(run, tmp_path):
    file, out = write_file("classify", tmp_path), tmp_path / "model"
    with file.open("a", encoding="utf-8") as rows:
        rows.write("\tgood\n")
    looked = run("train", "classify", file, "--dry-run", "--json")
    assert [json.loads(looked.out)[key] for key in ("records", "skipped")] == [300, 1]
    result = run("train", "classify", file, "--out", out, "--steps", 30, "--width", 32, "--json")
    assert json.loads(result.out)["accuracy"] == 100
    assert all(words in result.err for words in ("skipped 1 with no text", "tokens/s", "validation loss", " ▸ "))
    scores = json.loads(run("evaluate", write_file("classify", tmp_path, 50, seed=1), "-m", out, "--json").out)
    assert (scores["records"], scores["accuracy"]) == (50, 100)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["poetry"], "lm, mlm"),
        (["lm", "--steps", "5", "--minutes", "1"], "one of minutes and steps"),
        (["lm", "--minutes", "nan"], "minutes"),
        (["lm", "--set", "widht=8"], "Did you mean width?"),
        (["lm", "--width", "30", "--heads", "4"], "heads"),
        (["lm", "--width", "1000000", "--layers", "100"], "the limit"),
        (["lm", "--set", "encoder_layers=2"], "needs decoder layers"),
        (["lm", "--weight-decay", "-1"], "weight_decay"),
        (["lm", "--balance", "1"], "with experts"),
        (["mlm", "--preset", "deepseek"], "makes a decoder"),
        (["lm", "--set", "router=sigmoid"], "router needs experts"),
        (["lm", "--set", "rotary_size=4", "--set", "positions=learned"], "need rotary positions"),
        (["lm", "--layers", "1", "--set", "experts=4", "--set", "dense_layers=[0]"], "none would have experts"),
        (["lm", "--preset", "deepseek", "--set", "routing_scale=0"], "routing_scale"),
        (
            ["lm", "--preset", "deepseek", "--set", "active_experts=1", "--set", "normalise_routing=true"],
            "could not learn",
        ),
        (["lm", "--preset", "deepseek", "--heads", "0"], "heads"),
        (["lm", "--preset", "deepseek", "--set", "active_experts=9"], "active_experts"),
        (["lm", "--preset", "deepseek", "--set", "dense_layers=1"], "such as [0]"),
        (["lm", "--preset", "deepseek", "--set", "experts=100000000"], "experts"),
        (["lm", "--valid", "missing.txt"], "missing.txt"),
        (["lm", "--from", "bert"], "cannot learn lm"),
        (["lm", "--from", "gpt2", "--freeze", "1"], "--freeze is for classify"),
        (["lm", "--from", "gpt2", "--width", "8"], "width cannot change"),
        (["lm", "--from", "gpt2", "--length", "5000"], "takes 1024 tokens"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_model(run, tiny, tmp_path, arguments, words):
    task, *flags = (tiny.usual(one) if one in ("bert", "gpt2") else one for one in arguments)
    result = run("train", task, write_file("lm", tmp_path), "--out", tmp_path / "model", *flags)
    assert result.status == 2
    assert words in result.err
    assert not (tmp_path / "model").exists()


def test_a_model_or_someones_own_files_are_not_overwritten(tiny, tmp_path):
    file, folder = write_file("lm", tmp_path), tiny.copy("gpt2")
    with pytest.raises(gf.GlassformerError, match="--overwrite"):
        gf.train("lm", file, folder, steps=1, **QUICK)
    assert tf.AutoConfig.from_pretrained(folder).model_type == "gpt2"
    assert gf.train("lm", file, folder, steps=1, overwrite=True, **QUICK).checkpoint.config["model_type"] == "llama"

    (tmp_path / "README.md").write_text("My notes", encoding="utf-8")
    with pytest.raises(gf.GlassformerError, match="not part of a model"):
        gf.train("lm", file, tmp_path, steps=1, overwrite=True, **QUICK)
    assert (tmp_path / "README.md").read_text(encoding="utf-8") == "My notes"


def test_the_same_seed_gives_the_same_model(tmp_path):
    file = write_file("mlm", tmp_path)
    for name, seed in {"a": 1, "b": 1, "c": 2}.items():
        gf.train("mlm", file, tmp_path / name, steps=3, seed=seed, spec=SMALL | {"dropout": 0.1}, **QUICK)
    a, b, c = ((tmp_path / name / "model.safetensors").read_bytes() for name in "abc")
    assert a == b != c


def test_the_clock_ends_a_run(tmp_path, monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr("glassformer.training.loop.steps.perf_counter", lambda: next(ticks))  # a second a step
    gf.train("lm", write_file("lm", tmp_path), tmp_path / "model", minutes=0.5, spec=SMALL, **QUICK)
    assert 28 <= metrics_of(tmp_path / "model")["seconds"] <= 30


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("task", ["lm", "translate", "entities"])
def test_bf16_learns_as_fp32_does(tmp_path, task, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    file, options = write_file(task, tmp_path), QUICK | {"steps": 8, "spec": SMALL, "device": device}
    for precision in ("fp32", "bf16"):
        gf.train(task, file, tmp_path / precision, **options | {"precision": precision})
    exact, rounded = (metrics_of(tmp_path / precision)["losses"][-1][1] for precision in ("fp32", "bf16"))
    assert math.isclose(rounded, exact, rel_tol=0.05)
    assert (tmp_path / "fp32/model.safetensors").read_bytes() != (tmp_path / "bf16/model.safetensors").read_bytes()


def test_other_files_are_read_by_the_training_files_column_names(tmp_path):
    pairs = [line.split("\t") for line in write_file("translate", tmp_path, 40).read_text("utf-8").splitlines()]
    for name, order in {"a.tsv": 1, "b.tsv": -1}.items():
        (tmp_path / name).write_text("\n".join("\t".join(row[::order]) for row in [["zh", "en"], *pairs]), "utf-8")
    model = gf.train("translate", tmp_path / "a.tsv", tmp_path / "m", valid=tmp_path / "b.tsv", steps=9, **QUICK)
    scores = gf.evaluate(model, tmp_path / "a.tsv")
    assert gf.evaluate(model, tmp_path / "b.tsv") == scores
    assert metrics_of(tmp_path / "m")["scores"]["loss"] == pytest.approx(scores["loss"])
    assert pairs[0][1] not in (tmp_path / "m/README.md").read_text("utf-8")


def numbered(folder, good, bad, *more):
    rows = [f"{numeral}号房间{word}" for numeral in "一二三" for word in (f"很好,{good}", f"太差,{bad}", *more)]
    (path := folder / "numbered.csv").write_text("\n".join(["text,label", *rows]), "utf-8")
    return path


def test_labels_given_by_number_are_taken_only_where_the_answers_bear_it_out(run, trained, tmp_path):
    def evaluate(file, *flags):
        return run("evaluate", file, "-m", trained("classify"), "--json", *flags)

    done = evaluate(numbered(tmp_path, 1, 0))
    assert "taken to mean 0=bad,1=good" in done.err
    assert json.loads(done.out)["accuracy"] == 100
    done = evaluate(turned := numbered(tmp_path, 0, 1))
    assert done.status == 2
    assert "worse than chance. Say what each number means, as in --label-map 0=good,1=bad" in done.err
    assert json.loads(evaluate(turned, "--label-map", "0=good，1=BAD").out)["accuracy"] == 100
    assert json.loads(evaluate(turned, "--label-map", "0=bad", "--label-map", "1=good").out)["accuracy"] == 0
    assert "has 3 labels (0, 1, 2), and the model has 2" in evaluate(numbered(tmp_path, 1, 0, "还行,2")).err
    assert "takes each label once" in evaluate(turned, "--label-map", "0=good,0=bad").err
    with pytest.raises(gf.GlassformerError, match="No validation label"):
        gf.train("classify", write_file("classify", tmp_path), tmp_path / "m", valid=turned, steps=1)


def test_two_parallel_files_serve_as_one_file_of_pairs_does(run, tmp_path):
    def halves(file):
        lines = [line.split("\t") for line in file.read_text("utf-8").splitlines()]
        for side, suffix in enumerate((".zh", ".en")):
            file.with_suffix(suffix).write_text("\n".join(line[side] for line in lines), "utf-8")
        return file.with_suffix(".zh"), file.with_suffix(".en")

    train, valid = (write_file("translate", tmp_path, records=20, seed=seed) for seed in (0, 1))
    (sources, targets), (valid_sources, valid_targets) = halves(train), halves(valid)
    options = {"steps": 2, "spec": SMALL, **QUICK}
    whole = gf.train("translate", train, tmp_path / "a", valid=valid, **options)
    options |= {"valid": valid_sources, "valid_target_file": valid_targets}
    parted = gf.train("translate", sources, tmp_path / "b", target_file=targets, **options)
    assert torch.equal(parted.logits("三一", target="one"), whole.logits("三一", target="one"))
    done = run("evaluate", valid_sources, "--target-file", valid_targets, "-m", tmp_path / "b", "--json")
    assert json.loads(done.out) == gf.evaluate(whole, valid)


def test_a_dry_run_shows_records_as_the_model_will_read_them(run, tmp_path):
    (file := tmp_path / "a.jsonl").write_text(json.dumps({"id": 7, "text": "😀我在北京", "label": [[4, 6, "LOC"]]}))
    shown = run("train", "entities", file, "--offsets", "UTF-16", "--dry-run").err
    assert "  text: 😀我在北京\n  entities: 北京 (LOC)" in shown
    assert "not used: column 0 ('id'" in shown


def test_a_model_is_tuned_into_its_own_folder(tiny, tmp_path):
    before = gf.load(folder := tiny.copy("gpt2"))
    expected = before.logits(VERSE)
    gf.train("lm", write_file("lm", tmp_path), folder, from_model=folder, overwrite=True, steps=2, **QUICK)
    assert not torch.equal(gf.load(folder).logits(VERSE), expected)
    assert torch.equal(before.logits(VERSE), expected)
