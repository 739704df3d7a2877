"""Writing a Spec as instructions. Read it beside nn/block.py: it makes the same moves in the same order."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import one_hot

from glassformer.engines.cpu.layout import FLOAT, INSTRUCTION, PANEL, Curve, Op, Storage, padded, row_bytes
from glassformer.engines.cpu.packing import PackedWeights, balancing_factors
from glassformer.nn.positions import distance_buckets
from glassformer.nn.spec import Activation, Spec, StackName

Weights = Mapping[str, Tensor]
Part = Literal["encoder", "memory", "decoder", "head"]

_MOST_LOUD_CHANNELS = 8


@dataclass(frozen=True)
class Program:
    """Its input is the first `width` columns of the work array."""

    instructions: NDArray[np.void]
    columns: int  # of the work array
    output: slice  # where the result is left
    angles: slice  # where the caller puts cosines and sines for rotary positions


class _Writer:
    def __init__(self, spec: Spec, weights: Weights, packed: PackedWeights) -> None:
        self.spec, self.weights, self.packed = spec, weights, packed
        self.steps: list[dict[str, Any]] = []
        self.columns = 0
        self._rooms: dict[int, int] = {}  # for quantised inputs, by their size
        self.x = self.reserve(spec.width)  # the running sum
        self.angles = self.reserve(spec.head_size)

    def reserve(self, columns: int) -> int:
        """Set columns of the work array aside. Returns the first."""
        first, self.columns = self.columns, self.columns + padded(columns)
        return first

    def emit(self, op: Op, **fields: Any) -> None:
        self.steps.append({"op": op, **fields})

    def linear(
        self, names: list[str], source: int, target: int, *, add: bool = False, scale: float | Tensor = 1.0
    ) -> None:
        """Several layers with one input run as one; their outputs lie side by side. `scale` may be one an input."""
        parts = [self.weights[f"{name}.weight"] for name in names]
        storage = self.packed.storage
        if names == ["head.output"] and self.spec.labels:
            storage = Storage.FP32  # a few rows, on which the whole answer hangs
        if storage == Storage.FP32 and scale == 1 and all(part.dtype == torch.bfloat16 for part in parts):
            storage = Storage.BF16  # published in bf16: the same results to the bit, from half the bytes
        self.matmul(parts, source, target, torch.cat([self._bias(name) for name in names]), storage, add, scale)

    def matmul(
        self,
        parts: list[Tensor],
        source: int,
        target: int,
        biases: Tensor,
        storage: Storage = Storage.FP32,
        add: bool = False,
        scale: float | Tensor = 1.0,
    ) -> None:
        if storage == Storage.INT8:
            factors = balancing_factors(parts)
            source, scale = self._quantised(source, factors), scale / factors
        self.emit(
            Op.MATMUL,
            source=source,
            target=target,
            size=parts[0].shape[1],
            panels=padded(len(biases)) // PANEL,
            weight=self.packed.matrix(parts, storage, scale),
            bias=self.packed.vector(biases),
            storage=storage,
            add=add,
        )

    def norm(self, name: str, source: int, target: int, heads: int = 1) -> None:
        weight = self.weights[f"{name}.weight"]
        self.emit(
            Op.NORM,
            source=source,
            target=target,
            size=len(weight),
            heads=heads,
            weight=self.packed.vector(weight),
            bias=self.packed.vector(self._bias(name)),
            eps=self.spec.norm_eps,
            centre=self.spec.norm == "layer",
        )

    def activate(self, activation: Activation, column: int, size: int, gated: bool = False) -> None:
        curve = Curve[activation.upper().replace("-", "_")]
        self.emit(Op.ACTIVATE, target=column, size=size, curve=curve, gated=gated)

    def store(self, name: str, keys: int, layer: int, rotary: bool) -> None:
        """Finish the keys at column `keys`, and put them and the values after them in the cache."""
        spec = self.spec
        self.prepare_heads(f"{name}.key_norm", keys, spec.kv_heads, rotary)
        self.emit(Op.STORE, source=keys, size=spec.head_size, kv_heads=spec.kv_heads, layer=layer)

    def prepare_heads(self, norm: str, column: int, heads: int, rotary: bool) -> None:
        if self.spec.qk_norm:
            self.norm(norm, column, column, heads)
        if rotary:
            self.emit(Op.ROTATE, target=column, size=self.spec.head_size, heads=heads, angles=self.angles)

    def finish(self, output: int, size: int) -> Program:
        instructions = np.zeros(len(self.steps), INSTRUCTION)
        for instruction, step in zip(instructions, self.steps, strict=True):
            for field, value in step.items():
                instruction[field] = value
        angles = slice(self.angles, self.angles + self.spec.head_size)
        # One more cache line, so that the rows of a tile do not compete for the same cache sets.
        return Program(instructions, self.columns + 16, slice(output, output + size), angles)

    def _quantised(self, source: int, factors: Tensor) -> int:
        """Where these columns will be in int8. A norm or an activation that has just made them does that too."""
        if (size := len(factors)) not in self._rooms:
            self._rooms[size] = self.reserve(row_bytes(Storage.INT8, size) // FLOAT)
        last = self.steps[-1] if self.steps else {}
        if last.get("op") not in (Op.NORM, Op.ACTIVATE) or (last["target"], last["size"]) != (source, size):
            self.emit(Op.QUANTISE, target=source, size=size)
        self.steps[-1] |= {"quantised": self._rooms[size], "factors": self.packed.vector(factors)}
        return self._rooms[size]

    def _bias(self, name: str) -> Tensor:
        return self.weights.get(f"{name}.bias", torch.zeros(len(self.weights[f"{name}.weight"]))).float()


class _StackWriter(_Writer):
    """Embedded tokens -> the stack's output."""

    def __init__(self, spec: Spec, name: StackName, weights: Weights, packed: PackedWeights) -> None:
        super().__init__(spec := spec.of_stack(name), weights, packed)
        self.name, self.causal = name, name == "decoder"
        self.normed = self.reserve(spec.width)
        self.mixed = self.reserve(spec.heads * spec.head_size)
        qkv, hidden = (spec.heads + 2 * spec.kv_heads) * spec.head_size, spec.ffn_width * (1 + spec.gated)
        self.wide = self.reserve(max(qkv, hidden))
        self.distance_bias = self._distance_bias() if spec.positions == "relative" else 0

    def write(self) -> Program:
        spec, x = self.spec, self.x
        sublayers = {"self": self._self_attention, "cross": self._cross_attention, "ffn": self._feed_forward}
        if not (self.causal and spec.encoder_layers):
            del sublayers["cross"]
        if spec.embedding_norm:
            self.norm(f"{self.name}.input_norm", x, x)
        for layer in range(spec.stacks[self.name]):
            block = f"{self.name}.blocks.{layer}"
            for kind, add_to_x in sublayers.items():
                if spec.norm_place == "pre":
                    self.norm(f"{block}.{kind}_norm", x, self.normed)
                    add_to_x(block, layer, self.normed)
                else:
                    add_to_x(block, layer, x)
                    self.norm(f"{block}.{kind}_norm", x, x)
        if spec.norm_place == "pre":
            self.norm(f"{self.name}.output_norm", x, x)
        return self.finish(x, spec.width)

    def _self_attention(self, block: str, layer: int, source: int) -> None:
        spec, name, rotary = self.spec, f"{block}.self_attention", self.spec.positions == "rotary"
        page_layer = layer if self.causal else 0  # an encoder needs a layer's keys only in that layer
        self.linear([f"{name}.query", f"{name}.key", f"{name}.value"], source, self.wide)
        self.prepare_heads(f"{name}.query_norm", self.wide, spec.heads, rotary)
        self.store(name, self.wide + spec.heads * spec.head_size, page_layer, rotary)
        self._attend(name, spec.score_scale(layer), layer=page_layer, causal=self.causal, bias=self.distance_bias)

    def _cross_attention(self, block: str, layer: int, source: int) -> None:
        name = f"{block}.cross_attention"
        self.linear([f"{name}.query"], source, self.wide)
        self.prepare_heads(f"{name}.query_norm", self.wide, self.spec.heads, rotary=False)
        self._attend(name, self.spec.score_scale(layer), layer=layer, cross=True)

    def _attend(self, name: str, scale: float, **fields: Any) -> None:
        spec = self.spec
        heads = {"size": spec.head_size, "heads": spec.heads, "kv_heads": spec.kv_heads}
        self.emit(
            Op.ATTEND, source=self.wide, target=self.mixed, scale=scale, reach=spec.relative_distance, **heads, **fields
        )
        self.linear([f"{name}.output"], self.mixed, self.x, add=True)

    def _feed_forward(self, block: str, layer: int, source: int) -> None:
        spec, name = self.spec, f"{block}.ffn"
        self.linear([f"{name}.gate", f"{name}.up"] if spec.gated else [f"{name}.up"], source, self.wide)
        self.activate(spec.activation, self.wide, spec.ffn_width, spec.gated)
        self.linear([f"{name}.down"], self.wide, self.x, add=True)

    def _distance_bias(self) -> int:
        reach = self.spec.relative_distance
        buckets = distance_buckets(torch.arange(-reach, reach + 1), self.spec, self.causal)
        return self.packed.vector(self.weights[f"{self.name}.relative_bias.weight"][buckets].T)


