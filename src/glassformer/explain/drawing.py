"""A trace as a page that works offline, as a figure, or in a notebook."""

import html
import os
from pathlib import Path

from glassformer.atomic import write_whole
from glassformer.errors import GlassformerError, check_choice
from glassformer.explain import page_data
from glassformer.explain.captions import CAPTIONS, languages_for
from glassformer.explain.grid import Grid
from glassformer.explain.lens import Lens
from glassformer.explain.listing import LIMITS, as_typed
from glassformer.explain.page_model import CannotRunInPage, carry, check_runs_in_page, most_tokens
from glassformer.explain.patching import Patching
from glassformer.explain.query_token import asking_stack, attentions, choose_focus, find_tokens, views_of
from glassformer.explain.selection import Selection, select
from glassformer.explain.trace import Origin, Trace
from glassformer.page.document import Parts, document
from glassformer.tasks.inputs import tokenize
from glassformer.text.printable import printable

MOST_PAGE_BYTES = 50 * 10**6
MOST_FRAME_BYTES = 20 * 10**6  # a notebook holds several

# Jupyter takes frames out of a notebook that someone else ran, and leaves this.
_TRUST_HINT = (
    "No picture? Run this cell again, or choose Trust Notebook. 看不到图？请重新运行此单元格，或选择“信任笔记本”。"
)

# The page has no use for the first three, and the feed-forward layers' insides would double its size.
_LEFT_OUT = (".mask", "logits", ".residual", ".ffn.hidden")


def draw(
    trace: Trace | Lens | Patching,
    path: str | os.PathLike[str],
    *,
    word: str | None = None,
    position: int | None = None,
    to: str | None = None,
    layer: int | None = None,
    head: int | None = None,
    attention: str | None = None,
    figure: str = "lines",
    compare: Trace | None = None,
    language: str | None = None,
    words: bool = True,
    live: bool = False,
) -> None:
    """Write a page (.html) or a figure (.svg, .png), which shows "lines" or a "heat" map.

    The other options choose what is shown first, as for `glassformer explain`. `compare` goes beside it.
    A figure's `language` is "en" or "zh", or that of the text. It shows whole `words`, or else tokens.
    A `live` page holds the model itself, which must be small, and takes any text.
    A lens or a patching result is drawn as a table of colours, and takes only a language.
    """
    suffix = check_format(path := Path(path).expanduser())
    check_choice("The figure", figure, ("lines", "heat"))
    if language is not None:
        check_choice("The language", language, CAPTIONS)
    if live and (suffix != ".html" or isinstance(trace, Lens | Patching)):
        raise GlassformerError("Only the page of a trace can be live. Name a file that ends in .html.")
    if isinstance(trace, Lens | Patching):
        if not words or any(option is not None for option in (word, position, to, layer, head, attention, compare)):
            raise GlassformerError("A lens or a patching result is drawn whole. Give it no option but the language.")
        language = language or next(iter(trace.grids))
        write_whole(path, _grid_file(trace.grids[language], language, suffix))
        return
    if not isinstance(trace, Trace) or not isinstance(compare, Trace | None):
        raise GlassformerError(
            "draw takes the result of trace, lens or patch, and compares only one trace with another."
        )
    chosen = select(trace, choose_focus(trace, word, position, attention), to, layer, head)
    panels = [(trace, chosen), *([] if compare is None else [(compare, _likewise(compare, chosen))])]
    if suffix == ".html":
        if language is not None or not words:
            raise GlassformerError("A page's reader chooses its language, and words or tokens. Leave those out.")
        content = (_live_page(panels) if live else _page(panels, MOST_PAGE_BYTES)).encode()
    else:
        from glassformer.explain.figures import render  # matplotlib takes a while to import

        content = render(panels, figure, suffix[1:], language or languages_for(trace.texts.values())[0], words)
    write_whole(path, content)


def check_format(path: Path) -> str:
    check_choice(f"The ending of {path.name}", suffix := path.suffix.lower(), (".html", ".svg", ".png"))
    return suffix


