"""Pictures of the noise, and of what was removed."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_patchwise.diagnostics.residual import Evidence
from napari_patchwise.figures.canvas import EXPECTED, MEASURED, mosaic, picture
from napari_patchwise.noise.estimate.measure import NoiseMeasurement
from napari_patchwise.noise.model import NoiseModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LAGS = 6


def noise_figure(measurement: NoiseMeasurement, used: NoiseModel | None = None) -> "Figure":
    """Variance against intensity with the fitted curve, and the noise's correlation.

    Parameters
    ----------
    measurement
        From `measure_channels`.
    used
        A model that was typed in place of the measured one, drawn beside it.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> from napari_patchwise import figures
    >>> from napari_patchwise.pipeline.measure import measure_channels
    >>> figure = figures.noise_figure(measure_channels(noisy)[0])
    >>> figure.savefig("figure.png")
    """
    figure, axes = mosaic([["variance"] * 2, ["map", "profile"]], 1.1, height_ratios=[3, 2])
    model, levels = measurement.model, measurement.levels
    plot = axes["variance"]
    plot.set(title="Noise at each intensity", xlabel="Intensity", ylabel="Variance")
    if levels.size:
        points = levels, measurement.variances, measurement.errors
        plot.errorbar(*points, fmt="o", markersize=3, color=MEASURED, label="measured")
        grid = np.linspace(levels.min(), levels.max(), 200)
        plot.plot(grid, model.variance(grid), color=EXPECTED, label="fitted")
        if used and used != model:
            plot.plot(grid, used.variance(grid), "--", color="#3cb371", label="in use")
        plot.set_ylim(bottom=0)
        plot.legend(frameon=False)
    else:
        plot.text(0.5, 0.5, "No points: too small, or free of noise", ha="center")
    lags = model.autocorrelation(_LAGS)
    _correlation(axes["map"], lags, "Correlation", 1)
    axes["profile"].plot(lags[_LAGS, _LAGS:], "o-", markersize=3, color=MEASURED, label="along X")
    axes["profile"].plot(lags[_LAGS:, _LAGS], "x:", color=EXPECTED, label="along Y")
    axes["profile"].set(xlabel="Distance (pixels)")
    axes["profile"].legend(frameon=False)
    return figure


def evidence_figure(evidence: Evidence, residual: ArrayLike | None = None) -> "Figure":
    """The residual's histogram and autocorrelation beside pure noise's.

    Parameters
    ----------
    evidence
        From `examine`.
    residual
        A plane in units of the noise, to show beside them.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> from napari_patchwise import figures
    >>> figure = figures.evidence_figure(pw.examine(pw.denoise(noisy))[0])
    >>> figure.savefig("figure.png")
    """
    top = ["histogram"] * 2 if residual is None else ["residual", "histogram"]
    figure, axes = mosaic([top, ["found", "pure"]], 1.1)
    if residual is not None:
        picture(axes["residual"], residual, "Removed (±3σ)", cmap="RdBu_r", vmin=-3, vmax=3)
    plot = axes["histogram"]
    plot.stairs(evidence.histogram, evidence.edges, fill=True, color=MEASURED, label="removed")
    plot.stairs(evidence.noise_histogram, evidence.edges, color=EXPECTED, label="pure noise")
    plot.set(title="Histogram", xlabel="Noise σ", yticks=[], xlim=(-5, 5))
    plot.margins(y=0.45)
    plot.legend(frameon=False, loc="upper center", handlelength=1, borderaxespad=0)
    _correlation(axes["found"], evidence.autocorrelation, "Its autocorrelation", 0.5)
    _correlation(axes["pure"], evidence.noise_autocorrelation, "Pure noise's", 0.5)
    return figure


def _correlation(plot: "Axes", lags: NDArray[np.float64], title: str, limit: float) -> None:
    picture(plot, lags, f"{title} (±{limit})", cmap="RdBu_r", vmin=-limit, vmax=limit)
