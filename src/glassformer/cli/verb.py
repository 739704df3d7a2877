"""What holds for every verb: no flag is dropped in silence, and running out of memory ends in a message."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from typer.core import TyperCommand, TyperOption

from glassformer.errors import GlassformerError, is_out_of_memory, what_did_not_fit


class Verb(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))  # the parser empties its list
        for flag, times in Counter(given).items():
            if times > 1 and isinstance(flag, TyperOption) and not flag.multiple:
                _check_repeated(flag, times, args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            file = ctx.params.get("file")
            cause = what_did_not_fit(error, f"`{self.name}` on {Path(file).name}" if file else f"`{self.name}`")
        # Out here the failed work has let go of its memory.
        raise GlassformerError(f"{cause} To make room, {', '.join(_savings(ctx.params))}, or close other programs.")


def _savings(flags: Mapping[str, Any]) -> Iterator[str]:
    """What would save memory, given the verb's flags and their values."""
    if "micro_tokens" in flags:
        yield "lower --micro-tokens or --length"
        if flags["from_model"] and not flags["lora"]:
            yield "train an adapter with --lora"
    elif flags.get("precision") in ("fp32", "bf16", "int8"):
        yield f"give --precision {'int4' if flags['precision'] == 'int8' else 'int8'}"
    if (flags.get("beams") or 1) > 1:
        yield "follow fewer --beams"
    yield "choose a smaller model"
    yield "give less text at once"


def _check_repeated(flag: TyperOption, times: int, args: list[str]) -> None:
    """Repeating a switch such as --json loses nothing."""
    if not flag.is_flag:
        names = " or ".join(sorted(flag.opts, key=len))
        raise GlassformerError(f"{names} is given {times} times, and it takes one value. Give it once.")
    on = [name for name in flag.opts if name in args]
    off = [name for name in flag.secondary_opts if name in args]
    if on and off:
        raise GlassformerError(f"{on[0]} and {off[0]} contradict each other. Give one of them.")
