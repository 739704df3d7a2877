"""What a lesson's figure asks of a model. The same functions answer live and make the recordings."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any, Literal

import torch
import torch.nn.functional as F
from pydantic import BaseModel, Field

from glassformer.decoding.settings import Options
from glassformer.errors import GlassformerError
from glassformer.explain import page_data
from glassformer.explain.drawing import MOST_PAGE_BYTES
from glassformer.explain.effects import edit_effect
from glassformer.explain.page_data import Plain, pack
from glassformer.explain.query_token import attentions, choose_focus
from glassformer.explain.selection import select
from glassformer.model import Model
from glassformer.nn.positions import fixed_sinusoids
from glassformer.plan import LatentAttentionPlan
from glassformer.tasks.inputs import require_head
from glassformer.tasks.prediction import Candidate, standard_masks
from glassformer.tasks.teacher_forcing import readings

Verb = Literal["predict", "fill", "generate", "chat", "classify", "entities", "search", "answer"]
Traced = Literal["weights", "trace", "steps", "routing"]
Job = Verb | Traced | Literal["tokens", "order", "code", "cache", "removal", "sample"]
WITHOUT_TEXT = ("code", "cache")

NEW_TOKENS = 48
MOST_SEARCHED = 20
TRIES, TRY_TOKENS, TRY_TEMPERATURE = 8, 72, 0.8
CODE_POSITIONS, CODE_CHANNELS = 24, 48
_STEPS = 8
_NEAREST = 5
_SHOWN_LINKS = 8
_ARITHMETIC = (
    ".q",
    ".k",
    ".v",
    ".products",
    ".scores",
    ".weights",
    ".mixed",
    "self.output",
    "cross.output",
    ".bias",
    ".latent",
)


class Ask(BaseModel, frozen=True):
    model: str
    job: Job
    text: str
    among: Annotated[tuple[str, ...], Field(max_length=MOST_SEARCHED)] = ()  # the texts to search, or to answer from
    seeds: Annotated[tuple[Annotated[int, Field(ge=0, lt=2**32)], ...], Field(max_length=TRIES)] = ()  # of each sample


def do(model: Model, ask: Ask) -> Plain:
    if ask.job in WITHOUT_TEXT:
        return _code(model) if ask.job == "code" else _cache(model)
    text = standard_masks(ask.text) if model.plan.head.kind == "masked-token" else ask.text
    if ask.job == "sample":
        done = _sample(model, text, ask.seeds)
    else:
        done = _LOOKS[ask.job](model, text) if ask.job in _LOOKS else _answer(model, ask, text)
    return done | {"unknown": page_data.unknown_in(model.checkpoint, text, model.tokenize(text))}


def fixed_code() -> Plain:
    """The sinusoidal code needs no model."""
    return {"scheme": "sinusoidal", "table": pack(fixed_sinusoids(CODE_POSITIONS, CODE_CHANNELS))}


def _answer(model: Model, ask: Ask, text: str) -> Plain:
    found: Plain = {"choices": [], "written": None, "entities": None}
    if ask.job == "generate":
        found["written"] = model.generate(text, max_tokens=NEW_TOKENS)
    elif ask.job == "chat":
        found["written"] = model.chat(text, max_tokens=NEW_TOKENS)
    elif ask.job == "entities":
        found["entities"] = [asdict(entity) for entity in model.entities(text)]
    elif ask.job == "answer":
        found["passage"] = passage = "\n".join(ask.among)
        found["entities"] = [asdict(one) | {"label": ""} for one in model.answer(text, passage, top=1)]
    else:
        found["choices"] = [[asdict(one) for one in row] for row in _choices(model, ask, text)]
    target = [found["written"]] if model.kind == "encoder-decoder" and found["written"] else None
    ((_, tokens),) = readings(model.checkpoint, model.engine, [text], target)
    return found | {"labels": {stack: page_data.readable(own) for stack, own in tokens.items()}}


def _choices(model: Model, ask: Ask, text: str) -> list[list[Candidate]]:
    if ask.job == "fill":
        return model.fill(text)
    if ask.job == "classify":
        return [[Candidate(one.label, one.score) for one in model.classify(text)]]
    if ask.job == "search":
        return [[Candidate(ask.among[one.index], one.score) for one in model.search(text, ask.among)]]
    return [model.predict(text)]


def _sample(model: Model, text: str, seeds: tuple[int, ...]) -> Plain:
    """A reply for each seed. A model with no chat template continues the text."""
    if model.kind != "decoder":
        raise GlassformerError("It is no decoder. Name a model that is, such as poet-tuned.")
    chats = model.checkpoint.tokenizers.chat_template is not None
    read = len(model.tokenize([{"role": "user", "content": text}] if chats else text).ids)
    most = max(min(TRY_TOKENS, model.plan.context - read + 1), 1)
    options: Options = {"temperature": TRY_TEMPERATURE, "top_k": 0, "top_p": 1, "beams": 1, "min_tokens": 0}
    write = model.chat if chats else model.generate
    return {"replies": [write(text, **(options | {"max_tokens": most, "seed": seed})) for seed in seeds]}


def _saved(model: Model, text: str, endings: tuple[str, ...] = (".weights",)) -> Plain:
    trace = model.trace(text)
    taps = [name for name in trace if name.endswith(endings)]
    if (size := page_data.saved_bytes(trace, taps)) > MOST_PAGE_BYTES:
        raise GlassformerError(f"Its figure would take {size / 1e6:,.0f} MB. Shorten the text.")
    return page_data.saved(trace, select(trace, choose_focus(trace, None, None, None)), taps)


def _steps(model: Model, text: str) -> Plain:
    """A recording cannot write on, so a decoder has done that already."""
    require_head(model.plan, "next-token")
    return _saved(model, text + (model.generate(text, max_tokens=_STEPS) if model.kind == "decoder" else ""), ())


@torch.no_grad()
def _tokens(model: Model, text: str) -> Plain:
    """Each token's own vector, and the tokens whose vectors point most nearly the same way."""
    stack = model.plan.first_stack.name
    trace = model.trace(text, keep=f"{stack}.tokens")
    table = F.normalize(model.origin.network.get_parameter(f"{stack}.tokens.weight").float().cpu(), dim=1)  # [V, W]
    cosines, ids = (table[trace.tokens[stack].ids] @ table.T).topk(_NEAREST + 1)
    labels = model.checkpoint.tokenizers.source.labels
    nearest = [
        [{"token": labels([other])[0], "probability": cosine} for other, cosine in zip(*row, strict=True)]
        for row in zip(ids[:, 1:].tolist(), cosines[:, 1:].tolist(), strict=True)
    ]
    return {"side": page_data.side_of(trace, stack), "vectors": pack(trace[f"{stack}.tokens"]), "nearest": nearest}


