"""Everything that differs between one Transformer and another. planning.py says what each field does."""

from dataclasses import dataclass
from typing import Literal, get_args

from glassformer.errors import GlassformerError, check_choice, check_count, check_number, check_positive
from glassformer.left_out import fill_in, was_left_out
from glassformer.plan import Kind, StackName

Positions = Literal["none", "sinusoidal", "learned", "relative", "rotary"]
Activation = Literal["relu", "gelu", "gelu-tanh", "silu", "tanh"]
HeadKind = Literal["none", "next-token", "masked-token", "sentence-label", "token-label"]


@dataclass(frozen=True, kw_only=True)
class RotaryScaling:
    """Slows rotary positions by `factor`, so that a model reaches past the length it first learned."""

    factor: float
    # Llama 3 slows only the pairs that turn fewer than `slow_turns` times in `original_context` tokens,
    # spares those that turn more than `fast_turns` times, and blends between. None slows every pair.
    original_context: int | None = None
    slow_turns: float = 1.0
    fast_turns: float = 4.0

    def __post_init__(self) -> None:
        check_positive("The rotary scaling factor", self.factor)
        check_positive("slow_turns", self.slow_turns)
        check_positive("fast_turns - slow_turns", self.fast_turns - self.slow_turns)
        if self.original_context is not None:
            check_count("original_context", self.original_context)


@dataclass(frozen=True, kw_only=True)
class Spec:
    """The shape of a model. A size left at 0 takes the value named beside it."""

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
    relative_buckets: int = 32
    relative_distance: int = 128  # all greater distances share the last bucket
    rotary_base: float = 10_000.0
    rotary_scaling: RotaryScaling | None = None

    norm: Literal["layer", "rms"] = "layer"
    norm_place: Literal["pre", "post"] = "pre"
    norm_eps: float = 1e-5

    qkv_bias: bool = True
    attention_output_bias: bool = True
    qk_norm: bool = False  # each head's q and k are normalised
    scale_scores: bool = True  # q·k is divided by √head_size
    scale_by_layer: bool = False  # and by the layer's number, counted from 1

    activation: Activation = "gelu"
    gated: bool = False
    ffn_bias: bool = True

    head: HeadKind | None = None  # masked-token for an encoder, next-token otherwise
    labels: tuple[str, ...] = ()
    head_activation: Activation | None = None  # given, the head has a hidden layer
    head_scale: float = 1.0
    head_bias: bool = False
    tied_head: bool = True  # a token head scores with the embedding table
    pad_token: int | None = None  # a decoder's sentence label is read at the last token other than this

    dropout: float = 0.0  # in training: of the first vectors, and of what each layer adds to them

    def __post_init__(self) -> None:
        for name in ("vocabulary", "width", "heads", "context"):
            check_count(name, getattr(self, name))
        head = "next-token" if self.decoder_layers else "masked-token"
        fill_in(self, kv_heads=self.heads, head_size=self.width // self.heads, ffn_width=4 * self.width, head=head)
        object.__setattr__(self, "labels", tuple(self.labels))
        self._check_fields()
        self._check_combinations()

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
        return (self.decoder_vocabulary or self.vocabulary) if self.scores_tokens else len(self.labels)

    def _check_fields(self) -> None:
        for name, kind in Spec.__annotations__.items():
            value = getattr(self, name)
            if kind is int:
                check_count(name, value, least=0)
            elif kind is float:
                check_number(name, value, least=0, most=1 if name == "dropout" else float("inf"))
            elif kind is bool:
                check_choice(name, value, (True, False))
            elif name in ("positions", "norm", "norm_place", "activation"):
                check_choice(name, value, get_args(kind))
        check_choice("head", self.head, get_args(HeadKind))
        check_choice("head_activation", self.head_activation, (None, *get_args(Activation)))
        check_positive("rotary_base", self.rotary_base)
        check_count("relative_buckets", self.relative_buckets, least=4)
        check_count("relative_distance", self.relative_distance, least=self.relative_buckets // 2 + 1)

    def _check_combinations(self) -> None:
        own_vocabulary = self.decoder_vocabulary not in (0, self.vocabulary)
        are_even = self.head_size % 2 == 0 and not (self.decoder_heads and self.width // self.decoder_heads % 2)
        rules = {
            "A model needs encoder_layers, decoder_layers or both.": bool(self.stacks),
            "heads must divide width.": not (was_left_out(self.head_size) and self.width % self.heads),
            "kv_heads must divide heads.": self.heads % self.kv_heads == 0,
            "decoder_heads must divide width.": self.width % (self.decoder_heads or 1) == 0,
            "Rotary positions need an even head_size.": self.positions != "rotary" or are_even,
            "A label head needs labels.": self.head == "none" or self.outputs > 0,
            "labels need the head sentence-label or token-label.": not (self.labels and self.scores_tokens),
            "A next-token head needs decoder_layers.": self.head != "next-token" or self.decoder_layers > 0,
            "decoder_vocabulary needs shared_embeddings=False.": not (own_vocabulary and self.shared_embeddings),
        }
        for message, holds in rules.items():
            if not holds:
                raise GlassformerError(message)
