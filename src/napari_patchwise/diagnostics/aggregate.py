"""Combine whole estimates with exponential weights, after Le Pennec and Salmon."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from numbers import Real

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.special import softmax

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.progress import Progress
from napari_patchwise.core.team import Team
from napari_patchwise.diagnostics.sure import (
    Denoiser,
    ErrorEstimate,
    MonteCarloSure,
    checked_region,
    planes_of,
)
from napari_patchwise.methods import Method
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.api import fit
from napari_patchwise.pipeline.axes import Layout
from napari_patchwise.pipeline.fitted import Fitted
from napari_patchwise.pipeline.measure import (
    Noise,
    checked_noise,
    estimate_noise,
    noise_of_channels,
)
from napari_patchwise.pipeline.source import Image, axes_of, checked_image, spacing_of

MOST_ESTIMATORS = 64
_GLOBAL_MIXTURES, _LOCAL_MIXTURES = 20_000, 130
_FINEST_STEPS = 100
_CELLS_IN_A_WINDOW = 4


@dataclass(frozen=True, eq=False, repr=False)
class Aggregate:
    """A weighted combination of estimates."""

    image: Floats
    """float32, in the shape and units of the input, or of its region."""
    weights: NDArray[np.floating]
    """One for each estimator, summing to 1. If local, one array like `image` for each."""
    errors: tuple[ErrorEstimate, ...]
    """The estimated error of each estimator by itself."""
    noise: tuple[NoiseModel, ...]

    def __repr__(self) -> str:
        means = self.weights.reshape(len(self.errors), -1).mean(axis=1)
        return f"<Aggregate of shape {self.image.shape}, mean weights {means.round(2).tolist()}>"


def aggregate(
    image: Image,
    estimators: Sequence[Method | Denoiser],
    *,
    local: bool = False,
    window: int = 48,
    temperature: float = 4.0,
    axes: str | None = None,
    spacing: Mapping[str, float] | None = None,
    span: str | None = None,
    noise: Noise = None,
    region: Sequence[slice] | None = None,
    workers: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Aggregate:
    """Combine several denoisers, weighted by their estimated risk.

    Each mixture of the estimates, on a grid that includes each one alone, gets the weight
    exp(-risk / (temperature * σ²)). The result is their weighted mean. The risk counts the noise
    that an estimator lets through, so each runs twice, and copying the input wins nothing.

    Parameters
    ----------
    estimators
        Methods, fits, or functions from a float32 array to an array of its shape. A function
        must give the same output for the same input.
    local
        Let the weights vary from place to place, in each plane and channel.
    window
        The width in pixels over which local risks are summed.
    temperature
        Higher values even the weights out. The oracle inequality holds from 4 up.
    region
        A slice for each axis, to combine only that box. The work is done in memory.
    image, axes, spacing, span, noise, workers, seed, progress
        As for `denoise`.

    Returns
    -------
    Aggregate
        The combined `image`, the `weights`, and the `errors` of the estimators.

    Raises
    ------
    ValueError, TypeError
        If the image or an option cannot be used. The message gives the cause and the remedy.

    References
    ----------
    .. [1] J. Salmon and E. Le Pennec, An Aggregator Point of View on NL-Means, SPIE Wavelets
       XIII, 2009.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> combined = pw.aggregate(noisy, [pw.Gaussian(), lambda image: image])
    >>> int(combined.weights.argmax())
    0
    """
    given, image, axes = image, checked_image(image), axes_of(image, axes)
    estimators = _checked(estimators, window, temperature)
    fits = [estimator for estimator in estimators if isinstance(estimator, Fitted)]
    layout = fits[0].layout(image.shape, axes) if fits else Layout.of(image.shape, axes)
    spacing = spacing_of(given, layout.axes, spacing)
    checked_region(layout, region)
    stated = noise_of_channels(checked_noise(noise), layout)

    with Team.start(workers, progress) as team:
        measuring = team.part(0.04, "Estimating the noise")
        found: Sequence[NoiseModel | None] = fits[0].noise if fits else stated
        if None in stated and not fits:
            found = estimate_noise(image, layout.axes, seed=seed, workers=workers)
        models = tuple(a or b or NoiseModel() for a, b in zip(stated, found, strict=True))
        sure = MonteCarloSure.of(image, layout, region, models, seed)
        measuring.advance()

        def fitted(estimator: Method | Denoiser, team: Team) -> Denoiser:
            if isinstance(estimator, Fitted):
                return estimator.adapted(image, layout.axes, team.part(0))
            if not isinstance(estimator, Method):
                return estimator
            return fit(
                image,
                estimator,
                axes=layout.axes,
                spacing=spacing,
                span=span,
                noise=models,
                workers=workers,
                seed=seed,
                progress=lambda *_: team.advance(0),
            )

        share = 0.48 / len(estimators)
        denoisers, estimates = [], []
        for estimator in estimators:
            step = team.part(share, "Denoising")
            denoisers.append(fitted(estimator, step))
            estimates.append(sure.run(denoisers[-1], step))
        sure.drop_fixed_pixels(estimates)
        passed = [
            sure.divergence(denoiser, estimate, team.part(share, "Estimating the risks"))
            for denoiser, estimate in zip(denoisers, estimates, strict=True)
        ]
    errors = tuple(map(sure.error, estimates, passed))
    removed = [sure.removed(estimate) for estimate in estimates]
    if local:
        weights = _local_weights(sure, removed, passed, window, temperature)
    else:
        weights = _global_weights(sure, removed, passed, temperature)
    # Subtracting from the input leaves exactly as they were the pixels that no estimate changed.
    combined = sure.raw - sum(w * r for w, r in zip(weights, removed, strict=True))
    return Aggregate(combined.astype(np.float32), weights, errors, models)


def mixture_grid(count: int, most: int) -> NDArray[np.float64]:
    """(mixtures, count) weights in equal steps, as fine as gives at most `most` mixtures."""
    steps = 1
    while steps < _FINEST_STEPS and math.comb(steps + count, count - 1) <= most:
        steps += 1
    picks = np.array(list(combinations_with_replacement(range(count), steps)))
    return np.stack([(picks == index).mean(axis=1) for index in range(count)], axis=1)


def _posterior_mean(
    products: NDArray[np.float64], passed: NDArray[np.float64], mixtures: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Weights (..., k) from sums of residual products (..., k, k) and of passed noise (..., k).

    Both are already divided by the temperature.
    """
    pairs = (mixtures[:, :, None] * mixtures[:, None, :]).reshape(len(mixtures), -1)
    risks = products.reshape(*passed.shape[:-1], -1) @ pairs.T + 2 * passed @ mixtures.T
    return softmax(-risks, axis=-1) @ mixtures


