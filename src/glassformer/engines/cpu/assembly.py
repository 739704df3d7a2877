"""From a part of a program to what the compiled step runs: records, which name offsets into one block of weights."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from glassformer.engines.cpu import layout
from glassformer.engines.cpu.embedding import OPS as EMBEDDING_OPS
from glassformer.engines.cpu.layout import FLOAT, INSTRUCTION, PANEL, Activation, Op, Storage, padded
from glassformer.engines.cpu.packing import Packer, balancing_factors
from glassformer.engines.program import Instruction, Part, Program, Slot

Weights = Mapping[str, Tensor]

_MOST_LOUD_CHANNELS = 8


class Assembled(NamedTuple):
    records: np.ndarray  # of INSTRUCTION
    weights: np.ndarray  # bytes
    columns: int  # of the work array
    grouped_columns: int  # and of the experts'


def assemble(program: Program, part: str, weights: Weights, storage: Storage) -> Assembled:
    assembler = _Assembler(weights, storage, program.parts[part])
    for step in program.parts[part].instructions:
        if step["op"] == "matmul":
            assembler.linear(step)
        elif step["op"] in ("absorb", "expand"):
            assembler.by_head(step)
        elif step["op"] not in EMBEDDING_OPS:
            assembler.add(step, program.parts["memory" if step.get("cross") else part].slots)
    records = np.zeros(len(assembler.steps), INSTRUCTION)
    for record, step in zip(records, assembler.steps, strict=True):
        for field, value in step.items():
            record[field] = value
    # One more cache line, so that the rows of a tile do not compete for the same cache sets.
    return Assembled(records, assembler.packer.pack(), *(columns + 16 for columns in assembler.columns))


class _Assembler:
    def __init__(self, tensors: Weights, storage: Storage, part: Part) -> None:
        self.tensors, self.storage = tensors, storage
        self.columns = [part.columns, part.grouped_columns]
        self.packer = Packer()
        self.steps: list[dict[str, Any]] = []
        self._rooms: dict[tuple[int, bool], int] = {}  # for quantised inputs, by their size and array

    def add(self, instruction: Instruction, slots: list[Slot]) -> None:
        step: Instruction = instruction | {"op": Op[instruction["op"].upper()]}
        if step["op"] == Op.NORM:
            step["weight"] = self.packer.vector(self.tensors[step["weight"]])
            step["bias"] = self.packer.vector(self._bias(step["bias"], step["size"]))
        if step["op"] == Op.ROUTE:
            step["bias"] = self.packer.vector(self._bias(step["bias"], step["experts"]))
            step["sigmoid"] = step.pop("scoring") == "sigmoid"
        if "activation" in step:
            step["activation"] = Activation[step["activation"].upper().replace("-", "_")]
        if "slot" in step:
            step["slot"] = sum(heads * layout.head_floats(*shape) * FLOAT for heads, *shape in slots[: step["slot"]])
        if buckets := step.pop("buckets", None):
            step |= {
                "bias": self.packer.vector(self.tensors[step["bias"]][list(buckets)].T),
                "reach": len(buckets) // 2,
            }
        self.steps.append(step)

    def linear(self, step: Instruction) -> None:
        parts = [self.tensors[name] for name in step["weights"]]
        bias = torch.cat([self._bias(name, len(part)) for name, part in zip(step["biases"], parts, strict=True)])
        storage = Storage.FP32 if step.get("exact") else self.storage
        fields = {name: step[name] for name in ("source", "target", "add", "grouped", "experts") if name in step}
        gains = step.get("gains") if self.storage != Storage.FP32 else None
        if not (gains and (loud := _loud(self.tensors[gains]))):
            self._matmul(parts, bias, storage, **fields)
            return
        # The loud channels are moved out of the source, and multiplied by their exact weights.
        picking, picked = one_hot(torch.tensor(loud), parts[0].shape[1]).float(), self._reserve(len(loud))
        self._matmul([picking], source=step["source"], target=picked)
        self._matmul([-picking.T], source=picked, target=step["source"], add=True)
        self._matmul(parts, bias, storage, 1 - picking.sum(dim=0), **fields)
        self._matmul([part[:, loud] for part in parts], source=picked, target=step["target"], add=True)

    def by_head(self, step: Instruction) -> None:
        """`absorb` or `expand`, as a small matmul for each head. Each writes over the padding of the one before."""
        for head, rows in enumerate(self.tensors[step["weight"]].chunk(step["heads"])):
            keys, matrix = rows[: -step["value_size"]], rows[-step["value_size"] :]
            if step["op"] == "absorb":
                matrix = torch.block_diag(keys.T, torch.eye(step["turned"], dtype=keys.dtype))
            outputs, inputs = matrix.shape
            self._matmul([matrix], source=step["source"] + head * inputs, target=step["target"] + head * outputs)

    def _matmul(
        self,
        parts: list[Tensor],
        bias: Tensor | None = None,
        storage: Storage = Storage.FP32,
        scale: Tensor | None = None,
        **step: Any,
    ) -> None:
        """`scale` has a number for each input."""
        if storage == Storage.FP32 and all(part.dtype == torch.bfloat16 for part in parts):
            storage = Storage.BF16  # published in bf16: the same results to the bit, from half the bytes
        if storage == Storage.INT8:
            factors = balancing_factors(parts)
            step["source"] = self._quantised(step["source"], factors, step.get("grouped", False))
            scale = (1 if scale is None else scale) / factors
        experts = step.get("experts", 1)
        outputs = sum(map(len, parts)) // experts
        step |= {"op": Op.MATMUL, "size": parts[0].shape[1], "panels": padded(outputs) // PANEL, "storage": storage}
        step["weight"] = self.packer.matrix(parts, storage, scale, experts)
        biases = torch.zeros(outputs) if bias is None else pad(bias.view(experts, outputs), (0, -outputs % PANEL))
        self.steps.append(step | {"bias": self.packer.vector(biases)})

    def _quantised(self, source: int, factors: Tensor, grouped: bool) -> int:
        """Where these columns will be in int8. A norm or an activation that has just made them does that too."""
        size, last = len(factors), self.steps[-1] if self.steps else {}
        columns = layout.row_bytes(Storage.INT8, size) // FLOAT
        if (size, grouped) not in self._rooms:
            self._rooms[size, grouped] = self._reserve(columns, grouped)
        room = self._rooms[size, grouped]
        if last.get("op") == Op.DISPATCH:  # a token is quantised once, before it is copied to its experts
            self.steps.pop()
            self.steps.append(
                last | {"source": self._quantised(last["source"], factors, False), "target": room, "size": columns}
            )
            return room
        if last.get("op") not in (Op.NORM, Op.ACTIVATE) or (last["target"], last["size"]) != (source, size):
            self.steps.append({"op": Op.QUANTISE, "target": source, "size": size, "grouped": grouped})
        self.steps[-1] |= {"quantised": room, "factors": self.packer.vector(factors)}
        return room

    def _reserve(self, columns: int, grouped: bool = False) -> int:
        self.columns[grouped] += padded(columns)
        return self.columns[grouped] - padded(columns)

    def _bias(self, name: str | None, size: int) -> Tensor:
        return self.tensors[name].float() if name else torch.zeros(size)


def _loud(gains: Tensor) -> list[int]:
    """The channels that a norm amplifies most. GPT-2's reach 200 beside 0.35, and rounding their weights shows."""
    gains = gains.float().abs()
    greatest = gains.topk(min(_MOST_LOUD_CHANNELS, len(gains)))
    return greatest.indices[greatest.values > 5 * gains.median()].tolist()
