"""Every family against `transformers`, on tiny random checkpoints that it wrote."""

import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import glassformer as gf
from glassformer.tasks.generation import Writer
from support.compare import largest_gap, measure_gaps, oracle_text, oracle_tokens, run_oracle
from support.texts import CHINESE, MIXED
from support.tiny import FAMILIES, MIXTURES, WRITERS, Oracle, edit_json

# Far below the 1e-3 and 1e-4 promised for real checkpoints, so that small mistakes show.
LOGITS, WEIGHTS = 5e-5, 2e-5
SHORT = ["The cat sat on", CHINESE[0] * 4]


def assert_same_numbers(folder, texts):
    gaps = measure_gaps(gf.load(folder, device="cpu"), Oracle.open(folder), texts)
    assert gaps["logits"] < LOGITS
    assert gaps["weights"] < WEIGHTS


def assert_same_writing(folder, texts, beams):
    """Token for token. Random weights write broken bytes, which would blur a comparison of text."""
    model, oracle = gf.load(folder, device="cpu"), Oracle.open(folder)
    writer = Writer(model.checkpoint, model.engine(), {"max_tokens": 12, "beams": beams})
    # Their cache is too small for a T5 with more decoder layers than encoder layers.
    options = {"max_new_tokens": 12, "num_beams": beams, "use_cache": "t5" not in oracle.model.config.model_type}
    expected = [oracle_tokens(oracle, text, **options) for text in texts]
    assert writer.write([tokens.ids for tokens in model.tokenize(texts)]) == expected


def assert_survives_saving(folder, target):
    gf.load(folder).save(target)
    text = "The cat sat on 桌子"
    before, after = (run_oracle(Oracle.open(place), text, "I love it") for place in (folder, target))
    assert torch.equal(before[0], after[0])
    assert torch.equal(gf.load(folder).embed(text), gf.load(target).embed(text))
    assert gf.load(folder).spec == gf.load(target).spec


@pytest.mark.parametrize("family", FAMILIES)
def test_logits_and_attention_match(tiny, family):
    assert max(len(tokens.ids) for tokens in gf.load(tiny.usual(family)).tokenize(MIXED)) > 300
    assert_same_numbers(tiny.usual(family), MIXED)


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize("family", WRITERS)
def test_greedy_and_beam_search_match(tiny, family, beams):
    assert_same_writing(tiny.usual(family), MIXED, beams)


@pytest.mark.parametrize("family", [family for family in WRITERS if family != "llama"])
def test_text_matches(tiny, family):
    # Not Llama: one broken byte makes `transformers` drop its sound neighbours too.
    model, oracle = gf.load(tiny.usual(family)), Oracle.open(tiny.usual(family))
    expected = [oracle_text(oracle, text, max_new_tokens=12, num_beams=4) for text in MIXED]
    assert model.generate(MIXED, max_tokens=12, beams=4) == expected
    assert any(expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_transformers_loads_what_we_save(tiny, family, tmp_path):
    assert_survives_saving(tiny.usual(family), tmp_path)


@pytest.mark.parametrize("head", ["ForSequenceClassification", "ForTokenClassification"])
@pytest.mark.parametrize(
    "family",
    ["bert", "roberta", "xlm-roberta", "distilbert", "gpt2", "llama", "qwen2", "qwen3", "qwen3_moe", "deepseek_v3"],
)
def test_label_heads_match(tiny, family, head, tmp_path):
    folder = tiny.build(family, head, num_labels=5)
    assert_same_numbers(folder, SHORT)
    assert_survives_saving(folder, tmp_path)


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "gpt2", "llama", "t5", "bart"])
def test_models_saved_without_a_head_match(tiny, family, tmp_path):
    folder = tiny.build(family, "Model")
    theirs = run_oracle(Oracle.open(folder), SHORT[0], "I")
    vectors = theirs.get("encoder_last_hidden_state", theirs.last_hidden_state)
    assert largest_gap(gf.load(folder).embed(SHORT[0]), vectors[0].mean(dim=0)) < LOGITS
    assert_survives_saving(folder, tmp_path)


@pytest.mark.parametrize("text", ["The cat<|endoftext|><|endoftext|>", "<|endoftext|>"])
def test_a_decoders_label_is_read_before_closing_pad_tokens(tiny, text):
    assert_same_numbers(tiny.build("qwen2", "ForSequenceClassification"), [text, *SHORT])


