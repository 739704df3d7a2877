"""A trace as the page reads it. page/scripts/core/types.js states the same shapes."""

from base64 import b64encode
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.explain.answers import TEMPERATURES, TOP_PS, logits_at, read_answer, read_step
from glassformer.explain.query_token import Focus, asking_stack, attentions, choose_focus, focus_at, views_of
from glassformer.explain.ranking import plain_patterns, score_surprise
from glassformer.explain.selection import Selection, select
from glassformer.explain.trace import Trace
from glassformer.plan import MixturePlan, StackName
from glassformer.tasks.prediction import candidates
from glassformer.text.printable import printable
from glassformer.text.tokenizer import Tokens
from glassformer.text.words import whole_words

Plain = dict[str, Any]  # ready for JSON

CHARACTERS_A_NUMBER = 4
THUMBNAIL = 24  # cells along a side, at the most


def short_name(name: str) -> str:
    """A page may be passed on, so it does not tell where a model's folder lies."""
    return Path(name).expanduser().resolve().name if Path(name).expanduser().is_dir() else name


def describe(trace: Trace, chosen: Selection) -> Plain:
    """All but the tensors."""
    plan, checkpoint = trace.plan, trace.origin.checkpoint
    sides: Plain = {stack: side_of(trace, stack) for stack in trace.tokens}
    if len(sides) > 1:
        sides["written"] = written_side(trace)
    focuses = [choose_focus(trace, None, None, view) for view in views_of(plan)]
    starts = [chosen if one.view == chosen.focus.view else select(trace, one) for one in focuses if one.layers(trace)]
    first, modules = next(iter(trace.tokens)), dict(trace.origin.network.named_modules())
    return {
        "model": short_name(trace.origin.name),
        "spec": asdict(trace.spec) | {"kind": plan.kind, "outputs": plan.head.outputs},
        "sides": sides,
        "attentions": [_attention(trace, start) for start in starts],
        "attention": chosen.focus.view,
        "mixtures": [_mixture(trace, name, mixture, modules) for name, mixture in plan.mixtures.items()],
        "answer": asdict(read_answer(trace)),
        "writer": trace.writer,
        "beams": checkpoint.generation.get("num_beams") or 1,
        "edited": trace.edited,
        "unknown": unknown_in(checkpoint, trace.texts[first], trace.tokens[first]),
        "temperatures": TEMPERATURES,
        "topPs": TOP_PS,
    }


def unknown_in(checkpoint: Checkpoint, text: str, tokens: Tokens) -> list[str]:
    spans, is_unknown = zip(tokens.ids, tokens.offsets, strict=True), checkpoint.tokenizers.source.is_unknown
    return list(dict.fromkeys(text[slice(*span)] for token, span in spans if is_unknown(token)))


def saved(trace: Trace, chosen: Selection, taps: list[str]) -> Plain:
    """With all that the page would otherwise ask the server for."""
    scene = describe(trace, chosen)
    positions = range(len(list(trace.tokens.values())[-1].ids) if "logits" in trace else 0)
    views = [attention["name"] for attention in scene["attentions"]]
    return {
        "scene": scene,
        "tensors": {name: pack(trace[name]) for name in taps},
        "thumbnails": {view: pack(thumbnails(trace, focus_at(trace, view, 0))) for view in views},
        "surprise": {view: _surprises(trace, view) for view in views},
        "steps": [asdict(read_step(trace, at)) for at in positions],
    }


def saved_bytes(trace: Trace, taps: list[str]) -> int:
    """What these taps take in a page."""
    return CHARACTERS_A_NUMBER * sum(trace[name].numel() for name in taps)


def _surprises(trace: Trace, view: str) -> list[Plain]:
    queries = range(len(trace.labels[asking_stack(view)]))
    return [pack(score_surprise(trace, focus_at(trace, view, at))) for at in queries]


def pack(tensor: Tensor) -> Plain:
    """fp32 rounded to its top three bytes, which keeps five digits and, unlike fp16, the range that T5 needs."""
    bits = tensor.contiguous().numpy().view(np.uint32) + np.uint32(0x80)
    top_bytes = bits.astype("<u4").reshape(-1, 1).view(np.uint8)[:, 1:]
    return {"shape": list(tensor.shape), "data": b64encode(top_bytes.tobytes()).decode()}


def thumbnails(trace: Trace, focus: Focus) -> Tensor:
    """[layers, heads, rows, columns]. A cell that stands for several weights shows the greatest."""
    weights = focus.weights(trace)
    rows, columns = (min(size, THUMBNAIL) for size in weights[0].shape[1:])
    return torch.stack([F.adaptive_max_pool2d(layer, (rows, columns)) for layer in weights])


def written_side(trace: Trace) -> Plain:
    """The decoder's steps, each named for the token that it writes. The last, for the one that it finds likeliest."""
    side, last = side_of(trace, "decoder"), "…"
    if "logits" in trace:
        last = readable_label(candidates(trace.origin.checkpoint.tokenizers.target, logits_at(trace, -1), 1)[0].token)
    return _with_starts(side | {"labels": [*side["labels"][1:], last], "offsets": [*side["offsets"][1:], (0, 0)]})


def side_of(trace: Trace, stack: StackName) -> Plain:
    tokens = trace.tokens[stack]
    side = {"text": trace.texts[stack], "ids": tokens.ids, "labels": readable(tokens), "offsets": tokens.offsets}
    return _with_starts(side)


def _with_starts(side: Plain) -> Plain:
    """The tokens at which words begin. The page, the figures and `attribute` all have the same words."""
    inner = {token for word in whole_words(side["text"], side["offsets"]) for token in word.tokens[1:]}
    return side | {"starts": [token for token in range(len(side["offsets"])) if token not in inner]}


def readable(tokens: Tokens) -> list[str]:
    return [readable_label(label) for label in tokens.labels]


def readable_label(label: str) -> str:
    return printable(label.replace("\n", "↵"))


def _attention(trace: Trace, start: Selection) -> Plain:
    focus, layers = start.focus, attentions(trace.plan, start.focus.view)
    return {
        "name": focus.view,
        "stack": focus.stack,
        "kind": focus.attention,
        "queries": "written" if focus.attention == "cross" else focus.stack,
        "keys": focus.key_stack,
        "causal": focus.is_causal(trace),
        "layers": focus.layers(trace),
        "heads": layers[0].heads,
        "group": layers[0].heads // layers[0].kv_heads,
        "scales": [layer.scale for layer in layers],
        "patterns": plain_patterns(trace, focus),
        "start": {
            "query": [focus.positions[0], focus.positions[-1] + 1],
            "key": start.keys and [start.keys[0], start.keys[-1] + 1],
            "layer": start.layer,
            "head": start.head,
        },
    }


def _mixture(trace: Trace, name: str, plan: MixturePlan, modules: dict[str, nn.Module]) -> Plain:
    """As the module stands, for the user may have changed it, or put another in its place."""
    stack, layer = name.split(".")
    module = modules.get(f"{stack}.blocks.{layer}.ffn")
    biases = getattr(module, "balancing_bias", None)
    return {
        "stack": stack,
        "layer": int(layer),
        "kept": f"{name}.ffn.routing" in trace,
        "experts": len(plan.experts),
        "shared": getattr(module, "shared", plan.shared) is not None,
        "biases": None if biases is None else biases.tolist(),
        **getattr(module, "routing", plan.routing)._asdict(),
    }
