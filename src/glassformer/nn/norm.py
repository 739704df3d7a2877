"""Normalisation keeps vectors at a steady size, however many blocks have added to them.

layer:  (x - mean) / √(variance + eps) · weight + bias
rms:     x / √(mean(x²) + eps) · weight
"""

from torch import nn

from glassformer.nn.spec import Spec


def make_norm(spec: Spec, width: int) -> nn.Module:
    return (nn.LayerNorm if spec.norm == "layer" else nn.RMSNorm)(width, eps=spec.norm_eps)
