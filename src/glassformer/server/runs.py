"""The served models, and their latest traces."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from pydantic import BaseModel, NonNegativeInt

from glassformer.explain.edits import Edits, for_batch_of_one
from glassformer.explain.listing import as_typed
from glassformer.explain.trace import Trace, record
from glassformer.model import Model
from glassformer.server.limits import LIMITS, check_limit
from glassformer.server.refusal import Refusal
from glassformer.server.turns import Queue
from glassformer.tasks.generation import Writer
from glassformer.tasks.prediction import standard_masks
from glassformer.tasks.teacher_forcing import Reading, echoes, with_written

_MOST_KEPT, _MOST_KEPT_BYTES = 128, 2 * 10**9


class Run(BaseModel, frozen=True):
    """Every request says which run it is about, so the server holds nothing that it cannot work out again."""

    model: str
    text: str
    written: tuple[NonNegativeInt, ...] | None = None  # the tokens that the reader chose. An encoder-decoder writes on


class Runs:
    def __init__(self, models: dict[str, Model]) -> None:
        self.models = models
        self._kept: OrderedDict[Run, Trace] = OrderedDict()
        self._keeping, self.turn = threading.Lock(), Queue().turn
        # The allocator has a pool for each thread. Made on one, a new trace reuses the memory of a dropped one.
        self._recorder = ThreadPoolExecutor(1)

    def model(self, run: Run) -> Model:
        if run.model not in self.models:
            raise Refusal("model", 404)
        return self.models[run.model]

    def trace(self, run: Run) -> Trace:
        if (trace := self._recall(run)) is not None:
            return trace
        self.text(run)  # refuse before waiting
        with self.turn():
            trace = self._recall(run) or self._recorder.submit(self.record, run, None, {}).result()
            with self._keeping:
                self._kept[run] = trace
                while self._keeps_too_much():
                    self._kept.popitem(last=False)
            return trace

    def record(self, run: Run, keep: Sequence[str] | None, edits: Edits) -> Trace:
        model = self.model(run)
        origin, writer = model.origin, "steered" if run.written and model.kind == "encoder-decoder" else "model"
        return record(origin, self._reading(run, edits), keep, for_batch_of_one(origin.run, edits), writer)

    def forget(self) -> None:
        """Frees the memory of the kept traces."""
        with self._keeping:
            self._kept.clear()

    def _keeps_too_much(self) -> bool:
        count = len(self._kept)
        return count > _MOST_KEPT or (count > 1 and sum(map(_size, self._kept.values())) > _MOST_KEPT_BYTES)

    def _recall(self, run: Run) -> Trace | None:
        with self._keeping:
            if run in self._kept:
                self._kept.move_to_end(run)
            return self._kept.get(run)

    def text(self, run: Run) -> str:
        """As the model will read it, if it is within the limits."""
        model = self.model(run)
        check_limit("characters", len(run.text))
        check_limit("written", len(run.written or ()))
        if not run.text.strip():
            raise Refusal("empty", 400)
        if run.written and model.plan.head.kind != "next-token":
            raise Refusal("request", 400)
        text = standard_masks(run.text) if model.plan.head.kind == "masked-token" else run.text
        added = len(run.written or ()) if model.kind == "decoder" else 0
        check_limit("tokens", len(model.tokenize(as_typed(model.checkpoint, text)).ids) + added, most_tokens(model))
        return text

    def _reading(self, run: Run, edits: Edits) -> Reading:
        model, text, written = self.model(run), self.text(run), list(run.written or ())
        if max(written or [0]) >= max(model.plan.head.outputs, 1):
            raise Refusal("request", 400)
        if model.kind == "encoder-decoder" and not echoes(model.checkpoint):
            written = _finished(model, text, written, edits)
        return with_written(model.checkpoint, as_typed(model.checkpoint, text), written)


def _finished(model: Model, text: str, begun: list[int], edits: Edits) -> list[int]:
    """An encoder-decoder's output that begins so, with no end token."""
    writer = Writer(model.checkpoint, model.engine(edits), {})
    job, ends = writer.job(model.tokenize(text).ids), writer.settings.end_tokens
    room = min(job.max_tokens, LIMITS["written"], most_tokens(model) - 1) - len(begun)
    if room > 0 and not (begun and begun[-1] in ends):
        job = replace(job, prompt=[*job.prompt, *begun], max_tokens=room, min_tokens=job.min_tokens - len(begun))
        *_, (rest,) = writer.steps([job])
        begun = [*begun, *rest]
    return begun[:-1] if begun and begun[-1] in ends else begun


def most_tokens(model: Model) -> int:
    return min(model.plan.context, LIMITS["tokens"])


def _size(trace: Trace) -> int:
    return sum(tensor.nbytes for tensor in trace.values())
