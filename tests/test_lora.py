"""Training with LoRA, and adapters that pass between here and peft."""

import json
import shutil

import peft
import pytest
import torch
import transformers as tf
from safetensors.torch import load_file, save_file

import glassformer as gf
from glassformer.training.loop.update import Stepper
from support.compare import largest_gap
from support.tiny import FAMILIES, WRITERS, Oracle, edit_json, edit_weights
from support.training_files import write_file

QUICK = {"batch_tokens": 128, "progress": False, "precision": "fp32", "device": "cpu", "steps": 2, "lora": 3}
TEXT, TARGET = "The cat sat on the mat", "A dog reads"
ENCODERS = [name for name in FAMILIES if name not in WRITERS]
WRITING = {name: "translate" if name in ("t5", "flan-t5", "mt5", "bart", "marian") else "lm" for name in WRITERS}


def train(task, base, out, **options):
    file = write_file(task, out.parent, records=60)
    return gf.train(task, file, out, from_model=base, **QUICK | {"learning_rate": 0.02} | options)


def target_for(model):
    return TARGET if model.kind == "encoder-decoder" and not model.spec.labels else None


def traced(model):
    return model.trace(TEXT, target=target_for(model))


def outputs(model):
    """Logits or, with no head, the last vectors."""
    if model.spec.head == "none":
        return model.trace(TEXT)["encoder.output"]
    return model.logits(TEXT, target=target_for(model))


@torch.no_grad()
def their_outputs(adapted, model):
    ids = [torch.tensor([tokens.ids]) for tokens in traced(model).tokens.values()]
    ids = ids[:1] if model.spec.labels else ids  # BART's classifier makes its decoder's input itself
    found = adapted.eval()(**dict(zip(("input_ids", "decoder_input_ids"), ids, strict=False)))
    if model.spec.head == "span":
        return torch.stack([found.start_logits[0], found.end_logits[0]], dim=-1)
    return found[0][0].reshape(-1, found[0].shape[-1])


def adapted_by_peft(base, folder, class_name=None, loading=None, grown=0, **settings):
    torch.manual_seed(0)
    model = Oracle.open(base).model if class_name is None else getattr(tf, class_name).from_pretrained(base, **loading)
    model.resize_token_embeddings(model.config.vocab_size + grown, mean_resizing=False)
    adapted = peft.get_peft_model(model, peft.LoraConfig(**{"r": 2, "lora_alpha": 5} | settings))
    with torch.no_grad():
        for tensor in filter(lambda one: one.requires_grad, adapted.parameters()):
            tensor += 0.1 * torch.randn_like(tensor)
    adapted.save_pretrained(folder)
    return adapted


