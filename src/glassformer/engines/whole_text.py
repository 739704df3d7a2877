"""The engine that takes nothing for granted: one whole text at a time, with no padding and no cache.

A module of the user's own may let a token see ahead, or know nothing of masks.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from glassformer.engines.interface import Floats, Handle, Ids
from glassformer.engines.pytorch import TorchEngine, to_numpy


@dataclass
class Text:
    source: Ids
    ids: Ids = ()
    past: Any = None  # what edited.py keeps of the last step
    may_cache: bool = True

    @property
    def length(self) -> int:
        return len(self.ids)

    def fork(self, length: int) -> "Text":
        return replace(self) if length == self.length else Text(self.source, self.ids[:length])

    def take_back(self, tokens: int) -> None:
        if tokens:
            self.ids, self.past = self.ids[:-tokens], None


class WholeTextEngine(TorchEngine):
    batch_tokens = 0

    def start(self, sources: Sequence[Ids]) -> list[Handle]:
        return [Text(source) for source in sources]

    def step(
        self, handles: Sequence[Any], tokens: Sequence[Ids], *, each: bool = False, normalised: bool = False
    ) -> Floats:
        rows = []
        for text, new in zip(handles, tokens, strict=True):
            text.ids = (*text.ids, *new)
            rows.append(self.last_logits(text, len(new) if each else 1))
        return to_numpy(torch.from_numpy(np.concatenate(rows)), normalised)

    def last_logits(self, text: Text, count: int) -> Floats:
        (logits,) = self.logits([text.source], [text.ids]) if text.source else self.logits([text.ids])
        return logits[-count:]
