"""The Transformer in plain PyTorch: for reading, training and tracing.

Read it in this order:

    attention.py     the one formula, and the module around it
    feed_forward.py  what each token does on its own
    block.py         attention, then feed-forward, each added to a running sum
    positions.py     the ways of telling a token where it stands
    stack.py         ids -> vectors -> blocks -> vectors
    heads.py         vectors -> scores for tokens or labels
    transformer.py   an encoder, a decoder, or both

spec.py lists everything that differs between models, cache.py spares a decoder from repeating
itself, and taps.py lets you watch or change any value on the way.

Letters in shapes:

    B  texts in the batch      W  width of a token's vector
    T  tokens                  H  query heads
    Q  tokens that ask         G  key-value heads (G divides H)
    K  tokens that are asked   D  head size
    V  vocabulary, or labels   F  feed-forward width
"""

from glassformer.nn.cache import Cache
from glassformer.nn.spec import RotaryScaling, Spec
from glassformer.nn.taps import Taps
from glassformer.nn.transformer import Transformer

__all__ = ["Cache", "RotaryScaling", "Spec", "Taps", "Transformer"]
