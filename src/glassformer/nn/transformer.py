"""The whole model: an encoder, a decoder or both, and a head."""

from contextlib import nullcontext

from torch import Tensor, nn

from glassformer.errors import GlassformerError, check_choice
from glassformer.nn.cache import Cache
from glassformer.nn.heads import Head, pooled_position
from glassformer.nn.kernels import ENGINES, using
from glassformer.nn.planning import make_plan
from glassformer.nn.spec import Spec
from glassformer.nn.stack import Stack
from glassformer.nn.taps import NO_TAPS, Taps


class Transformer(nn.Module):
    """An ordinary PyTorch module. It starts with random weights, ready to be trained.

    With `engine="readable"`, a call runs the formulas as they are written, and no kernel in their place.
    """

    def __init__(self, spec: Spec, *, engine: str = "auto") -> None:
        super().__init__()
        check_choice("engine", engine, ENGINES)
        self.spec, self.plan, self.readable = spec, make_plan(spec), engine == "readable"
        if "encoder" in self.plan.stacks:
            self.encoder = Stack(self.plan.stacks["encoder"])
        if "decoder" in self.plan.stacks:
            self.decoder = Stack(self.plan.stacks["decoder"])
        if self.plan.head.output:
            self.head = Head(self.plan.head)
        self.apply(_initialise)
        self.tie_weights()

    @property
    def last_stack(self) -> Stack:
        return self.decoder if "decoder" in self.plan.stacks else self.encoder

    def tie_weights(self) -> None:
        """Make one table serve wherever the Spec says that tokens share their vectors."""
        for copy, origin in self.plan.ties.items():
            self.get_submodule(copy.removesuffix(".weight")).weight = self.get_parameter(origin)

    def forward(
        self,
        ids: Tensor,  # [B, T]
        target_ids: Tensor | None = None,  # [B, T]: what an encoder-decoder's decoder reads
        *,
        real: Tensor | None = None,  # like ids: the padding mask, False for padding
        target_real: Tensor | None = None,  # like target_ids
        segments: Tensor | None = None,  # like ids, for an encoder alone: 1 in the second text of a pair
        cache: Cache | None = None,  # for a decoder alone: the tokens that came before `ids`
        at: Tensor | None = None,  # [N]: gives only these rows of the result, [N, V], counted through the batch
        taps: Taps = NO_TAPS,
    ) -> Tensor:
        """Logits [B, T, V]. T is 1 for a sentence label. With no head, the last vectors [B, T, W]."""
        if (target_ids is not None) != (self.plan.kind == "encoder-decoder"):
            raise GlassformerError("Give target_ids to an encoder-decoder, and to no other kind of model.")
        if cache is not None and self.plan.kind != "decoder":
            raise GlassformerError("Only a decoder takes a cache. In an encoder-decoder, pass it to .decoder.")
        if segments is not None and not self.plan.tells_segments:
            raise GlassformerError("Only an encoder whose Spec has two segments takes segments. Leave them out.")
        with using(readable=True) if self.readable else nullcontext():
            if target_ids is None:
                pair = {} if segments is None else {"segments": segments}  # a stack of your own may take none
                x = self.last_stack(ids, real=real, cache=cache, taps=taps, **pair)
            else:
                memory = self.encoder(ids, real=real, taps=taps)
                x = self.decoder(target_ids, real=target_real, memory=memory, memory_real=real, taps=taps)
                ids, real = target_ids, target_real
            if self.plan.head.pooling:
                x = x.take_along_dim(pooled_position(self.plan.head, ids, real)[:, None, None], dim=1)
            if at is not None:
                x = x.flatten(0, 1).index_select(0, at)
            return taps("logits", self.head(x)) if self.plan.head.output else x


def _initialise(module: nn.Module) -> None:
    """Small weights, so that a new model's first guesses are close to even."""
    if isinstance(module, nn.Linear | nn.Embedding):
        nn.init.normal_(module.weight, std=0.02)
    if isinstance(module, nn.Linear) and module.bias is not None:
        nn.init.zeros_(module.bias)
