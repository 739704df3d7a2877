"""Everything that differs between one Transformer and another. planning.py says what each field does."""

from dataclasses import InitVar, dataclass
from itertools import takewhile
from typing import Any, Literal, Self, get_args

from glassformer.errors import GlassformerError, check_choice, check_count, check_number, check_positive
from glassformer.plan import Kind, StackName

Positions = Literal["none", "sinusoidal", "learned", "relative", "rotary"]
Activation = Literal["relu", "gelu", "gelu-tanh", "silu", "tanh"]
Blend = Literal["llama3", "yarn", "yarn-unrounded"]
HeadKind = Literal["none", "next-token", "masked-token", "sentence-label", "token-label", "span"]

_LABELLED = ("sentence-label", "token-label", "none")  # the last ignores them
SPAN_LABELS = ("start", "end")
EXPERT_FIELDS: tuple[str, ...] = (
    "active_experts",
    "expert_width",
    "shared_expert_width",
    "shared_expert_gate",
    "dense_layers",
    "router",
)
EXPERT_FIELDS += ("expert_groups", "active_groups", "normalise_routing", "routing_scale")


@dataclass(frozen=True, kw_only=True)
class RotaryScaling:
    """Slows rotary positions by `factor`, so that a model reaches past the length it first learned."""

    factor: float
    # Llama 3 slows only the pairs that turn fewer than `slow_turns` times in `original_context` tokens,
    # spares those that turn more than `fast_turns` times, and blends between. None slows every pair.
    original_context: int | None = None
    slow_turns: float = 1.0
    fast_turns: float = 4.0
    # YaRN blends evenly over the pairs' numbers instead, usually between 1 and 32 turns.
    blend: Blend = "llama3"
    gain: float = 1.0  # on the turned channels of q and k. It sharpens attention, which a long text spreads thin

    def __post_init__(self) -> None:
        check_positive("The rotary scaling factor", self.factor)
        check_positive("slow_turns", self.slow_turns)
        check_positive("fast_turns - slow_turns", self.fast_turns - self.slow_turns)
        check_choice("blend", self.blend, get_args(Blend))
        check_positive("gain", self.gain)
        if self.original_context is not None or self.blend != "llama3":
            check_count("original_context", self.original_context)


class _Replaceable:
    """A field that `dataclasses.replace` changes counts as given, even if its value is the one that was derived."""

    def __new__(cls, **fields: Any) -> Self:
        # `replace` passes its caller's changes first, and then the fields that it copies, beginning with _derived.
        changes = set(takewhile(lambda name: name != "_derived", fields))
        spec = super().__new__(cls)
        object.__setattr__(spec, "_derived", fields.get("_derived", frozenset()) - changes)
        return spec


