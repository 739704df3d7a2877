"""A stack of blocks. An encoder and a decoder differ in one thing: a decoder cannot see ahead."""

import torch
from torch import Tensor, nn

from glassformer.errors import GlassformerError
from glassformer.nn.attention import make_mask
from glassformer.nn.block import Block, Shared
from glassformer.nn.cache import Cache
from glassformer.nn.norm import make_norm
from glassformer.nn.positions import RelativeBias, rotary_frequencies, sinusoids
from glassformer.nn.spec import Spec, StackName
from glassformer.nn.taps import NO_TAPS, Taps


class Stack(nn.Module):
    def __init__(self, spec: Spec, name: StackName) -> None:
        super().__init__()
        self.spec = spec = spec.of_stack(name)
        self.name = name
        self.causal = name == "decoder"
        cross = self.causal and spec.kind == "encoder-decoder"

        self.tokens = nn.Embedding(spec.vocabulary, spec.width)
        if spec.segments:
            self.segments = nn.Embedding(spec.segments, spec.width)
        if spec.positions == "learned":
            self.positions = nn.Embedding(spec.position_offset + spec.context, spec.width)
        if spec.positions == "relative":
            self.relative_bias = RelativeBias(spec, self.causal)
        self.input_norm = make_norm(spec, spec.width) if spec.embedding_norm else nn.Identity()
        self.dropout = nn.Dropout(spec.dropout)
        self.blocks = nn.ModuleList(
            Block(spec, layer, causal=self.causal, cross=cross) for layer in range(spec.stacks[name])
        )
        # A post-norm block has just normalised its output; a pre-norm block has not.
        self.output_norm = make_norm(spec, spec.width) if spec.norm_place == "pre" else nn.Identity()

    def forward(
        self,
        ids: Tensor,  # [B, Q]
        *,
        real: Tensor | None = None,  # [B, Q]: False for padding, which may be on either side
        memory: Tensor | None = None,  # [B, K, W]: the encoder's output
        memory_real: Tensor | None = None,  # [B, K]
        cache: Cache | None = None,
        taps: Taps = NO_TAPS,
    ) -> Tensor:  # [B, Q, W]
        if ids.dim() != 2:
            raise GlassformerError(f"ids must have the shape [batch, tokens], not {list(ids.shape)}.")
        spec, queries, taps = self.spec, ids.shape[1], taps.under(self.name)
        # In the plain case there is no mask to build: attention itself knows whether it is causal.
        needs_mask = real is not None or cache is not None or taps.watch("mask") or spec.positions == "relative"
        real = torch.ones_like(ids, dtype=torch.bool) if real is None else real.bool()
        if cache is not None:
            real = cache.add_tokens(real)  # [B, K]: the cached tokens, then the new ones
        key_positions = self._count_positions(real)  # [B, K]
        positions = key_positions[:, -queries:]  # [B, Q]

        x = self._embed(ids, positions, taps)

        bias = angles = memory_bias = None
        if needs_mask:
            bias = taps("mask", make_mask(real, queries, self.causal, x.dtype))[:, None]
        if spec.positions == "relative":
            bias = bias + taps("bias", self.relative_bias.between(positions, key_positions))  # type: ignore[operator]
        if spec.positions == "rotary":
            angles = taps("angles", positions[..., None] * rotary_frequencies(spec).to(x.device))
        if memory_real is not None:
            memory_bias = make_mask(memory_real.bool(), queries, False, x.dtype)[:, None]
        shared = Shared(bias, angles, memory, memory_bias, cache)

        for layer, block in enumerate(self.blocks):
            x = block(x, shared, taps.under(layer))
        return taps("output", self.output_norm(x))

    def _count_positions(self, real: Tensor) -> Tensor:
        """Count the real tokens from 0, so that padding moves nothing."""
        positions = (real.cumsum(dim=1) - 1).clamp(min=0)
        context = self.spec.context
        if real.shape[1] > context and (longest := int(positions.max()) + 1) > context:
            raise GlassformerError(f"The input has {longest} tokens, but the Spec's context is {context}.")
        return positions

    def _embed(self, ids: Tensor, positions: Tensor, taps: Taps) -> Tensor:
        """Each token's first vector, [B, Q, W]: what it is, plus where it stands."""
        spec = self.spec
        x = taps("tokens", self.tokens(ids) * spec.embedding_scale)
        if spec.segments:
            x = x + self.segments.weight[0]  # a single text is all "first sentence"
        if spec.positions == "learned":
            x = x + taps("positions", self.positions(positions + spec.position_offset))
        if spec.positions == "sinusoidal":
            x = x + taps("positions", sinusoids(positions, spec.width).to(x.dtype))
        return self.dropout(taps("input", self.input_norm(x)))
