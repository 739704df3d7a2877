"""Faster arithmetic for a network in training: bf16 matmuls, and dropout that draws no numbers."""

import time

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from glassformer.nn import Transformer

_NOISE_PERIOD = 1_048_573  # a prime


def matmul_type(precision: str, device: torch.device) -> torch.dtype:
    """Where the hardware lacks bf16, it is many times slower than fp32."""
    if precision == "auto" and device.type == "cpu":
        has_bf16 = any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))
    elif precision == "auto":
        has_bf16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bf16 = precision == "bf16"
    return torch.bfloat16 if has_bf16 else torch.float32


def matmul_rate(device: torch.device, dtype: torch.dtype) -> float:
    """Operations a second, at best, in a fifth of a second's trial."""
    size = 512 if device.type == "cpu" else 4096
    x, fastest = torch.ones(size, size, device=device, dtype=dtype), float("inf")
    end = time.perf_counter() + 0.2
    for trial in range(1000):
        start = time.perf_counter()
        F.linear(x, x)[0, 0].item()
        fastest = min(fastest, time.perf_counter() - start)
        if trial > 1 and start > end:
            break
    return 2 * size**3 / fastest


def use_bf16_on_cpu(network: Transformer) -> None:
    """Autocast would put attention in bf16 too, whose backward pass is slower than fp32's on a CPU."""
    for name, module in network.named_modules():
        if isinstance(module, nn.Linear):
            module.__class__ = _Bf16Hidden if name.endswith(("ffn.up", "ffn.gate")) else _Bf16Linear


class _Bf16Hidden(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x.bfloat16(), self.weight.bfloat16(), None if self.bias is None else self.bias.bfloat16())


class _Bf16Linear(_Bf16Hidden):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).float()


class Noise:
    """Dropout masks, cut from one table of random numbers.

    Copying is several times faster than drawing. And a text's masks depend on its own two keys alone, so they are
    the same however a batch is shared among processes.
    """

    def __init__(self, share: float, seed: int, device: torch.device) -> None:
        kept = np.random.default_rng(seed).random(_NOISE_PERIOD) >= share
        self._table = torch.from_numpy(kept / np.float32(max(1 - share, 1e-6))).to(device, torch.float32)
        self._places = self._strides = torch.zeros(0, dtype=torch.int64)

    @staticmethod
    def keys(rows: int, seed: int, step: int) -> np.ndarray:
        return np.random.default_rng([seed, step, 2]).integers(1, _NOISE_PERIOD, (rows, 2))

    def begin(self, keys: np.ndarray) -> None:
        """Call before each forward pass, with its rows' keys [B, 2]."""
        self._places, self._strides = torch.from_numpy(keys).to(self._table.device).unbind(1)

    def drop(self, x: Tensor) -> Tensor:
        """[B, T, W] -> [B, T, W]"""
        size = x[0].numel()
        if len(self._table) < _NOISE_PERIOD + size:
            self._table = self._table[:_NOISE_PERIOD].repeat(2 + size // _NOISE_PERIOD)
        self._places = (self._places + self._strides) % _NOISE_PERIOD
        return x * self._table.unfold(0, size, 1).index_select(0, self._places).view(x.shape)

    def serve(self, network: Transformer, wanted: bool) -> None:
        """Take the place of the network's own dropout."""
        for module in list(network.modules()):
            if isinstance(getattr(module, "dropout", None), nn.Dropout):
                module.dropout = _Dropout(self) if wanted else nn.Identity()


class _Dropout(nn.Module):
    def __init__(self, noise: Noise) -> None:
        super().__init__()
        self.noise = noise

    def forward(self, x: Tensor) -> Tensor:
        return self.noise.drop(x)