@pytest.mark.parametrize(
    ("task", "family"),
    [
        *((task, family) for family, task in WRITING.items()),
        *((task, family) for task in ("mlm", "classify") for family in ENCODERS),
        *((task, "bert") for task in ("entities", "embed", "answer")),
        *((task, "llama") for task in ("chat", "prefer", "classify")),
        ("classify", "bart"),
    ],
)
def test_peft_gives_the_same_logits_with_an_adapter_from_here(tiny, tmp_path, recwarn, task, family):
    model = train(task, base := tiny.usual(family), tmp_path / "adapter")
    config = tf.AutoConfig.for_model(**model.checkpoint.config)
    theirs = getattr(tf, config.architectures[0]).from_pretrained(base, config=config, experts_implementation="eager")
    adapted = peft.PeftModel.from_pretrained(theirs, tmp_path / "adapter")
    assert not [one for one in recwarn if "peft" in one.filename]
    assert largest_gap(outputs(model), their_outputs(adapted, model)) < 1e-4
    stack = f"{model.plan.first_stack.name}.output"
    assert largest_gap(traced(model)[stack], traced(gf.load(base))[stack]) > 0.01


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("llama", {"task_type": "CAUSAL_LM"}),
        ("llama", {"target_modules": "all-linear", "use_rslora": True}),
        ("llama", {"rank_pattern": {"q_proj": 5}, "alpha_pattern": {r"1\.self_attn\.v_proj": 1}}),
        ("llama", {"modules_to_save": ["lm_head", "norm"]}),
        ("llama", {"task_type": "CAUSAL_LM", "grown": 3}),
        ("gpt2", {"task_type": "CAUSAL_LM", "grown": 3, "fan_in_fan_out": True}),
        ("gpt2", {"target_modules": ["c_attn", "c_fc"], "bias": "all", "fan_in_fan_out": True}),
        ("gpt2", {"target_modules": ["wte", "lm_head"]}),
        ("gpt2", {"modules_to_save": ["wte"], "fan_in_fan_out": True}),
        ("t5", {"task_type": "SEQ_2_SEQ_LM"}),
        ("bert", {"task_type": "TOKEN_CLS", "class_name": "BertForTokenClassification", "loading": {"num_labels": 5}}),
        ("roberta", {"task_type": "SEQ_CLS", "class_name": "RobertaForSequenceClassification", "loading": {}}),
        ("bert", {"class_name": "BertModel", "loading": {"add_pooling_layer": False}}),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_adapter_from_peft_gives_the_same_logits_here_and_when_merged(tiny, tmp_path, family, settings):
    adapted = adapted_by_peft(tiny.usual(family), tmp_path / "adapter", **settings)
    (model := gf.load(tmp_path / "adapter")).save(tmp_path / "merged")
    assert largest_gap(outputs(model), their_outputs(adapted, model)) < 1e-4
    assert largest_gap(outputs(gf.load(tmp_path / "merged")), outputs(model)) < 1e-5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"use_dora": True}, "use_dora"),
        ({"peft_type": "IA3"}, "IA3"),
        ({"init_lora_weights": "pissa"}, "pissa"),
        ({"a_new_idea": 1}, "a_new_idea"),
        ({"base_model_name_or_path": "/gone/for/good"}, "needs its base.*base_model_name_or_path"),
        ({"base_model_name_or_path": "poet"}, "does not fit poet"),
        ({"lora_alpha": "two"}, "does not fit"),
    ],
    ids=str,
)
def test_an_adapter_that_cannot_be_honoured_is_refused(tiny, tmp_path, changes, message):
    adapted_by_peft(tiny.usual("llama"), tmp_path)
    edit_json(tmp_path / "adapter_config.json", **changes)
    with pytest.raises(gf.GlassformerError, match=message):
        gf.load(tmp_path)


def test_no_tensor_of_an_adapter_goes_unused(tiny, tmp_path):
    adapted_by_peft(tiny.usual("llama"), tmp_path)
    tensors = load_file(path := tmp_path / "adapter_model.safetensors")
    save_file(tensors | {"base_model.model.v_head.weight": torch.ones(3)}, path)
    with pytest.raises(gf.GlassformerError, match="v_head"):
        gf.load(tmp_path)


def test_the_base_is_found_beside_it_and_must_be_the_same(tiny, tmp_path):
    shutil.copytree(tiny.usual("llama"), tmp_path / "here/base")
    expected = outputs(train("lm", tmp_path / "here/base", tmp_path / "here/adapter"))
    with pytest.raises(gf.GlassformerError, match="would replace it"):
        train("lm", tmp_path / "here/adapter", tmp_path / "here/base", overwrite=True)
    shutil.copytree(tmp_path / "here", moved := tmp_path / "there")
    edit_json(moved / "adapter/adapter_config.json", base_model_name_or_path=r"D:\models\base")
    assert torch.equal(outputs(gf.load(moved / "adapter")), expected)
    edit_weights(moved / "base", lambda weights: weights | {"model.norm.weight": 2 * weights["model.norm.weight"]})
    with pytest.raises(gf.GlassformerError, match="other weights"):
        gf.load(moved / "adapter")


@pytest.mark.parametrize("by_peft", [False, True])
def test_training_goes_on_from_an_adapter_on_the_same_base(tiny, tmp_path, by_peft):
    base, first = tiny.usual("gpt2"), tmp_path / "first"
    adapted_by_peft(base, first, fan_in_fan_out=True) if by_peft else train("lm", base, first)
    further = train("lm", first, tmp_path / "second", lora=4, learning_rate=1e-9)
    assert largest_gap(outputs(further), outputs(gf.load(first))) < 1e-4
    assert further.checkpoint.adapter.base == str(base)
    with pytest.raises(gf.GlassformerError, match="--lora 4 or more"):
        train("lm", tmp_path / "second", tmp_path / "third")
    whole = train("lm", first, tmp_path / "whole", lora=None, learning_rate=1e-9)
    assert largest_gap(outputs(whole), outputs(further)) < 1e-4


