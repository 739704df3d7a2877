"""Reading checkpoints as they are found in the wild, refusing broken ones, and saving."""

import json
import shutil
import sys
from contextlib import suppress
from itertools import count, groupby
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import glassformer as gf
from support.compare import largest_gap, run_oracle
from support.tiny import Oracle, edit_json, edit_weights

TEXT = "The cat sat on 桌子"


def logits(folder):
    model = gf.load(folder)
    return model.logits(TEXT, target="I love it" if model.kind == "encoder-decoder" else None)


def renamed(change):
    return lambda tensors: {change(name): tensor for name, tensor in tensors.items()}


def with_copy(name, of):
    return lambda tensors: tensors | {name: tensors[of]}


def without(name):
    return lambda tensors: {key: tensor for key, tensor in tensors.items() if key != name}


SAME_MODEL = {
    "no prefix": ("bert", renamed(lambda name: name.removeprefix("bert."))),
    "no prefix on GPT-2": ("gpt2", renamed(lambda name: name.removeprefix("transformer."))),
    "saved from DataParallel": ("bert", renamed(lambda name: f"module.{name}")),
    "compiled inside a wrapper": ("gpt2", renamed(lambda name: f"module._orig_mod.{name}")),
    "compiled layer by layer": ("llama", renamed(lambda name: name.replace(".0.", ".0._orig_mod."))),
    "held by a trainer": ("llama", renamed(lambda name: f"model.{name}")),
    "held under any name": ("t5", renamed(lambda name: f"translator.{name}")),
    "gamma and beta": (
        "bert",
        renamed(lambda name: name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")),
    ),
    "tied head stored twice": ("gpt2", with_copy("lm_head.weight", "transformer.wte.weight")),
    "tied head under the head's name": ("gpt2", renamed(lambda name: name.replace("transformer.wte", "lm_head"))),
    "shared table under the decoder's name": ("bart", renamed(lambda n: n.replace("shared", "decoder.embed_tokens"))),
    "bias under the decoder's name": ("bert", renamed(lambda n: n.replace("tions.bias", "tions.decoder.bias"))),
    "a stored causal mask": ("gpt2", lambda tensors: tensors | {"transformer.h.0.attn.bias": torch.ones(1, 1, 4, 4)}),
    "stored sines": ("marian", lambda tensors: tensors | {"model.encoder.embed_positions.weight": torch.ones(9, 24)}),
}


@pytest.mark.parametrize(("family", "change"), SAME_MODEL.values(), ids=SAME_MODEL)
def test_other_ways_to_store_the_same_model(tiny, family, change):
    edit_weights(folder := tiny.copy(family), change)
    assert torch.equal(logits(folder), logits(tiny.usual(family)))
    assert gf.load(folder).spec == gf.load(tiny.usual(family)).spec


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("llama", {"rope_parameters": ..., "rope_theta": 10_000.0, "rope_scaling": None}),
        (
            "flan-t5",
            {"tie_word_embeddings": False, "scale_decoder_outputs": ..., "dense_act_fn": ..., "is_gated_act": ...},
        ),
        ("t5", {"scale_decoder_outputs": ..., "tie_word_embeddings": ...}),
        ("bert", {"architectures": ...}),
        ("bert", {"model_type": ...}),
        ("bert", {"model_type": ..., "architectures": ...}),
        ("roberta", {"model_type": ...}),
        ("xlm-roberta", {"model_type": ...}),
        ("gpt2", {"model_type": ..., "architectures": ..., "n_ctx": 1024}),
        ("mt5", {"tie_word_embeddings": False, "dense_act_fn": ..., "is_gated_act": ..., "feed_forward_proj": ...}),
        ("gpt2", {"architectures": ["GPT2Model"]}),
        ("qwen2", {"layer_types": ..., "sliding_window": 4, "use_sliding_window": False}),
    ],
    ids=str,
)
def test_older_configs_mean_the_same(tiny, family, changes):
    edit_json((folder := tiny.copy(family)) / "config.json", **changes)
    assert torch.equal(logits(folder), logits(tiny.usual(family)))


