"""Show what a run removed beside what pure noise would be, and say whether it was only noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft, ndimage

from napari_patchwise.core.arrays import Floats
from napari_patchwise.diagnostics.sure import planes_of
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.noise.simulate import noise_at
from napari_patchwise.pipeline.fitted import Result
from napari_patchwise.pipeline.sampling import choose_crops
from napari_patchwise.pipeline.source import read

Finding = Literal["noise only", "structure removed", "noise left", "nothing removed"]

RADIUS = 8
_EDGES = np.linspace(-6, 6, 49)
_SAMPLE_PIXELS = 2**20
# Blurs under which removed structure adds up and noise averages out.
_BLURS = (0.0, 1.0, 2.0, 4.0)
# An estimated model can be this much too low. A good denoiser removes less than the noise.
_ALLOWED_POWER = 1.2
_LEAST_POWER = 0.45
# Blurred pure noise exceeds this many standard deviations at one pixel in 1.7 million.
_STANDS_OUT = 5.0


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
    layout = result.fitted.layout(result.image.shape, axes)
    planes: list[list[tuple[Floats, Floats]]] = [[] for _ in result.noise]
    for frame in layout.channel_frames():
        for box in choose_crops(layout, frame, (), 1, _SAMPLE_PIXELS, result.recipe.seed):
            arrays = read(result.source, box), read(result.image, box)
            for channel, at, pair in planes_of(layout, box, *arrays):
                source, denoised = (result.noise[channel].evened(own, at) for own in pair)
                planes[channel].append((source, denoised))
    return tuple(map(_examine, planes, result.noise))


def examine_planes(source: ArrayLike, denoised: ArrayLike, model: NoiseModel) -> Evidence:
    """The evidence for arrays of one channel that end in (Y, X), such as a preview."""
    source, denoised = np.asarray(source, np.float32), np.asarray(denoised, np.float32)
    if source.shape != denoised.shape or source.ndim < 2 or not source.size:
        raise ValueError(f"Need two images of one shape; got {source.shape} and {denoised.shape}.")
    return _examine([(source[i], denoised[i]) for i in np.ndindex(source.shape[:-2])], model)


def _sigma(model: NoiseModel, levels: Floats) -> Any:
    """In the dark a lone photon would be many σ, so σ is never taken below a third of one."""
    floor = (model.gain / 3) ** 2 if not model.curve else 0
    return np.sqrt(np.maximum(model.variance(levels), floor or np.finfo(np.float64).tiny))


def _examine(planes: Sequence[tuple[Floats, Floats]], model: NoiseModel) -> Evidence:
    rng = np.random.default_rng(0)
    found, pure, masks = [], [], []
    for source, denoised in planes if not model.is_noiseless else ():
        # Padding, saturation and gaps are left as they are, and say nothing either way.
        changed = np.isfinite(source) & np.isfinite(denoised) & (source != denoised)
        levels = np.where(changed, denoised, np.float32(0))
        # Noise left in the levels would shrink positive residuals more than negative ones.
        weight = ndimage.gaussian_filter(changed, 1.5, output=np.float32)
        scale = changed / _sigma(model, ndimage.gaussian_filter(levels, 1.5) / (weight + 1e-30))
        found.append((np.where(changed, source, 0) - levels) * scale)
        pure.append(noise_at(model, levels, rng) * scale)
        masks.append(changed)
    count = sum(int(mask.sum()) for mask in masks)
    if not count:
        verdict = "Nothing was removed" + (": there is no noise." if model.is_noiseless else ".")
        empty, lags = np.zeros(_EDGES.size - 1), model.autocorrelation(RADIUS)
        return Evidence("nothing removed", verdict, 0, _EDGES, empty, empty, 0 * lags, lags)

    histogram, noise_histogram = (
        sum(np.histogram(plane[mask], _EDGES)[0] for plane, mask in zip(group, masks, strict=True))
        / (count * np.diff(_EDGES))
        for group in (found, pure)
    )
    return Evidence(
        *_judge(found, pure, count, model),
        _EDGES,
        histogram,
        noise_histogram,
        _autocorrelation(found),
        model.autocorrelation(RADIUS),
    )


def _judge(
    found: list[Floats], pure: list[Floats], count: int, model: NoiseModel
) -> tuple[Finding, str, float]:
    """Compare with pure noise at several scales, overall and at the pixels that stand out."""
    ratios, everywhere, in_places = [], False, False
    for blur in _BLURS:
        seen, noise = (
            np.concatenate([ndimage.gaussian_filter(plane, blur).ravel() for plane in group]) ** 2
            for group in (found, pure)
        )
        area = 2 * np.pi * blur**2 + float(np.square(model.autocorrelation(3)).sum())
        # Offsets of whole lines are few, and a blur leaves them more of the power.
        stripes = (model.row_share + model.column_share) * area**0.5
        chance = area / count + min(stripes, 1) ** 2 * (area / count) ** 0.5
        ratios.append(float(seen.sum() / (noise.sum() + 1e-30)))
        everywhere |= ratios[-1] > _ALLOWED_POWER * np.exp(6 * np.sqrt(chance))
        # Photomultipliers' pulses vary in height, so single pixels have heavier tails than drawn.
        if blur or model.sigma > 5 * model.gain:
            limit = _STANDS_OUT**2 * _ALLOWED_POWER * noise[noise > 0].mean()
            in_places |= (seen > limit).sum() > 10 * (noise > limit).sum() + max(area, 3e-4 * count)
    power = ratios[0]
    if everywhere or in_places:
        how = f"up to {max(ratios):.1f} times the noise" if everywhere else "in places"
        advice = "Look at the residual, and smooth less."
        return "structure removed", f"Structure was removed too ({how}). {advice}", power
    removed = f"{min(power, 1):.0%} of its variance"
    if power < _LEAST_POWER:
        return "noise left", f"Structure was kept, but so was noise: only {removed} is gone.", power
    return (
        "noise only",
        f"Structure was kept: what was removed looks like noise ({removed}).",
        power,
    )


def _autocorrelation(planes: list[Floats]) -> NDArray[np.float64]:
    lags = np.arange(-RADIUS, RADIUS + 1)
    total = np.zeros((lags.size, lags.size))
    for plane in planes:
        shape = [fft.next_fast_len(length + RADIUS, real=True) for length in plane.shape]
        total += fft.irfft2(np.abs(fft.rfft2(plane, shape)) ** 2, shape)[np.ix_(lags, lags)]
    return total / total[RADIUS, RADIUS]
