"""A result as a picture: one panel for each measure."""

from io import BytesIO

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from glassformer.experiments.results import Measure, Result

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00")  # Okabe and Ito's, for all kinds of colour vision
_MARKERS = "os^Dv"


def draw(result: Result) -> bytes:
    panels = len(result.measures)
    figure = Figure(figsize=(max(4.6 * panels, 7), 4.2), layout="constrained")
    figure.suptitle(result.question, fontweight="bold")
    for axes, measure in zip(figure.subplots(1, panels, squeeze=False)[0], result.measures, strict=True):
        (_draw_curves if measure.points else _draw_bars)(axes, measure, list(result.sides))
        if measure.chance is not None:
            axes.axhline(measure.chance, color="grey", linestyle=":", label="guessing")
        if axes.get_legend_handles_labels()[0]:
            axes.legend(frameon=False)
        axes.set_title(measure.name, fontsize="medium")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.25)
        axes.set_axisbelow(True)
    figure.savefig(content := BytesIO(), dpi=110, format="png")
    return content.getvalue()


def _draw_curves(axes: Axes, measure: Measure, order: list[str]) -> None:
    """A line for the mean, in a band from the lowest run to the highest."""
    for side, spreads in measure.sides.items():
        at = order.index(side)
        # Markers shrink side by side, so that those on one spot all show.
        look = {"color": _COLOURS[at], "marker": _MARKERS[at], "markersize": 11 - 2 * at}
        axes.plot(measure.points, [one.mean for one in spreads], label=side, **look)  # type: ignore[arg-type]
        lows, highs = [one.low for one in spreads], [one.high for one in spreads]
        axes.fill_between(measure.points, lows, highs, color=_COLOURS[at], alpha=0.15, linewidth=0)
    axes.set(xscale="log", xlabel=measure.against, yscale="log" if measure.logarithmic else "linear")
    axes.set_xticks(measure.points, [f"{point:,}" for point in measure.points])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter("{x:,.0f}")
    if not measure.logarithmic:
        axes.set_ylim(bottom=0)


def _draw_bars(axes: Axes, measure: Measure, order: list[str]) -> None:
    """A bar for the mean, which is written under it, and a dot for each run."""
    for side, (spread,) in measure.sides.items():
        at = order.index(side)
        axes.bar(at, spread.mean, width=0.6, color=_COLOURS[at], alpha=0.75)
        axes.plot([at] * len(spread.runs), spread.runs, "k.", clip_on=False)
    axes.set_xticks(range(len(order)), [f"{side}\n{measure.sides[side][0].mean:{measure.style}}" for side in order])
    axes.margins(y=0.22)