@pytest.mark.parametrize("key", ["type", "rope_type"])
def test_rotary_scaling_in_the_older_layout(tiny, key):
    scaling = {key: "llama3", "factor": 32.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    scaling["original_max_position_embeddings"] = 16
    edit_json(
        (folder := tiny.copy("llama")) / "config.json", rope_parameters=..., rope_theta=99.0, rope_scaling=scaling
    )
    assert gf.load(folder).spec.rotary_scaling.factor == 32
    assert largest_gap(logits(folder), run_oracle(Oracle.open(folder), TEXT, None).logits[0]) < 5e-5


def test_a_head_of_its_own_is_kept_although_the_config_ties_it(tiny, tmp_path):
    folder = tiny.copy("gpt2")
    edit_weights(folder, lambda tensors: tensors | {"lm_head.weight": 2 * tensors["transformer.wte.weight"]})
    gf.load(folder).save(tmp_path)
    for place in (folder, tmp_path):
        assert largest_gap(logits(place), 2 * logits(tiny.usual("gpt2"))) < 1e-5


def test_roberta_takes_two_tokens_fewer_than_its_table_has_rows(tiny):
    model = gf.load(tiny.build("roberta", max_position_embeddings=514))
    assert len(model.logits("!" * 510)) == 512
    with pytest.raises(gf.GlassformerError, match=r"513 tokens.* 512"):
        model.logits("!" * 511)


@pytest.mark.parametrize("zipped", [True, False])
def test_pytorch_files_load(tiny, zipped):
    folder = tiny.copy("bert")
    torch.save(
        load_file(folder / "model.safetensors"), folder / "pytorch_model.bin", _use_new_zipfile_serialization=zipped
    )
    (folder / "model.safetensors").unlink()
    assert torch.equal(logits(folder), logits(tiny.usual("bert")))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_shards_load_in_any_floating_type(tiny, tmp_path, dtype):
    oracle = Oracle.open(tiny.usual("llama"))
    oracle.model.to(dtype).save_pretrained(tmp_path, max_shard_size="20KB")
    oracle.tokenizer.save_pretrained(tmp_path)
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    expected = run_oracle(Oracle.open(tmp_path), TEXT, None).logits[0]
    assert largest_gap(logits(tmp_path), expected) < 5e-5
    assert largest_gap(gf.load(tmp_path).trace(TEXT)["logits"], expected) < 5e-5


def test_a_pickles_code_does_not_run(tiny, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    folder = tiny.copy("bert")
    (folder / "model.safetensors").unlink()
    torch.save({"weight": Trap()}, folder / "pytorch_model.bin")
    with pytest.raises(gf.GlassformerError, match=r"pytorch_model\.bin"):
        gf.load(folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("family", "change", "message"),
    [
        ("bert", without("bert.encoder.layer.1.output.dense.bias"), r"lack bert.encoder.layer.1.output.dense.bias"),
        ("llama", without("lm_head.weight"), "lack lm_head.weight"),
        ("gpt2", with_copy("transformer.h.0.adapter.weight", "transformer.wpe.weight"), "explains: .*adapter"),
        ("gpt2", lambda tensors: tensors | {"transformer.ln_f.bias": torch.zeros(5)}, r"\[5\], not \[24\]"),
        ("gpt2", lambda tensors: tensors | {"transformer.ln_f.bias": torch.zeros(24).char()}, "quantised"),
    ],
)
def test_every_tensor_is_accounted_for(tiny, family, change, message):
    edit_weights(folder := tiny.copy(family), change)
    with pytest.raises(gf.GlassformerError, match=message):
        gf.load(folder)


@pytest.mark.parametrize(
    ("family", "changes", "message"),
    [
        ("gpt2", {"model_type": "mamba"}, "'mamba'.* not supported.*BERT"),
        ("bert", {"architectures": ["BertForMultipleChoice"]}, "BertForMultipleChoice is not supported"),
        ("bert", {"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ("bert", {"is_decoder": True}, "is_decoder"),
        ("bert", {"hidden_act": "mish"}, "mish"),
        ("gpt2", {"add_cross_attention": True}, "add_cross_attention"),
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 4.0}}, "dynamic"),
        ("deepseek_v3", {"quantization_config": {"quant_method": "fp8", "fmt": "e4m3"}}, "fp8 weights are not"),
        ("deepseek_v3", {"model_type": "deepseek_v32"}, "DeepSeek-V3.2"),
        ("deepseek_v3", {"model_type": "deepseek_v4"}, "DeepSeek-V4"),
        ("deepseek_v3", {"scoring_func": "softmax"}, "scoring_func"),
        ("deepseek_v3", {"moe_layer_freq": 2}, "moe_layer_freq"),
        ("deepseek_v2", {"norm_topk_prob": True}, "norm_topk_prob"),
        ("deepseek_v2", {"topk_method": "noaux_tc"}, "topk_method"),
        ("qwen3_moe", {"use_sliding_window": True}, "use_sliding_window"),
        ("granitemoe", {"num_local_experts": 10**9}, "experts"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("llama", {"quantization_config": {"bits": 4}}, "quantization_config"),
        ("qwen2", {"layer_types": ..., "use_sliding_window": True, "max_window_layers": 1}, "sliding_window"),
        ("gpt2", {"n_layer": 1}, "explains"),
        ("gpt2", {"n_layer": 10**9}, "more layers"),
        ("gpt2", {"n_embd": "wide"}, "width must be a whole number"),
        ("gpt2", {"vocab_size": 10**12}, "shape"),
    ],
    ids=str,
)
def test_a_config_that_cannot_be_honoured_is_refused(tiny, family, changes, message):
    edit_json((folder := tiny.copy(family)) / "config.json", **changes)
    with pytest.raises(gf.GlassformerError, match=message):
        gf.load(folder)


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json", "generation_config.json"])
def test_a_truncated_file_is_named(tiny, name):
    path = tiny.copy("gpt2") / name
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(gf.GlassformerError, match=f"{name}.*download or copy it again"):
        gf.load(path.parent)


@pytest.mark.parametrize(
    ("name", "message"),
    [("model.safetensors", "no weights"), ("config.json", "not a model"), ("tokenizer.json", "lacks vocab.json")],
)
def test_a_missing_file_is_named(tiny, name, message):
    ((folder := tiny.copy("gpt2")) / name).unlink()
    with pytest.raises(gf.GlassformerError, match=message):
        gf.load(folder)


def test_a_shard_cannot_lie_outside_the_folder(tiny):
    ((folder := tiny.copy("gpt2")) / "model.safetensors").unlink()
    outside = f"../{tiny.usual('gpt2').name}/model.safetensors"
    edit_json(folder / "model.safetensors.index.json", weight_map={"a": outside})
    with pytest.raises(gf.GlassformerError, match="outside its folder"):
        gf.load(folder)


def test_saving_keeps_weights_that_we_do_not_use(tiny, tmp_path):
    folder = tiny.build("bert", "ForPreTraining")
    gf.load(folder).save(tmp_path)
    before, after = load_file(folder / "model.safetensors"), load_file(tmp_path / "model.safetensors")
    assert "cls.seq_relationship.weight" in before
    assert before.keys() == after.keys()
    assert all(torch.equal(before[name], after[name]) for name in before)


def test_a_model_can_be_saved_over_its_own_folder(tiny):
    model = gf.load(folder := tiny.copy("llama"))
    model.save(folder)
    assert torch.equal(model.logits(TEXT), logits(tiny.usual("llama")))
    assert gf.load(folder).chat("Hi", max_tokens=5) == model.chat("Hi", max_tokens=5)


def test_saving_over_another_model_leaves_none_of_it_and_spares_other_files(tiny):
    folder = tiny.copy("llama")
    (folder / "notes.txt").write_text("mine")
    gf.load(tiny.usual("marian")).save(folder)
    assert {path.name for path in folder.iterdir()} == {"notes.txt", *(p.name for p in tiny.usual("marian").iterdir())}


@pytest.mark.parametrize("name", ["config.json", "vocab.txt"])
def test_saving_refuses_to_replace_files_that_are_no_models(tiny, tmp_path, name):
    (tmp_path / name).write_text('{"my": "own"}')
    with pytest.raises(gf.GlassformerError, match="not part of a model"):
        gf.load(tiny.usual("gpt2")).save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"my": "own"}']


def test_a_model_saves_its_own_tokenizer_after_its_folder_changed(tiny, tmp_path):
    model = gf.load(folder := tiny.copy("gpt2"))
    gf.load(tiny.usual("bert")).save(folder)
    model.save(tmp_path)
    assert torch.equal(logits(tmp_path), logits(tiny.usual("gpt2")))
    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1


def test_a_failed_save_loses_nothing(tiny, monkeypatch):
    folder, model = tiny.copy("llama"), gf.load(tiny.usual("gpt2"))
    before = {path: path.read_bytes() for path in folder.iterdir()}

    def full_disk(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr("glassformer.checkpoints.saving.save_file", full_disk)
    with pytest.raises(gf.GlassformerError, match="No space left"):
        model.save(folder)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_half_precision_checkpoint_is_saved_as_fp32(tiny, tmp_path):
    edit_weights(folder := tiny.copy("gpt2"), lambda tensors: {name: x.bfloat16() for name, x in tensors.items()})
    edit_json(folder / "config.json", dtype=..., torch_dtype="bfloat16")
    gf.load(folder, precision="int8").save(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    assert (config["dtype"], config.get("torch_dtype")) == ("float32", None)
    assert torch.equal(logits(tmp_path), logits(folder))


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="reads Linux's memory map")
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_inference_leaves_the_reference_weights_mapped(tiny):
    model = gf.load(folder := tiny.copy("gpt2"), precision="int8")
    model.generate(TEXT, max_tokens=3)
    lines = [line for line in Path("/proc/self/maps").read_text().splitlines() if str(folder) in line]
    spans = [range(*(int(end, 16) for end in line.split()[0].split("-"))) for line in lines]
    assert all(any(tensor.data_ptr() in span for span in spans) for tensor in model.checkpoint.weights.values())
    assert model.runtime._runner is None


def test_a_trainers_file_gives_its_weights(tiny):
    folder = tiny.copy("bert")
    weights = {f"module.{name}": x for name, x in load_file(tiny.usual("bert") / "model.safetensors").items()}
    torch.save({"epoch": 3, "state_dict": weights}, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    assert torch.equal(logits(folder), logits(tiny.usual("bert")))


def test_a_save_that_is_killed_at_any_point_leaves_the_old_model_the_new_one_or_a_refusal(tiny, monkeypatch):
    class Killed(BaseException):
        pass

    def answers(folder):
        return [(one.label, one.score) for one in gf.load(folder).classify(TEXT)]

    def replace_until_killed(source, target):
        if next(steps) == last_step:
            raise Killed
        return replace(source, target)

    old = tiny.build("bert", "ForSequenceClassification", id2label={0: "terrible", 1: "awesome"})
    new = tiny.build("bert", "ForSequenceClassification", id2label={0: "awesome", 1: "terrible"}, seed=1)
    edit_json(new / "tokenizer_config.json", do_lower_case=False)
    replace, outcomes = Path.replace, []
    monkeypatch.setattr(Path, "replace", replace_until_killed)
    for last_step in range(10):  # noqa: B007 - read by replace_until_killed
        folder, steps = shutil.copytree(old, tiny.new_folder(), dirs_exist_ok=True), count()
        with suppress(Killed):
            gf.load(new).save(folder)
        try:
            outcomes.append([answers(old), answers(new)].index(answers(folder)))
        except gf.GlassformerError as error:
            outcomes.append("cut short" in str(error) and "refused")
            gf.load(new).save(folder)
            assert answers(folder) == answers(new)
    assert [outcome for outcome, _ in groupby(outcomes)] == [0, "refused", 1]
