"""A model that runs in the page: its program, weights and tokenizer. page/scripts/worker/types.js states the shapes."""

import math
from base64 import b64encode
from bisect import bisect
from collections.abc import Iterator, Mapping
from dataclasses import asdict

import numpy as np

from glassformer.checkpoints.arrays import BF16, Arrays, as_arrays, widened
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.decoding.settings import Settings, read_settings
from glassformer.engines.program import write_program
from glassformer.errors import GlassformerError
from glassformer.explain import page_data
from glassformer.explain.cost import cost_of_run
from glassformer.explain.listing import LIMITS, listed
from glassformer.explain.page_data import Plain
from glassformer.explain.query_token import views_of
from glassformer.explain.trace import Origin
from glassformer.page.document import Parts
from glassformer.page.linking import link
from glassformer.plan import Plan
from glassformer.plan.taps import tap_shapes
from glassformer.tasks.generation import ANSWER_TOKENS, start_token, with_endings
from glassformer.text.chat_template import TemplateRefusal
from glassformer.text.for_page import describe_tokenizer, runs_in_page
from glassformer.text.tags import BEGINS_WITH_B

MOST_BYTES = 40 * 10**6  # of one model's weights

_MOST_TRACE_BYTES = 40 * 10**6  # a page keeps a few
_PIECE_BYTES = 3 * 2**18  # a browser reads one without a pause that shows
_NARROW = {np.dtype(np.float16): "fp16", BF16: "bf16"}
# The settings that the page's writing follows, and those that count only in sampling.
_FOLLOWED = ("end_tokens", "max_tokens", "min_tokens", "min_length", "beams", "length_penalty", "early_stopping")
_UNUSED = ("max_length", "top_k", "top_p", "min_p")


class CannotRunInPage(GlassformerError):
    """A page can still hold the model's recorded numbers."""


def check_runs_in_page(name: str, checkpoint: Checkpoint) -> None:
    """It reads no weights but an adapter's."""
    name, plan = page_data.short_name(name), checkpoint.plan
    weights = as_arrays(checkpoint.stored) | _factors(checkpoint)
    if (size := sum(_page_bytes(x) for key, x in weights.items() if key not in plan.ties)) > MOST_BYTES:
        raise CannotRunInPage(
            f"{name} is too large to run in a page: its weights take {size / 1e6:,.1f} MB, "
            f"and the limit is {MOST_BYTES / 1e6:.0f} MB."
        )
    if not runs_in_page(checkpoint.tokenizers.source):
        raise CannotRunInPage(f"{name} cannot run in a page, which lacks its kind of tokenizer.")
    if plan.kind == "encoder-decoder" and plan.head.kind != "next-token":
        raise CannotRunInPage(f"{name} cannot run in a page, since its decoder does not write.")
    if plan.head.kind == "span":
        raise CannotRunInPage(f"{name} cannot run in a page, which does not pick answers from a passage.")
    own, usual = asdict(_settings(checkpoint)), asdict(Settings())
    if rules := [rule for rule in own if own[rule] != usual[rule] and rule not in (*_FOLLOWED, *_UNUSED)]:
        raise CannotRunInPage(f"{name} cannot run in a page, which does not write by its rule {rules[0]}.")


def most_tokens(plan: Plan) -> int:
    """That a text may have in a page."""

    def trace_bytes(tokens: int) -> int:
        shapes = tap_shapes(plan, dict.fromkeys(plan.stacks, tokens))
        return 4 * sum(math.prod(shape) for name, shape in shapes.items() if name != "logits")

    return bisect(range(1, min(plan.context, LIMITS["tokens"]) + 1), _MOST_TRACE_BYTES, key=trace_bytes)


def carry(models: Mapping[str, Origin], parts: Parts) -> Plain:
    """What `document` takes as its models. All that is large goes into `parts`.

    Equal parts are one. So an adapter beside its base adds only its factors, which the page merges.
    """
    worker, served, own_parts = parts.add(link("worker/main.js")), [], {}
    for name, origin in models.items():
        checkpoint = origin.checkpoint
        check_runs_in_page(name, checkpoint)
        if origin.run.is_custom:
            raise CannotRunInPage(f"{name} cannot run in a page, since it has modules or hooks of your own.")
        weights = as_arrays(origin.network.state_dict() if origin.run.is_lent else checkpoint.stored)
        tensors, data = _laid_out(weights, origin.network.plan.ties, name)
        factors, more = _laid_out({} if origin.run.is_lent else _factors(checkpoint), {}, name, start=len(data))
        card = _card(origin, name) | {"tensors": tensors | factors}
        served.append(listed(name, checkpoint, most_tokens(checkpoint.plan)) | {"samples": bool(card["aroundRequest"])})
        own_parts[name] = {
            "vocabulary": parts.add(card.pop("vocabulary")),
            "card": parts.add(card | {"served": served[-1]}),
            "weights": [*map(parts.add, (*_pieces(data), *_pieces(more)))],
        }
    return {"listing": {"models": served, "limits": LIMITS}, "worker": worker, "parts": own_parts}


