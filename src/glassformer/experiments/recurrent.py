"""Recurrent networks, on PyTorch's own layers. They replace a Transformer's stacks, so one loop trains both."""

from bisect import bisect_left
from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor, nn

from glassformer.checkpoints.networks import skeleton
from glassformer.experiments.small import count_weights
from glassformer.nn.attention import make_mask
from glassformer.nn.block import make_attention
from glassformer.nn.heads import Head
from glassformer.nn.layers import Dropout, make_norm
from glassformer.nn.planning import make_plan
from glassformer.nn.spec import Spec
from glassformer.nn.transformer import Transformer
from glassformer.plan import BlockPlan, StackPlan
from glassformer.training.setup.from_scratch import initialise

Cell = Literal["RNN", "LSTM", "GRU"]
CELLS: tuple[Cell, ...] = ("RNN", "LSTM", "GRU")


class RecurrentBlock(nn.Module):
    """One state is passed from token to token. In an encoder a second one is passed backwards.

    A translator's decoder then looks at the source through one head of attention (Bahdanau et al., 2014).
    """

    def __init__(self, stack: StackPlan, plan: BlockPlan, cell: Cell, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype, self.dropout, width = dtype, Dropout(stack.dropout), stack.tokens.width
        size = width if stack.causal else width // 2
        self.onwards = getattr(nn, cell)(width, size, batch_first=True)
        self.backwards = None if stack.causal else getattr(nn, cell)(width, size, batch_first=True)
        if cross := plan.attentions.get("cross"):
            self.cross_norm, self.cross_attention = make_norm(cross.norm), make_attention(cross)

    def forward(self, x: Tensor, real: Tensor | None, memory: Tensor | None, memory_bias: Tensor | None) -> Tensor:
        """[B, T, W] -> [B, T, W]"""
        states = self._states(self.onwards, x)
        if self.backwards is not None:
            states = torch.cat([states, _reverse(self._states(self.backwards, _reverse(x, real)), real)], dim=-1)
        x = x + self.dropout(states)
        if memory is not None:
            y = self.cross_attention(self.cross_norm(x), bias=memory_bias, angles=None, memory=memory, cache=None)
            x = x + self.dropout(y)
        return x

    def _states(self, layer: nn.RNNBase, x: Tensor) -> Tensor:
        layer.flatten_parameters()  # cuDNN wants them in one piece of memory
        with torch.autocast(x.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            return layer(x)[0].float()


def _reverse(x: Tensor, real: Tensor | None) -> Tensor:
    """Each text backwards, with its padding still on the right. Packed sequences would leave oneDNN's fast kernel."""
    if real is None:
        return x.flip(1)
    order = (real.sum(dim=1, keepdim=True) - 1 - torch.arange(x.shape[1], device=x.device)) % x.shape[1]  # [B, T]
    return x.gather(1, order[..., None].expand_as(x))


class RecurrentStack(nn.Module):
    def __init__(self, plan: StackPlan, cell: Cell, dtype: torch.dtype) -> None:
        super().__init__()
        self.scale, self.dropout = plan.embedding_scale, Dropout(plan.dropout)
        self.tokens = nn.Embedding(plan.tokens.rows, plan.tokens.width)
        self.blocks = nn.ModuleList(RecurrentBlock(plan, block, cell, dtype) for block in plan.blocks)
        self.output_norm = make_norm(plan.output_norm)

    def forward(
        self,
        ids: Tensor,  # [B, T], padded on the right
        *,
        real: Tensor | None = None,  # [B, T]
        memory: Tensor | None = None,  # [B, K, W]
        memory_real: Tensor | None = None,  # [B, K]
        **no_cache_or_taps: object,
    ) -> Tensor:  # [B, T, W]
        x = self.dropout(self.tokens(ids) * self.scale)
        memory_bias = None if memory_real is None else make_mask(memory_real, ids.shape[1], False, x.dtype)[:, None]
        for block in self.blocks:
            x = block(x, real, memory, memory_bias)
        return self.output_norm(x)


def _recurrent(spec: Spec, cell: Cell, dtype: torch.dtype = torch.float32) -> Transformer:
    """A decoder or an encoder-decoder. `dtype` is that of the recurrent layers' matmuls."""
    network = skeleton(spec)
    for name, stack in network.plan.stacks.items():
        network.register_module(name, RecurrentStack(stack, cell, dtype))
    network.head = Head(network.plan.head)
    network.tie_weights()
    return network


@torch.no_grad()
def new_recurrent(spec: Spec, cell: Cell, dtype: torch.dtype = torch.float32) -> Transformer:
    """With the two usual aids to memory: orthogonal weights on the state, and a gate that starts out keeping it."""
    network = initialise(_recurrent(spec, cell, dtype))
    for layer in network.modules():
        if isinstance(layer, nn.RNNBase):
            for gate in layer.get_parameter("weight_hh_l0").split(layer.hidden_size):
                nn.init.orthogonal_(gate)
            if cell != "RNN":  # PyTorch puts the LSTM's forget gate second, and the GRU's update gate too
                layer.get_parameter("bias_hh_l0").split(layer.hidden_size)[1].fill_(1.0)
    return network


def of_equal_size(transformer: Spec, cell: Cell) -> Spec:
    """The same layers and vocabulary, at the width that comes nearest to the Transformer's number of parameters."""
    wanted = make_plan(transformer).parameters

    def spec_at(width: int) -> Spec:
        scale = 1.0 if transformer.embedding_scale == 1 else width**0.5
        return replace(transformer, width=width, heads=1, positions="none", embedding_scale=scale)

    def excess(width: int) -> int:
        return count_weights(_recurrent(spec_at(width), cell)) - wanted

    stride = 8 if transformer.width >= 96 else 2 if transformer.encoder_layers else 1  # round sizes multiply faster
    widths = range(stride, 3 * transformer.width, stride)
    above = bisect_left(widths, 0, key=excess)
    return spec_at(min(widths[max(above - 1, 0) : above + 1], key=lambda width: abs(excess(width))))
