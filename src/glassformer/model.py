"""load() and Model: the face of the library. The arithmetic is elsewhere.

PyTorch takes seconds to import, so only the methods that need it do.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

from glassformer.checkpoints.hub import locate
from glassformer.checkpoints.peft_layout import read_any, stamp_any
from glassformer.checkpoints.saving import check_spares_adapters, save
from glassformer.decoding.drafters import Drafter, FromDraft, FromText
from glassformer.decoding.prefix_cache import PrefixCache
from glassformer.decoding.rules import Job
from glassformer.decoding.settings import Options, with_sampling
from glassformer.engines.interface import Engine
from glassformer.engines.machine import CPU_PRECISIONS, choose_device
from glassformer.engines.runtime import Runtime
from glassformer.errors import GlassformerError, check_choice, check_count, log
from glassformer.nn.kernels import ENGINES
from glassformer.nn.spec import Spec
from glassformer.plan import Kind
from glassformer.tasks.chat import Assistant
from glassformer.tasks.embeddings import embed
from glassformer.tasks.generation import MOST_SAMPLES, Writer, check_draft
from glassformer.tasks.inputs import name_text, segments_of, text_ids, tokenize
from glassformer.tasks.labels import Entity, Label, classify, entities
from glassformer.tasks.lists import Text, as_list, in_groups, is_conversation, is_one, one_or_many, side_by_side
from glassformer.tasks.prediction import Candidate, fill, predict, with_blanks
from glassformer.tasks.questions import answer
from glassformer.tasks.scoring import score
from glassformer.tasks.search import CANDIDATES, Match, check_reranker, reranked, search
from glassformer.tasks.teacher_forcing import Reading, readings
from glassformer.tasks.translation import Translator
from glassformer.tasks.zero_shot import classify_as
from glassformer.text.pairs import Pair
from glassformer.text.tokenizer import Tokens
from glassformer.text.tools import Tool

if TYPE_CHECKING:
    import torch
    from torch import Tensor

    from glassformer.explain.attribution import Attribution
    from glassformer.explain.edits import Edits
    from glassformer.explain.effects import HeadEffect, WordEffect
    from glassformer.explain.gradients import Metric
    from glassformer.explain.lens import Lens
    from glassformer.explain.patching import Patching
    from glassformer.explain.switches import Expert, Head, Link
    from glassformer.explain.trace import Origin, Trace
    from glassformer.nn.transformer import Transformer

PRECISIONS = ("fp32", "bf16", *CPU_PRECISIONS)

Texts = Text | Sequence[Text]
Patterns = str | Sequence[str]


def load(
    name: str | os.PathLike[str],
    *,
    engine: str = "auto",
    precision: str = "fp32",
    device: str | torch.device = "auto",
    draft: str | os.PathLike[str] | Literal[False] | None = None,
) -> Model:
    """Open a checkpoint or an adapter by its folder, its name on the hub, or the name of a built-in model.

    `engine` "auto" takes the fastest; "readable" runs the formulas of nn/ as they are written; "graph" is for GPUs.
    `precision` is how weights are kept for inference: "fp32", "bf16", "int8" or "int4".
    `device` "auto" means CUDA if it works here, else the CPU; int8 and int4 always run on the CPU.
    `draft` guesses tokens, to write the same text sooner: None guesses from the text so far, a smaller model's name
    uses that model, and False never guesses.
    """
    check_choice("engine", engine, (*ENGINES, "graph"))
    check_choice("precision", precision, PRECISIONS)
    chosen = choose_device(device, precision)
    if engine != "auto" and precision != "fp32" and chosen == "cpu":
        raise GlassformerError(f"On a CPU the {engine} engine runs in fp32. Leave out that engine, or {precision}.")
    if not isinstance(draft, str | os.PathLike | None) and draft is not False:
        raise GlassformerError(f"draft takes a model's name or folder, None or False, not {draft!r}.")
    if draft and (engine != "auto" or chosen != "cpu"):
        raise GlassformerError("A draft model needs the auto engine on the CPU. Choose those, or leave the draft out.")
    folder = locate(name)
    # Only rounded weights are kept on disk. The files are stamped first, in case they are replaced while being read.
    files = stamp_any(folder) if precision in CPU_PRECISIONS else None
    runtime = Runtime(read_any(folder), chosen, precision, engine == "readable", files, graph=engine == "graph")
    if runtime.graph and runtime.checkpoint.plan.mixtures:
        raise GlassformerError("A step through experts depends on its tokens, so it is no graph. Use the auto engine.")
    guesses = draft if draft is None or draft is False else load(draft, precision=precision, device=chosen)
    return Model(os.fspath(name), runtime, guesses)


class Model:
    """A loaded checkpoint. Threads may share one.

    Where a method takes `text`, Tokens or a Pair do as well, and a list gives a list of results. `edits` maps
    a tap's name or pattern to a function from tensor to tensor; a call with edits runs nn/.
    """

    def __init__(self, name: str, runtime: Runtime, draft: Model | Literal[False] | None = None) -> None:
        self.name, self.precision = name, runtime.precision
        # For the layers above; not part of the public interface.
        self.runtime, self.checkpoint, self.plan = runtime, runtime.checkpoint, runtime.checkpoint.plan
        self._draft = draft
        self._prefixes = PrefixCache(most=1)  # of the latest conversation
        if draft:
            check_draft(self.checkpoint, draft.checkpoint)

    def __repr__(self) -> str:
        return f"Model({self.name!r}, kind={self.kind!r}, precision={self.precision!r}, device='{self.runtime.device}')"

    @property
    def spec(self) -> Spec:
        return self.checkpoint.spec

    @property
    def kind(self) -> Kind:
        return self.plan.kind

    @property
    def device(self) -> torch.device:
        import torch

        return torch.device(self.runtime.device)

    @property
    def network(self) -> Transformer:
        """This model's weights as a PyTorch module, in fp32. Change it in any way, and the model follows."""
        return self.runtime.lend()

    def with_network(self, network: Transformer) -> Model:
        """A model with this one's tokenizer and settings, which runs and saves `network`, as it is at each call."""
        from glassformer.nn.transformer import Transformer

        if not isinstance(network, Transformer):
            raise GlassformerError(f"with_network takes a gf.Transformer, not a {type(network).__name__}.")
        if network is self.runtime.lent:
            log.warning("Both models now run this one network. To compare them, change copy.deepcopy(model.network).")
        checkpoint, readable = self.checkpoint.with_spec(network.spec), self.runtime.readable or network.readable
        runtime = Runtime(checkpoint, self.runtime.device, self.precision, readable, lent=network)
        return Model(self.name, runtime, self._draft)

    @one_or_many
    def tokenize(self, text: list[Text]) -> list[Tokens]:
        """The tokens: `.ids`, readable `.labels`, and `.offsets` into the text."""
        return [tokenize(self.checkpoint, one) for one in text]

    @one_or_many
    def logits(self, text: list[Text], *, target: Texts | None = None, edits: Edits | None = None) -> list[Tensor]:
        """A tensor [tokens, vocabulary or labels]. An encoder-decoder with no `target` writes its own."""
        import torch

        if self.plan.head.kind == "none":
            raise GlassformerError("This model has no head, so it gives no logits. Use embed or trace.")
        read = self._read(text, target, edits)
        inputs, *targets = ([tokens[stack].ids for _, tokens in read] for stack in self.plan.stacks)
        segments = segments_of([tokens[self.plan.first_stack.name] for _, tokens in read])
        logits = self.engine(edits).logits(inputs, targets[0] if targets else None, segments=segments)
        return [torch.from_numpy(rows.copy()) for rows in logits]

    def score(self, text: Texts, continuation: Texts, *, edits: Edits | None = None) -> Any:
        """How likely the continuation is: its `.tokens`, their `.log_probabilities`, and the `.total` of those."""
        scores = score(self.checkpoint, self.engine(edits), as_list(text), as_list(continuation))
        return scores[0] if is_one(text) and is_one(continuation) else scores

    @one_or_many
    def predict(self, text: list[Text], *, top: int = 5, edits: Edits | None = None) -> list[list[Candidate]]:
        """The likeliest next tokens, each with `.token` and `.probability`."""
        return predict(self.checkpoint, self.engine(edits), text, top)

    @one_or_many
    def fill(self, text: list[Text], *, top: int = 5, edits: Edits | None = None) -> list[list[list[Candidate]]]:
        """For each [MASK], a list like that of `predict`."""
        return fill(self.checkpoint, self.engine(edits), text, top)

    @one_or_many
    def generate(
        self, text: list[Text], *, n: int = 1, edits: Edits | None = None, **options: Unpack[Options]
    ) -> list[Any]:
        """The new text only, or with `n` above 1 a list of so many samples.

        Options: max_tokens, min_tokens, beams, temperature, top_k, top_p, repetition_penalty, stop, seed.
        One that is left out follows the checkpoint, which may ask for sampling. `temperature=0` is greedy.
        `schema` holds the text to JSON of that schema, and `choices` to one of those texts.
        """
        writer = self._writer(edits, options, n)
        written = writer.write(text_ids(self.checkpoint, text), partial(name_text, text), text, n)
        return in_groups([writer.text(new) for new in written], n)

    @one_or_many
    def translate(
        self, text: list[Text], *, to: str | None = None, edits: Edits | None = None, **options: Unpack[Options]
    ) -> list[str]:
        """A text of any length, sentence by sentence, with its paragraphs. The options hold for each sentence.

        `to` is a language's name or code. Left out, Chinese goes into English, and all else into Chinese.
        """
        return Translator(self.checkpoint, partial(self._writer, edits), options).translate(text, to)

    def stream(
        self,
        text: Texts,
        *,
        thinking: bool | None = None,
        tools: Sequence[Tool] | None = None,
        edits: Edits | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """Pieces that join to the result of `generate` or, for a list of messages, of `chat`."""
        items = as_list(text)
        if is_conversation(messages := items[0] if is_one(text) else items):
            return self._assistant(thinking, tools, edits, options).stream(messages)
        if thinking is not None or tools is not None:
            raise GlassformerError("thinking and tools are for a list of messages. Give one, or leave them out.")
        writer = self._writer(edits, options)
        streams = [writer.stream(ids) for ids in text_ids(self.checkpoint, items)]
        return streams[0] if is_one(text) else streams

    def chat(
        self,
        messages: Texts,
        *,
        thinking: bool | None = None,
        tools: Sequence[Tool] | None = None,
        n: int = 1,
        edits: Edits | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """The reply to [{"role": "user", "content": ...}, ...], as a string. Takes `n` and the options of `generate`.

        A list of conversations gives a list. If the last message is the assistant's, the reply is the rest of it.

        `thinking` says whether a model that can think aloud does so first. Left out, its template decides.
        Given `tools`, the string also has `.tool_calls`, `.content`, `.reasoning`, and all three as a `.message`.
        """
        is_many = isinstance(messages, list | tuple) and bool(messages) and not is_one(messages)
        conversations: list[Any] = as_list(messages) if is_many else [messages]
        replies = self._assistant(thinking, tools, edits, options, n).replies(conversations)
        return replies if is_many else replies[0]

    @one_or_many
    def classify(
        self,
        text: list[Text],
        *,
        labels: Sequence[str] | None = None,
        hypothesis: str | None = None,
        long: str = "refuse",
        edits: Edits | None = None,
    ) -> list[list[Label]]:
        """Every label, best first, each with `.label` and `.score`. `long` may be "cut" or "windows".

        An instruction model takes `labels` of your own. So does an entailment model, in a `hypothesis` with {}.
        """
        if labels is None and hypothesis is None:
            return classify(self.checkpoint, self.engine(edits), text, long)
        return classify_as(self.checkpoint, self.engine(edits), text, labels, hypothesis, long)

    @one_or_many
    def entities(self, text: list[Text], *, long: str = "refuse", edits: Edits | None = None) -> list[list[Entity]]:
        """The names in the text, each with `.text`, `.label`, `.start`, `.end` and `.score`."""
        return entities(self.checkpoint, self.engine(edits), text, long)

    def answer(
        self, question: str | Sequence[str], passage: str | Sequence[str], *, top: int = 5, edits: Edits | None = None
    ) -> Any:
        """Stretches of a passage of any length, best first, each with `.text`, `.start`, `.end` and `.score`."""
        pairs = [*map(Pair, *side_by_side(as_list(question), as_list(passage), ("questions", "passages")))]
        answers = answer(self.checkpoint, self.engine(edits), pairs, top)
        return answers[0] if is_one(question) and is_one(passage) else answers

    def embed(self, text: Texts, *, long: str | None = None, edits: Edits | None = None) -> Tensor:
        """[width], or [texts, width] for a list. Left out, `long` is "windows" if the checkpoint states a length."""
        import torch

        vectors = torch.from_numpy(embed(self.checkpoint, self.engine(edits), as_list(text), long=long))
        return vectors[0] if is_one(text) else vectors

    def search(
        self,
        query: Text,
        texts: Sequence[Text],
        *,
        top: int = 5,
        rerank: Model | str | os.PathLike[str] | None = None,
        edits: Edits | None = None,
    ) -> list[Match]:
        """The texts nearest in meaning, best first, each with `.index`, `.text` and `.score`.

        `rerank` is a cross-encoder, which puts the nearest 20, or `top` if that is more, into its own order.
        """
        if rerank is None:
            return search(self.checkpoint, self.engine(edits), query, as_list(texts), top)
        check_count("top", top)
        judge = rerank if isinstance(rerank, Model) else load(rerank, precision=self.precision)
        check_reranker(judge.checkpoint)
        nearest = self.search(query, texts, top=max(top, CANDIDATES), edits=edits)
        return reranked(judge.checkpoint, judge.engine(), query, nearest, top)

    @one_or_many
    def trace(
        self, text: list[Text], *, target: Texts | None = None, keep: Patterns | None = None, edits: Edits | None = None
    ) -> list[Trace]:
        """Every value on the way to the answer, or those whose names match a pattern in `keep`."""
        from glassformer.explain.trace import record

        read, writer = self._read(text, target, edits), "model" if target is None else "given"
        return [record(self.origin, one, keep, self._changes(edits), writer) for one in read]

    @one_or_many
    def gradients(
        self,
        text: list[Text],
        metric: Metric,
        *,
        target: Texts | None = None,
        keep: Patterns | None = None,
        edits: Edits | None = None,
    ) -> list[Trace]:
        """A trace of d metric / d tap. `metric` maps the logits, as `logits` gives them, to one number."""
        from glassformer.explain.gradients import gradients

        read = self._read(text, target, edits)
        return [gradients(self.origin, one, metric, keep, self._changes(edits)) for one in read]

    @one_or_many
    def lens(
        self,
        text: list[Text],
        *,
        top: int = 5,
        position: int | None = None,
        target: Texts | None = None,
        edits: Edits | None = None,
    ) -> list[Lens]:
        """For each layer, a list like that of `predict`: the answer, were that layer the last."""
        from glassformer.explain.lens import lens

        read = self._read(self._with_blanks(text), target, edits)
        return [lens(self.origin, one, top, position, self._changes(edits)) for one in read]

    def patch(
        self,
        text: Text,
        source: Text,
        metric: Metric,
        *,
        over: str = "heads",
        attention: str | None = None,
        target: Text | None = None,
    ) -> Patching:
        """`.values`: the metric on `text`, with each head in turn taken from the run of `source`, [layers, heads].
        Over "layers", with each token's vector after each layer, [layers, tokens].
        """
        from glassformer.explain.patching import patch

        own, other = self._read([text, source], None if target is None else [target] * 2)
        return patch(self.origin, own, other, metric, over, attention)

    def switch_off(
        self,
        *,
        heads: Sequence[Head] = (),
        links: Sequence[Link] = (),
        experts: Sequence[Expert] = (),
        positions: bool = False,
        mask: bool = False,
    ) -> Edits:
        """Edits that switch off heads (attention, layer, head), links (the same, then a query's position and a
        key's), experts (stack, layer, expert), the position code or the causal mask. `attention` is "encoder",
        "decoder" or "cross".
        """
        from glassformer.explain.switches import switch_off

        return switch_off(self.plan, heads, links, experts, positions, mask)

    @one_or_many
    def attribute(self, text: list[Text]) -> list[list[Attribution]]:
        """Each word's share in the log-odds of the answer, greatest first: `.text`, `.start`, `.end` and `.value`."""
        from glassformer.explain.attribution import attribute

        return [attribute(self.checkpoint, self.engine(), one).words for one in self._read(self._with_blanks(text))]

    @one_or_many
    def word_effects(self, text: list[Text]) -> list[list[WordEffect]]:
        """The words, by how much leaving each out changes the answer: `.text`, `.start`, `.end` and `.change`."""
        from glassformer.explain.effects import word_effects

        return [word_effects(self.origin, one) for one in self._read(text)]

    @one_or_many
    def head_effects(self, text: list[Text]) -> list[list[HeadEffect]]:
        """The same for switching off each head: `.attention`, `.layer`, `.head` and `.change`."""
        from glassformer.explain.effects import head_effects

        return [head_effects(self.origin, one) for one in self._read(text)]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model in fp32: in the layout of `transformers`, if it is of a known family."""
        check_spares_adapters(self.checkpoint, Path(folder).expanduser())
        save(self.runtime.to_save(), Path(folder).expanduser())

    def drafter(self, job: Job) -> Drafter | None:
        """For the layers above; not part of the public interface."""
        if self._draft:
            return FromDraft(self._draft.engine(), self._draft.plan, job, self.plan.head.outputs)
        return FromText(job, self.plan.head.outputs) if self._draft is None else None

    def _writer(self, edits: Edits | None, options: Options, samples: int = 1, **how: Any) -> Writer:
        check_count("n", samples, most=MOST_SAMPLES)
        options = with_sampling(self.checkpoint.generation, options, samples)
        if samples > 1 and not options.get("temperature"):
            raise GlassformerError("At temperature 0 all n samples would be the same. Raise it, or leave n out.")
        return Writer(self.checkpoint, self.engine(edits), options, make_drafter=self.drafter, **how)

    def _assistant(
        self, thinking: bool | None, tools: Sequence[Tool] | None, edits: Edits | None, options: Options, n: int = 1
    ) -> Assistant:
        make_writer = partial(self._writer, edits, options, n, prefixes=self._prefixes)
        return Assistant(self.checkpoint, make_writer, options, thinking, tools, n)

    def _read(self, texts: Sequence[Text], target: Texts | None = None, edits: Edits | None = None) -> list[Reading]:
        targets = None if target is None else as_list(target)
        return readings(self.checkpoint, partial(self.engine, edits), texts, targets)

    def _with_blanks(self, texts: Sequence[Text]) -> list[Text]:
        return [*map(with_blanks, texts)] if self.plan.head.kind == "masked-token" else list(texts)

    def _changes(self, edits: Edits | None) -> Edits:
        from glassformer.explain.edits import for_batch_of_one

        return for_batch_of_one(self.runtime.runner(), edits) if edits else {}

    def engine(self, edits: Edits | None = None) -> Engine:
        """For the layers above; not part of the public interface."""
        return self.runtime.engine(self._changes(edits) if edits else None)

    @property
    def origin(self) -> Origin:
        """For the layers above; not part of the public interface."""
        from glassformer.explain.drawing import notebook_frame
        from glassformer.explain.trace import Origin

        return Origin(self.name, self.checkpoint, self.runtime.runner(), notebook_frame)
