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
from glassformer.explain.trace import Origin, Trace, read_only
from glassformer.plan import MixturePlan, Plan, StackName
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
    first = next(iter(trace.tokens))
    return describe_model(trace.origin, trace) | {
        "sides": sides,
        "attentions": [_attention(trace, start) for start in starts],
        "attention": chosen.focus.view,
        "answer": asdict(read_answer(trace)),
        "writer": trace.writer,
        "unknown": unknown_in(checkpoint, trace.texts[first], trace.tokens[first]),
    }


def describe_model(origin: Origin, trace: Trace | None = None) -> Plain:
    """What is the same for any text. With no trace, all taps count as kept, and none as edited."""
    plan, modules = origin.network.plan, dict(origin.network.named_modules())
    return {
        "model": short_name(origin.name),
        "spec": asdict(origin.network.spec) | {"kind": plan.kind, "outputs": plan.head.outputs},
        "mixtures": [_mixture(trace, name, mixture, modules) for name, mixture in plan.mixtures.items()],
        "beams": origin.checkpoint.generation.get("num_beams") or 1,
        "edited": [] if trace is None else trace.edited,
        "temperatures": TEMPERATURES,
        "topPs": TOP_PS,
    }


def describe_attention(plan: Plan, view: str) -> Plain:
    """Likewise."""
    layers, stack, is_cross = attentions(plan, view), asking_stack(view), view == "cross"
    return {
        "name": view,
        "stack": stack,
        "kind": "cross" if is_cross else "self",
        "queries": "written" if is_cross else stack,
        "keys": "encoder" if is_cross else stack,
        "causal": view == "decoder",
        "layers": [*range(len(layers))],
        "heads": layers[0].heads,
        "group": layers[0].heads // layers[0].kv_heads,
        "scales": [layer.scale for layer in layers],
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
    bits = read_only(tensor.contiguous()).view(np.uint32) + np.uint32(0x80)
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
    if "logits" in trace and trace.plan.head.scores_tokens:
        last = readable_label(candidates(trace.origin.checkpoint.tokenizers.target, logits_at(trace, -1), 1)[0].token)
    return _with_starts(side | {"labels": [*side["labels"][1:], last], "offsets": [*side["offsets"][1:], (0, 0)]})


def side_of(trace: Trace, stack: StackName) -> Plain:
    tokens = trace.tokens[stack]
    side = {"text": trace.texts[stack], "ids": tokens.ids, "labels": readable(tokens), "offsets": tokens.offsets}
    return _with_starts(side | ({"segments": tokens.segments} if tokens.segments else {}))


def _with_starts(side: Plain) -> Plain:
    """The tokens at which words begin. The page, the figures and `attribute` all have the same words."""
    inner = {token for word in whole_words(side["text"], side["offsets"]) for token in word.tokens[1:]}
    return side | {"starts": [token for token in range(len(side["offsets"])) if token not in inner]}


def readable(tokens: Tokens) -> list[str]:
    return [readable_label(label) for label in tokens.labels]


def readable_label(label: str) -> str:
    return printable(label.replace("\n", "↵"))


def _attention(trace: Trace, start: Selection) -> Plain:
    focus = start.focus
    return describe_attention(trace.plan, focus.view) | {
        "causal": focus.is_causal(trace),
        "layers": focus.layers(trace),
        "patterns": plain_patterns(trace, focus),
        "start": describe_choices(start),
    }


def describe_choices(chosen: Selection) -> Plain:
    positions, keys = chosen.focus.positions, chosen.keys
    query, key = [positions[0], positions[-1] + 1], keys and [keys[0], keys[-1] + 1]
    return {"query": query, "key": key, "layer": chosen.layer, "head": chosen.head}


def _mixture(trace: Trace | None, name: str, plan: MixturePlan, modules: dict[str, nn.Module]) -> Plain:
    """As the module stands, for the user may have changed it, or put another in its place."""
    stack, layer = name.split(".")
    module = modules.get(f"{stack}.blocks.{layer}.ffn")
    biases = getattr(module, "balancing_bias", None)
    return {
        "stack": stack,
        "layer": int(layer),
        "kept": trace is None or f"{name}.ffn.routing" in trace,
        "experts": len(plan.experts),
        "shared": getattr(module, "shared", plan.shared) is not None,
        "biases": None if biases is None else biases.tolist(),
        **getattr(module, "routing", plan.routing)._asdict(),
    }