def write_program(part: Part, spec: Spec, weights: Weights, packed: PackedWeights) -> Program:
    if part == "memory":
        return _memory_program(spec, weights, packed)
    if part == "head":
        return _head_program(spec, weights, packed)
    return _StackWriter(spec, part, weights, packed).write()


def _memory_program(spec: Spec, weights: Weights, packed: PackedWeights) -> Program:
    """The encoder's output -> every decoder layer's cross-attention keys and values, in the cache."""
    writer = _Writer(spec := spec.of_stack("decoder"), weights, packed)
    keys = writer.reserve(2 * spec.kv_heads * spec.head_size)
    for layer in range(spec.decoder_layers):
        name = f"decoder.blocks.{layer}.cross_attention"
        writer.linear([f"{name}.key", f"{name}.value"], writer.x, keys)
        writer.store(name, keys, layer, rotary=False)
    return writer.finish(writer.x, 0)


def _head_program(spec: Spec, weights: Weights, packed: PackedWeights) -> Program:
    """The last stack's output -> logits."""
    writer = _Writer(spec, weights, packed)
    source = writer.x
    if spec.head_activation:
        source = writer.reserve(spec.width)
        writer.linear(["head.hidden"], writer.x, source)
        writer.activate(spec.head_activation, source, spec.width)
        if spec.scores_tokens:
            writer.norm("head.norm", source, source)
    logits = writer.reserve(spec.outputs)
    if packed.storage == Storage.FP32 or not (loud := _loud_channels(spec, weights)):
        writer.linear(["head.output"], source, logits, scale=spec.head_scale)
        return writer.finish(logits, spec.outputs)
    # The loud channels are moved out of the source, and multiplied by their exact weights.
    picking, picked = one_hot(torch.tensor(loud), spec.width).float(), writer.reserve(len(loud))
    writer.matmul([picking], source, picked, torch.zeros(len(loud)))
    writer.matmul([-picking.T], picked, source, torch.zeros(spec.width), add=True)
    writer.linear(["head.output"], source, logits, scale=spec.head_scale * (1 - picking.sum(dim=0)))
    exact = weights["head.output.weight"][:, loud]
    writer.matmul([exact], picked, logits, torch.zeros(spec.outputs), add=True, scale=spec.head_scale)
    return writer.finish(logits, spec.outputs)


def _loud_channels(spec: Spec, weights: Weights) -> list[int]:
    """Those that the last norm amplifies most. GPT-2's reach 200 beside 0.35, and rounding their weights shows."""
    gains = weights.get(f"{list(spec.stacks)[-1]}.output_norm.weight")
    if gains is None or spec.head_activation or not spec.scores_tokens:
        return []
    gains = gains.float().abs()
    greatest = gains.topk(min(_MOST_LOUD_CHANNELS, len(gains)))
    return greatest.indices[greatest.values > 5 * gains.median()].tolist()
