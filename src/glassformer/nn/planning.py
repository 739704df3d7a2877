"""From a Spec to its plan. This is the one place that says what each field of a Spec means."""

from glassformer.nn.spec import SPAN_LABELS, Spec
from glassformer.plan import (
    AnyAttentionPlan,
    AttentionPlan,
    BlockPlan,
    FeedForwardPlan,
    HeadPlan,
    LatentAttentionPlan,
    LinearPlan,
    MixturePlan,
    NormPlan,
    Plan,
    RotaryPlan,
    RoutingPlan,
    StackName,
    StackPlan,
    TablePlan,
    VectorPlan,
)
from glassformer.plan.position_tables import SINUSOID_BASE, distance_buckets, frequencies, slowed, slowed_by_yarn

LATENT_NORM_EPS = 1e-6  # DeepSeek's, whatever its other norms use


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
    is_relative = code == "relative" or spec.distance_bias
    return StackPlan(
        name=name,
        tokens=TablePlan(f"{name}.tokens", (causal and spec.decoder_vocabulary) or spec.vocabulary, width),
        segments=TablePlan(f"{name}.segments", spec.segments, width) if spec.segments else None,
        positions=TablePlan(f"{name}.positions", positions, width) if code == "learned" else None,
        relative_bias=TablePlan(f"{name}.relative_bias", buckets, attention.heads) if is_relative else None,
        input_norm=_norm(spec, f"{name}.input_norm") if spec.embedding_norm else None,
        blocks=blocks,
        # A post-norm block has just normalised its output; a pre-norm block has not.
        output_norm=_norm(spec, f"{name}.output_norm") if spec.norm_place == "pre" else None,
        causal=causal,
        context=spec.context,
        embedding_scale=spec.embedding_scale,
        position_code=code,
        position_offset=spec.position_offset,
        frequencies=_frequencies(spec, attention.rotary),
        buckets=tuple(distance_buckets(buckets, spec.relative_distance, causal).tolist()) if is_relative else (),
        dropout=spec.dropout,
    )


def _frequencies(spec: Spec, rotary: RotaryPlan | None) -> tuple[float, ...]:
    if rotary is None:
        return tuple(frequencies(spec.width, SINUSOID_BASE).tolist()) if spec.positions == "sinusoidal" else ()
    rates, scaling = frequencies(rotary.size, spec.rotary_base), spec.rotary_scaling
    if scaling and scaling.original_context and scaling.blend != "llama3":
        turns, rounded = (scaling.slow_turns, scaling.fast_turns), scaling.blend == "yarn"
        rates = slowed_by_yarn(rates, spec.rotary_base, scaling.factor, scaling.original_context, turns, rounded)
    elif scaling:
        rates = slowed(rates, scaling.factor, scaling.original_context, scaling.slow_turns, scaling.fast_turns)
    return tuple(rates.tolist())


def _block(spec: Spec, stack: StackName, layer: int) -> BlockPlan:
    name, hidden = f"{stack}.blocks.{layer}", (stack == "decoder" and spec.decoder_ffn_width) or spec.ffn_width
    attentions: dict[str, AnyAttentionPlan] = {
        "self": _latent_attention(spec, layer, f"{name}.self")
        if spec.latent_size
        else _attention(spec, stack, layer, f"{name}.self")
    }
    if stack == "decoder" and spec.encoder_layers:
        attentions["cross"] = _attention(spec, stack, layer, f"{name}.cross")._replace(rotary=None)
    make_ffn = _mixture if spec.experts and layer not in spec.dense_layers else _feed_forward
    ffn = make_ffn(spec, f"{name}.ffn", hidden, _norm(spec, f"{name}.ffn_norm"))
    return BlockPlan(attentions, ffn, spec.norm_place, spec.residual_scale)


