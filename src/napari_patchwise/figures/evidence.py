"""Pictures of the noise, of what was removed, and of what a method learned.

Each function returns a matplotlib figure that needs neither Qt nor a screen: save it with
`figure.savefig("name.pdf")`.
"""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_patchwise.diagnostics.residual import Evidence
from napari_patchwise.noise.estimate.measure import NoiseMeasurement
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.fitted import LocalKernel
from napari_patchwise.pipeline.mixture_view import MixtureView

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Legible on dark and on light.
_MEASURED, _EXPECTED = "#3f9be0", "#e8821e"
_WIDTH_INCHES = 4.4
_LAGS = 6
_PATCHES = 6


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
    figure, axes = _mosaic([["variance"] * 2, ["map", "profile"]], 1.1, height_ratios=[3, 2])
    model, levels = measurement.model, measurement.levels
    plot = axes["variance"]
    plot.set(title="Noise at each intensity", xlabel="Intensity", ylabel="Variance")
    if levels.size:
        points = levels, measurement.variances, measurement.errors
        plot.errorbar(*points, fmt="o", markersize=3, color=_MEASURED, label="measured")
        grid = np.linspace(levels.min(), levels.max(), 200)
        plot.plot(grid, model.variance(grid), color=_EXPECTED, label="fitted")
        if used and used != model:
            plot.plot(grid, used.variance(grid), "--", color="#3cb371", label="in use")
        plot.set_ylim(bottom=0)
        plot.legend(frameon=False)
    else:
        plot.text(0.5, 0.5, "No points: too small, or free of noise", ha="center")
    lags = model.autocorrelation(_LAGS)
    _correlation(axes["map"], lags, "Correlation", 1)
    axes["profile"].plot(lags[_LAGS, _LAGS:], "o-", markersize=3, color=_MEASURED, label="along X")
    axes["profile"].plot(lags[_LAGS:, _LAGS], "x:", color=_EXPECTED, label="along Y")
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
    figure, axes = _mosaic([top, ["found", "pure"]], 1.1)
    if residual is not None:
        _picture(axes["residual"], residual, "Removed (±3σ)", cmap="RdBu_r", vmin=-3, vmax=3)
    plot = axes["histogram"]
    plot.stairs(evidence.histogram, evidence.edges, fill=True, color=_MEASURED, label="removed")
    plot.stairs(evidence.noise_histogram, evidence.edges, color=_EXPECTED, label="pure noise")
    plot.set(title="Histogram", xlabel="Noise σ", yticks=[], xlim=(-5, 5))
    plot.margins(y=0.45)
    plot.legend(frameon=False, loc="upper center", handlelength=1, borderaxespad=0)
    _correlation(axes["found"], evidence.autocorrelation, "Its autocorrelation", 0.5)
    _correlation(axes["pure"], evidence.noise_autocorrelation, "Pure noise's", 0.5)
    return figure


def kernel_figure(image: Any, kernel: LocalKernel, axes: str | None = None) -> "Figure":
    """A pixel's search window beside its weights; of a 3D window, the plane of most weight.

    Parameters
    ----------
    image, axes
        As given to `Fitted.local_kernel`.
    kernel
        What that returned.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> from napari_patchwise import figures
    >>> kernel = pw.fit(noisy, pw.NLMeans()).local_kernel(noisy, (30, 30))
    >>> figure = figures.kernel_figure(noisy, kernel)
    >>> figure.savefig("figure.png")
    """
    letters = axes or "YX".rjust(kernel.weights.ndim, "Q")
    ends = [letters.upper().index(letter) for letter in "YX"]
    pair = np.broadcast_arrays(np.asarray(image[kernel.region], np.float32), kernel.weights)
    window, weights = (np.moveaxis(array, ends, (-2, -1)) for array in pair)
    plane = np.unravel_index(weights.sum(axis=(-2, -1)).argmax(), weights.shape[:-2])
    figure, plots = _mosaic([["window", "weights"]], 0.5)
    _picture(plots["window"], window[plane], "Search window", cmap="gray")
    colours, (low, high) = kernel_colours(kernel)
    shown = _picture(plots["weights"], weights[plane], "Weights", cmap=colours, vmin=low, vmax=high)
    figure.colorbar(shown, shrink=0.75, extend="max")
    return figure


def kernel_colours(kernel: LocalKernel) -> tuple[str, tuple[float, float]]:
    """A colormap that is dark at zero, and its limits. PAC-Bayes has negative weights too."""
    # The second largest: the centre's own may dwarf all the others.
    high = float(np.sort(np.abs(kernel.weights), axis=None)[-2:][0]) or 1.0
    if kernel.weights.min() < 0:
        return "twilight", (-1.25 * high, 1.25 * high)  # its two ends are the same white
    return "inferno", (0, high)


