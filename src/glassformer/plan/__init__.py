"""The plan: a model's structure, layer by layer, as plain data. It needs no PyTorch.

nn/planning.py makes it from a Spec. nn/, the program, the checkpoints' tables and the taps' names all follow it.
A part's `name` is its module's in nn/, and so begins the names of its tensors. A part that a model lacks is None.
"""

import math
from typing import Literal, NamedTuple

Kind = Literal["encoder", "decoder", "encoder-decoder"]
StackName = Literal["encoder", "decoder"]
Shape = tuple[int, ...]


class TablePlan(NamedTuple):
    name: str
    rows: int
    width: int


class LinearPlan(NamedTuple):
    name: str
    inputs: int
    outputs: int
    bias: bool


class NormPlan(NamedTuple):
    name: str
    kind: str
    size: int
    eps: float


class AttentionPlan(NamedTuple):
    norm: NormPlan
    query: LinearPlan
    key: LinearPlan
    value: LinearPlan
    output: LinearPlan
    query_norm: NormPlan | None
    key_norm: NormPlan | None
    heads: int
    kv_heads: int  # the cache holds a key and a value of `head_size` numbers for each of these
    head_size: int
    scale: float  # what q·k is multiplied by


class FeedForwardPlan(NamedTuple):
    norm: NormPlan
    gate: LinearPlan | None
    up: LinearPlan
    down: LinearPlan
    activation: str


class BlockPlan(NamedTuple):
    attentions: dict[str, AttentionPlan]  # "self", then "cross" where there is an encoder to consult
    ffn: FeedForwardPlan
    norm_place: str


class StackPlan(NamedTuple):
    name: StackName
    tokens: TablePlan
    segments: TablePlan | None
    positions: TablePlan | None
    relative_bias: TablePlan | None
    input_norm: NormPlan | None
    blocks: tuple[BlockPlan, ...]
    output_norm: NormPlan | None
    causal: bool
    context: int
    embedding_scale: float
    position_code: str
    position_offset: int
    frequencies: tuple[float, ...]  # of sinusoidal or rotary positions
    buckets: tuple[int, ...]  # of relative positions: one for each distance from -reach to reach
    dropout: float


class HeadPlan(NamedTuple):
    kind: str
    hidden: LinearPlan | None
    norm: NormPlan | None
    output: LinearPlan | None
    activation: str | None
    scale: float
    outputs: int
    labels: tuple[str, ...]
    scores_tokens: bool
    pooling: Literal["first", "last"] | None  # the token at which a sentence label is read
    pad_token: int | None  # is never that last token


class Plan(NamedTuple):
    kind: Kind
    stacks: dict[StackName, StackPlan]  # in the order they run
    head: HeadPlan
    ties: dict[str, str]  # a tensor -> the one whose numbers it shares
    width: int
    context: int  # the most tokens that a stack takes

    @property
    def first_stack(self) -> StackPlan:
        return next(iter(self.stacks.values()))

    @property
    def last_stack(self) -> StackPlan:
        return next(reversed(self.stacks.values()))

    @property
    def layers(self) -> int:
        return sum(len(stack.blocks) for stack in self.stacks.values())

    @property
    def parameters(self) -> int:
        return sum(math.prod(shape) for name, shape in tensor_shapes(self).items() if name not in self.ties)


def tensor_shapes(part: object) -> dict[str, Shape]:
    """Every tensor of a plan or of a part of one, by name."""
    match part:
        case TablePlan(name, rows, width):
            return {f"{name}.weight": (rows, width)}
        case LinearPlan(name, inputs, outputs, bias):
            return {f"{name}.weight": (outputs, inputs)} | ({f"{name}.bias": (outputs,)} if bias else {})
        case NormPlan(name, kind, size):
            return {f"{name}.weight": (size,)} | ({f"{name}.bias": (size,)} if kind == "layer" else {})
    members = part.values() if isinstance(part, dict) else part if isinstance(part, tuple) else ()
    return {name: shape for member in members for name, shape in tensor_shapes(member).items()}
