"""load() and Model: the face of the library. The arithmetic is elsewhere."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, Unpack

import torch
from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.files import FileStamps, stamp_files
from glassformer.checkpoints.hub import locate
from glassformer.checkpoints.saving import save
from glassformer.decoding.settings import Options
from glassformer.engines.interface import Engine
from glassformer.engines.program import write_program
from glassformer.engines.pytorch import TorchEngine
from glassformer.engines.whole_text import WholeTextEngine
from glassformer.errors import GlassformerError, check_choice, log
from glassformer.explain.drawing import notebook_frame
from glassformer.explain.edits import Edits, for_batch_of_one
from glassformer.explain.effects import HeadEffect, WordEffect, head_effects, word_effects
from glassformer.explain.switches import Head, Link, switch_off
from glassformer.explain.trace import Origin, Trace, record
from glassformer.nn import Spec, Taps, Transformer
from glassformer.plan import Kind, Plan
from glassformer.tasks.chat import ChatMemory, conversation_ids
from glassformer.tasks.embeddings import Match, embed, search
from glassformer.tasks.generation import Writer
from glassformer.tasks.inputs import check_text, text_ids
from glassformer.tasks.labels import Entity, Label, classify, entities
from glassformer.tasks.lists import as_list, one_or_many
from glassformer.tasks.prediction import Candidate, fill, predict
from glassformer.tasks.teacher_forcing import readings
from glassformer.text.chat_template import Message
from glassformer.text.tokenizer import Tokens

PRECISIONS = ("fp32", "bf16", "int8")

Text = str | Sequence[str]
Result = TypeVar("Result")


def load(name: str | os.PathLike[str], *, precision: str = "fp32", device: str | torch.device = "auto") -> "Model":
    """Open a checkpoint by its folder, its name on the hub, or the name of a built-in model.

    `precision` is how weights are kept for inference: "fp32", "bf16" or "int8".
    `device` "auto" means CUDA if there is one, else the CPU; int8 always runs on the CPU.
    """
    check_choice("precision", precision, PRECISIONS)
    chosen = choose_device(device, precision)
    folder = locate(name)
    # Only int8 is kept on disk. Its files are stamped first, in case they are replaced while being read.
    files = stamp_files(folder) if precision == "int8" else None
    return Model(Checkpoint.read(folder), os.fspath(name), precision, chosen, files)


class Model:
    """A loaded checkpoint. Threads may share one.

    Where a method takes `text`, a list gives a list of results. `edits` maps a tap's name or pattern to
    a function from tensor to tensor; a call with edits runs on the reference path.
    """

    def __init__(
        self, checkpoint: Checkpoint, name: str, precision: str, device: torch.device, files: FileStamps | None = None
    ) -> None:
        self.name = name
        self.precision = precision
        self.device = device
        self.checkpoint = checkpoint  # for the layers above; not part of the public interface
        self._files = files
        self._chat_memory = ChatMemory()
        self._parts: dict[str, Any] = {}
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        return f"Model({self.name!r}, kind={self.kind!r}, precision={self.precision!r}, device='{self.device}')"

    @property
    def spec(self) -> Spec:
        return self.checkpoint.spec

    @property
    def plan(self) -> Plan:
        """For the layers above; not part of the public interface."""
        return self.checkpoint.plan

    @property
    def kind(self) -> Kind:
        return self.plan.kind

    @property
    def origin(self) -> Origin:
        """For the layers above; not part of the public interface."""
        return Origin(self.name, self.checkpoint, self._network(), notebook_frame)

    @one_or_many
    def tokenize(self, text: list[str]) -> list[Tokens]:
        """The tokens: `.ids`, readable `.labels`, and `.offsets` into the text."""
        return [self.checkpoint.tokenizers.source.tokenize(check_text(one, blank=True)) for one in text]

    @one_or_many
    def logits(self, text: list[str], *, target: Text | None = None, edits: Edits | None = None) -> list[Tensor]:
        """A tensor [tokens, vocabulary or labels]. An encoder-decoder with no `target` writes its own."""
        if self.plan.head.kind == "none":
            raise GlassformerError("This model has no head, so it gives no logits. Use embed or trace.")
        engine = self.engine(edits)
        read = readings(self.checkpoint, engine, text, None if target is None else as_list(target))
        inputs, *targets = ([tokens[stack].ids for _, tokens in read] for stack in self.plan.stacks)
        return [torch.from_numpy(rows.copy()) for rows in engine.logits(inputs, *targets)]

    @one_or_many
    def predict(self, text: list[str], *, top: int = 5, edits: Edits | None = None) -> list[list[Candidate]]:
        """The likeliest next tokens, each with `.token` and `.probability`."""
        return predict(self.checkpoint, self.engine(edits), text, top)

    @one_or_many
    def fill(self, text: list[str], *, top: int = 5, edits: Edits | None = None) -> list[list[list[Candidate]]]:
        """For each [MASK], a list like that of `predict`."""
        return fill(self.checkpoint, self.engine(edits), text, top)

    @one_or_many
    def generate(self, text: list[str], *, edits: Edits | None = None, **options: Unpack[Options]) -> list[str]:
        """The new text only.

        Options: max_tokens, min_tokens, beams, temperature, top_k, top_p, repetition_penalty, stop, seed.
        One that is left out follows the checkpoint, except that only a given temperature makes it sample.
        """
        writer = Writer(self.checkpoint, self.engine(edits), options)
        return [writer.text(new) for new in writer.write(text_ids(self.checkpoint, text))]

    def stream(self, text: Text | Sequence[Message], *, edits: Edits | None = None, **options: Unpack[Options]) -> Any:
        """Pieces that join to the result of `generate` or, for a list of messages, of `chat`."""
        items = as_list(text)
        if any(isinstance(item, Mapping) for item in items):
            return self._reply(items, edits, options)
        writer = Writer(self.checkpoint, self.engine(edits), options)
        streams = [writer.stream(ids) for ids in text_ids(self.checkpoint, items)]
        return streams[0] if isinstance(text, str) else streams

    def chat(self, messages: str | Sequence[Message], *, edits: Edits | None = None, **options: Unpack[Options]) -> str:
        """The reply to [{"role": "user", "content": ...}, ...]. Takes the options of `generate`."""
        return "".join(self._reply(messages, edits, options))

    @one_or_many
    def classify(self, text: list[str], *, edits: Edits | None = None) -> list[list[Label]]:
        """Every label, best first, each with `.label` and `.score`."""
        return classify(self.checkpoint, self.engine(edits), text)

    @one_or_many
    def entities(self, text: list[str], *, edits: Edits | None = None) -> list[list[Entity]]:
        """The names in the text, each with `.text`, `.label`, `.start`, `.end` and `.score`."""
        return entities(self.checkpoint, self.engine(edits), text)

    def embed(self, text: Text, *, edits: Edits | None = None) -> Tensor:
        """[width], or [texts, width] for a list."""
        vectors = torch.from_numpy(embed(self.checkpoint, self.engine(edits), as_list(text)))
        return vectors[0] if isinstance(text, str) else vectors

    def search(self, query: str, texts: Sequence[str], *, top: int = 5, edits: Edits | None = None) -> list[Match]:
        """The texts nearest in meaning, best first, each with `.index`, `.text` and `.score`."""
        return search(self.checkpoint, self.engine(edits), query, as_list(texts), top)

    @one_or_many
    def trace(
        self, text: list[str], *, target: Text | None = None, keep: Text | None = None, edits: Edits | None = None
    ) -> list[Trace]:
        """Every value on the way to the answer, or those whose names match a pattern in `keep`."""
        read = readings(self.checkpoint, self.engine(edits), text, None if target is None else as_list(target))
        changes = for_batch_of_one(self.plan, edits or {})
        return [record(self.origin, reading, keep, changes) for reading in read]

    def switch_off(
        self, *, heads: Sequence[Head] = (), links: Sequence[Link] = (), positions: bool = False, mask: bool = False
    ) -> Edits:
        """Edits that switch off heads (attention, layer, head), links (the same, then a query's position and a
        key's), the position code or the causal mask. `attention` is "encoder", "decoder" or "cross".
        """
        return switch_off(self.plan, heads, links, positions, mask)

    @one_or_many
    def word_effects(self, text: list[str]) -> list[list[WordEffect]]:
        """The words, by how much leaving each out changes the answer: `.text`, `.start`, `.end` and `.change`."""
        return [word_effects(self.origin, one) for one in readings(self.checkpoint, self.engine(), text, None)]

    @one_or_many
    def head_effects(self, text: list[str]) -> list[list[HeadEffect]]:
        """The same for switching off each head: `.attention`, `.layer`, `.head` and `.change`."""
        return [head_effects(self.origin, one) for one in readings(self.checkpoint, self.engine(), text, None)]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model in fp32: in the layout of `transformers`, if it is of a known family."""
        save(self.checkpoint, Path(folder).expanduser())

    def _reply(self, messages: str | Sequence[Message], edits: Edits | None, options: Options) -> Iterator[str]:
        ids = conversation_ids(self.checkpoint, messages)
        return self._chat_memory.reply(Writer(self.checkpoint, self.engine(edits), options, chat=True), ids)

    def engine(self, edits: Edits | None = None) -> Engine:
        """For the layers above; not part of the public interface."""
        if edits:
            return WholeTextEngine(self._network(), Taps(edits=for_batch_of_one(self.plan, edits)))
        if self.device.type != "cpu":
            return self._once("engine", lambda: TorchEngine(self._network()))
        from glassformer.engines.cpu.engine import CompiledEngine  # Numba takes a while to import

        return self._once(
            "engine",
            lambda: CompiledEngine(write_program(self.plan), self.checkpoint.weights, self.precision, self._files),
        )

    def _network(self) -> Transformer:
        if self.precision != "fp32" and self.device.type == "cpu" and "network" not in self._parts:
            log.warning("Traces and edits use the fp32 weights, so they differ a little from %s.", self.precision)
        dtype = torch.bfloat16 if self.precision == "bf16" and self.device.type != "cpu" else torch.float32
        return self._once("network", lambda: self.checkpoint.network(self.device, dtype))

    def _once(self, name: str, build: Callable[[], Result]) -> Result:
        with self._lock:
            if name not in self._parts:
                self._parts[name] = build()
            return self._parts[name]


def choose_device(device: str | torch.device, precision: str = "fp32") -> torch.device:
    if device == "auto":
        return torch.device("cuda" if precision != "int8" and torch.cuda.is_available() else "cpu")
    try:
        chosen = torch.device(device)
        torch.zeros(1, device=chosen).item()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        raise GlassformerError(f"PyTorch cannot use the device {device!r} here. Use cpu, or auto.") from error
    if precision == "int8" and chosen.type != "cpu":
        raise GlassformerError(f"int8 runs on the CPU only. On {chosen}, use bf16.")
    return chosen
