"""Writing with edits, from a cache for as long as that gives the result of computing the whole text again.

An edit is promised the shapes of a trace. So each step joins the new tokens' values to the earlier ones, and the edit
gets them all. If it leaves the earlier tokens as it did before, the cache holds. If not, as when it lifts the mask or
picks out the last token, that text does without a cache from then on.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from glassformer.engines.interface import Floats
from glassformer.engines.pytorch import to_numpy
from glassformer.engines.whole_text import Text, WholeTextEngine
from glassformer.nn.attention import softmax
from glassformer.nn.cache import Cache
from glassformer.nn.taps import Taps

Values = dict[str, tuple[Tensor, Tensor]]  # an edited tap -> all tokens' values before the edit, and after it

_TABLES = (".mask", ".bias", ".self.products", ".self.scores", ".self.weights")  # a new token adds a column too


class _PastChanged(Exception):
    pass


@dataclass(frozen=True)
class _Past:
    length: int
    memory: Tensor | None  # [1, S, W]
    cache: Cache
    values: Values


class EditedEngine(WholeTextEngine):
    def last_logits(self, text: Text, count: int) -> Floats:
        if text.may_cache:
            with suppress(_PastChanged):
                return self._from_cache(text, count)
        text.past, text.may_cache = None, False
        return super().last_logits(text, count)

    def _from_cache(self, text: Text, count: int) -> Floats:
        past = text.past or _Past(0, next(self.encode([text.source]))[None] if text.source else None, Cache(), {})
        cache, taps = Cache(past.cache.real), _WholeTextTaps(edits=self.taps.edits, earlier=past.values)
        cache.layers |= {layer: replace(one) for layer, one in past.cache.layers.items()}  # forks share the old one
        ids, _ = self.pad([text.ids[past.length :]])
        x = self.run(self.network.decoder, ids, memory=past.memory, cache=cache, taps=taps)
        logits = taps("logits", self.run(self.network.head, x if taps.watch("logits") else x[:, -count:]))
        text.past = _Past(text.length, past.memory, cache, taps.now)
        return to_numpy(logits[0, -count:]).copy()


@dataclass(frozen=True)
class _WholeTextTaps(Taps):
    """In every tap, the tokens lie along the last axis but one."""

    earlier: Values = field(default_factory=dict)
    now: Values = field(default_factory=dict)

    def __call__(self, name: str, value: Tensor) -> Tensor:
        if not self.watch(name):
            return value
        tap, whole = self.prefix + name, value
        before, after = self.earlier.get(tap, (None, None))
        if before is not None and not tap.endswith((".k", ".v", ".latent")):  # those come whole, from the cache
            whole = torch.cat([_with_new_keys(tap, before, value.shape[-1] - before.shape[-1]), value], dim=-2)
        edited = kept = super().__call__(name, whole)
        if after is not None and tap != "logits":  # nothing is computed from the logits
            _check_past(tap, after, edited[..., : after.shape[-2], :])
            kept = edited.clone()
            kept[..., : after.shape[-2], : after.shape[-1]] = after  # or small changes could add up unseen
        self.now[tap] = whole, kept
        return edited[..., -value.shape[-2] :, :]


def _with_new_keys(tap: str, rows: Tensor, count: int) -> Tensor:
    """What the earlier tokens' rows hold for keys that have come since, and that they cannot see."""
    if not tap.endswith(_TABLES):
        return rows
    if tap.endswith("products"):  # those would need the earlier queries
        raise _PastChanged
    if tap.endswith("bias"):  # the whole future is in the bucket of distance 0
        return torch.cat([rows, rows[..., -1:].expand(*rows.shape[:-1], count)], dim=-1)
    return F.pad(rows, (0, count), value=0 if tap.endswith("weights") else torch.finfo(rows.dtype).min / 2)


def _check_past(tap: str, then: Tensor, now: Tensor) -> None:
    """The earlier tokens' rows must be as they were, up to rounding, and give the new keys no weight."""
    known = then.shape[-1]
    if not torch.allclose(now[..., :known], then, rtol=1e-5, atol=1e-6):
        raise _PastChanged
    if tap.endswith("bias"):  # the mask is still to be added
        now = now + torch.full_like(now, torch.finfo(now.dtype).min / 2).triu(1)
    if tap.endswith(_TABLES) and (now if tap.endswith("weights") else softmax(now))[..., known:].any():
        raise _PastChanged
