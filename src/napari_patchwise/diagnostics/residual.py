"""Show what a run removed beside what pure noise would be, and say whether it was only noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft, ndimage

from napari_patchwise.core.arrays import Floats
from napari_patchwise.diagnostics.rawness import why_not_raw, why_wrong
from napari_patchwise.diagnostics.sure import planes_of
from napari_patchwise.diagnostics.verdict import Finding, Plane, judge
from napari_patchwise.noise.field import Position
from napari_patchwise.noise.model import WHY_NO_NOISE, NoiseModel
from napari_patchwise.noise.simulate import noise_at
from napari_patchwise.pipeline.channel_fit import blended
from napari_patchwise.pipeline.correction import Correction
from napari_patchwise.pipeline.fitted import Fitted, Result
from napari_patchwise.pipeline.measure import measure_layout
from napari_patchwise.pipeline.sampling import choose_crops
from napari_patchwise.pipeline.source import read

RADIUS = 8
_EDGES = np.linspace(-6, 6, 49)
_SAMPLE_PIXELS = 2**20
_LEVELS = 2**12
_CHANCE = 5
_NO_NOISE = f"Nothing was removed: there is no noise. {WHY_NO_NOISE}"


@dataclass(frozen=True, eq=False)
class Evidence:
    """The residual of one channel in units of the noise, beside noise drawn from the model."""

    finding: Finding
    verdict: str
    """The finding in one line."""
    power: float
    """The residual's variance over the noise's: a little under 1 for a good run."""
    edges: NDArray[np.float64]
    """Of the histograms' bins, in standard deviations."""
    histogram: NDArray[np.float64]
    noise_histogram: NDArray[np.float64]
    """Densities, each with an integral of about 1."""
    autocorrelation: NDArray[np.float64]
    noise_autocorrelation: NDArray[np.float64]
    """Over lags (dy, dx) up to `RADIUS`, with 1 at the centre."""


def residual_in_noise_units(source: ArrayLike, denoised: ArrayLike, model: NoiseModel) -> Floats:
    """What was removed from each pixel of one channel, over the noise's σ there."""
    source, denoised = np.asarray(source, np.float32), np.asarray(denoised, np.float32)
    with np.errstate(invalid="ignore"):  # infinity minus itself
        return ((source - denoised) / _sigma(model, denoised)).astype(np.float32)


def examine(result: Result, axes: str | None = None) -> tuple[Evidence, ...]:
    """Test whether what was removed is only noise, on a bounded sample of the residual.

    Parameters
    ----------
    result
        Of a whole image.
    axes
        As given to `Fitted.apply`, if any were.

    Returns
    -------
    tuple of Evidence
        For each channel: a `verdict` in words, and the residual's power, histogram and
        autocorrelation beside those of pure noise.

    Raises
    ------
    ValueError
        If the axes do not give the fit's channels.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> (evidence,) = pw.examine(pw.denoise(noisy))
    >>> round(evidence.power)
    1
    """
    return examine_sample(result, axes)


def examine_sample(
    result: Result,
    axes: str | None = None,
    pixels: int = _SAMPLE_PIXELS,
    measured: Sequence[NoiseModel] | None = None,
) -> tuple[Evidence, ...]:
    """`examine` on so many pixels. The noise is measured afresh unless it is given."""
    fitted, recipe = result.fitted, result.recipe
    layout = fitted.layout(result.image.shape, axes)
    if measured is None:
        found = measure_layout(result.source, layout, recipe.open_camera(), recipe.seed)
        measured = [own.model for own in found]
    sampled: list[list[tuple[Any, Any, Position]]] = [[] for _ in result.noise]
    for frame in layout.channel_frames():
        for box in choose_crops(layout, frame, (), 1, pixels, recipe.seed):
            arrays = (read(own, box, exact=True) for own in (result.source, result.image))
            for channel, at, (source, denoised) in planes_of(layout, box, *arrays):
                sampled[channel].append((source, denoised, at))
    return tuple(map(partial(examine_channel, fitted), range(len(sampled)), sampled, measured))


