"""The int8 kernels alone, against the same arithmetic in PyTorch."""

import itertools
from functools import reduce

import numba
import numpy as np
import torch

from glassformer.engines.cpu.layout import GROUP, PANEL, Storage, padded, row_bytes
from glassformer.engines.cpu.matmul import multiply
from glassformer.engines.cpu.packing import Packer
from glassformer.engines.cpu.quantising import quantise


@numba.njit
def product(x, depth, panel, steps, out):
    ones = np.ones(x.shape[1], np.float32)
    for row in range(len(x)):
        quantise(np.int64(x[row].ctypes.data), np.int64(ones.ctypes.data), depth, np.int64(steps[row].ctypes.data))
    x_at, out_at = np.int64(steps.ctypes.data), np.int64(out.ctypes.data)
    multiply(np.int64(Storage.INT8.value), len(x), x_at, steps.strides[0], panel, depth, out_at, out.strides[0], 0)
    return ones  # or Numba would free them while their address is in use


def rounded(matrix, scale_type):
    """Each group turned by a Hadamard matrix, and rounded to 255 steps."""
    turn = reduce(torch.kron, [torch.tensor([[1.0, 1], [1, -1]])] * 6)
    groups = [group @ turn[: group.shape[1]] / 8 for group in matrix.split(GROUP, dim=1)]
    scales = [(group.abs().amax(dim=1, keepdim=True) / 127 + 1e-20).to(scale_type).float() for group in groups]
    return torch.cat([(group / scale).round() * scale for group, scale in zip(groups, scales, strict=True)], dim=1)


def largest_error():
    """Over every height of tile, depths on both sides of a group, and products as large as bytes allow."""
    generator, errors = torch.Generator().manual_seed(0), []
    for rows, depth, extreme in itertools.product([*range(1, 8), 13], [1, 63, 64, 70, 300], [False, True]):
        x, weights = (torch.randn(count, depth, generator=generator) for count in (rows, PANEL))
        if extreme:  # a lone channel becomes ±127 everywhere
            x[:, 1:] = weights[:, 1:] = 0
        x, weights = ((one * 4096).round() / 4096 for one in (x, weights))  # their sums are exact in any order
        work = np.full((rows, padded(depth)), np.nan, np.float32)  # what lies beyond a row must not count
        work[:, :depth] = x
        packer, out = Packer(), np.ones((rows, PANEL), np.float32)
        steps = np.empty((rows, row_bytes(Storage.INT8, depth)), np.uint8)
        packer.matrix([weights], Storage.INT8)
        panel = packer.pack()
        product(work, depth, panel.ctypes.data, steps, out)
        expected = 1 + rounded(x, torch.float32).double() @ rounded(weights, torch.bfloat16).double().T
        errors.append(np.abs(out - expected.numpy()).max() / expected.abs().max().item())
    return np.max(errors)
