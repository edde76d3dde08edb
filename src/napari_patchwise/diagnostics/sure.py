"""Monte Carlo SURE (Stein's unbiased risk estimate): a denoiser's error, without the truth.

By Stein's lemma the squared error of f(y) is on average (f(y) - y)² - variance + 2 cov(f(y), y).
The covariance, or divergence, is how much of the noise f lets through. To measure it, add a
little noise that follows the model, denoise again, and see how much of it comes out.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_patchwise.core.arrays import Excerpt, Floats
from napari_patchwise.core.box import Box
from napari_patchwise.core.progress import Progress
from napari_patchwise.core.team import Team
from napari_patchwise.noise.field import Position
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.noise.simulate import unit_noise
from napari_patchwise.pipeline.axes import Layout
from napari_patchwise.pipeline.fitted import Fitted
from napari_patchwise.pipeline.measure import Noise, checked_noise, checked_seed, noise_of_channels
from napari_patchwise.pipeline.source import Image, axes_of, checked_image, read

Denoiser = Fitted | Callable[[Floats], Any]

MOST_VALUES = 2**28
# The probe's size in units of the noise. NL-Means answers a step of 0.1 with a visible bias.
_STEP = 0.03


@dataclass(frozen=True)
class ErrorEstimate:
    """An estimate of the mean squared error, in image units squared."""

    mse: float
    """As good as the noise model: a variance 1% off moves it by 1% of `raw_mse`, perhaps to below
    0. That is the same for every method, so differences between methods are far more exact."""
    raw_mse: float
    """The error of the noisy image itself: the mean variance of the noise."""

    @property
    def rmse(self) -> float:
        """The root of `mse`, or 0."""
        return float(np.sqrt(max(self.mse, 0)))


def estimate_error(
    fitted: Fitted,
    image: Image,
    *,
    axes: str | None = None,
    region: Sequence[slice] | None = None,
    denoised: Floats | None = None,
    noise: Noise = None,
    seed: int = 0,
    workers: int | None = None,
    progress: Progress | None = None,
) -> ErrorEstimate:
    """Estimate the mean squared error of a fit by Monte Carlo SURE, with no ground truth.

    It costs one more run. To compare fits, give them the same region, seed and noise.

    Parameters
    ----------
    fitted
        The fit to judge.
    image, axes, region
        As for `Fitted.apply`.
    denoised
        The image that `fitted.apply` gave, if it is at hand.
    noise
        The noise to judge by, as for `denoise`. The fit's own if not given.
    seed, workers, progress
        As for `denoise`.

    Returns
    -------
    ErrorEstimate
        `mse` and `rmse` of the result, and `raw_mse` of the input.

    Raises
    ------
    ValueError
        If the region is empty or too large for memory, or `denoised` has another shape.

    References
    ----------
    .. [1] S. Ramani, T. Blu and M. Unser, Monte-Carlo SURE: A Black-Box Optimization of
       Regularization Parameters for General Denoising Algorithms, IEEE Transactions on Image
       Processing 17, 2008.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> error = pw.estimate_error(pw.fit(noisy, pw.Gaussian(), noise=10), noisy)
    >>> error.mse < error.raw_mse / 4
    True
    """
    image, axes = checked_image(image), axes_of(image, axes)
    layout = fitted.layout(image.shape, axes)
    with Team.start(workers, progress) as team:
        fitted = fitted.adapted(image, layout.axes, team.part(0))
        given = noise_of_channels(checked_noise(noise), layout)
        models = [model or own for model, own in zip(given, fitted.noise, strict=True)]
        sure = MonteCarloSure.of(image, layout, region, models, seed)
        if denoised is None:
            denoised, team = sure.run(fitted, team.part(0.5)), team.part(0.5)
        elif denoised.shape != sure.values.shape:
            raise ValueError(f"denoised has shape {denoised.shape}, not {sure.values.shape}.")
        sure.drop_fixed_pixels([denoised])
        return sure.error(denoised, sure.divergence(fitted, denoised, team))


@dataclass(frozen=True)
class MonteCarloSure:
    """A region of a noisy image, with the probe that every denoiser is tried on."""

    image: Image
    layout: Layout
    box: Box
    noise: Sequence[NoiseModel]
    raw: Floats
    values: Floats
    """`raw`, with a typical value in place of each that is not finite."""
    variance: Floats
    """Of the noise; 0 at the pixels that do not count."""
    probe: Floats

    @classmethod
    def of(
        cls,
        image: Image,
        layout: Layout,
        region: Sequence[slice] | None,
        noise: Sequence[NoiseModel],
        seed: int,
    ) -> Self:
        box, rng = checked_region(layout, region), np.random.default_rng(checked_seed(seed))
        raw = read(image, box)
        values, variance, probe = np.empty((3, *raw.shape), np.float32)
        for channel, at, (source, *targets) in planes_of(layout, box, raw, values, variance, probe):
            model, finite = noise[channel], np.isfinite(source)
            filler = np.median(source[finite]) if 0 < finite.sum() < finite.size else 0
            plane = np.where(finite, source, np.float32(filler))
            level = ndimage.uniform_filter(plane, 5)
            # A photon is a finite step. Its effect matches the slope at a pixel's value best if
            # the variance is taken halfway between that value and its mean.
            size = np.sqrt(model.variance((plane + level) / 2, at))
            targets[0][...] = plane
            targets[1][...] = model.variance(level, at) * finite
            targets[2][...] = unit_noise(model, plane.shape, rng) * size * finite
        return cls(image, layout, box, noise, raw, values, variance, probe)

    def drop_fixed_pixels(self, estimates: Sequence[Floats]) -> None:
        """Leave out padding and saturation: constant regions that every estimate kept."""
        fixed = np.logical_and.reduce([estimate == self.values for estimate in estimates])
        for _, _, (plane, marks) in planes_of(self.layout, self.box, self.values, fixed):
            if marks.any():
                flat = ndimage.maximum_filter(plane, 3) == ndimage.minimum_filter(plane, 3)
                marks &= ndimage.maximum_filter(flat, 7)
        self.variance[fixed] = self.probe[fixed] = 0

    def run(self, denoiser: Denoiser, team: Team, step: float = 0) -> Floats:
        """Denoise the region with `step` times the probe added."""
        if not isinstance(denoiser, Fitted):
            probed = self.values + step * self.probe
            if np.dtype(self.image.dtype).kind in "iu":
                # A function that casts to integers would not see so small a step. Whole steps
                # at a few random pixels have the same mean.
                dither = np.random.default_rng(0).random(probed.shape, np.float32)
                probed = self.values + np.floor(step * self.probe + np.clip(dither, 1e-6, 1 - 1e-6))
            estimate = _checked_estimate(denoiser(probed), self.box)
            team.advance()
            return estimate
        image, shape, axes = self.image, self.layout.shape, self.layout.axes
        if step:
            held = denoiser.tiling(shape, axes).needed(self.box)
            pixels = read(image, held).copy()
            pixels[self.box.slices(held)] += step * self.probe
            image = Excerpt(pixels, held, shape)
        estimate = denoiser.apply_with(team, image, axes, self.box.slices(), None).image
        return np.where(np.isfinite(self.raw), estimate, self.values)

    def divergence(self, denoiser: Denoiser, estimate: Floats, team: Team) -> Floats:
        """At each pixel, an unbiased estimate of the covariance of `estimate` with the noise."""
        change = self.run(denoiser, team, _STEP) - estimate
        passed = np.multiply(change, self.probe / _STEP, dtype=np.float32)
        if isinstance(denoiser, Fitted):
            overfits = [fit.method.overfit(fit.state) for fit in denoiser.fits if fit.state]
            passed += sum(overfits) / len(denoiser.fits) * self.variance
        return passed

    def removed(self, estimate: Floats) -> Floats:
        """The residual, and 0 at the values that are not finite."""
        return np.where(np.isfinite(self.raw), self.values - estimate, np.float32(0))

    def error(self, estimate: Floats, passed: Floats) -> ErrorEstimate:
        """Stein's unbiased estimate."""
        count = max(int(np.count_nonzero(np.isfinite(self.raw))), 1)
        removed, through, noise = (
            float(term.sum(dtype=np.float64) / count)
            for term in (np.square(self.removed(estimate)), passed, self.variance)
        )
        return ErrorEstimate(removed + 2 * through - noise, noise)


