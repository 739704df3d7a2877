"""The block that every Transformer repeats."""

from torch import Tensor, nn

from glassformer.nn.attention import Attention
from glassformer.nn.cache import LayerCache
from glassformer.nn.calling import call
from glassformer.nn.experts import Mixture
from glassformer.nn.feed_forward import FeedForward
from glassformer.nn.latent_attention import LatentAttention
from glassformer.nn.layers import Dropout, make_norm
from glassformer.nn.taps import Taps
from glassformer.plan import AnyAttentionPlan, BlockPlan, LatentAttentionPlan, MixturePlan

Shared = dict[str, Tensor | None]  # the bias, angles and memory for one kind of attention: the same in every block


def make_attention(plan: AnyAttentionPlan) -> nn.Module:
    return LatentAttention(plan) if isinstance(plan, LatentAttentionPlan) else Attention(plan)


class Block(nn.Module):
    """Self-attention, cross-attention if there is an encoder, then feed-forward.

    Each adds to x, the residual stream, and never replaces it. That is what lets a deep stack learn.
    Each has one norm, in one of two places:

        pre-norm (GPT, Llama, T5)    x = x + layer(norm(x))
        post-norm (2017, BERT)       x = norm(x + layer(x))
    """

    def __init__(self, plan: BlockPlan, dropout: float) -> None:
        super().__init__()
        self.norm_place, self.residual_scale, self.dropout = plan.norm_place, plan.residual_scale, Dropout(dropout)
        self.self_norm = make_norm(plan.attentions["self"].norm)
        self.self_attention = make_attention(plan.attentions["self"])
        if cross := plan.attentions.get("cross"):
            self.cross_norm = make_norm(cross.norm)
            self.cross_attention = make_attention(cross)
        self.ffn_norm = make_norm(plan.ffn.norm)
        self.ffn = Mixture(plan.ffn) if isinstance(plan.ffn, MixturePlan) else FeedForward(plan.ffn)

    def forward(self, x: Tensor, own: Shared, cross: Shared | None, cache: LayerCache | None, taps: Taps) -> Tensor:
        """[B, T, W] -> [B, T, W]"""
        y = call(self.self_attention, self.pre(self.self_norm, x), **own, cache=cache, taps=taps.under("self"))
        x = taps("self.residual", self.add(self.self_norm, x, taps("self.output", y)))

        if cross:
            y = call(self.cross_attention, self.pre(self.cross_norm, x), **cross, cache=cache, taps=taps.under("cross"))
            x = taps("cross.residual", self.add(self.cross_norm, x, taps("cross.output", y)))

        y = call(self.ffn, self.pre(self.ffn_norm, x), taps=taps.under("ffn"))
        return self.add(self.ffn_norm, x, taps("ffn.output", y))

    def pre(self, norm: nn.Module, x: Tensor) -> Tensor:
        return norm(x) if self.norm_place == "pre" else x

    def add(self, norm: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        if self.residual_scale != 1:
            y = y * self.residual_scale
        x = x + self.dropout(y)  # the residual connection
        return norm(x) if self.norm_place == "post" else x
