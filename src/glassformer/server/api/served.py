"""A model at work for many requests. Whichever of them is waiting sets the next step going."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from concurrent.futures import Executor
from functools import partial

import numpy as np
import psutil

from glassformer.decoding.prefix_cache import PrefixCache
from glassformer.decoding.request import Request
from glassformer.decoding.scheduler import Capacity, Scheduler
from glassformer.engines.interface import Floats, batches
from glassformer.errors import TooLong
from glassformer.model import Model
from glassformer.server.watching import check_client
from glassformer.tasks.embeddings import embed, unit_length
from glassformer.tasks.inputs import split_texts

_CACHE_SHARE = 1 / 8  # of the machine's memory
_MOST_RUNNING = 16
_MOST_PREFIXES = 32
_PREFILL_TOKENS = 192
_EMBEDDED_AT_ONCE = 2048  # tokens. Steps of writing get their turn in between


class Served:
    def __init__(self, model: Model, cores: Executor) -> None:
        """`cores` has one thread, on which all models take turns. No other touches a scheduler."""
        self.model, self._cores = model, cores
        tokens = int(psutil.virtual_memory().total * _CACHE_SHARE) // (4 * model.plan.cached or 1)
        engine = model.engine()
        # In PyTorch a handle keeps the cache of its whole batch alive.
        prefixes = PrefixCache(_MOST_PREFIXES if engine.is_same_in_any_batch else 1)
        self.scheduler = Scheduler(engine, Capacity(_MOST_RUNNING, tokens, _PREFILL_TOKENS), prefixes)
        self._step: asyncio.Future[object] | None = None

    def warm_up(self) -> None:
        """Packs the weights and compiles the kernels, which would hold the first request up."""
        engine = self.model.engine()
        if self.model.plan.head.kind == "next-token":
            engine.step(engine.start([[0] * ("encoder" in self.model.plan.stacks)]), [[0]])
        else:
            next(engine.vectors([[0]]))

    async def write(self, texts: Sequence[Request]) -> AsyncGenerator[None]:
        """Yields after each step, until all are done."""
        self._cores.submit(self.scheduler.join, texts)
        try:
            is_done = False
            while not is_done:
                if self._step is None or self._step.done():
                    self._step = asyncio.get_running_loop().run_in_executor(self._cores, self.scheduler.step)
                await asyncio.shield(self._step)
                check_client()
                is_done = all(text.is_done for text in texts)
                if error := next((text.error for text in texts if text.error), None):
                    raise error
                yield
        finally:
            self._cores.submit(self.scheduler.leave, texts)

    async def embed(self, texts: Sequence[str]) -> tuple[Floats, int]:
        """Vectors of length 1, [texts, width], and the number of tokens read."""
        lengths, parts = await asyncio.to_thread(self._lengths, texts), []
        for batch in batches(lengths, _EMBEDDED_AT_ONCE):
            check_client()
            work = partial(embed, self.model.checkpoint, self.model.engine(), texts[batch])
            parts.append(await asyncio.get_running_loop().run_in_executor(self._cores, work))
        return unit_length(np.concatenate(parts)), sum(lengths)

    def _lengths(self, texts: Sequence[str]) -> list[int]:
        """A text that is too long is refused, since an answer has no place to say that it was cut."""
        sentence = self.model.checkpoint.sentence
        splits = split_texts(self.model.checkpoint, texts, whole_after=sentence.prompts.get("text", ""))
        lengths = [len(split.ids) for split in splits]
        if sentence.max_tokens and (longest := max(lengths)) > sentence.max_tokens:
            raise TooLong(
                f"The text at index {lengths.index(longest)} has {longest} tokens, and this model takes "
                f"{sentence.max_tokens}. Split it."
            )
        return lengths
