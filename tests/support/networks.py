"""Random networks straight from a Spec."""

from dataclasses import replace

import numpy as np
import torch
from hypothesis import strategies as st

import glassformer as gf
from glassformer.checkpoints.arrays import as_arrays
from glassformer.engines.cpu.engine import CompiledEngine
from glassformer.engines.program import write_program
from glassformer.nn import RotaryScaling
from glassformer.nn.feed_forward import ACTIVATIONS
from glassformer.nn.spec import EXPERT_FIELDS

POSITIONS = ["none", "sinusoidal", "learned", "relative", "rotary"]
SMALL = gf.Spec(vocabulary=50, width=24, heads=4, kv_heads=2, encoder_layers=1, head="masked-token", context=1400)
DECODER = replace(SMALL, encoder_layers=0, decoder_layers=2, head="next-token", positions="rotary")
TRANSLATOR = replace(SMALL, decoder_layers=2, head="next-token", positions="relative")
YARN = RotaryScaling(factor=8, original_context=32, fast_turns=3, blend="yarn", gain=1.2)
LATENT = {"positions": "rotary", "kv_heads": 0, "head_size": 10, "rotary_size": 4, "latent_size": 9, "value_size": 5}
EXPERTS = {"experts": 8, "active_experts": 2, "expert_width": 20, "shared_expert_width": 20}
DEEPSEEK = replace(DECODER, **LATENT, **EXPERTS, router="sigmoid", dense_layers=(0,), gated=True, decoder_layers=3)


def texts(*lengths, seed=0):
    generator = np.random.default_rng(seed)
    return [generator.integers(50, size=length).tolist() for length in lengths]


def random_network(spec, seed=0):
    torch.manual_seed(seed)
    network = gf.Transformer(spec).eval().requires_grad_(False)
    for name, tensor in (*network.named_parameters(), *network.named_buffers()):
        if tensor.dim() == 2:
            tensor.normal_(std=tensor.shape[1] ** -0.5)
        else:
            tensor.normal_(mean=float(name.endswith("weight")), std=0.2)
    return network


def compiled(network, precision="fp32"):
    return CompiledEngine(write_program(network.plan), as_arrays(network.state_dict()), precision)


# Values for every field of Spec, with sizes on both sides of a panel, a group and a tile.
CHOICES = {
    "vocabulary": [67, 130],
    "width": [9, 64, 70, 270],
    "heads": [1, 3, 4, 6],
    "encoder_layers": [0, 1, 2],
    "decoder_layers": [0, 2],
    "context": [140, 512],
    "kv_heads": [0, 1, 2],
    "head_size": [0, 6, 64, 70],
    "ffn_width": [0, 1, 31, 129, 520],
    "decoder_vocabulary": [0, 90],
    "decoder_heads": [0, 1, 2],
    "decoder_ffn_width": [0, 65],
    "embedding_scale": [1.0, 3.0],
    "segments": [0, 2],
    "positions": POSITIONS,
    "position_offset": [0, 2],
    "relative_buckets": [8, 32],
    "relative_distance": [20, 128],
    "rotary_base": [100.0, 10_000.0],
    "rotary_scaling": [None, RotaryScaling(factor=4), RotaryScaling(factor=8, original_context=32), YARN],
    "rotary_size": [0, 2, 4],
    "residual_scale": [1.0, 0.3],
    "score_scale": [None, 0.2],
    "latent_size": [0, 5, 70],
    "query_latent_size": [0, 7, 66],
    "value_size": [0, 3, 65],
    "experts": [0, 4, 12],
    "active_experts": [1, 2, 3],
    "expert_width": [0, 5, 70],
    "shared_expert_width": [0, 9, 65],
    "dense_layers": [(), (0,)],
    "router": ["softmax", "sigmoid"],
    "expert_groups": [1, 2, 4],
    "active_groups": [1, 2],
    "routing_scale": [1.0, 2.5],
    "norm": ["layer", "rms"],
    "norm_place": ["pre", "post"],
    "norm_eps": [1e-5, 0.1],
    "activation": list(ACTIVATIONS),
    "head": [None, "none", "next-token", "masked-token", "sentence-label", "token-label", "span"],
    "labels": [("a",), ("a", "b", "c")],
    "head_activation": [None, *ACTIVATIONS],
    "head_scale": [1.0, 0.3],
    "pad_token": [None, 0],
    "dropout": [0.0, 0.5],
}
_FLAGS = ["shared_embeddings", "embedding_norm", "qkv_bias", "attention_output_bias", "qk_norm", "scale_scores"]
_FLAGS += ["scale_by_layer", "gated", "ffn_bias", "head_bias", "tied_head"]
_FLAGS += ["rotary_interleaved", "shared_expert_gate", "normalise_routing", "distance_bias"]
CHOICES |= {flag: [False, True] for flag in _FLAGS}


@st.composite
def specs(draw):
    """Any mix of those values. Where two cannot go together, one gives way."""
    fields = {name: draw(st.sampled_from(values)) for name, values in CHOICES.items()}
    width, heads = fields["width"], fields["heads"]
    if not fields["decoder_layers"]:
        fields |= {"encoder_layers": fields["encoder_layers"] or 2, "decoder_vocabulary": 0}
        fields |= {"head": None} if fields["head"] == "next-token" else {}
    elif fields["head"] == "span":
        fields["head"] = None
    if heads % (fields["kv_heads"] or 1):
        fields["kv_heads"] = 0
    if width % (2 * heads):
        fields["head_size"] = fields["head_size"] or 6
    if width % (2 * fields["decoder_heads"] or 1):
        fields["decoder_heads"] = 0
    if fields["shared_embeddings"]:
        fields["decoder_vocabulary"] = 0
    if not str(fields["head"]).endswith("label"):
        fields["labels"] = ()
    fields["head_size"] = fields["head_size"] or (6 if width // heads < 6 else 0)
    if fields["latent_size"] and fields["positions"] in ("rotary", "learned"):  # or it would be rare
        fields |= {"positions": "rotary", "rotary_size": fields["rotary_size"] or 4}
        fields |= {"kv_heads": 0, "decoder_heads": 0, "qk_norm": False, "distance_bias": False}
    else:
        fields |= {"latent_size": 0, "query_latent_size": 0, "value_size": 0}
    if fields["positions"] != "rotary":
        fields |= {"rotary_size": 0, "rotary_interleaved": False}
    if not fields["experts"]:
        return gf.Spec(**{name: value for name, value in fields.items() if name not in EXPERT_FIELDS})
    fields["shared_expert_gate"] &= fields["shared_expert_width"] > 0
    fields["active_groups"] = min(fields["active_groups"], fields["expert_groups"])
    open_experts = fields["experts"] // fields["expert_groups"] * fields["active_groups"]
    fields["active_experts"] = min(fields["active_experts"], open_experts)
    return gf.Spec(**fields)
