"""The Transformer in plain PyTorch: for reading, training and tracing.

Read it in this order:

    attention.py     the one formula, and the module around it
    feed_forward.py  what each token does on its own
    layers.py        the small parts: linear layers, norms and dropout
    block.py         attention, then feed-forward, each added to the residual stream
    positions.py     the ways of telling a token where it stands
    stack.py         ids -> vectors -> blocks -> vectors
    heads.py         vectors -> scores for tokens or labels
    transformer.py   an encoder, a decoder, or both

Today's large models put these in the place of the first two:

    latent_attention.py  keys and values made from one short vector, so that the cache is small
    experts.py           many feed-forward networks, of which each token uses a few

spec.py lists everything that differs between models, and planning.py turns that into the plan that
these modules are built from. cache.py spares a decoder from repeating itself, taps.py lets you watch
or change any value on the way, and kernels.py says when a faster kernel takes a formula's place.
calling.py lets a module of your own stand in for one of these.

Letters in shapes:

    B  texts in the batch      W  width of a token's vector
    T  tokens                  H  query heads
    Q  tokens that ask         G  key-value heads (G divides H)
    K  tokens that are asked   D  head size
    V  vocabulary, or labels   F  feed-forward width
    E  experts                 C  latent size
                               R  channels of a head that are turned

`real` is the padding mask, elsewhere called attention_mask: True for a token, False for padding.
"""

from importlib import import_module
from typing import Any

# Imported on first use, so that a Spec and its plan need no PyTorch.
_HOMES = {"Cache": "cache", "RotaryScaling": "spec", "Spec": "spec", "Taps": "taps", "Transformer": "transformer"}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
