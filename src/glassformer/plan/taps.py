"""Which taps a model has, so that a mistyped name or an oversized trace is refused before anything runs."""

from glassformer.plan import Plan, Shape, StackName


def tap_shapes(plan: Plan, tokens: dict[StackName, int]) -> dict[str, Shape]:
    """Every tap, with its shape for so many tokens in each stack."""
    shapes: dict[str, Shape] = {}
    for stack in plan.stacks.values():
        count = tokens[stack.name]
        vectors = (count, plan.width)
        taps: dict[str, Shape] = {"tokens": vectors, "input": vectors, "mask": (count, count), "output": vectors}
        if stack.position_code in ("learned", "sinusoidal"):
            taps["positions"] = vectors
        if stack.position_code == "rotary":
            taps["angles"] = (count, len(stack.frequencies))
        if stack.relative_bias:
            taps["bias"] = (stack.relative_bias.width, count, count)
        for layer, block in enumerate(stack.blocks):
            own: dict[str, Shape] = {
                "ffn.hidden": (count, block.ffn.up.outputs),
                "ffn.output": vectors,
                "output": vectors,
            }
            for kind, one in block.attentions.items():
                keys = count if kind == "self" else tokens["encoder"]
                own |= {f"{kind}.{name}": (one.heads, count, one.head_size) for name in ("q", "mixed")}
                own |= {f"{kind}.{name}": (one.kv_heads, keys, one.head_size) for name in ("k", "v")}
                own |= {f"{kind}.{name}": (one.heads, count, keys) for name in ("products", "scores", "weights")}
                own |= {f"{kind}.output": vectors, f"{kind}.residual": vectors}
            taps |= {f"{layer}.{name}": shape for name, shape in own.items()}
        shapes |= {f"{stack.name}.{name}": shape for name, shape in taps.items()}
    if plan.head.output:
        shapes["logits"] = (1 if plan.head.pooling else count, plan.head.outputs)
    return shapes
