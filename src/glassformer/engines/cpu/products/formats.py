"""The formats that a matrix is kept in. Each knows its size, how it is packed, and how a kernel reads it back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir

from glassformer.checkpoints import arrays
from glassformer.engines.cpu.layout import FLOAT, GROUP, QUAD, SCALES_BYTES, STRIP
from glassformer.engines.cpu.products.instruction_sets import InstructionSet
from glassformer.engines.cpu.products.level_search import best_scales
from glassformer.engines.cpu.products.vectors import F16, F32, I8, I32, Vectors
from glassformer.engines.interface import Floats

# A group of weights and its activations are both multiplied by this matrix of ±1. Their dot product only grows GROUP
# times, but one huge channel is spread over all, and the numbers come out close to a normal distribution.
HADAMARD = np.array([[(-1) ** (i & j).bit_count() for j in range(GROUP)] for i in range(GROUP)], np.float32)

# If the weights and the activations of half a group are each no longer than this, as vectors, then their dot product
# fits in 16 bits (Cauchy and Schwarz). It is √32767, less the most that rounding can add.
NARROW_LENGTH = 178


@dataclass(frozen=True)
class Plain:
    """Numbers that are widened as they are read, so the arithmetic is that of fp32. A strip is [inputs, STRIP]."""

    name: str
    dtype: np.dtype

    def strip_bytes(self, inputs: int) -> int:
        return inputs * STRIP * self.dtype.itemsize

    def pack(self, strips: np.ndarray, cpu: InstructionSet) -> np.ndarray:
        """[strips, STRIP, inputs] -> [strips, bytes]"""
        numbers = (
            arrays.as_bf16(strips).view(np.uint16)
            if self is BF16
            else arrays.widened(strips).astype(self.dtype, copy=False)
        )
        return np.ascontiguousarray(numbers.mT).reshape(len(strips), -1).view(np.uint8)

    def read(self, write: Vectors, address: Any, lanes: int) -> Any:
        if self is FP16:
            return write.fpext(write.read(address, F16, lanes), ir.VectorType(F32, lanes))
        return write.read_bf16(address, lanes) if self is BF16 else write.read(address, F32, lanes)


@dataclass(frozen=True)
class Rounded:
    """Whole numbers, times a scale for each output and group. The activations that meet them are rounded to bytes.

    After its scales, a strip's group has [GROUP / QUAD, STRIP, QUAD] bytes. Fewer bits fold several quads into one.
    """

    name: str
    reach: int  # no weight is further from zero
    x_reach: int = 127  # and no activation
    is_narrow: bool = True  # see NARROW_LENGTH

    bits, quads = 8, 2  # so many quads are unpacked together

    def strip_bytes(self, inputs: int) -> int:
        return -(-inputs // GROUP) * (SCALES_BYTES + GROUP * STRIP * self.bits // 8)

    def row_bytes(self, inputs: int, cpu: InstructionSet) -> int:
        """Of rounded activations. A group has an fp32 scale, the integer that its sums start from, and its numbers."""
        return -(-inputs // GROUP) * (2 * FLOAT + GROUP * (1 + cpu.widens(self.is_narrow)))

    def zero(self, cpu: InstructionSet) -> int:
        """What the CPU wants added to each weight."""
        return self.reach if cpu.takes_unsigned else 0

    def pack(self, strips: np.ndarray, cpu: InstructionSet) -> np.ndarray:
        """[strips, STRIP, inputs] -> [strips, bytes]"""
        strips = arrays.widened(strips)
        if beyond := -strips.shape[-1] % GROUP:
            strips = np.pad(strips, [(0, 0), (0, 0), (0, beyond)])
        groups = HADAMARD / GROUP @ strips.reshape(len(strips), STRIP, -1, GROUP).transpose(0, 2, 3, 1)
        # Weights are divided by the scale as it is stored, so rounding the scale adds no error.
        scales = self.scales(groups)  # [strips, groups, STRIP]
        scales = arrays.as_bf16(np.where(abs(scales) < 1e-20, 1e-20, scales))
        with np.errstate(invalid="ignore"):  # a NaN lives on in its scale
            groups /= arrays.widened(scales)[..., None, :]
            codes = self.codes(groups, cpu).reshape(*scales.shape[:2], -1, self.quads, QUAD, STRIP)
        folded = self.fold(codes).mT.reshape(*scales.shape[:2], -1)
        return np.concatenate([scales.view(np.uint8), folded], axis=-1).reshape(len(strips), -1)

    def scales(self, groups: Floats) -> Floats:
        """[..., GROUP, STRIP] -> [..., STRIP]"""
        scales = abs(groups).max(axis=-2) / self.reach
        if self.is_narrow:  # a half is the first two inputs of each quad, or the last two
            squares = np.square(groups).reshape(*scales.shape[:-1], -1, 2, 2, STRIP).sum(axis=-4).sum(axis=-2)
            scales = np.maximum(
                scales, np.sqrt(squares.max(axis=-2)) / NARROW_LENGTH * (1 + 2**-8)
            )  # bf16 may round down
        return scales

    def codes(self, levels: Floats, cpu: InstructionSet) -> np.ndarray:
        return np.rint(levels, out=levels).astype(np.int8).view(np.uint8) + np.uint8(self.zero(cpu))

    def fold(self, codes: np.ndarray) -> np.ndarray:
        """[..., quads, QUAD, STRIP] -> the same with fewer quads."""
        return codes

    def unfold(self, write: Vectors, cpu: InstructionSet, folded: list[Any]) -> list[Any]:
        """Back again in a kernel, to weights with their zero."""
        return folded


class SixBits(Rounded):
    """Three quads lie in the low bits of three, and a fourth in the bits that are left over."""

    bits, quads = 6, 4

    def scales(self, groups: Floats) -> Floats:
        return np.maximum(groups.max(axis=-2) / 31.4, groups.min(axis=-2) / -32.4)

    def codes(self, levels: Floats, cpu: InstructionSet) -> np.ndarray:
        return (np.rint(levels, out=levels).clip(-32, 31, out=levels) + 32).astype(np.uint8)

    def fold(self, codes: np.ndarray) -> np.ndarray:
        return codes[..., :3, :, :] | codes[..., 3:, :, :] >> np.array([0, 2, 4], np.uint8)[:, None, None] << 6

    def unfold(self, write: Vectors, cpu: InstructionSet, folded: list[Any]) -> list[Any]:
        low, middle, high = (_field(write, one, 6 - 2 * place, 3 << 2 * place) for place, one in enumerate(folded))
        codes = [*(_field(write, one, 0, 63) for one in folded), write.or_(write.or_(low, middle), high)]
        return [write.view(write.add(one, write.like(one, self.zero(cpu) - 32)), I32) for one in codes]


class FourBits(Rounded):
    """Two quads in one. A code stands for one of 16 levels, spaced to suit a normal distribution."""

    bits, quads = 4, 2
    LEVELS = (-32, -24, -19, -14, -10, -7, -4, -1, 2, 5, 8, 11, 15, 19, 23, 29)
    _NEAREST = abs(np.c_[-63.75:64:0.5] - LEVELS).argmin(axis=1).astype(np.uint8)  # to each half step

    def scales(self, groups: Floats) -> Floats:
        return best_scales(groups, self.LEVELS)

    def codes(self, levels: Floats, cpu: InstructionSet) -> np.ndarray:
        return self._NEAREST.take((2 * levels.clip(-63, 63, out=levels) + 128).astype(np.uint8))

    def fold(self, codes: np.ndarray) -> np.ndarray:
        return codes[..., :1, :, :] | codes[..., 1:, :, :] << 4

    def unfold(self, write: Vectors, cpu: InstructionSet, folded: list[Any]) -> list[Any]:
        table = [level + self.zero(cpu) for level in self.LEVELS]
        return [write.view(cpu.look_up(write, table, _field(write, folded[0], shift, 15)), I32) for shift in (0, 4)]


def _field(write: Vectors, quads: Any, shift: int, mask: int) -> Any:
    """(byte >> shift) & mask, for each byte."""
    shifted = write.view(write.lshr(quads, write.like(quads, shift)), I8)
    return write.and_(shifted, write.like(shifted, mask))


Format = Plain | Rounded

FP32, BF16, FP16 = Plain("fp32", np.dtype(np.float32)), Plain("bf16", arrays.BF16), Plain("fp16", np.dtype(np.float16))
INT8 = Rounded("int8", 127, is_narrow=False)
NARROW_INT8 = Rounded("narrow-int8", 90, 90)  # so that two products, with the zero, fit in 16 bits
# These two take the same rounded rows. 32 weights of at most 32 are never too long.
INT6, INT4 = SixBits("int6", 32), FourBits("int4", 32)
FORMATS: dict[str, Format] = {one.name: one for one in (FP32, BF16, FP16, INT8, NARROW_INT8, INT6, INT4)}
