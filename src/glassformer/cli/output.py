"""Printing. Text from users and models is shown as text: it is never markup or a terminal's command."""

import codecs
import json
import logging
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from typing import Any

from rich.cells import cell_len

from glassformer.errors import GlassformerError, log
from glassformer.text.printable import CONTROLS, printable

BAR_WIDTH = 20


def notice(message: str) -> None:
    print(printable(message, keep="\n"), file=sys.stderr, flush=True)


class NoticeHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notice(record.getMessage())


def print_json(result: Any) -> None:
    """JSON is UTF-8. In any other encoding it is written in ASCII, which reads alike in both."""
    in_ascii = codecs.lookup(sys.stdout.encoding or "utf-8").name != "utf-8"
    try:
        text = json.dumps(result, default=_plain, ensure_ascii=in_ascii, allow_nan=False)
    except ValueError as error:
        raise GlassformerError(
            "The result holds NaN or infinity, which JSON cannot. Check the input and the model."
        ) from error
    print(CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text))


def _plain(item: Any) -> Any:
    return item.tolist() if hasattr(item, "tolist") else asdict(item)


def as_argument(path: str, on_windows: bool = os.name == "nt") -> str:
    """A path as it must be typed in a command."""
    if re.fullmatch(r"[\w./:\\-]+" if on_windows else r"[\w./:-]+", path):
        return path
    if not on_windows:
        return shlex.quote(path)
    return "FOLDER" if re.search("[%$`!“”]", path) else f'"{path}"'  # no quoting of these suits cmd.exe and PowerShell


def print_pieces(pieces: Iterable[str]) -> str:
    """Show a text as it is written. Returns the whole."""
    whole = ""
    held: list[str] = []

    def wait_for_line_end(record: logging.LogRecord) -> bool:
        held.extend([record.getMessage()] if whole else [])
        return not whole

    log.addFilter(wait_for_line_end)
    try:
        for piece in pieces:
            print(printable(piece, keep="\n\t"), end="", flush=True)
            whole += piece
    finally:
        log.removeFilter(wait_for_line_end)
    print(flush=True)
    for message in held:
        notice(message)
    return whole


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], align: str) -> None:
    """`align` has < or > for each column. Widths are counted in terminal cells, two for a Chinese character."""
    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows) if row]
    widths = [max(cell_len(line[column]) for line in lines) for column in range(len(align))]
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [cell + gap if side == "<" else gap + cell for cell, gap, side in zip(line, gaps, align, strict=True)]
        print("  ".join(cells).rstrip())


def bar(share: float) -> str:
    """A bar for a number from 0 to 1, in eighths of a cell."""
    full, eighths = divmod(round(min(1.0, share) * BAR_WIDTH * 8) if share > 0 else 0, 8)
    return "█" * full + " ▏▎▍▌▋▊▉"[eighths].strip()


def token(label: str) -> str:
    """A token's label with its outer spaces made visible."""
    return re.sub(r"^ +| +$", lambda match: "␣" * len(match[0]), label)


def print_chances(header: tuple[str, str], chances: Iterable[tuple[str, float]]) -> None:
    print_table((*header, ""), ((name, f"{chance:.3f}", bar(chance)) for name, chance in chances), "<><")


def print_each(
    texts: Sequence[str], results: Sequence[Any], from_file: bool, as_json: bool, show: Callable[[Any], None]
) -> None:
    """One text's result or, for a file, each of its texts with the result below."""
    if as_json:
        print_json(results if from_file else results[0])
        return
    for index, (text, result) in enumerate(zip(texts, results, strict=True)):
        if from_file:
            print("\n" * bool(index) + printable(text))
        show(result)


def print_facts(facts: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(facts)
    else:
        print_table((), ((name, round(x, 4) if isinstance(x, float) else x) for name, x in facts.items()), "<<")
