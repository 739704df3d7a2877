"""A stack of blocks. An encoder and a decoder differ in one thing: a decoder cannot see ahead."""

import torch
from torch import Tensor, nn

from glassformer.errors import GlassformerError
from glassformer.nn.attention import make_mask
from glassformer.nn.block import Block
from glassformer.nn.cache import Cache
from glassformer.nn.calling import call
from glassformer.nn.layers import Dropout, make_norm
from glassformer.nn.positions import RelativeBias, position_angles, sinusoids
from glassformer.nn.taps import NO_TAPS, Taps
from glassformer.plan import StackPlan


class Stack(nn.Module):
    def __init__(self, plan: StackPlan) -> None:
        super().__init__()
        self.plan, self.causal = plan, plan.causal
        self.tokens = nn.Embedding(plan.tokens.rows, plan.tokens.width)
        if plan.segments:
            self.segments = nn.Embedding(plan.segments.rows, plan.segments.width)
        if plan.positions:
            self.positions = nn.Embedding(plan.positions.rows, plan.positions.width)
        if plan.relative_bias:
            self.relative_bias = RelativeBias(plan.relative_bias, plan.buckets)
        self.input_norm = make_norm(plan.input_norm)
        self.dropout = Dropout(plan.dropout)
        self.blocks = nn.ModuleList(Block(block, plan.dropout) for block in plan.blocks)
        self.output_norm = make_norm(plan.output_norm)

    def forward(
        self,
        ids: Tensor,  # [B, Q]
        *,
        real: Tensor | None = None,  # [B, Q]: the padding mask; padding may be on either side
        segments: Tensor | None = None,  # [B, Q]: 1 in the second text of a pair
        memory: Tensor | None = None,  # [B, K, W]: the encoder's output
        memory_real: Tensor | None = None,  # [B, K]
        cache: Cache | None = None,
        taps: Taps = NO_TAPS,
    ) -> Tensor:  # [B, Q, W]
        if ids.dim() != 2:
            raise GlassformerError(f"ids must have the shape [batch, tokens], not {list(ids.shape)}.")
        plan, queries, taps = self.plan, ids.shape[1], taps.under(self.plan.name)
        if real is None:  # one row of positions and one mask can then serve the whole batch
            is_shared = cache is None and not taps.watch("positions", "mask", "bias", "angles")
            real = torch.ones_like(ids[:1] if is_shared else ids)
        real = real.bool() if cache is None else cache.add_tokens(real.bool())  # [B, K]: any cached tokens come first
        key_positions = self._count_positions(real)  # [B, K]
        positions = key_positions[:, -queries:]  # [B, Q]

        x = self._embed(ids, segments, positions, taps)

        bias, angles = taps("mask", make_mask(real, queries, self.causal, x.dtype))[:, None], None
        if plan.relative_bias:
            bias = bias + taps("bias", self.relative_bias.between(positions, key_positions))
        if plan.position_code == "rotary":
            angles = taps("angles", position_angles(positions, plan.frequencies))
        own = {"bias": bias, "angles": angles, "memory": None}
        padding = None if memory_real is None else make_mask(memory_real.bool(), queries, False, x.dtype)[:, None]
        cross = None if memory is None else {"bias": padding, "angles": None, "memory": memory}

        for layer, block in enumerate(self.blocks):
            x = call(block, x, own=own, cross=cross, cache=cache and cache.layers[layer], taps=taps.under(layer))
            x = taps(f"{layer}.output", x)
        return taps("output", self.output_norm(x))

    def _count_positions(self, real: Tensor) -> Tensor:
        """Count the real tokens from 0, so that padding moves nothing."""
        positions = (real.cumsum(dim=1) - 1).clamp(min=0)
        context = self.plan.context
        if real.shape[1] > context and (longest := int(positions.max()) + 1) > context:
            raise GlassformerError(f"The input has {longest} tokens, but the Spec's context is {context}.")
        return positions

    def _embed(self, ids: Tensor, segments: Tensor | None, positions: Tensor, taps: Taps) -> Tensor:
        """Each token's first vector, [B, Q, W]: what it is, plus where it stands."""
        plan = self.plan
        x = taps("tokens", self.tokens(ids) * plan.embedding_scale)
        if plan.segments:
            segments = torch.zeros_like(ids[:1, :1]) if segments is None else segments  # a single text is all "first"
            x = x + taps("segments", self.segments(segments).expand_as(x))
        if plan.position_code == "learned":
            x = x + taps("positions", self.positions(positions + plan.position_offset))
        if plan.position_code == "sinusoidal":
            x = x + taps("positions", sinusoids(position_angles(positions, plan.frequencies), x.shape[-1]).to(x.dtype))
        return self.dropout(taps("input", self.input_norm(x)))