def test_marian_with_a_vocabulary_for_each_side(tiny, tmp_path):
    folder = tiny.build(
        "marian", vocabulary="marian-separate", share_encoder_decoder_embeddings=False, decoder_vocab_size=90
    )
    assert_same_numbers(folder, SHORT)
    assert_same_writing(folder, SHORT, beams=4)
    assert_survives_saving(folder, tmp_path)
    labels = gf.load(folder).trace("我爱北京", target="the cat").labels
    assert "".join(labels["decoder"]) == "<pad> the cat"
    assert "".join(labels["encoder"]) == " 我爱北京</s>"


@pytest.mark.parametrize(
    ("family", "mistake"),
    [
        ("bert", {"hidden_act": "gelu_new"}),
        ("gpt2", {"activation_function": "gelu"}),
        ("flan-t5", {"dense_act_fn": "gelu"}),
        ("bert", {"layer_norm_eps": 1e-5}),
        ("llama", {"rms_norm_eps": 1e-5}),
        ("t5", {"layer_norm_epsilon": 1e-5}),
        ("llama", {"rope_parameters": {"rope_type": "default", "rope_theta": 10_100.0}}),
        ("t5", {"relative_attention_max_distance": 120}),
        ("deepseek_v3", {"rope_interleave": False}),
        ("deepseek_v3", {"topk_group": 3}),
        ("deepseek_v3", {"rope_parameters": FAMILIES["deepseek_v3"][2]["rope_parameters"] | {"mscale": 1.01}}),
        ("deepseek_v2", {"rope_parameters": FAMILIES["deepseek_v2"][2]["rope_parameters"] | {"beta_slow": 2}}),
        ("qwen2_moe", {"norm_topk_prob": True}),
        ("granitemoe", {"residual_multiplier": 0.701}),
    ],
    ids=str,
)
def test_the_tolerance_catches_a_small_mistake(tiny, family, mistake):
    wrong = tiny.copy(family)
    edit_json(wrong / "config.json", **mistake)
    assert measure_gaps(gf.load(wrong), Oracle.open(tiny.usual(family)), MIXED[:3])["logits"] > LOGITS


ACTIVATIONS = st.sampled_from(["gelu", "gelu_new", "relu", "silu", "gelu_pytorch_tanh", "tanh"])
EPSILONS = st.sampled_from([1e-12, 1e-6, 1e-2])
LAYERS = st.integers(1, 3)
FFN_WIDTHS = st.sampled_from([7, 33, 64, 300])
YARN = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 5.0, "original_max_position_embeddings": 40}
ROTARY = st.sampled_from(
    [
        {"rope_type": "default", "rope_theta": 50.0},
        {"rope_type": "linear", "rope_theta": 1e6, "factor": 3.0},
        {"rope_type": "llama3", "rope_theta": 500.0, "factor": 5.0, "original_max_position_embeddings": 40}
        | {"low_freq_factor": 1.5, "high_freq_factor": 3.0},
        YARN,
        YARN | {"beta_fast": 4.0, "beta_slow": 0.5, "truncate": False, "attention_factor": 0.8},
        YARN | {"mscale": 1.3, "mscale_all_dim": 0.6},  # DeepSeek's two corrections, which its own configs leave equal
    ]
)


def unusual_experts(family, heads):
    flag, pick = st.booleans(), st.sampled_from
    choices = {"num_experts_per_tok": st.integers(1, 4), "mlp_bias": st.just(False)}
    if family == "granitemoe":
        multipliers = ("embedding_multiplier", "residual_multiplier", "logits_scaling")
        return choices | {"num_local_experts": pick([4, 7])} | dict.fromkeys(multipliers, pick([0.9, 1.0, 1.7]))
    choices["moe_intermediate_size"] = pick([7, 65])
    if family.startswith("qwen"):
        choices |= {"num_experts": pick([4, 7]), "norm_topk_prob": flag, "qkv_bias": flag}
        return choices | {"decoder_sparse_step": pick([1, 2]), "mlp_only_layers": pick([[], [1]])}
    choices |= {"num_key_value_heads": st.just(heads), "q_lora_rank": pick([None, 9]), "kv_lora_rank": pick([6, 66])}
    choices |= {"qk_nope_head_dim": pick([2, 66]), "qk_rope_head_dim": pick([4, 10]), "v_head_dim": pick([3, 65])}
    choices |= {"first_k_dense_replace": pick([0, 1]), "n_shared_experts": pick([1, 2]), "topk_group": pick([1, 2])}
    choices |= {"n_group": pick([2, 3]), "routed_scaling_factor": pick([1.0, 2.5])}
    if family == "deepseek_v2":
        return choices | {"topk_method": pick(["greedy", "group_limited_greedy"])}
    return choices | {"norm_topk_prob": flag, "rope_interleave": flag}


