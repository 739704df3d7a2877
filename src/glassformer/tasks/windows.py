"""Texts that are longer than a model's positions: refused, cut, or read in overlapping windows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.engines.interface import Floats
from glassformer.errors import GlassformerError, check_choice, log
from glassformer.tasks.inputs import Split, name_text, split_texts
from glassformer.tasks.lists import Text, noting
from glassformer.text.tokenizer import Tokens

LONG = ("refuse", "cut", "windows")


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


def windowed(
    checkpoint: Checkpoint, texts: Sequence[Text], long: str, size: int | None = None, prompt: str | None = None
) -> list[Windowed]:
    """`size` is the most tokens at once, if fewer than the model's positions. A `prompt` is as in `split_texts`."""
    check_choice("long", long, LONG)
    size, results, longer = size or checkpoint.plan.context, [], {}
    splits = split_texts(checkpoint, texts, whole_after=prompt, any_length=True)
    for index, (text, split) in enumerate(zip(texts, splits, strict=True)):
        if len(split.ids) <= size or isinstance(text, Tokens):
            results.append(Windowed.at_once(split))
            continue
        if long == "refuse":
            raise GlassformerError(
                f"{name_text(texts, index)} is too long: it has {len(split.ids)} tokens, and this model takes {size}. "
                "Give --long windows to read it all in pieces, or --long cut to read its beginning; "
                'in Python, long="windows" or long="cut".'
            )
        results.append(Windowed.at_once(cut(split, size)) if long == "cut" else slide(split, size))
        longer[index] = len(split.ids)
    if longer:
        counts, some = (len(longer), len(texts), size, max(longer.values())), [texts[index] for index in longer]
        if long == "cut":
            message = "%d of %d texts were cut to the checkpoint's limit of %d tokens; the longest had %d."
            log.warning(message, *counts, extra=noting(some, f"cut to {size} tokens"))
        else:
            message = "%d of %d texts were read in windows of %d tokens; the longest had %d."
            log.info(message, *counts, extra=noting(some, f"read in windows of {size} tokens"))
    return results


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
