"""From a Spec to its plan. This is the one place that says what each field of a Spec means."""

from dataclasses import asdict

from glassformer.nn.spec import Spec
from glassformer.plan import (
    AttentionPlan,
    BlockPlan,
    FeedForwardPlan,
    HeadPlan,
    LinearPlan,
    NormPlan,
    Plan,
    StackName,
    StackPlan,
    TablePlan,
)
from glassformer.plan.position_tables import SINUSOID_BASE, distance_buckets, frequencies, slowed


def make_plan(spec: Spec) -> Plan:
    stacks, ties = {name: _stack(spec, name) for name in spec.stacks}, {}
    table = f"{list(stacks)[-1]}.tokens.weight"
    if len(stacks) > 1 and spec.shared_embeddings:
        table = ties["decoder.tokens.weight"] = "encoder.tokens.weight"
    if spec.scores_tokens and spec.tied_head:
        ties["head.output.weight"] = table
    return Plan(spec.kind, stacks, _head(spec), ties, spec.width, spec.context)


def _stack(spec: Spec, name: StackName) -> StackPlan:
    code, causal, width = spec.positions, name == "decoder", spec.width
    blocks = tuple(_block(spec, name, layer) for layer in range(spec.stacks[name]))
    attention = blocks[0].attentions["self"]
    positions, buckets = spec.position_offset + spec.context, spec.relative_buckets
    return StackPlan(
        name=name,
        tokens=TablePlan(f"{name}.tokens", (causal and spec.decoder_vocabulary) or spec.vocabulary, width),
        segments=TablePlan(f"{name}.segments", spec.segments, width) if spec.segments else None,
        positions=TablePlan(f"{name}.positions", positions, width) if code == "learned" else None,
        relative_bias=TablePlan(f"{name}.relative_bias", buckets, attention.heads) if code == "relative" else None,
        input_norm=_norm(spec, f"{name}.input_norm") if spec.embedding_norm else None,
        blocks=blocks,
        # A post-norm block has just normalised its output; a pre-norm block has not.
        output_norm=_norm(spec, f"{name}.output_norm") if spec.norm_place == "pre" else None,
        causal=causal,
        context=spec.context,
        embedding_scale=spec.embedding_scale,
        position_code=code,
        position_offset=spec.position_offset,
        frequencies=_frequencies(spec, attention.head_size),
        buckets=tuple(distance_buckets(buckets, spec.relative_distance, causal).tolist()) if code == "relative" else (),
        dropout=spec.dropout,
    )


def _frequencies(spec: Spec, head_size: int) -> tuple[float, ...]:
    if spec.positions != "rotary":
        return tuple(frequencies(spec.width, SINUSOID_BASE).tolist()) if spec.positions == "sinusoidal" else ()
    plain = frequencies(head_size, spec.rotary_base)
    return tuple((slowed(plain, **asdict(spec.rotary_scaling)) if spec.rotary_scaling else plain).tolist())


def _block(spec: Spec, stack: StackName, layer: int) -> BlockPlan:
    name, hidden = f"{stack}.blocks.{layer}", (stack == "decoder" and spec.decoder_ffn_width) or spec.ffn_width
    kinds = ("self", "cross") if stack == "decoder" and spec.encoder_layers else ("self",)
    ffn = FeedForwardPlan(
        norm=_norm(spec, f"{name}.ffn_norm"),
        gate=LinearPlan(f"{name}.ffn.gate", spec.width, hidden, spec.ffn_bias) if spec.gated else None,
        up=LinearPlan(f"{name}.ffn.up", spec.width, hidden, spec.ffn_bias),
        down=LinearPlan(f"{name}.ffn.down", hidden, spec.width, spec.ffn_bias),
        activation=spec.activation,
    )
    return BlockPlan({kind: _attention(spec, stack, layer, f"{name}.{kind}") for kind in kinds}, ffn, spec.norm_place)


def _attention(spec: Spec, stack: StackName, layer: int, name: str) -> AttentionPlan:
    heads, kv_heads, size = spec.heads, spec.kv_heads, spec.head_size
    if stack == "decoder" and spec.decoder_heads:
        heads, kv_heads, size = spec.decoder_heads, spec.decoder_heads, spec.width // spec.decoder_heads
    return AttentionPlan(
        norm=_norm(spec, f"{name}_norm"),
        query=LinearPlan(f"{name}_attention.query", spec.width, heads * size, spec.qkv_bias),
        key=LinearPlan(f"{name}_attention.key", spec.width, kv_heads * size, spec.qkv_bias),
        value=LinearPlan(f"{name}_attention.value", spec.width, kv_heads * size, spec.qkv_bias),
        output=LinearPlan(f"{name}_attention.output", heads * size, spec.width, spec.attention_output_bias),
        query_norm=_norm(spec, f"{name}_attention.query_norm", size) if spec.qk_norm else None,
        key_norm=_norm(spec, f"{name}_attention.key_norm", size) if spec.qk_norm else None,
        heads=heads,
        kv_heads=kv_heads,
        head_size=size,
        scale=(size**-0.5 if spec.scale_scores else 1.0) / (layer + 1 if spec.scale_by_layer else 1),
    )


def _head(spec: Spec) -> HeadPlan:
    has_hidden = spec.head != "none" and spec.head_activation is not None
    return HeadPlan(
        kind=str(spec.head),
        hidden=LinearPlan("head.hidden", spec.width, spec.width, bias=True) if has_hidden else None,
        norm=_norm(spec, "head.norm") if has_hidden and spec.scores_tokens else None,
        output=None if spec.head == "none" else LinearPlan("head.output", spec.width, spec.outputs, spec.head_bias),
        activation=spec.head_activation,
        scale=spec.head_scale,
        outputs=spec.outputs,
        labels=spec.labels,
        scores_tokens=spec.scores_tokens,
        pooling=None if spec.head != "sentence-label" else "last" if spec.decoder_layers else "first",
        pad_token=spec.pad_token,
    )


def _norm(spec: Spec, name: str, size: int | None = None) -> NormPlan:
    return NormPlan(name, spec.norm, size or spec.width, spec.norm_eps)
