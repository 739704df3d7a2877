"""A trace: the values that passed the taps in one run of the model."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.engines.interface import Floats
from glassformer.engines.runner import Runner
from glassformer.errors import GlassformerError
from glassformer.explain.edits import Edits
from glassformer.nn.taps import Taps
from glassformer.nn.transformer import Transformer
from glassformer.plan import StackName
from glassformer.plan.taps import tap_shapes
from glassformer.tasks.teacher_forcing import Reading
from glassformer.text.tokenizer import Tokens

MOST_BYTES = 8 * 10**9


@dataclass(frozen=True)
class Origin:
    """The model that a trace comes from."""

    name: str
    checkpoint: Checkpoint
    run: Runner
    to_html: Callable[["Trace"], str]  # handed in, since drawing is built on traces

    @property
    def network(self) -> Transformer:
        return self.run.network

    def check_layers(self) -> None:
        """For what goes through every layer of the plan."""
        for name, stack in self.network.plan.stacks.items():
            if (count := len(getattr(self.network, name).blocks)) != len(stack.blocks):
                raise GlassformerError(
                    f"The {name} has {count} blocks, but its Spec says {len(stack.blocks)}. "
                    "Load its weights into a gf.Transformer of that many layers."
                )

    def logits(self, tokens: Mapping[StackName, Tokens], copies: int = 1, **options: Any) -> Tensor:
        """Runs the network on so many copies of what each stack reads."""

        def batch(row: list[int]) -> Tensor:
            return torch.tensor([row] * copies, device=self.run.device)

        segments = next(iter(tokens.values())).segments
        inputs = [batch(own.ids) for own in tokens.values()]
        return self.run(self.network, *inputs, segments=batch(segments) if segments else None, **options)


class Trace(Mapping[str, Tensor]):
    """Tap name -> fp32 tensor on the CPU, with no batch axis, in the order they were computed."""

    def __init__(
        self,
        origin: Origin,
        values: dict[str, Tensor],
        reading: Reading,
        of_gradients: bool = False,
        *,
        edited: Iterable[str] = (),
        writer: str = "model",
    ) -> None:
        """An encoder-decoder's output has a `writer`: "model", "given", or "steered" if the model only finished it."""
        self.origin = origin  # for the layers above; not part of the public interface
        self.of_gradients, self.edited, self.writer = of_gradients, list(edited), writer
        self.spec, self.plan = origin.network.spec, origin.network.plan
        self.texts, self.tokens = reading  # what each stack read
        self._values = {name: value[0].detach().to("cpu", torch.float32) for name, value in values.items()}

    @property
    def labels(self) -> dict[StackName, list[str]]:
        """Each stack's tokens, readable."""
        return {stack: tokens.labels for stack, tokens in self.tokens.items()}

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._values:
            nearest = ", ".join(get_close_matches(str(name), self._values, cutoff=0))
            raise KeyError(f"This trace has no {name!r}. The nearest are {nearest}.")
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Trace({len(self)} taps, labels={self.labels}{f', edited={self.edited}' * bool(self.edited)})"

    def _repr_html_(self) -> str:
        """Jupyter calls this to draw the trace."""
        return self.origin.to_html(self)


def read_only(tensor: Tensor) -> Floats:
    """A trace's tensor for NumPy, with no copy. The server shares its traces, so nothing may write to them."""
    array = tensor.numpy()
    array.flags.writeable = False
    return array


def record(
    origin: Origin, reading: Reading, keep: str | Sequence[str] | None, edits: Edits, writer: str = "model"
) -> Trace:
    taps = Taps(patterns_to_keep(origin, reading, keep), edits)
    origin.logits(reading[1], taps=taps)
    return Trace(origin, taps.recorded, reading, edited=edits, writer=writer)


def patterns_to_keep(origin: Origin, reading: Reading, keep: str | Sequence[str] | None) -> list[str]:
    """Provided that each names a tap, and that all fit in memory."""
    plan, (_, tokens) = origin.network.plan, reading
    patterns = ["*"] if keep is None else [keep] if isinstance(keep, str) else list(keep)
    origin.run.check(Taps(patterns))
    shapes = tap_shapes(plan, {stack: len(tokens[stack].ids) for stack in tokens})
    size = 4 * sum(math.prod(shapes[name]) for name in shapes if any(fnmatchcase(name, p) for p in patterns))
    if size > MOST_BYTES:
        raise GlassformerError(
            f"This trace would take {size / 1e9:.0f} GB; the limit is {MOST_BYTES / 1e9:.0f}. "
            'Shorten the text, or in Python keep fewer taps, as with keep="*.0.self.weights".'
        )
    return patterns
