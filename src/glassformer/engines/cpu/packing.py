"""Copying weights into the layout that the kernels read."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from glassformer.engines.cpu.layout import (
    CACHE_LINE,
    FLOAT,
    GROUP,
    PANEL,
    QUAD,
    WEIGHT_ZERO,
    Storage,
    padded,
    panel_bytes,
)

_CHUNK_WEIGHTS = 1 << 18  # packed at a time, so that the temporary copies stay small

# In int8, a group of weights and its activations are both multiplied by this matrix of ±1. Their dot product only
# grows GROUP times, but one huge channel is spread over all, so the steps of rounding are up to 8 times finer.
HADAMARD = torch.tensor([[(-1.0) ** (row & column).bit_count() for column in range(GROUP)] for row in range(GROUP)])


def aligned_bytes(count: int) -> np.ndarray:
    """Uninitialised memory that starts on a cache line."""
    raw = np.empty(count + CACHE_LINE, np.uint8)
    return raw[-raw.ctypes.data % CACHE_LINE :][:count]


class Packer:
    """Lays weights out one after another, and then copies them all into one block. Each method returns an offset."""

    def __init__(self) -> None:
        self._bytes = 0
        self._copies: list[tuple[slice, Callable[[Tensor], object]]] = []

    def vector(self, values: Tensor) -> int:
        """Numbers in fp32, followed by zeros up to a whole panel."""
        whole = F.pad(values.flatten().float(), (0, -values.numel() % PANEL))
        return self._place(len(whole) * FLOAT, lambda room: room.view(torch.float32).copy_(whole))

    def matrix(self, parts: Sequence[Tensor], storage: Storage, factor: Tensor | None = None, experts: int = 1) -> int:
        """Matrices [outputs, inputs] as one, each input's weights times its `factor`.

        With several experts, the parts are one's after another's, and each expert begins a new panel.
        """
        each = len(parts) // experts

        def copy(room: Tensor) -> None:
            for expert, own in enumerate(room.chunk(experts)):
                _pack_matrix(parts[expert * each : (expert + 1) * each], storage, factor, own)

        panels = padded(sum(map(len, parts[:each]))) // PANEL
        return self._place(experts * panels * panel_bytes(storage, parts[0].shape[1]), copy)

    def pack(self) -> np.ndarray:
        block = aligned_bytes(self._bytes)
        for place, copy in self._copies:
            copy(torch.from_numpy(block[place]))
        return block

    def _place(self, count: int, copy: Callable[[Tensor], object]) -> int:
        first, self._bytes = self._bytes, self._bytes + count
        self._copies.append((slice(first, self._bytes), copy))
        return first


def _pack_matrix(parts: Sequence[Tensor], storage: Storage, factor: Tensor | None, room: Tensor) -> None:
    inputs = parts[0].shape[1]
    panels, chunk = room.view(-1, panel_bytes(storage, inputs)), padded(max(1, _CHUNK_WEIGHTS // inputs))
    for first in range(0, sum(map(len, parts)), chunk):
        rows = _rows(parts, first, first + chunk)
        if factor is not None:
            rows = rows.float() * factor
        if len(rows) % PANEL:
            rows = F.pad(rows, (0, 0, 0, -len(rows) % PANEL))
        _pack(rows.unflatten(0, (-1, PANEL)).mT, storage, panels[first // PANEL :][: len(rows) // PANEL])


def balancing_factors(parts: Sequence[Tensor]) -> Tensor:
    """[inputs]: an input's weights are divided by this and its activations multiplied, so that they round alike."""
    squares = sum(rows.float().square().sum(dim=0) for part in parts for rows in part.split(8 * PANEL))
    return torch.as_tensor(squares).clamp(min=1e-24) ** 0.25


def _rows(parts: Sequence[Tensor], start: int, end: int) -> Tensor:
    """torch.cat(parts)[start:end], without copying the rest."""
    pieces = []
    for part in parts:
        pieces.append(part[max(start, 0) : max(end, 0)])
        start, end = start - len(part), end - len(part)
    pieces = [piece for piece in pieces if len(piece)]
    return torch.cat(pieces) if len(pieces) > 1 else pieces[0]


def _pack(panels: Tensor, storage: Storage, room: Tensor) -> None:
    """Write panels [panels, inputs, PANEL] to bytes [panels, bytes of a panel]."""
    if storage != Storage.INT8:
        dtype = torch.float32 if storage == Storage.FP32 else torch.bfloat16
        room.view(dtype).view(panels.shape).copy_(panels)
        return
    groups = F.pad(panels.float(), (0, 0, 0, -panels.shape[1] % GROUP)).unflatten(1, (-1, GROUP))
    groups = HADAMARD / GROUP @ groups
    # Weights are divided by the scale as it is stored, so rounding the scale adds no error.
    scales = (groups.abs().amax(dim=2) / 127).clamp(min=1e-20).bfloat16()  # [panels, groups, PANEL]
    steps = (groups / scales[:, :, None].float()).round().clamp(-127, 127)
    room = room.view(*scales.shape[:2], -1)
    room[..., : 2 * PANEL].view(torch.bfloat16).copy_(scales)
    room[..., 2 * PANEL :].unflatten(-1, (-1, PANEL, QUAD)).copy_((steps + WEIGHT_ZERO).unflatten(2, (-1, QUAD)).mT)