@st.composite
def unusual_configs(draw, family):
    heads, head_size = draw(st.sampled_from([1, 2, 6])), draw(st.sampled_from([6, 14, 66]))
    width, flag = heads * head_size, st.booleans()
    if family.endswith("t5"):
        gate = "" if family == "t5" else "gated-"
        head_size = min(head_size, 14) if family == "mt5" else head_size  # its scores are unscaled: rounding would show
        sizes = {"d_model": 18, "num_heads": heads, "d_kv": head_size, "d_ff": draw(FFN_WIDTHS)}
        choices = {
            "num_layers": LAYERS,
            "num_decoder_layers": LAYERS,
            "layer_norm_epsilon": EPSILONS,
            "relative_attention_num_buckets": st.sampled_from([6, 9, 32]),
            "relative_attention_max_distance": st.sampled_from([20, 50]),
            "feed_forward_proj": st.sampled_from([gate + "relu", gate + "gelu", gate + "silu"]),
        }
    elif family in ("bart", "marian"):
        sizes = {"d_model": width, "encoder_attention_heads": heads}
        choices = dict.fromkeys(("encoder_layers", "decoder_layers"), LAYERS)
        choices |= dict.fromkeys(("encoder_ffn_dim", "decoder_ffn_dim"), FFN_WIDTHS)
        choices |= {"decoder_attention_heads": st.sampled_from([1, 2]), "activation_function": ACTIVATIONS}
        choices |= {"scale_embedding": flag, "tie_word_embeddings": flag}
    elif family == "gpt2":
        sizes = {"n_embd": width, "n_head": heads}
        choices = {"n_layer": LAYERS, "n_inner": FFN_WIDTHS, "activation_function": ACTIVATIONS}
        choices |= {"layer_norm_epsilon": EPSILONS, "scale_attn_weights": flag if head_size < 10 else st.just(True)}
        choices |= {"scale_attn_by_inverse_layer_idx": flag, "tie_word_embeddings": flag}
    elif family == "distilbert":
        sizes = {"dim": width, "n_heads": heads}
        choices = {"n_layers": LAYERS, "hidden_dim": FFN_WIDTHS, "activation": ACTIVATIONS}
        choices |= {"sinusoidal_pos_embds": flag, "tie_word_embeddings": flag}
    else:
        sizes = {"hidden_size": width, "num_attention_heads": heads}
        choices = {"num_hidden_layers": LAYERS, "intermediate_size": FFN_WIDTHS, "hidden_act": ACTIVATIONS}
        choices |= {"tie_word_embeddings": flag}
        if "bert" in family:
            choices |= {"layer_norm_eps": EPSILONS, "type_vocab_size": st.integers(1, 3)}
        else:
            choices |= {"rms_norm_eps": EPSILONS, "rope_parameters": ROTARY.map(dict)}
            choices |= {"attention_bias": flag, "mlp_bias": flag, "head_dim": st.sampled_from([4, head_size])}
            choices["num_key_value_heads"] = st.sampled_from([n for n in (1, 2, 3, 6) if heads % n == 0])
        if family in MIXTURES:
            choices |= unusual_experts(family, heads)
        if family.startswith("deepseek"):
            del choices["head_dim"]
    return sizes | draw(st.fixed_dictionaries(choices))


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=6, phases=[Phase.generate])  # shrinking would build hundreds of checkpoints
@given(data=st.data(), seed=st.integers(0, 99))
def test_unusual_configs_match(tiny, family, data, seed):
    folder = tiny.build(family, seed=seed, **data.draw(unusual_configs(family)))
    assert_same_numbers(folder, SHORT)
    assert_survives_saving(folder, tiny.new_folder())
    if family in WRITERS:
        assert_same_writing(folder, SHORT, beams=data.draw(st.sampled_from([1, 4])))
