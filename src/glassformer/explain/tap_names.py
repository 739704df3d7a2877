"""Which taps a model has, so that a mistyped name or an oversized trace is refused before anything runs."""

from collections.abc import Iterable
from difflib import get_close_matches
from fnmatch import fnmatchcase

from glassformer.errors import GlassformerError
from glassformer.nn.spec import Spec, StackName

Shape = tuple[int, ...]


def tap_shapes(spec: Spec, tokens: dict[StackName, int]) -> dict[str, Shape]:
    """Every tap, with its shape for so many tokens in each stack."""
    shapes: dict[str, Shape] = {}
    for stack, layers in spec.stacks.items():
        own, count = spec.of_stack(stack), tokens[stack]
        vectors = (count, own.width)
        taps: dict[str, Shape] = {"tokens": vectors, "input": vectors, "mask": (count, count), "output": vectors}
        if own.positions in ("learned", "sinusoidal"):
            taps["positions"] = vectors
        if own.positions == "rotary":
            taps["angles"] = (count, own.head_size // 2)
        if own.positions == "relative":
            taps["bias"] = (own.heads, count, count)

        block: dict[str, Shape] = {"ffn.hidden": (count, own.ffn_width), "ffn.output": vectors, "output": vectors}
        consults_encoder = stack == "decoder" and "encoder" in spec.stacks
        for kind, keys in ({"self": count} | ({"cross": tokens["encoder"]} if consults_encoder else {})).items():
            block |= {f"{kind}.{name}": (own.heads, count, own.head_size) for name in ("q", "mixed")}
            block |= {f"{kind}.{name}": (own.kv_heads, keys, own.head_size) for name in ("k", "v")}
            block |= {f"{kind}.{name}": (own.heads, count, keys) for name in ("products", "scores", "weights")}
            block[f"{kind}.output"] = vectors
        taps |= {f"{layer}.{name}": shape for layer in range(layers) for name, shape in block.items()}
        shapes |= {f"{stack}.{name}": shape for name, shape in taps.items()}
    if spec.head != "none":
        shapes["logits"] = (1 if spec.head == "sentence-label" else count, spec.outputs)
    return shapes


def check_patterns(spec: Spec, patterns: Iterable[object]) -> None:
    names = list(tap_shapes(spec, dict.fromkeys(spec.stacks, 1)))
    for pattern in patterns:
        if not isinstance(pattern, str) or not any(fnmatchcase(name, pattern) for name in names):
            nearest = get_close_matches(str(pattern), names, n=3, cutoff=0)
            raise GlassformerError(f"No tap of this model matches {pattern!r}. The nearest are {', '.join(nearest)}.")
