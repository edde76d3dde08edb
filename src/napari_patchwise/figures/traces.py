"""A plot of the mean intensities of regions."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_patchwise.diagnostics.traces import AXIS_NAMES, Traces
from napari_patchwise.figures.canvas import mosaic

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PLOTTED = 10
"""As many as matplotlib's cycle has colours."""
_MOST_WITH_BARS = 40


def traces_figure(traces: Traces, at: Mapping[str, int] | None = None) -> "Figure":
    """The first ten regions: raw means with ±1 standard error, under the lines of the result.

    Parameters
    ----------
    traces
        From `measure_regions`.
    at
        The index to show along each other axis, by its letter. By default the first.

    Returns
    -------
    matplotlib.figure.Figure

    Raises
    ------
    ValueError
        If the traces run along no axis.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> from napari_patchwise import figures
    >>> movie = np.random.default_rng(0).normal(100, 10, (20, 32, 32))
    >>> traces = pw.measure_regions(movie, np.eye(32, dtype=int), axes="TYX")
    >>> figures.traces_figure(traces).savefig("figure.png")
    """
    picks: list[Any] = [(at or {}).get(axis, 0) for axis in traces.axes]
    picks[traces.position - 1] = slice(None)
    steps = np.arange(traces.raw.shape[traces.position])
    heading, places = traces.scales.get(traces.along, (AXIS_NAMES[traces.along], steps))
    figure, axes = mosaic([["traces"]], 0.68)
    plot, is_named = axes["traces"], isinstance(places[0], str)
    x = steps if is_named else places
    for region, name in enumerate(traces.regions[:MOST_PLOTTED]):
        raw, error = (own[region, *picks] for own in (traces.raw, traces.error))
        style: dict[str, Any] = {"color": f"C{region}"}
        if len(steps) <= _MOST_WITH_BARS:
            plot.errorbar(x, raw, error, fmt="o", markersize=2.5, linewidth=0.8, **style)
        else:
            plot.fill_between(x, raw - error, raw + error, alpha=0.4, linewidth=0, **style)
        line = raw if traces.denoised is None else traces.denoised[region, *picks]
        plot.plot(x, line, linewidth=0.8, label=str(name), **style)
    if is_named and len(steps) <= MOST_PLOTTED:
        plot.set_xticks(steps, places, parse_math=False)
    elif places is steps:
        plot.locator_params("x", integer=True)
    plot.set(xlabel=heading.capitalize(), ylabel="ΔF/F" if traces.is_relative else "Mean intensity")
    compact = {"handlelength": 0.8, "columnspacing": 0.8, "handletextpad": 0.3, "frameon": False}
    legend = figure.legend(loc="outside upper center", ncols=MOST_PLOTTED // 2, **compact)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