def notebook_frame(trace: Trace) -> str:
    """A frame keeps each trace's scripts and styles apart from the notebook's, and from the other traces'."""
    try:
        focuses = [choose_focus(trace, None, None, view) for view in views_of(trace.plan)]
        focus = next((one for one in focuses if one.layers(trace)), focuses[0])
        page = _page([(trace, select(trace, focus))], MOST_FRAME_BYTES)
    except GlassformerError as error:
        return f"<pre>{html.escape(repr(trace))}</pre><p>{html.escape(str(error))}</p>"
    look = "width: 100%; height: 680px; border: 1px solid #8884; border-radius: 8px"
    frame = f'<iframe title="Glassformer" sandbox="allow-scripts" style="{look}" srcdoc="{html.escape(page)}"></iframe>'
    return f"{frame}<p><small>{_TRUST_HINT}</small></p>"


def _grid_file(grid: Grid, language: str, suffix: str) -> bytes:
    if suffix == ".html":
        return grid.page(language).encode()
    from glassformer.explain.figures import render_grid

    return render_grid(grid, suffix[1:])


def _likewise(trace: Trace, chosen: Selection) -> Selection:
    """The same attention, word and head, as far as this trace has them."""
    views = views_of(trace.plan)
    view = chosen.focus.view if chosen.focus.view in views else views[0]
    has_word = find_tokens(trace, asking_stack(view), chosen.focus.word, whole=False)
    focus = choose_focus(trace, chosen.focus.word if has_word else None, None, view)
    layer = chosen.layer if chosen.layer in focus.layers(trace) else None
    return select(
        trace, focus, None, layer, chosen.head if chosen.head < attentions(trace.plan, view)[0].heads else None
    )


def _page(panels: list[tuple[Trace, Selection]], most_bytes: int) -> str:
    taps = [[name for name in panels[0][0] if not name.endswith(_LEFT_OUT)]]
    taps += [[name for name in trace if name.endswith(".weights")] for trace, _ in panels[1:]]
    size = sum(page_data.saved_bytes(trace, names) for (trace, _), names in zip(panels, taps, strict=True))
    if size > most_bytes:
        raise GlassformerError(
            f"This page would take {size / 1e6:,.0f} MB; the limit is {most_bytes / 1e6:.0f}. Narrow it with --keep "
            "(in Python, trace's keep): '*.weights' keeps only the attention, '*.0.*' only layer 0."
        )
    content = [page_data.saved(*panel, names) for panel, names in zip(panels, taps, strict=True)]
    return document("explorer", content, _title(panels[0][0]))


def _live_page(panels: list[tuple[Trace, Selection]]) -> str:
    """It holds no trace. It works that out again, and opens with the same choices."""
    origins: dict[str, Origin] = {}
    runs = []
    for trace, _ in panels:
        name = page_data.short_name(trace.origin.name)
        name += " (2)" * (origins.get(name, trace.origin).network is not trace.origin.network)
        origins[name] = trace.origin
        runs.append((name, _text_to_run_again(trace)))
    chosen, parts = panels[0][1], Parts()
    start = dict(zip(("model", "text", "otherModel", "otherText"), sum(runs, ()), strict=False))
    start |= page_data.describe_choices(chosen) | {"attention": chosen.focus.view}
    models = carry(origins, parts) | {"start": start}
    return document("explorer", title=_title(panels[0][0]), models=models, parts=parts)


def _text_to_run_again(trace: Trace) -> str:
    checkpoint, text = trace.origin.checkpoint, next(iter(trace.texts.values()))
    check_runs_in_page(trace.origin.name, checkpoint)
    ids, *written = (tokens.ids for tokens in trace.tokens.values())
    is_as_typed = tokenize(checkpoint, as_typed(checkpoint, text)).ids == ids + checkpoint.closing_tokens
    if trace.edited or trace.writer != "model" or not is_as_typed:
        raise CannotRunInPage("A live page runs a plain text, and this trace has edits, a target or its own tokens.")
    for amount, limit, unit in (
        (len(text), LIMITS["characters"], "characters"),
        (len(ids), most_tokens(trace.plan), "tokens"),
        *((len(own), min(LIMITS["written"], most_tokens(trace.plan)), "written tokens") for own in written),
    ):
        if amount > limit:
            raise CannotRunInPage(f"The text has {amount:,} {unit}, and a live page takes {limit:,}.")
    return text


def _title(trace: Trace) -> str:
    text = printable(" ".join(next(iter(trace.texts.values())).split())[:40])
    return f"{text} · {page_data.short_name(trace.origin.name)} · Glassformer"
