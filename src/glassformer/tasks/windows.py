"""Texts that are longer than a model's positions: refused, cut, or read in overlapping windows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

import numpy as np

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.engines.interface import Engine, Floats, batches
from glassformer.errors import GlassformerError, check_choice, log, once_each
from glassformer.tasks.inputs import Split, name_text, split_texts
from glassformer.tasks.lists import Text, noting
from glassformer.tasks.teacher_forcing import logits_of
from glassformer.text.pairs import Pair
from glassformer.text.tokenizer import Tokens

LONG = ("refuse", "cut", "windows")
# A token takes some 200 bytes with its offsets, so only so many are held at once. Until a text is split, each of its
# characters counts as one.
BATCH_TOKENS = 100_000


@dataclass(frozen=True)
class Windowed:
    whole: Split
    windows: list[Split]
    own: list[slice]  # the tokens of each window that it answers for. Together they are the whole, in order

    @classmethod
    def at_once(cls, split: Split) -> "Windowed":
        return cls(split, [split], [slice(0, len(split.ids))])

    def take(self, results: Iterator[Floats]) -> list[Floats]:
        return list(islice(results, len(self.windows)))

    def stitched(self, rows: Sequence[Floats]) -> Floats:
        """Each window's [tokens, n] -> the whole text's."""
        return np.concatenate([x[own] for x, own in zip(rows, self.own, strict=True)])

    def mean(self, rows: Sequence[Floats]) -> Floats:
        """Each window counts by the tokens that it answers for."""
        lengths = [own.stop - own.start for own in self.own]
        return np.average(rows, axis=0, weights=lengths).astype(np.float32)


class Splits:
    """The tokens of many texts. Each walk through them splits a batch at a time, unless all fit into one."""

    def __init__(self, checkpoint: Checkpoint, texts: Sequence[Text], prompt: str | None = None) -> None:
        self._split = partial(split_texts, checkpoint, whole_after=prompt, any_length=True)
        self._texts = texts
        self._batches = list(batches([_size(text) for text in texts], BATCH_TOKENS))
        self._said: set[str] = set()
        self._only = self._split(texts) if len(self._batches) == 1 else None

    def batches(self) -> Iterator[list[Split]]:
        return iter([self._only]) if self._only else map(self._split_batch, self._batches)

    def __iter__(self) -> Iterator[Split]:
        return chain.from_iterable(self.batches())

    def _split_batch(self, batch: slice) -> list[Split]:
        with once_each(self._said):
            try:
                return self._split(self._texts[batch])
            except GlassformerError:
                self._split(self._texts[: batch.stop])  # fails alike, and names the text by its place among all
                raise


def _size(text: Text) -> int:
    if isinstance(text, Tokens):
        return len(text.ids)
    return len(str(text)) if isinstance(text, str | Pair) else 0  # anything else is refused


def windowed_batches(
    checkpoint: Checkpoint, texts: Sequence[Text], long: str, size: int | None = None, prompt: str | None = None
) -> Iterator[list[Windowed]]:
    """`size` is the most tokens at once, if fewer than the model's positions. A `prompt` is as in `split_texts`.

    Every text is checked before the first batch is given, so that a fault in the last one costs no waiting.
    """
    check_choice("long", long, LONG)
    size = size or checkpoint.plan.context
    splits = Splits(checkpoint, texts, prompt)
    _check_lengths(texts, splits, long, size)
    return ([_fitted(split, long, size) for split in batch] for batch in splits.batches())


def window_logits(
    checkpoint: Checkpoint, engine: Engine, texts: Sequence[Text], long: str
) -> Iterator[tuple[Windowed, list[Floats]]]:
    """Each text, with the logits of each of its windows."""
    for batch in windowed_batches(checkpoint, texts, long):
        logits = logits_of(checkpoint, engine, all_windows(batch))
        for text in batch:
            yield text, text.take(logits)


def _fitted(split: Split, long: str, size: int) -> Windowed:
    if len(split.ids) <= size or not split.parts:  # tokens that were given as such are read as they are
        return Windowed.at_once(split)
    return Windowed.at_once(cut(split, size)) if long == "cut" else slide(split, size)


def _check_lengths(texts: Sequence[Text], splits: Splits, long: str, size: int) -> None:
    """Refuses the first text that is too long, or else says how many were."""
    longer = {}
    for index, split in enumerate(splits):
        if len(split.ids) <= size or isinstance(texts[index], Tokens):
            continue
        if long == "refuse":
            raise GlassformerError(
                f"{name_text(texts, index)} is too long: it has {len(split.ids)} tokens, and this model takes {size}. "
                "Give --long windows to read it all in pieces, or --long cut to read its beginning; "
                'in Python, long="windows" or long="cut".'
            )
        longer[index] = len(split.ids)
    if longer:
        counts, some = (len(longer), len(texts), size, max(longer.values())), [texts[index] for index in longer]
        if long == "cut":
            message = "%d of %d texts were cut to the checkpoint's limit of %d tokens; the longest had %d."
            log.warning(message, *counts, extra=noting(some, f"cut to {size} tokens"))
        else:
            message = "%d of %d texts were read in windows of %d tokens; the longest had %d."
            log.info(message, *counts, extra=noting(some, f"read in windows of {size} tokens"))


def all_windows(texts: Sequence[Windowed]) -> list[Split]:
    return [window for text in texts for window in text.windows]


def cut(split: Split, size: int) -> Split:
    """Of a pair, the longer text loses its end first."""
    room, lost = _room(split, size, sum(map(len, split.parts))), set[int]()
    for order, part in enumerate(sorted(split.parts, key=len)):
        kept = min(len(part), room // (len(split.parts) - order))
        room, lost = room - kept, lost | {*part[kept:]}
    return split.only([at for at in range(len(split.ids)) if at not in lost])


def slide(split: Split, size: int, part: range | None = None) -> Windowed:
    """The windows move over this part, or else over the longer text of a pair. Each holds all the rest."""
    if len(split.ids) <= size:
        return Windowed.at_once(split)
    part, windows, own = part or max(split.parts, key=len), [], []
    for seen, asked in sliding(len(part), _room(split, size, len(part), least=size // 4)):
        windows.append(split.only([*range(part.start), *part[seen], *range(part.stop, len(split.ids))]))
        shift = part.start - seen.start
        first = asked.start + shift if asked.start else 0
        own.append(slice(first, asked.stop + shift if asked.stop < len(part) else len(windows[-1].ids)))
    return Windowed(split, windows, own)


def sliding(tokens: int, size: int) -> Iterator[tuple[slice, slice]]:
    """What each window sees, and the part of that which it answers for. They overlap, so no word lacks context."""
    margin, done = size // 8, 0
    while done < tokens:
        start = max(min(done - margin, tokens - size), 0)
        stop = min(start + size, tokens)
        until = stop if stop == tokens else stop - margin
        yield slice(start, stop), slice(done, until)
        done = until


def _room(split: Split, size: int, movable: int, least: int = 0) -> int:
    """What is left beside the tokens that must stay."""
    if (room := size - (len(split.ids) - movable)) < max(least, len(split.parts)):
        raise GlassformerError(
            f"{size - room} tokens must be in every window, such as a question or the shorter of two texts, and a "
            f"window has only {size}. Shorten that text."
        )
    return room
