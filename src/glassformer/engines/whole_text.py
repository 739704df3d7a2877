"""The engine for a call with edits: one whole text at a time, with no padding and no cache.

An edit then meets the shapes that a trace shows, and may change what a cache takes for granted, such as that a
token cannot see ahead.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from glassformer.engines.interface import Floats, Handle, Ids
from glassformer.engines.pytorch import TorchEngine


@dataclass
class _Text:
    source: Ids
    ids: Ids = ()

    @property
    def length(self) -> int:
        return len(self.ids)

    def fork(self, length: int) -> "_Text":
        return _Text(self.source, self.ids[:length])


class WholeTextEngine(TorchEngine):
    batch_tokens = 0

    def start(self, sources: Sequence[Ids]) -> list[Handle]:
        return [_Text(source) for source in sources]

    def step(self, handles: Sequence[Any], tokens: Sequence[Ids], *, each: bool = False) -> Floats:
        rows = []
        for text, new in zip(handles, tokens, strict=True):
            text.ids = (*text.ids, *new)
            (logits,) = self.logits([text.source], [text.ids]) if text.source else self.logits([text.ids])
            rows.append(logits[-len(new) if each else -1 :])
        return np.concatenate(rows)