def group_figure(mixture: MixtureView, cluster: int) -> "Figure":
    """One of HDMI's groups: its mean, leading basis patches, draws, and eigenvalues against σ².

    Parameters
    ----------
    mixture
        From `Fitted.mixture`.
    cluster
        A value of the cluster map, from 1.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> from napari_patchwise import figures
    >>> figure = figures.group_figure(pw.fit(noisy, pw.HDMI()).mixture(), 1)
    >>> figure.savefig("figure.png")
    """
    names = [["mean", "basis"], ["mean", "draws"], ["spectrum"] * 2]
    figure, axes = _mosaic(names, 0.85, width_ratios=[1, 2.6], height_ratios=[1, 1, 3])
    mean, draws = mixture.mean_patch(cluster), mixture.draw(cluster, _PATCHES)
    basis = mixture.basis(cluster)[:_PATCHES]
    low, high = min(mean.min(), draws.min()), max(mean.max(), draws.max())
    scaled = [(patches - low) / (high - low or 1) for patches in (mean[None], draws)]
    _patches(axes["mean"], scaled[0], 1, f"Mean\n({mean.mean():.4g})")
    _patches(axes["draws"], scaled[1], _PATCHES, "Drawn from its model")
    basis = 0.5 + basis / (2 * np.abs(basis).max(axis=(1, 2, 3, 4), keepdims=True))
    _patches(axes["basis"], basis, _PATCHES, "Leading basis" if len(basis) else "Flat: no basis")

    values, dimension = mixture.eigenvalues(cluster), mixture.dimensions[cluster - 1]
    ranks, plot = np.arange(1, len(values) + 1), axes["spectrum"]
    plot.semilogy(ranks[dimension:], values[dimension:], ".", color="grey", label="taken as noise")
    plot.semilogy(ranks[:dimension], values[:dimension], ".", color=_MEASURED, label="kept")
    plot.axhline(1, color=_EXPECTED, label="σ²")
    plot.set(xlabel="Rank", ylabel="Eigenvalue / σ²", ylim=(0.1, 2 * max(values[0], 5)))
    plot.yaxis.set_major_formatter("{x:g}")
    plot.minorticks_off()
    plot.legend(frameon=False, loc="upper right")
    return figure


def learning_figure(mixture: MixtureView) -> "Figure":
    """EM's convergence, and the BIC curve if σ was chosen by it.

    Parameters
    ----------
    mixture
        From `Fitted.mixture`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> from napari_patchwise import figures
    >>> figure = figures.learning_figure(pw.fit(noisy, pw.HDMI()).mixture())
    >>> figure.savefig("figure.png")
    """
    curve = mixture.bic_curve
    names = [["em"], ["bic"]] if len(curve) else [["em"]]
    figure, axes = _mosaic(names, 0.45 * len(names))
    trace = mixture.log_likelihoods
    axes["em"].plot(np.arange(1, len(trace) + 1), trace, ".-", color=_MEASURED)
    axes["em"].set(title="EM's convergence", xlabel="Iteration", ylabel="Log-likelihood")
    axes["em"].locator_params("x", integer=True)
    if len(curve):
        sigmas, scores = curve[curve[:, 0].argsort()].T
        axes["bic"].plot(sigmas, scores, ".-", color=_MEASURED)
        chosen = sigmas[scores.argmax()]
        axes["bic"].axvline(chosen, color=_EXPECTED)
        axes["bic"].set(title=f"Chosen: σ = {chosen:.3g}", xlabel="σ", ylabel="BIC")
    return figure


def gallery_figure(
    images: Mapping[str, ArrayLike], limits: Sequence[float], columns: int = 2
) -> "Figure":
    """Titled grey or RGB planes side by side, all with the same black and white.

    Parameters
    ----------
    images
        The planes, by title.
    limits
        The values shown as black and as white.
    columns
        Planes in a row.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> from napari_patchwise import figures
    >>> planes = {"raw": noisy, "denoised": pw.denoise(noisy).image}
    >>> figure = figures.gallery_figure(planes, (70, 130))
    >>> figure.savefig("figure.png")
    """
    rows = math.ceil(len(images) / columns)
    height, width = np.shape(next(iter(images.values())))[:2]
    figure = _figure(rows / columns * (np.clip(height / width, 0.4, 1.5) + 0.12))
    low, high = limits
    for index, (title, image) in enumerate(images.items(), 1):
        scaled = np.clip((np.asarray(image, np.float32) - low) / (high - low), 0, 1)
        plot = figure.add_subplot(rows, columns, index)
        _picture(plot, np.nan_to_num(scaled), title, cmap="gray", vmin=0, vmax=1)
    return figure


def recolour(figure: "Figure", ink: str) -> None:
    """Draw text and frames in `ink`, on a transparent ground."""
    from matplotlib.text import Text

    figure.set_facecolor("none")
    for plot in figure.axes:
        plot.set_facecolor("none")
        plot.tick_params(which="both", colors=ink)
        plot.spines[:].set_color(ink)
    for text in figure.findobj(Text):
        text.set_color(ink)


def _figure(aspect: float) -> "Figure":
    # matplotlib takes most of a second to import, so that waits until something is drawn.
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure((_WIDTH_INCHES, _WIDTH_INCHES * aspect), layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def _mosaic(names: Any, aspect: float, **options: Any) -> tuple["Figure", dict[Any, "Axes"]]:
    figure = _figure(aspect)
    axes = figure.subplot_mosaic(names, **options)
    for plot in axes.values():
        plot.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _picture(plot: "Axes", values: ArrayLike, title: str, **options: Any) -> Any:
    plot.set_title(title, fontsize="medium", parse_math=False)
    plot.set_axis_off()
    return plot.imshow(values, **options)


def _patches(plot: "Axes", patches: NDArray[Any], slots: int, title: str) -> None:
    """The middle planes of patches with values from 0 to 1, in a row, with gaps between."""
    _, depth, height, width, samples = patches.shape
    strip = np.zeros((height, slots, width + 1, 4))
    colours = patches[:, depth // 2][..., [0, 1, 2] if samples > 2 else [0, 0, 0]]
    strip[:, : len(patches), :width, :3] = np.clip(colours, 0, 1).swapaxes(0, 1)
    strip[:, : len(patches), :width, 3] = 1
    _picture(plot, strip.reshape(height, -1, 4)[:, :-1], title, interpolation="nearest")


def _correlation(plot: "Axes", lags: NDArray[np.float64], title: str, limit: float) -> None:
    _picture(plot, lags, f"{title} (±{limit})", cmap="RdBu_r", vmin=-limit, vmax=limit)
