"""Random networks straight from a Spec."""

import torch
from hypothesis import strategies as st

import glassformer as gf
from glassformer.nn.feed_forward import ACTIVATIONS

POSITIONS = ["none", "sinusoidal", "learned", "relative", "rotary"]
SMALL = gf.Spec(vocabulary=50, width=24, heads=4, kv_heads=2, encoder_layers=1, head="masked-token", context=1400)


def random_network(spec, seed=0):
    torch.manual_seed(seed)
    network = gf.Transformer(spec).eval().requires_grad_(False)
    for name, tensor in network.named_parameters():
        if tensor.dim() == 2:
            tensor.normal_(std=tensor.shape[1] ** -0.5)
        else:
            tensor.normal_(mean=float(name.endswith("weight")), std=0.2)
    return network


@st.composite
def specs(draw):
    """Any mix of fields, with sizes on both sides of a panel, a group and a tile."""
    flags = ["embedding_norm", "qkv_bias", "attention_output_bias", "qk_norm", "scale_by_layer", "gated"]
    flags += ["ffn_bias", "head_bias", "tied_head", "shared_embeddings"]
    encoder_layers, decoder_layers = draw(st.sampled_from([(2, 0), (0, 2), (1, 2)]))
    heads, kv_heads = draw(st.sampled_from([(1, 1), (4, 1), (6, 2), (3, 3)]))
    choices = {
        "width": [9, 64, 70, 270],
        "head_size": [6, 64, 70],
        "ffn_width": [1, 31, 129, 520],
        "positions": POSITIONS,
        "position_offset": [0, 2],
        "segments": [0, 2],
        "norm": ["layer", "rms"],
        "norm_place": ["pre", "post"],
        "activation": list(ACTIVATIONS),
        "head_activation": [None, *ACTIVATIONS],
        "head": ["masked-token", "sentence-label", "token-label"],
        "embedding_scale": [1.0, 3.0],
        "head_scale": [1.0, 0.3],
        "relative_distance": [20, 128],
    } | {flag: [False, True] for flag in flags}
    fields = {name: draw(st.sampled_from(values)) for name, values in choices.items()}
    layers = {"encoder_layers": encoder_layers, "decoder_layers": decoder_layers}
    labels = () if fields["head"] == "masked-token" else ("a", "b", "c")
    return gf.Spec(vocabulary=67, heads=heads, kv_heads=kv_heads, labels=labels, **layers, **fields)
