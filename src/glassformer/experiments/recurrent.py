"""Recurrent networks, on PyTorch's own layers. They have a Transformer's parts, so the same loop trains both."""

from bisect import bisect_left
from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor, nn

from glassformer.checkpoints.skeleton import count_parameters, count_weights
from glassformer.nn import Spec
from glassformer.nn.attention import Attention, make_mask
from glassformer.nn.heads import Head
from glassformer.nn.norm import make_norm
from glassformer.nn.spec import StackName
from glassformer.training.setup.from_scratch import initialise

Cell = Literal["RNN", "LSTM", "GRU"]
CELLS: tuple[Cell, ...] = ("RNN", "LSTM", "GRU")


class RecurrentBlock(nn.Module):
    """One state is passed from token to token. In an encoder a second one is passed backwards.

    A translator's decoder then looks at the source through one head of attention (Bahdanau et al., 2014).
    """

    def __init__(self, spec: Spec, cell: Cell, stack: StackName, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype
        self.dropout = nn.Dropout(spec.dropout)
        size = spec.width if stack == "decoder" else spec.width // 2
        self.onwards = getattr(nn, cell)(spec.width, size, batch_first=True)
        self.backwards = getattr(nn, cell)(spec.width, size, batch_first=True) if stack == "encoder" else None
        if stack == "decoder" and spec.encoder_layers:
            self.cross_norm = make_norm(spec, spec.width)
            self.cross_attention = Attention(spec, layer=0)

    def forward(self, x: Tensor, real: Tensor | None, memory: Tensor | None, memory_bias: Tensor | None) -> Tensor:
        """[B, T, W] -> [B, T, W]"""
        states = self._states(self.onwards, x)
        if self.backwards is not None:
            states = torch.cat([states, _reverse(self._states(self.backwards, _reverse(x, real)), real)], dim=-1)
        x = x + self.dropout(states)
        if memory is not None:
            x = x + self.dropout(self.cross_attention(self.cross_norm(x), memory=memory, bias=memory_bias))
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
    def __init__(self, spec: Spec, cell: Cell, name: StackName, dtype: torch.dtype) -> None:
        super().__init__()
        self.scale = spec.embedding_scale
        self.tokens = nn.Embedding(spec.vocabulary, spec.width)
        self.dropout = nn.Dropout(spec.dropout)
        self.blocks = nn.ModuleList(RecurrentBlock(spec, cell, name, dtype) for _ in range(spec.stacks[name]))
        self.output_norm = make_norm(spec, spec.width)

    def forward(
        self,
        ids: Tensor,  # [B, T], padded on the right
        *,
        real: Tensor | None = None,  # [B, T]
        memory: Tensor | None = None,  # [B, K, W]
        memory_real: Tensor | None = None,  # [B, K]
    ) -> Tensor:  # [B, T, W]
        x = self.dropout(self.tokens(ids) * self.scale)
        memory_bias = None if memory_real is None else make_mask(memory_real, ids.shape[1], False, x.dtype)[:, None]
        for block in self.blocks:
            x = block(x, real, memory, memory_bias)
        return self.output_norm(x)


class Recurrent(nn.Module):
    """A decoder or an encoder-decoder. `dtype` is that of the recurrent layers' matmuls."""

    def __init__(self, spec: Spec, cell: Cell, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.spec = spec
        if spec.encoder_layers:
            self.encoder = RecurrentStack(spec, cell, "encoder", dtype)
        self.decoder = RecurrentStack(spec, cell, "decoder", dtype)
        self.head = Head(spec)
        if spec.encoder_layers:
            self.decoder.tokens.weight = self.encoder.tokens.weight
        if spec.tied_head:
            self.head.output.weight = self.decoder.tokens.weight

    @property
    def last_stack(self) -> RecurrentStack:
        return self.decoder


@torch.no_grad()
def new_recurrent(spec: Spec, cell: Cell, dtype: torch.dtype = torch.float32) -> Recurrent:
    """With the two usual aids to memory: orthogonal weights on the state, and a gate that starts out keeping it."""
    network = initialise(Recurrent(spec, cell, dtype))
    for layer in network.modules():
        if isinstance(layer, nn.RNNBase):
            for gate in layer.get_parameter("weight_hh_l0").split(layer.hidden_size):
                nn.init.orthogonal_(gate)
            if cell != "RNN":  # PyTorch puts the LSTM's forget gate second, and the GRU's update gate too
                layer.get_parameter("bias_hh_l0").split(layer.hidden_size)[1].fill_(1.0)
    return network


def of_equal_size(transformer: Spec, cell: Cell) -> Spec:
    """The same layers and vocabulary, at the width that comes nearest to the Transformer's number of parameters."""
    wanted = count_parameters(transformer)

    def spec_at(width: int) -> Spec:
        scale = 1.0 if transformer.embedding_scale == 1 else width**0.5
        return replace(transformer, width=width, heads=1, positions="none", embedding_scale=scale)

    def excess(width: int) -> int:
        return count_weights(Recurrent(spec_at(width), cell)) - wanted

    stride = 8 if transformer.width >= 96 else 2 if transformer.encoder_layers else 1  # round sizes multiply faster
    widths = range(stride, 3 * transformer.width, stride)
    above = bisect_left(widths, 0, key=excess)
    return spec_at(min(widths[max(above - 1, 0) : above + 1], key=lambda width: abs(excess(width))))
