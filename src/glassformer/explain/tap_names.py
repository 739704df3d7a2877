"""Which taps a model has, so that a mistyped name or an oversized trace is refused before anything runs."""

from collections.abc import Collection
from difflib import get_close_matches
from fnmatch import fnmatchcase

import torch

from glassformer.engines.runner import Runner
from glassformer.errors import GlassformerError
from glassformer.nn.taps import Taps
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


def check_patterns(run: Runner, patterns: Collection[object]) -> None:
    plan = run.network.plan
    names = list(tap_shapes(plan, dict.fromkeys(plan.stacks, 1)))
    if run.is_custom and patterns:  # only a trial shows which taps the user's modules have
        ids, taps = torch.zeros(1, 2, dtype=torch.long, device=run.device), Taps(["*"])
        run(run.network, *[ids] * len(plan.stacks), taps=taps)
        names = list(taps.recorded)
    for pattern in patterns:
        if not isinstance(pattern, str) or not any(fnmatchcase(name, pattern) for name in names):
            nearest = get_close_matches(str(pattern), names, n=3, cutoff=0)
            raise GlassformerError(f"No tap of this model matches {pattern!r}. The nearest are {', '.join(nearest)}.")