def test_a_model_and_an_adapter_replace_each_other_whole(tiny, tmp_path):
    base, out = tiny.usual("llama"), tmp_path / "out"
    for rank in (3, None, 3):
        expected = outputs(train("lm", base, out, lora=rank, overwrite=True))
        assert [path.name for path in out.glob("*.safetensors")] == ["adapter_" * bool(rank) + "model.safetensors"]
    with pytest.raises(gf.GlassformerError, match="--overwrite"):
        train("lm", base, out)
    for folder in (out, base):
        with pytest.raises(gf.GlassformerError, match="would replace it"):
            gf.load(out).save(folder)
    assert torch.equal(outputs(gf.load(out)), expected)


def test_no_run_takes_the_place_of_its_base_however_that_is_named(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny.usual("llama"), "base")
    adapted_by_peft("./base", "adapter")
    for start, out in (("adapter", "base"), ("poet", "poet")):
        with pytest.raises(gf.GlassformerError, match="would replace it"):
            train("lm", start, tmp_path / out, overwrite=True)
    assert gf.load("adapter").checkpoint.adapter.base == str(tmp_path.resolve() / "base")


def test_a_config_beside_an_adapter_from_peft_names_its_labels(tiny, tmp_path):
    options = {"class_name": "RobertaForSequenceClassification", "loading": {"id2label": {0: "坏", 1: "好"}}}
    adapted_by_peft(tiny.usual("roberta"), tmp_path, task_type="SEQ_CLS", **options).config.save_pretrained(tmp_path)
    assert gf.load(tmp_path).spec.labels == ("坏", "好")


@pytest.mark.parametrize("family", ["llama", "gpt2", "qwen2_moe"])
def test_narrow_weights_kernels_and_recomputing_all_learn_what_the_formulas_do(tiny, tmp_path, monkeypatch, family):
    base, update, seen = tiny.copy(family), Stepper.update, {}
    edit_weights(base, lambda weights: {name: x.bfloat16() for name, x in weights.items()})

    def watched(stepper, *arguments):
        blocks, calls = stepper.network.decoder.blocks, []
        hook = blocks[0].self_attention.register_forward_hook(lambda *_: calls.append(1))
        outcome = update(stepper, *arguments)
        hook.remove()
        seen.update(dtype=blocks[0].self_attention.query.weight.dtype, calls=len(calls) / len(arguments[0]))
        return outcome

    monkeypatch.setattr(Stepper, "update", watched)
    options = {"spec": {"dropout": 0.2}, "steps": 3, "learning_rate": 0.003}
    expected = outputs(train("chat", base, tmp_path / "readable", engine="readable", **options))
    for micro_tokens, is_recomputed in ((None, False), (8, True)):
        model = train("chat", base, tmp_path / str(micro_tokens), micro_tokens=micro_tokens, **options)
        assert (seen["dtype"], seen["calls"] == 2) == (torch.bfloat16, is_recomputed)
        assert largest_gap(outputs(model), expected) < 2e-3
    in_bf16 = outputs(train("chat", base, tmp_path / "bf16", precision="bf16", **options))
    assert largest_gap(in_bf16, expected) < largest_gap(outputs(gf.load(base)), expected) / 3


def test_the_poet_learns_to_reply_and_stop_with_no_new_token(run, tmp_path):
    turns = [{"prompt": f"写{word}", "completion": "床前明月光。"} for word in "山水风花雪夜春秋江湖"]
    (file := tmp_path / "chat.jsonl").write_text("\n".join(map(json.dumps, turns)), encoding="utf-8")
    done = run("train", "chat", file, "--from", "poet", "--lora", 4, "--steps", 40, "--out", tmp_path / "a")
    assert "LoRA of rank 4 trains 52,224" in done.err
    for precision in ("fp32", "int8"):
        assert gf.load(tmp_path / "a", precision=precision).chat("写云") == "床前明月光。"
    assert gf.evaluate(tmp_path / "a", file)["loss"] == pytest.approx(
        json.loads((tmp_path / "a/metrics.json").read_bytes())["scores"]["loss"], abs=1e-4
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"from_model": None}, "needs --from"),
        ({"freeze": 1}, "neither --freeze"),
        ({"lora": 0}, "lora"),
        ({"beta": 0.1}, "is for prefer"),
    ],
    ids=str,
)
def test_options_that_do_not_go_with_it_are_refused(tmp_path, options, message):
    with pytest.raises(gf.GlassformerError, match=message):
        gf.train("lm", write_file("lm", tmp_path), tmp_path / "a", **{"from_model": "poet", "lora": 2} | options)
