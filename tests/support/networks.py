"""Random networks straight from a Spec."""

import torch

import glassformer as gf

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