def _feed_forward(spec: Spec, name: str, hidden: int, norm: NormPlan | None = None) -> FeedForwardPlan:
    return FeedForwardPlan(
        norm=norm,
        gate=LinearPlan(f"{name}.gate", spec.width, hidden, spec.ffn_bias) if spec.gated else None,
        up=LinearPlan(f"{name}.up", spec.width, hidden, spec.ffn_bias),
        down=LinearPlan(f"{name}.down", hidden, spec.width, spec.ffn_bias),
        activation=spec.activation,
    )


def _mixture(spec: Spec, name: str, hidden: int, norm: NormPlan) -> MixturePlan:
    is_v3, hidden = spec.router == "sigmoid", spec.expert_width or hidden
    return MixturePlan(
        norm=norm,
        balancing_bias=VectorPlan(f"{name}.balancing_bias", spec.experts) if is_v3 else None,
        router=LinearPlan(f"{name}.router", spec.width, spec.experts, bias=False),
        experts=tuple(_feed_forward(spec, f"{name}.experts.{expert}", hidden) for expert in range(spec.experts)),
        shared=_feed_forward(spec, f"{name}.shared", spec.shared_expert_width) if spec.shared_expert_width else None,
        shared_gate=LinearPlan(f"{name}.shared_gate", spec.width, 1, bias=False) if spec.shared_expert_gate else None,
        routing=RoutingPlan(
            scoring=spec.router,
            active=spec.active_experts,
            groups=spec.expert_groups,
            active_groups=spec.active_groups,
            judged_by=min(2 if is_v3 else 1, spec.experts // spec.expert_groups),
            normalise=spec.normalise_routing,
            scale=spec.routing_scale,
        ),
    )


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
        scale=_score_scale(spec, size, layer),
        rotary=_rotary(spec, size) if spec.positions == "rotary" else None,
    )


def _latent_attention(spec: Spec, layer: int, name: str) -> LatentAttentionPlan:
    norm, name = _norm(spec, f"{name}_norm"), f"{name}_attention"
    heads, size, values = spec.heads, spec.head_size, spec.value_size or spec.head_size
    latent, query_latent = spec.latent_size, spec.query_latent_size
    return LatentAttentionPlan(
        norm=norm,
        query_down=LinearPlan(f"{name}.query_down", spec.width, query_latent, spec.qkv_bias) if query_latent else None,
        query_norm=NormPlan(f"{name}.query_norm", "rms", query_latent, LATENT_NORM_EPS) if query_latent else None,
        query=LinearPlan(f"{name}.query", query_latent or spec.width, heads * size, bias=False),
        kv_down=LinearPlan(f"{name}.kv_down", spec.width, latent + spec.rotary_size, spec.qkv_bias),
        latent_norm=NormPlan(f"{name}.latent_norm", "rms", latent, LATENT_NORM_EPS),
        kv_up=LinearPlan(f"{name}.kv_up", latent, heads * (size - spec.rotary_size + values), bias=False),
        output=LinearPlan(f"{name}.output", heads * values, spec.width, spec.attention_output_bias),
        heads=heads,
        head_size=size,
        value_size=values,
        scale=_score_scale(spec, size, layer),
        rotary=_rotary(spec, size),
    )


def _score_scale(spec: Spec, head_size: int, layer: int) -> float:
    scale = spec.score_scale or (head_size**-0.5 if spec.scale_scores else 1.0)
    return scale / (layer + 1 if spec.scale_by_layer else 1)


def _rotary(spec: Spec, head_size: int) -> RotaryPlan:
    gain = spec.rotary_scaling.gain if spec.rotary_scaling else 1.0
    return RotaryPlan(spec.rotary_size or head_size, spec.rotary_interleaved, gain)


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
        labels=SPAN_LABELS if spec.head == "span" else spec.labels,
        scores_tokens=spec.scores_tokens,
        pooling=None if spec.head != "sentence-label" else "last" if spec.decoder_layers else "first",
        pad_token=spec.pad_token,
    )


def _norm(spec: Spec, name: str, size: int | None = None) -> NormPlan:
    return NormPlan(name, spec.norm, size or spec.width, spec.norm_eps)