def _noise_density(model: NoiseModel) -> float:
    """How much more than white noise this noise moves a sum over neighbouring pixels."""
    return max(1.0, float(model.autocorrelation(2).sum()))


def _global_weights(
    sure: MonteCarloSure, removed: list[Floats], passed: list[Floats], temperature: float
) -> NDArray[np.floating]:
    count = len(removed)
    products, through = np.zeros((count, count)), np.zeros(count)
    arrays = (sure.variance, *removed, *passed)
    for channel, _, (variance, *planes) in planes_of(sure.layout, sure.box, *arrays):
        if variance.any():
            scale = temperature * _noise_density(sure.noise[channel])
            scale *= variance.sum(dtype=np.float64) / np.count_nonzero(variance)
            residuals = np.array(planes[:count], np.float64).reshape(count, -1)
            products += residuals @ residuals.T / scale
            through += np.array([plane.sum(dtype=np.float64) for plane in planes[count:]]) / scale
    if not sure.variance.any():  # without noise, whatever was removed is error
        return _least_changed(removed)
    return _posterior_mean(products, through, mixture_grid(count, _GLOBAL_MIXTURES))


def _least_changed(removed: Sequence[Floats]) -> NDArray[np.float64]:
    sizes = [np.square(residual, dtype=np.float64).sum() for residual in removed]
    return np.eye(len(removed))[np.argmin(sizes)]


def _local_weights(
    sure: MonteCarloSure,
    removed: list[Floats],
    passed: list[Floats],
    window: int,
    temperature: float,
) -> NDArray[np.floating]:
    """Solve on a grid of cells, a few to a window, and interpolate between them."""
    count, cell = len(removed), max(window // _CELLS_IN_A_WINDOW, 1)
    mixtures = mixture_grid(count, _LOCAL_MIXTURES)
    weights = np.empty((count, *sure.box.shape), np.float32)

    def window_sums(plane: NDArray) -> NDArray[np.float64]:
        for axis, length in enumerate(plane.shape):
            plane = np.add.reduceat(plane, range(0, length, cell), axis, np.float64)
        side = window / cell
        return side**2 * ndimage.gaussian_filter(plane, side / math.sqrt(2 * math.pi))

    arrays = (sure.variance, *removed, *passed, *weights)
    for channel, _, (variance, *planes) in planes_of(sure.layout, sure.box, *arrays):
        residuals, through, targets = (planes[i * count : (i + 1) * count] for i in range(3))
        if not variance.any():
            for target, weight in zip(targets, _least_changed(residuals), strict=True):
                target[...] = weight
            continue
        scale = window_sums(variance) / (window_sums(variance > 0) + 1e-9)
        scale = (scale + 1e-6 * scale.max()) * temperature * _noise_density(sure.noise[channel])
        products = np.empty((*scale.shape, count, count))
        for i, j in combinations_with_replacement(range(count), 2):
            sums = window_sums(np.multiply(residuals[i], residuals[j], dtype=np.float64))
            products[..., i, j] = products[..., j, i] = sums / scale
        sums = np.stack([window_sums(plane) / scale for plane in through], axis=-1)
        coarse = np.array(
            [_posterior_mean(*row, mixtures) for row in zip(products, sums, strict=True)]
        )
        for index, target in enumerate(targets):
            fine = ndimage.zoom(coarse[..., index], cell, order=1, mode="nearest", grid_mode=True)
            target[...] = fine[: target.shape[0], : target.shape[1]]
    return weights


def _checked(
    estimators: Sequence[Method | Denoiser], window: int, temperature: float
) -> list[Method | Denoiser]:
    if not isinstance(estimators, list | tuple):
        raise TypeError(f"estimators must be a list of methods or functions; got {estimators!r}.")
    if not 0 < len(estimators) <= MOST_ESTIMATORS:
        raise ValueError(f"Give 1 to {MOST_ESTIMATORS} estimators; got {len(estimators)}.")
    for estimator in estimators:
        if isinstance(estimator, type) and issubclass(estimator, Method):
            raise TypeError(f"Pass {estimator.__name__}(), with the brackets, not the class.")
        if not (isinstance(estimator, Method | Fitted) or callable(estimator)):
            raise TypeError(
                "Each estimator must be a method, a fit or a function of the image, since its "
                f"risk is measured by running it again; got {type(estimator).__name__}."
            )
    if not isinstance(window, int | np.integer) or window < 4:
        raise ValueError(f"window must be a whole number of pixels, 4 or more; got {window!r}.")
    if not isinstance(temperature, Real) or not 0 < temperature < math.inf:
        raise ValueError(f"temperature must be a positive number; got {temperature!r}.")
    return list(estimators)
