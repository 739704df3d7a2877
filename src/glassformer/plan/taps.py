"""Which taps a model has, so that a mistyped name or an oversized trace is refused before anything runs."""

from glassformer.plan import LatentAttentionPlan, MixturePlan, Plan, Shape, StackName


def tap_shapes(plan: Plan, tokens: dict[StackName, int]) -> dict[str, Shape]:
    """Every tap, with its shape for so many tokens in each stack."""
    shapes: dict[str, Shape] = {}
    for stack in plan.stacks.values():
        count = tokens[stack.name]
        vectors = (count, plan.width)
        taps: dict[str, Shape] = {"tokens": vectors, "input": vectors, "mask": (count, count), "output": vectors}
        if stack.segments:
            taps["segments"] = vectors
        if stack.position_code in ("learned", "sinusoidal"):
            taps["positions"] = vectors
        if stack.position_code == "rotary":
            taps["angles"] = (count, len(stack.frequencies))
        if stack.relative_bias:
            taps["bias"] = (stack.relative_bias.width, count, count)
        for layer, block in enumerate(stack.blocks):
            own: dict[str, Shape] = {"ffn.output": vectors, "output": vectors}
            if isinstance(block.ffn, MixturePlan):
                own |= dict.fromkeys(("ffn.router", "ffn.routing"), (count, len(block.ffn.experts)))
            else:
                own["ffn.hidden"] = (count, block.ffn.up.outputs)
            for kind, one in block.attentions.items():
                keys = count if kind == "self" else tokens["encoder"]
                if isinstance(one, LatentAttentionPlan):
                    own[f"{kind}.latent"] = (keys, one.latent_norm.size)
                own |= {
                    f"{kind}.q": (one.heads, count, one.head_size),
                    f"{kind}.k": (one.kv_heads, keys, one.head_size),
                }
                own |= {
                    f"{kind}.v": (one.kv_heads, keys, one.value_size),
                    f"{kind}.mixed": (one.heads, count, one.value_size),
                }
                own |= {f"{kind}.{name}": (one.heads, count, keys) for name in ("products", "scores", "weights")}
                own |= {f"{kind}.output": vectors, f"{kind}.residual": vectors}
            taps |= {f"{layer}.{name}": shape for name, shape in own.items()}
        shapes |= {f"{stack.name}.{name}": shape for name, shape in taps.items()}
    if plan.head.output:
        shapes["logits"] = (1 if plan.head.pooling else count, plan.head.outputs)
    return shapes
