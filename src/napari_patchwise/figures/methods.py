"""Pictures of what a method learned, and of the weights that it gives."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.figures.canvas import EXPECTED, MEASURED, mosaic, picture
from napari_patchwise.pipeline.fitted import LocalKernel
from napari_patchwise.pipeline.mixture_view import MixtureView

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PATCHES = 6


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
    figure, plots = mosaic([["window", "weights"]], 0.5)
    picture(plots["window"], window[plane], "Search window", cmap="gray")
    colours, (low, high) = kernel_colours(kernel)
    shown = picture(plots["weights"], weights[plane], "Weights", cmap=colours, vmin=low, vmax=high)
    figure.colorbar(shown, shrink=0.75, extend="max")
    return figure


def kernel_colours(kernel: LocalKernel) -> tuple[str, tuple[float, float]]:
    """A colormap that is dark at zero, and its limits. PAC-Bayes has negative weights too."""
    # The second largest: the centre's own may dwarf all the others.
    high = float(np.sort(np.abs(kernel.weights), axis=None)[-2:][0]) or 1.0
    return ("berlin", (-high, high)) if kernel.weights.min() < 0 else ("inferno", (0, high))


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
    figure, axes = mosaic(names, 0.85, width_ratios=[1, 2.6], height_ratios=[1, 1, 3])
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
    plot.semilogy(ranks[:dimension], values[:dimension], ".", color=MEASURED, label="kept")
    plot.axhline(1, color=EXPECTED, label="σ²")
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
    figure, axes = mosaic(names, 0.45 * len(names))
    trace = mixture.log_likelihoods
    axes["em"].plot(np.arange(1, len(trace) + 1), trace, ".-", color=MEASURED)
    axes["em"].set(title="EM's convergence", xlabel="Iteration", ylabel="Log-likelihood")
    axes["em"].locator_params("x", integer=True)
    if len(curve):
        sigmas, scores = curve[curve[:, 0].argsort()].T
        axes["bic"].plot(sigmas, scores, ".-", color=MEASURED)
        chosen = sigmas[scores.argmax()]
        axes["bic"].axvline(chosen, color=EXPECTED)
        axes["bic"].set(title=f"Chosen: σ = {chosen:.3g}", xlabel="σ", ylabel="BIC")
    return figure


def _patches(plot: "Axes", patches: NDArray[Any], slots: int, title: str) -> None:
    """The middle planes of patches with values from 0 to 1, in a row, with gaps between."""
    _, depth, height, width, samples = patches.shape
    strip = np.zeros((height, slots, width + 1, 4))
    colours = patches[:, depth // 2][..., [0, 1, 2] if samples > 2 else [0, 0, 0]]
    strip[:, : len(patches), :width, :3] = np.clip(colours, 0, 1).swapaxes(0, 1)
    strip[:, : len(patches), :width, 3] = 1
    picture(plot, strip.reshape(height, -1, 4)[:, :-1], title, interpolation="nearest")