def examine_channel(
    fitted: Fitted, channel: int, planes: Sequence[tuple[Any, Any, Position]], measured: NoiseModel
) -> Evidence:
    """The evidence in some raw and denoised planes."""
    correction = fitted.correction(channel)
    model, strength = fitted.noise[channel].shifted(-correction.origin), fitted.recipe.strength
    pairs = [(*comparable(correction, *own, strength), own[2]) for own in planes]
    evidence = _examine(pairs, model)
    raws = [(correction.from_origin(raw), at) for raw, _, at in planes]
    levels = pairs[0][1].ravel()[:: pairs[0][1].size // _LEVELS + 1]
    measured = measured.shifted(-correction.origin)
    if words := why_not_raw(raws, measured):
        return replace(evidence, finding="not raw", verdict=words)
    if words := why_wrong(model, measured, levels[np.isfinite(levels)], fitted.recipe.span != "YX"):
        return replace(evidence, finding="wrong noise", verdict=words)
    return evidence


def comparable(
    correction: Correction, raw: Any, denoised: Any, at: Position, strength: float
) -> tuple[Floats, Floats]:
    """A plane and its result at full strength, as the method saw them."""
    is_kept = raw == denoised
    denoised = blended(raw, denoised, 1 / strength) if 0 < strength < 1 else denoised
    source = correction.apply(raw, at)
    return source, np.where(is_kept, source, correction.of_result(denoised, at))


def examine_planes(source: ArrayLike, denoised: ArrayLike, model: NoiseModel) -> Evidence:
    """The evidence for arrays of one channel that end in (Y, X), such as a preview."""
    source, denoised = np.asarray(source, np.float32), np.asarray(denoised, np.float32)
    if source.shape != denoised.shape or source.ndim < 2 or not source.size:
        raise ValueError(f"Need two images of one shape; got {source.shape} and {denoised.shape}.")
    planes = enumerate(np.ndindex(source.shape[:-2]))
    return _examine([(source[i], denoised[i], Position(n)) for n, i in planes], model)


def _sigma(model: NoiseModel, levels: Floats) -> Any:
    """In the dark a lone photon would be many σ, so σ is never taken below a third of one."""
    floor = (model.gain / 3) ** 2 if not model.curve else 0
    return np.sqrt(np.maximum(model.variance(levels), floor or np.finfo(np.float64).tiny))


def _examine(pairs: Sequence[tuple[Floats, Floats, Position]], model: NoiseModel) -> Evidence:
    rng, planes, light = np.random.default_rng(0), [], np.zeros(3)
    for source, denoised, at in pairs if not model.is_noiseless else ():
        # Padding, saturation and gaps are left as they are, and say nothing either way.
        changed = np.isfinite(source) & np.isfinite(denoised) & (source != denoised)
        levels = np.where(changed, denoised, np.float32(0))
        # Noise left in the levels would shrink positive residuals more than negative ones.
        weight = ndimage.gaussian_filter(changed, 1.5, output=np.float32)
        smooth = ndimage.gaussian_filter(levels, 1.5) / (weight + 1e-30)
        sigma, residual = _sigma(model, smooth), np.where(changed, source, 0) - levels
        scaled = (
            own * (changed / sigma)
            for own in (residual, noise_at(model, levels, rng), levels - smooth)
        )
        found, pure, details = (own.astype(np.float32) for own in scaled)
        planes.append(Plane(found, pure, details, changed, at))
        light += (
            residual.sum(dtype=float),
            np.abs(levels).sum(dtype=float),
            (changed * sigma**2).sum(),
        )
    count = sum(int(own.changed.sum()) for own in planes)
    if not count:
        verdict = _NO_NOISE if model.is_noiseless else "Nothing was removed."
        empty, lags = np.zeros(_EDGES.size - 1), model.autocorrelation(RADIUS)
        return Evidence("nothing removed", verdict, 0, _EDGES, empty, empty, 0 * lags, lags)

    histogram, noise_histogram = (
        sum(np.histogram(getattr(own, name)[own.changed], _EDGES)[0] for own in planes)
        / (count * np.diff(_EDGES))
        for name in ("residual", "pure")
    )
    lost, total, variance = light
    is_lost = lost**2 > _CHANCE**2 * variance * np.abs(model.autocorrelation(RADIUS)).sum()
    return Evidence(
        *judge(planes, model, is_lost * lost / (total + 1e-300)),
        _EDGES,
        histogram,
        noise_histogram,
        _autocorrelation([own.residual for own in planes]),
        model.autocorrelation(RADIUS),
    )


def _autocorrelation(planes: list[Floats]) -> NDArray[np.float64]:
    lags = np.arange(-RADIUS, RADIUS + 1)
    total = np.zeros((lags.size, lags.size))
    for plane in planes:
        shape = [fft.next_fast_len(length + RADIUS, real=True) for length in plane.shape]
        total += fft.irfft2(np.abs(fft.rfft2(plane, shape)) ** 2, shape)[np.ix_(lags, lags)]
    return total / total[RADIUS, RADIUS]
