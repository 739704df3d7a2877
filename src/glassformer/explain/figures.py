"""Figures for slides: one head's attention, or a grid."""

import io
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from rich.cells import cell_len

from glassformer.errors import GlassformerError, log
from glassformer.explain.captions import CAPTIONS
from glassformer.explain.grid import Grid
from glassformer.explain.page_data import short_name
from glassformer.explain.selection import Selection
from glassformer.explain.trace import Trace
from glassformer.explain.word_table import WordTable, word_table
from glassformer.text.script import has_chinese

MOST_TOKENS = 100
_QUERY, _KEY, _WEIGHT = "#0067a5", "#a84a00", "#6b46c1"  # as on the page
_CHOSEN: dict[str, Any] = {"color": "white", "bbox": {"boxstyle": "round,pad=0.2", "color": _QUERY}}
_INCHES_A_TOKEN = 0.32


def render(panels: Sequence[tuple[Trace, Selection]], kind: str, file_format: str, language: str, words: bool) -> bytes:
    captions, tables = CAPTIONS[language], [word_table(*panel, whole=words) for panel in panels]
    if (longest := max(max(table.weights.shape) for table in tables)) > MOST_TOKENS:
        unit = "words" if words else "tokens"
        raise GlassformerError(f"A figure takes {MOST_TOKENS} {unit}, and this has {longest}. Shorten the text.")
    titles = [
        f"{short_name(trace.origin.name)}{captions['edited'] * bool(trace.edited)}"
        f"{captions['given'] * (trace.writer == 'given')}\n"
        + captions[chosen.focus.view].format(layer=chosen.layer, head=chosen.head)
        for trace, chosen in panels
    ]
    height = max(longest, 6 if kind == "lines" else 11) * _INCHES_A_TOKEN + 1.4
    labels = [label for table in tables for label in (*table.queries, *table.keys)]
    with _lettering([*titles, *labels, captions["query"], captions["key"], captions["weight"]], size=13):
        figure = Figure((len(panels) * (5.5 if kind == "lines" else height + 1.2), height), layout="constrained")
        for at, (table, title) in enumerate(zip(tables, titles, strict=True)):
            axes = figure.add_subplot(1, len(panels), at + 1)
            axes.set_title(title, fontsize="small")
            if kind == "lines":
                _draw_lines(axes, table)
            else:
                _draw_heat(axes, table, captions)
        return _saved(figure, file_format)


def render_grid(grid: Grid, file_format: str) -> bytes:
    if (columns := len(grid.columns)) > MOST_TOKENS:
        raise GlassformerError(f"A figure takes {MOST_TOKENS} columns, and this has {columns}. Write a page instead.")
    texts = [*grid.columns, *(cell for row in grid.cells for cell in row)]
    widest = max(cell_len(line) for text in texts for line in text.split("\n"))
    size = max(1.2 + columns * (0.2 + 0.08 * min(widest, 14)), 7), 1.1 + 0.42 * len(grid.rows)
    with _lettering([grid.title, grid.note, *texts], size=9):
        axes = (figure := Figure(size, layout="constrained")).add_subplot()
        axes.imshow(grid.backgrounds, aspect="auto")
        for row, column in np.ndindex(grid.strengths.shape):
            axes.text(column, row, grid.cells[row][column], ha="center", va="center", color=grid.ink(row, column))
        axes.set_xticks(range(columns), grid.columns, color=_QUERY)
        axes.set_yticks(range(len(grid.rows)), grid.rows)
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
        axes.set_frame_on(False)
        figure.suptitle(f"{grid.title}\n{grid.note}", fontsize="large")
        return _saved(figure, file_format)


def _lettering(texts: Sequence[str], size: int) -> AbstractContextManager[None]:
    fonts = _fonts_for("".join(texts))
    return matplotlib.rc_context({"font.family": fonts, "font.size": size, "text.parse_math": False})


def _saved(figure: Figure, file_format: str) -> bytes:
    with warnings.catch_warnings(), io.BytesIO() as content:
        warnings.filterwarnings("ignore", "Glyph")  # _fonts_for has said so, once
        figure.savefig(content, format=file_format, dpi=160)
        return content.getvalue()


def _draw_lines(axes: Axes, table: WordTable) -> None:
    """The chosen word's lines, over faint ones for the others."""
    queries, keys, weights, asking = table
    for query, row in enumerate(weights):
        is_chosen = query == asking
        lines = [[(0, query), (1, key)] for key in range(len(keys))]
        axes.add_collection(
            LineCollection(lines, linewidths=11 * row, color=_WEIGHT, alpha=0.85 if is_chosen else 0.08)
        )
        look = _CHOSEN if is_chosen else {"color": _QUERY}
        axes.text(-0.04, query, queries[query], ha="right", va="center", **look)
    for key, share in enumerate(weights[asking]):
        axes.text(1.04, key, f"{share:.2f}", va="center", color="#555", fontsize="small")
        axes.text(1.28, key, keys[key], va="center", color=_KEY)
    axes.set(xlim=(-0.1, 1.4), ylim=(max(weights.shape) - 0.4, -0.6))
    axes.set_axis_off()


def _draw_heat(axes: Axes, table: WordTable, captions: dict[str, str]) -> None:
    queries, keys, weights, asking = table
    image = axes.imshow(weights, cmap="Purples", vmin=0, vmax=1)
    axes.set_yticks(np.arange(len(queries)), queries, color=_QUERY)
    upright = ["\n".join(key) if all(map(has_chinese, key)) else key for key in keys]  # as Chinese is written downwards
    axes.set_xticks(np.arange(len(keys)), upright, color=_KEY)
    for label, key in zip(axes.get_xticklabels(), upright, strict=True):
        label.set_rotation(90 * (len(key) > 1 and "\n" not in key))
    axes.get_yticklabels()[asking].set(**_CHOSEN)
    axes.set(xlabel=captions["key"], ylabel=captions["query"])
    axes.figure.colorbar(image, ax=axes, label=captions["weight"], shrink=0.7)


def _fonts_for(text: str) -> list[str]:
    """matplotlib's own font, then installed ones for the characters that it lacks."""
    manager, families, missing = font_manager.fontManager, [], {ord(one) for one in text if one != "\n"}
    # The system's list, for matplotlib's own is cached and would lack a font installed since.
    installed = sorted(
        font_manager.findSystemFonts(), key=lambda path: ("sans" not in path.lower(), "bold" in path.lower(), path)
    )
    for path in [manager.findfont("DejaVu Sans"), *installed]:
        try:
            font = font_manager.get_font(path)
            if font.scalable and (found := missing & font.get_charmap().keys()):
                manager.addfont(path)
                chinese = font.family_name.replace("CJK JP", "CJK SC")  # one file holds both, Japanese first
                families.append(chinese if chinese in manager.get_font_names() else font.family_name)
                missing -= found
        except (RuntimeError, NotImplementedError):  # FreeType cannot read every file
            continue
        if not missing:
            return families
    lacking = "".join(map(chr, sorted(missing)))
    remedy = "Install one such as Noto Sans CJK (on Debian, fonts-noto-cjk), or write a page with -o page.html."
    if has_chinese(lacking) and len(families) == 1:
        raise GlassformerError(f"No installed font has Chinese characters. {remedy}")
    log.warning("No installed font has %s, so the figure shows a box instead.", lacking[:40])
    return families