def _order(model: Model, text: str) -> Plain:
    """The mean of the tokens' last vectors, with the position code and without."""
    name = f"{model.plan.first_stack.name}.output"
    edits = {"on": None, "off": model.switch_off(positions=True)}
    return {code: pack(model.trace(text, keep=name, edits=edits[code])[name].mean(dim=0)) for code in edits}


def _code(model: Model) -> Plain:
    """A row for each position. The columns are channels or, for a relative code, the keys' positions in head 0."""
    scheme, stack = model.plan.first_stack.position_code, model.plan.first_stack.name
    if scheme == "none":
        raise GlassformerError(f"{model.name} has no position code to draw. Name another model.")
    name = f"{stack}.{ {'rotary': 'angles', 'relative': 'bias'}.get(scheme, 'positions') }"
    values = model.trace("1 " * CODE_POSITIONS, keep=name)[name]
    table = values[0, :, :CODE_POSITIONS] if scheme == "relative" else values[:, :CODE_CHANNELS]
    return {"scheme": scheme, "table": pack(table[:CODE_POSITIONS])}


def _cache(model: Model) -> Plain:
    """What a layer keeps of one token."""
    if "decoder" not in model.plan.stacks:
        raise GlassformerError(f"{model.name} has no decoder, and so no cache. Name another model.")
    layers = attentions(model.plan, "decoder")
    sizes = {name: getattr(layers[0], name) for name in ("heads", "kv_heads", "head_size", "value_size", "cached")}
    latent = layers[0].latent_norm.size if isinstance(layers[0], LatentAttentionPlan) else 0
    return sizes | {"latent": latent, "layers": len(layers)}


def _routing(model: Model, text: str) -> Plain:
    if not model.plan.mixtures:
        raise GlassformerError("It has no experts. Name a model that has, such as poet-experts.")
    return _saved(model, text, (".router", ".routing"))


def _removal(model: Model, text: str) -> Plain:
    """The heaviest link of each head from where the answer is read, and what cutting it changes."""
    trace = model.trace(text, keep="*.weights")
    focus = choose_focus(trace, None, None, None)
    links: list[dict[str, Any]] = [
        {"layer": layer, "head": head, "key": int(row.argmax()), "weight": float(row.max())}
        for layer, weights in zip(focus.layers(trace), focus.weights(trace), strict=True)
        for head, row in enumerate(weights[:, focus.position])
    ]
    links = sorted(links, key=lambda link: -link["weight"])[:_SHOWN_LINKS]
    for link in links:
        cut = model.switch_off(links=[(focus.view, link["layer"], link["head"], focus.position, link["key"])])
        link["change"] = edit_effect(trace.origin, (trace.texts, trace.tokens), cut)
    return {"word": focus.word, "keys": page_data.readable(trace.tokens[focus.key_stack]), "links": links}


_LOOKS: dict[str, Callable[[Model, str], Plain]] = {
    "weights": _saved,
    "trace": partial(_saved, endings=_ARITHMETIC),
    "steps": _steps,
    "routing": _routing,
    "tokens": _tokens,
    "order": _order,
    "removal": _removal,
}
