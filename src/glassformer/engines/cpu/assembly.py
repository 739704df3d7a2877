"""From a part of a program to what the compiled step runs: records, which name offsets into one block of weights."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from glassformer.engines.cpu import layout
from glassformer.engines.cpu.embedding import OPS as EMBEDDING_OPS
from glassformer.engines.cpu.layout import FLOAT, INSTRUCTION, PANEL, Activation, Op, Storage, padded
from glassformer.engines.cpu.packing import Packer, balancing_factors
from glassformer.engines.program import Instruction, Program

Weights = Mapping[str, Tensor]

_MOST_LOUD_CHANNELS = 8


class Assembled(NamedTuple):
    records: np.ndarray  # of INSTRUCTION
    weights: np.ndarray  # bytes
    columns: int  # of the work array


def assemble(program: Program, part: str, weights: Weights, storage: Storage) -> Assembled:
    assembler = _Assembler(weights, storage, program.parts[part].columns)
    for step in program.parts[part].instructions:
        if step["op"] == "matmul":
            assembler.linear(step)
        elif step["op"] not in EMBEDDING_OPS:
            assembler.add(step, program.parts["memory" if step.get("cross") else part].slots)
    records = np.zeros(len(assembler.steps), INSTRUCTION)
    for record, step in zip(records, assembler.steps, strict=True):
        for field, value in step.items():
            record[field] = value
    # One more cache line, so that the rows of a tile do not compete for the same cache sets.
    return Assembled(records, assembler.packer.pack(), assembler.columns + 16)


class _Assembler:
    def __init__(self, tensors: Weights, storage: Storage, columns: int) -> None:
        self.tensors, self.storage, self.columns = tensors, storage, columns
        self.packer = Packer()
        self.steps: list[dict[str, Any]] = []
        self._rooms: dict[int, int] = {}  # for quantised inputs, by their size

    def add(self, instruction: Instruction, slots: list[tuple[int, int]]) -> None:
        step: Instruction = instruction | {"op": Op[instruction["op"].upper()]}
        if step["op"] == Op.NORM:
            step["weight"] = self.packer.vector(self.tensors[step["weight"]])
            step["bias"] = self.packer.vector(self._bias(step["bias"], step["size"]))
        if "activation" in step:
            step["activation"] = Activation[step["activation"].upper().replace("-", "_")]
        if "slot" in step:
            step["slot"] = sum(heads * layout.head_floats(size) * FLOAT for heads, size in slots[: step["slot"]])
        if buckets := step.pop("buckets", None):
            step |= {
                "bias": self.packer.vector(self.tensors[step["bias"]][list(buckets)].T),
                "reach": len(buckets) // 2,
            }
        self.steps.append(step)

    def linear(self, step: Instruction) -> None:
        parts, scale = [self.tensors[name] for name in step["weights"]], step.get("scale", 1.0)
        bias = torch.cat([self._bias(name, len(part)) for name, part in zip(step["biases"], parts, strict=True)])
        storage = Storage.FP32 if step.get("exact") else self.storage
        if storage == Storage.FP32 and scale == 1 and all(part.dtype == torch.bfloat16 for part in parts):
            storage = Storage.BF16  # published in bf16: the same results to the bit, from half the bytes
        source, target, add = step["source"], step["target"], step.get("add", False)
        gains = step.get("gains") if self.storage != Storage.FP32 else None
        if not (gains and (loud := _loud(self.tensors[gains]))):
            self._matmul(parts, scale, bias, source=source, target=target, storage=storage, add=add)
            return
        # The loud channels are moved out of the source, and multiplied by their exact weights.
        picking, picked = one_hot(torch.tensor(loud), parts[0].shape[1]).float(), self._reserve(len(loud))
        self._matmul([picking], source=source, target=picked)
        self._matmul([-picking.T], source=picked, target=source, add=True)
        self._matmul(parts, scale * (1 - picking.sum(dim=0)), bias, source=source, target=target, storage=storage)
        self._matmul([part[:, loud] for part in parts], scale, source=picked, target=target, add=True)

    def _matmul(self, parts: list[Tensor], scale: float | Tensor = 1, bias: Tensor | None = None, **step: Any) -> None:
        """`scale` may be one an input."""
        outputs, storage = sum(map(len, parts)), step.get("storage", Storage.FP32)
        if storage == Storage.INT8:
            factors = balancing_factors(parts)
            step["source"], scale = self._quantised(step["source"], factors), scale / factors
        step |= {"op": Op.MATMUL, "size": parts[0].shape[1], "panels": padded(outputs) // PANEL}
        step["weight"] = self.packer.matrix(parts, storage, scale)
        step["bias"] = self.packer.vector(torch.zeros(outputs) if bias is None else bias)
        self.steps.append(step)

    def _quantised(self, source: int, factors: Tensor) -> int:
        """Where these columns will be in int8. A norm or an activation that has just made them does that too."""
        if (size := len(factors)) not in self._rooms:
            self._rooms[size] = self._reserve(layout.row_bytes(Storage.INT8, size) // FLOAT)
        last = self.steps[-1] if self.steps else {}
        if last.get("op") not in (Op.NORM, Op.ACTIVATE) or (last["target"], last["size"]) != (source, size):
            self.steps.append({"op": Op.QUANTISE, "target": source, "size": size})
        self.steps[-1] |= {"quantised": self._rooms[size], "factors": self.packer.vector(factors)}
        return self._rooms[size]

    def _reserve(self, columns: int) -> int:
        first, self.columns = self.columns, self.columns + padded(columns)
        return first

    def _bias(self, name: str | None, size: int) -> Tensor:
        return self.tensors[name].float() if name else torch.zeros(size)


def _loud(gains: Tensor) -> list[int]:
    """The channels that a norm amplifies most. GPT-2's reach 200 beside 0.35, and rounding their weights shows."""
    gains = gains.float().abs()
    greatest = gains.topk(min(_MOST_LOUD_CHANNELS, len(gains)))
    return greatest.indices[greatest.values > 5 * gains.median()].tolist()