def _factors(checkpoint: Checkpoint) -> Arrays:
    """In fp16 where that changes no number."""
    factors = as_arrays(checkpoint.adapter.factors) if checkpoint.adapter else {}
    with np.errstate(over="ignore"):
        return {name: half if np.array_equal(half := x.astype(np.float16), x) else x for name, x in factors.items()}


def _pieces(data: bytearray) -> Iterator[str]:
    return (b64encode(data[at : at + _PIECE_BYTES]).decode() for at in range(0, len(data), _PIECE_BYTES))


def _page_bytes(x: np.ndarray) -> int:
    return x.nbytes if x.dtype in _NARROW else 4 * x.size


def _laid_out(weights: Arrays, ties: Mapping[str, str], model: str, start: int = 0) -> tuple[Plain, bytearray]:
    """Where each tensor lies in one run of bytes, which begins at `start`. Nothing is rounded."""
    tensors, data = {}, bytearray()
    for name, x in weights.items():
        if not np.isfinite(widened(x)).all():
            raise GlassformerError(f"{name} of {model} holds NaN or infinity. Check that its weights are sound.")
        if name not in ties:
            tensors[name] = {"shape": x.shape, "type": _NARROW.get(x.dtype, "fp32"), "start": start + len(data)}
            data += (x if x.dtype in _NARROW else widened(x)).tobytes() + bytes(-_page_bytes(x) % 4)
    return tensors | {copy: tensors[origin] for copy, origin in ties.items()}, data


def _settings(checkpoint: Checkpoint) -> Settings:
    if checkpoint.plan.head.kind != "next-token":
        return Settings()
    return with_endings(read_settings(checkpoint.generation, checkpoint.plan.head.outputs, {}), checkpoint, chat=False)


def _around_request(checkpoint: Checkpoint) -> tuple[str, str] | None:
    """What the chat template puts before and after a first message. None if the page could not reply as Python does."""
    settings, template = _settings(checkpoint), checkpoint.tokenizers.chat_template
    if (checkpoint.plan.kind, checkpoint.plan.head.kind) != ("decoder", "next-token") or settings.min_p:
        return None
    if template is None:
        return "", ""
    try:
        marked, spaced = (template.render([{"role": "user", "content": text}]) for text in ("\ufdd1", " A\n"))
    except TemplateRefusal:
        return None
    before, _, after = marked.partition("\ufdd1")
    ends_alike = with_endings(settings, checkpoint, chat=True) == settings
    return (before, after) if ends_alike and spaced == f"{before} A\n{after}" else None


def _card(origin: Origin, name: str) -> Plain:
    checkpoint, plan, settings = origin.checkpoint, origin.network.plan, _settings(origin.checkpoint)
    tokenizer, tokens = checkpoint.tokenizers.source, max(stack.tokens.rows for stack in plan.stacks.values())
    return {
        "program": {part: own._asdict() for part, own in write_program(plan).parts.items()},
        "vocabulary": describe_tokenizer(tokenizer, max(tokens, plan.head.outputs)),
        "closing": checkpoint.closing_tokens,
        "chats": checkpoint.tokenizers.chat_template is not None,
        "aroundRequest": _around_request(checkpoint),
        "tellsSegments": plan.tells_segments,
        "endToken": tokenizer.end_id,
        "head": {
            "kind": plan.head.kind,
            "labels": plan.head.labels,
            "pooling": plan.head.pooling,
            "padToken": plan.head.pad_token,
            "problem": checkpoint.config.get("problem_type") if plan.head.labels else None,
            "beginsWithB": bool(checkpoint.config.get(BEGINS_WITH_B)),
        },
        "writing": {rule: getattr(settings, rule) for rule in _FOLLOWED}
        | {
            "start": start_token(checkpoint) if len(plan.stacks) > 1 else None,
            "max_tokens": settings.max_tokens or max((settings.max_length or 0) - 1, 0) or ANSWER_TOKENS,
        },
        "limits": LIMITS,
        "tokenCost": cost_of_run(plan, 1),
        "scene": page_data.describe_model(origin) | {"model": name},
        "attentions": [page_data.describe_attention(plan, view) for view in views_of(plan)],
    }
