"""Glassformer: a Transformer you can see through."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from glassformer.errors import GlassformerError

if TYPE_CHECKING:
    from glassformer.explain.by_hand import attend
    from glassformer.explain.drawing import draw
    from glassformer.explain.ranking import rank_heads
    from glassformer.explain.trace import Trace
    from glassformer.model import Model, load
    from glassformer.nn.spec import Spec
    from glassformer.nn.transformer import Transformer
    from glassformer.text.pairs import Pair
    from glassformer.text.tokenizer import Tokens
    from glassformer.training.evaluation import evaluate
    from glassformer.training.run.train import train

# Imported on first use, so that `glassformer --help` does not wait for PyTorch.
_HOMES = {
    "Model": "model",
    "Pair": "text.pairs",
    "Spec": "nn",
    "Tokens": "text.tokenizer",
    "Trace": "explain.trace",
    "Transformer": "nn",
    "attend": "explain.by_hand",
    "draw": "explain.drawing",
    "evaluate": "training.evaluation",
    "load": "model",
    "rank_heads": "explain.ranking",
    "train": "training.run.train",
}
__all__ = ["GlassformerError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'glassformer' has no attribute {name!r}")
    return getattr(import_module(f"glassformer.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
