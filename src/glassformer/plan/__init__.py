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


class RotaryPlan(NamedTuple):
    size: int  # the last so many channels of a head are turned
    interleaved: bool
    gain: float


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
    rotary: RotaryPlan | None

    @property
    def value_size(self) -> int:
        return self.head_size

    @property
    def cached(self) -> int:
        """The numbers that the cache holds for a token."""
        return self.key.outputs + self.value.outputs


class LatentAttentionPlan(NamedTuple):
    norm: NormPlan
    query_down: LinearPlan | None
    query_norm: NormPlan | None
    query: LinearPlan
    kv_down: LinearPlan  # gives the latent, then the key's turned channels
    latent_norm: NormPlan
    kv_up: LinearPlan  # gives each head the rest of its key, then its value
    output: LinearPlan
    heads: int
    head_size: int  # of q and k
    value_size: int
    scale: float
    rotary: RotaryPlan

    @property
    def kv_heads(self) -> int:
        return self.heads

    @property
    def cached(self) -> int:
        return self.kv_down.outputs


AnyAttentionPlan = AttentionPlan | LatentAttentionPlan


class FeedForwardPlan(NamedTuple):
    norm: NormPlan | None  # an expert has none of its own
    gate: LinearPlan | None
    up: LinearPlan
    down: LinearPlan
    activation: str


class RoutingPlan(NamedTuple):
    scoring: str  # softmax or sigmoid
    active: int  # experts chosen for a token
    groups: int
    active_groups: int
    judged_by: int  # a group is as good as its best so many experts together
    normalise: bool
    scale: float


class VectorPlan(NamedTuple):
    name: str  # of the tensor itself
    size: int


class MixturePlan(NamedTuple):
    norm: NormPlan
    balancing_bias: VectorPlan | None
    router: LinearPlan
    experts: tuple[FeedForwardPlan, ...]  # all of one shape
    shared: FeedForwardPlan | None
    shared_gate: LinearPlan | None
    routing: RoutingPlan


class BlockPlan(NamedTuple):
    attentions: dict[str, AnyAttentionPlan]  # "self", then "cross" where there is an encoder to consult
    ffn: FeedForwardPlan | MixturePlan
    norm_place: str
    residual_scale: float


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
    def tells_segments(self) -> bool:
        """Whether the two texts of a pair get different vectors."""
        segments = self.first_stack.segments
        return self.kind == "encoder" and segments is not None and segments.rows > 1

    @property
    def layers(self) -> int:
        return sum(len(stack.blocks) for stack in self.stacks.values())

    @property
    def parameters(self) -> int:
        return sum(math.prod(shape) for name, shape in tensor_shapes(self).items() if name not in self.ties)

    @property
    def mixtures(self) -> dict[str, MixturePlan]:
        """The layers that have experts, by the beginning of their taps' names, such as "decoder.1"."""
        return {
            f"{stack.name}.{layer}": block.ffn
            for stack in self.stacks.values()
            for layer, block in enumerate(stack.blocks)
            if isinstance(block.ffn, MixturePlan)
        }

    @property
    def active_parameters(self) -> int:
        """All but those of the experts that a token does not choose."""
        return self.parameters - sum(count_weights(one.experts[one.routing.active :]) for one in self.mixtures.values())

    @property
    def active_block_weights(self) -> int:
        """Those that each token is multiplied by on its way through the blocks."""
        blocks = count_weights(tuple(stack.blocks for stack in self.stacks.values()))
        return blocks - (self.parameters - self.active_parameters)

    @property
    def cached(self) -> int:
        """The numbers that the cache gains with each token that the decoder reads."""
        blocks = self.stacks["decoder"].blocks if "decoder" in self.stacks else ()
        return sum(block.attentions["self"].cached for block in blocks)


def count_weights(part: object) -> int:
    return sum(map(math.prod, tensor_shapes(part).values()))


def tensor_shapes(part: object) -> dict[str, Shape]:
    """Every tensor of a plan or of a part of one, by name."""
    match part:
        case TablePlan(name, rows, width):
            return {f"{name}.weight": (rows, width)}
        case LinearPlan(name, inputs, outputs, bias):
            return {f"{name}.weight": (outputs, inputs)} | ({f"{name}.bias": (outputs,)} if bias else {})
        case VectorPlan(name, size):
            return {name: (size,)}
        case NormPlan(name, kind, size):
            return {f"{name}.weight": (size,)} | ({f"{name}.bias": (size,)} if kind == "layer" else {})
    members = part.values() if isinstance(part, dict) else part if isinstance(part, tuple) else ()
    return {name: shape for member in members for name, shape in tensor_shapes(member).items()}