@dataclass(frozen=True, kw_only=True)
class Spec(_Replaceable):
    """The shape of a model. A size left at 0 takes the value named beside it.

    `dataclasses.replace` keeps every value that was given, and works out the others again.
    """

    _derived: InitVar[frozenset[str]] = frozenset()  # the fields that were worked out. It must come first
    vocabulary: int
    width: int
    heads: int
    encoder_layers: int = 0
    decoder_layers: int = 0
    context: int = 512  # the most tokens that a stack takes
    kv_heads: int = 0  # heads
    head_size: int = 0  # width / heads
    ffn_width: int = 0  # 4 × width

    # Where an encoder-decoder's decoder differs from its encoder.
    decoder_vocabulary: int = 0  # vocabulary
    decoder_heads: int = 0  # heads
    decoder_ffn_width: int = 0  # ffn_width
    shared_embeddings: bool = True  # both stacks look tokens up in one table

    embedding_scale: float = 1.0
    embedding_norm: bool = False
    segments: int = 0  # rows in BERT's table of "first sentence" and "second sentence" vectors

    positions: Positions = "learned"
    position_offset: int = 0  # rows of the learned table that come before position 0
    distance_bias: bool = False  # the relative code is used too, beside another
    relative_buckets: int = 32
    relative_distance: int = 128  # all greater distances share the last bucket
    rotary_base: float = 10_000.0
    rotary_scaling: RotaryScaling | None = None
    rotary_size: int = 0  # head_size: only the last so many channels of a head are turned
    rotary_interleaved: bool = False  # neighbouring channels turn together

    norm: Literal["layer", "rms"] = "layer"
    norm_place: Literal["pre", "post"] = "pre"
    norm_eps: float = 1e-5
    residual_scale: float = 1.0  # on what each layer adds to the residual stream

    qkv_bias: bool = True
    attention_output_bias: bool = True
    qk_norm: bool = False  # each head's q and k are normalised
    scale_scores: bool = True  # q·k is divided by √head_size
    score_scale: float | None = None  # given, q·k is multiplied by this instead
    scale_by_layer: bool = False  # and divided by the layer's number, counted from 1

    latent_size: int = 0  # given, self-attention makes its keys and values from a latent of so many numbers
    query_latent_size: int = 0  # given, its queries come from a latent too
    value_size: int = 0  # head_size

    activation: Activation = "gelu"
    gated: bool = False
    ffn_bias: bool = True

    experts: int = 0  # given, a layer has so many feed-forward networks, and a router to choose among them
    active_experts: int = 2  # chosen for each token
    expert_width: int = 0  # ffn_width
    shared_expert_width: int = 0  # given, one more expert takes every token
    shared_expert_gate: bool = False  # and has a weight from 0 to 1 for each
    dense_layers: tuple[int, ...] = ()  # these keep one plain feed-forward network
    router: Literal["softmax", "sigmoid"] = "softmax"  # the sigmoid is DeepSeek-V3's, with its balancing bias
    expert_groups: int = 1
    active_groups: int = 1  # a token's experts all come from its best so many groups
    normalise_routing: bool = True  # the chosen experts' weights add up to 1
    routing_scale: float = 1.0  # and are then multiplied by this

    head: HeadKind | None = None  # masked-token for an encoder, next-token otherwise
    labels: tuple[str, ...] = ()
    head_activation: Activation | None = None  # given, the head has a hidden layer
    head_scale: float = 1.0
    head_bias: bool = False
    tied_head: bool = True  # a token head scores with the embedding table
    pad_token: int | None = None  # a decoder's sentence label is read at the last token other than this

    dropout: float = 0.0  # in training: of the first vectors, and of what each layer adds to them

    def __post_init__(self, _: frozenset[str]) -> None:
        for name in ("vocabulary", "width", "heads", "context", "active_experts", "expert_groups", "active_groups"):
            check_count(name, getattr(self, name))
        self._derive_fields()
        object.__setattr__(self, "labels", tuple(self.labels))
        self._check_fields()
        object.__setattr__(self, "dense_layers", tuple(sorted(set(self.dense_layers))))
        for message, holds in (self._rules() | self._attention_rules() | self._expert_rules()).items():
            if not holds:
                raise GlassformerError(message)

    @property
    def kind(self) -> Kind:
        if self.encoder_layers and self.decoder_layers:
            return "encoder-decoder"
        return "encoder" if self.encoder_layers else "decoder"

    @property
    def stacks(self) -> dict[StackName, int]:
        """The layers of each stack that exists, in the order they run."""
        layers: dict[StackName, int] = {"encoder": self.encoder_layers, "decoder": self.decoder_layers}
        return {name: count for name, count in layers.items() if count}

    @property
    def scores_tokens(self) -> bool:
        return self.head in ("next-token", "masked-token")

    @property
    def outputs(self) -> int:
        """How many scores the head gives."""
        if self.head == "span":
            return len(SPAN_LABELS)
        return (self.decoder_vocabulary or self.vocabulary) if self.scores_tokens else len(self.labels)

    def _derive_fields(self) -> None:
        defaults = {
            "kv_heads": self.heads,
            "head_size": self.width // self.heads,
            "ffn_width": 4 * self.width,
            "head": "next-token" if self.decoder_layers else "masked-token",
        }
        own = vars(self)
        derived = {name: value for name, value in defaults.items() if name in own["_derived"] or not own[name]}
        own.update(derived, _derived=frozenset(derived))

    def _check_fields(self) -> None:
        for name, kind in Spec.__annotations__.items():
            value = getattr(self, name)
            if kind is int:
                check_count(name, value, least=0)
            elif kind is float:
                check_number(name, value, least=0, most=1 if name == "dropout" else float("inf"))
            elif kind is bool:
                check_choice(name, value, (True, False))
            elif name in ("positions", "norm", "norm_place", "activation", "router"):
                check_choice(name, value, get_args(kind))
        check_choice("head", self.head, get_args(HeadKind))
        check_choice("head_activation", self.head_activation, (None, *get_args(Activation)))
        check_positive("rotary_base", self.rotary_base)
        check_positive("routing_scale", self.routing_scale)
        if self.score_scale is not None:
            check_positive("score_scale", self.score_scale)
        if not isinstance(self.dense_layers, tuple | list) or any(type(one) is not int for one in self.dense_layers):
            raise GlassformerError("dense_layers must list the layers' numbers, such as [0].")
        check_count("relative_buckets", self.relative_buckets, least=4)
        check_count("relative_distance", self.relative_distance, least=self.relative_buckets // 2 + 1)

    def _rules(self) -> dict[str, bool]:
        own_vocabulary = self.decoder_vocabulary not in (0, self.vocabulary)
        return {
            "A model needs encoder_layers, decoder_layers or both.": bool(self.stacks),
            "A label head needs labels.": self.head == "none" or self.outputs > 0,
            "labels need the head sentence-label or token-label.": not self.labels or self.head in _LABELLED,
            "A span head needs an encoder alone.": self.head != "span" or not self.decoder_layers,
            "Latent attention takes no distance_bias.": not (self.distance_bias and self.latent_size),
            "A next-token head needs decoder_layers.": self.head != "next-token" or self.decoder_layers > 0,
            "decoder_vocabulary needs shared_embeddings=False.": not (own_vocabulary and self.shared_embeddings),
        }

    def _attention_rules(self) -> dict[str, bool]:
        sizes = (self.head_size, self.width // self.decoder_heads) if self.decoder_heads else (self.head_size,)
        are_even = all((self.rotary_size or size) % 2 == 0 for size in sizes)
        is_rotary, is_varied = self.positions == "rotary", self.rotary_size or self.rotary_interleaved
        is_yarn = self.rotary_scaling and self.rotary_scaling.blend != "llama3"
        rules = {
            "heads must divide width.": not ("head_size" in vars(self)["_derived"] and self.width % self.heads),
            "kv_heads must divide heads.": self.heads % self.kv_heads == 0,
            "decoder_heads must divide width.": self.width % (self.decoder_heads or 1) == 0,
            "Rotary positions need an even head_size, or an even rotary_size.": are_even or not is_rotary,
            "rotary_size and rotary_interleaved need rotary positions.": is_rotary or not is_varied,
            "rotary_size must be at most head_size.": self.rotary_size <= min(sizes),
            "YaRN needs a rotary_base above 1.": self.rotary_base > 1 or not is_yarn,
        }
        if not self.latent_size:
            return rules | {
                "query_latent_size and value_size need latent_size.": not (self.query_latent_size or self.value_size)
            }
        has_own_heads = self.kv_heads != self.heads or self.decoder_heads or self.qk_norm
        return rules | {
            "Latent attention needs rotary positions.": is_rotary,
            "Latent attention needs a rotary_size below head_size.": 0 < self.rotary_size < self.head_size,
            "Latent attention takes no kv_heads, decoder_heads or qk_norm.": not has_own_heads,
        }

    def _expert_rules(self) -> dict[str, bool]:
        if not self.experts:
            return {f"{name} needs experts.": getattr(self, name) == getattr(Spec, name) for name in EXPERT_FIELDS}
        group, layers = self.experts // self.expert_groups, max(self.encoder_layers, self.decoder_layers)
        return {
            "expert_groups must divide experts.": self.experts % self.expert_groups == 0,
            "active_groups must be at most expert_groups.": self.active_groups <= self.expert_groups,
            "active_experts must be at most experts, or those in the active groups.": self.active_experts
            <= self.active_groups * group,
            "shared_expert_gate needs shared_expert_width.": self.shared_expert_width > 0
            or not self.shared_expert_gate,
            "dense_layers must be among the layers, counted from 0.": all(0 <= n < layers for n in self.dense_layers),
        }