def checked_region(layout: Layout, region: Sequence[slice] | None) -> Box:
    """Refuse a region whose estimates would not fit in memory."""
    box = layout.region(region)
    if (size := np.prod(box.shape, dtype=object)) > MOST_VALUES:
        raise ValueError(
            f"Errors are estimated in memory, for up to {MOST_VALUES:,} values, and this is "
            f"{size:,}. Pass a smaller region."
        )
    return box


def planes_of(
    layout: Layout, box: Box, *arrays: NDArray[Any]
) -> Iterator[tuple[int, Position, list[NDArray[Any]]]]:
    """For each plane of `box`: its channel, its position, and a view of it in each array."""
    plane_axes = layout.plane_axes
    views = [np.moveaxis(array, plane_axes, (-2, -1)) for array in arrays]
    others = [axis for axis in range(len(box.shape)) if axis not in plane_axes]
    for index in np.ndindex(views[0].shape[:-2]):
        pixel = np.array(box.start)
        pixel[others] += np.array(index, int)
        number = layout.plane_numbers(Box.of([1] * len(pixel), pixel.tolist())).item()
        at = Position(number, *(box.start[axis] for axis in plane_axes))
        yield layout.channel_of(pixel.tolist()), at, [view[index] for view in views]


def _checked_estimate(estimate: Any, box: Box) -> Floats:
    values = np.asarray(getattr(estimate, "image", estimate))
    if values.shape != box.shape or values.dtype.kind not in "iuf":
        raise ValueError(
            f"A denoiser must return real values in the shape it was given, {box.shape}; "
            f"got {values.dtype} of shape {values.shape}."
        )
    if not np.isfinite(values).all():
        raise ValueError("A denoiser returned NaN or infinity for finite input.")
    return values.astype(np.float32)
