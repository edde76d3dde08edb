"""Recognise data that were interpolated to more planes, or to several times as many pixels."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from napari_patchwise.core.arrays import Doubles, Floats
from napari_patchwise.noise.model import NoiseModel

PLANES = 12
"""How deep a crop must be for `plane_correlation` to see the correlation end."""
MARGIN = 1.15
"""Values near an old pixel are noisier than the mean. This factor on σ was best in simulations."""
_MOST_LAG = 6
_LEAST_CORRELATION = 0.1
# Blocks see the noise of a smaller enlargement by themselves.
_LEAST_FACTOR, _MOST_FACTOR = 2.3, 6.2
# A rhythm counts from this many times the median power. Chance gives about 10.
_RHYTHM = 30
_MOST_SIDE = 1024


def correlation_of_details(crops: Sequence[Floats], most: int) -> Doubles:
    """How the finest details of planes 1 to `most` apart correlate."""
    sums = np.zeros((2, most))
    for crop in crops:
        with np.errstate(all="ignore"):
            details = np.diff(np.diff(crop[:, :96, :96].astype(float), 2, axis=1), 2, axis=2)
        details = details.reshape(len(crop), -1)
        details = details[:, np.isfinite(details).all(axis=0)]
        if details.size:
            limit = 4 * np.abs(details).mean()  # hot pixels are the same in every plane
            details = details.clip(-limit, limit) / (limit + 1e-300)
        products = details @ details.T
        for lag in range(1, min(most + 1, len(crop))):
            powers = products.diagonal()
            sums[:, lag - 1] += np.trace(products, lag), (powers[lag:] + powers[:-lag]).sum() / 2
    return sums[0] / (sums[1] + 1e-300)


def may_share_noise(crops: Sequence[Floats]) -> bool:
    """Whether neighbouring planes have more details in common than those two apart."""
    near, far = correlation_of_details(crops[:8], 2)
    return bool(near - max(far, 0) > _LEAST_CORRELATION)


def plane_correlation(crops: Sequence[Floats]) -> tuple[float, ...]:
    """The correlation of the noise between planes. What all planes share is no part of it."""
    if min(map(len, crops)) <= _MOST_LAG + 1:
        return ()
    found = correlation_of_details(crops, _MOST_LAG + 1)
    floor = max(found[-2:].mean(), 0)
    lags = (found[:-2] - floor) / (1 - floor + 1e-9)
    if lags[0] < _LEAST_CORRELATION or floor > 0.3:
        return ()
    lags = lags[: np.argmax(np.append(np.abs(lags), 0) < _LEAST_CORRELATION / 4)]
    # Some white noise is added, so that the power is positive at every frequency.
    waves = np.cos(np.outer(np.linspace(0, np.pi, 129), np.arange(1, len(lags) + 1)))
    lowest = 1 + 2 * (waves @ lags).min()
    return tuple((lags / (1 + max(0.01 - lowest, 0))).round(4).tolist())


def original_pixels(crop: Floats) -> tuple[Floats, float] | None:
    """The pixels nearest to those that a crop was enlarged from, and the factor, if that is large.

    Second differences then vanish and return in the rhythm of the old pixels, along both axes.
    """
    crop = crop[:, :_MOST_SIDE, :_MOST_SIDE]
    plane, factors, nodes = np.nan_to_num(crop[0].astype(float), posinf=0, neginf=0), [], []
    if min(plane.shape) < 64 or (np.diff(plane[::8]) == 0).mean() > 0.6:
        return None  # runs of equal values may as well be labels
    for view in (plane, plane.T):
        profile = np.abs(np.diff(view[:, :: view.shape[1] // 128 + 1], 2, axis=0)).mean(axis=1)
        spectrum = fft.rfft((profile - profile.mean()) * np.hanning(len(profile)), 8 * len(profile))
        power, frequency = np.abs(spectrum) ** 2, fft.rfftfreq(8 * len(profile))
        is_peak = (frequency > 1 / _MOST_FACTOR) & (power > _RHYTHM * np.median(power))
        if not is_peak.any():
            return None
        is_peak &= power > power[is_peak].max() / 4  # the lowest, as the others are its overtones
        peak = is_peak.argmax() + power[is_peak.argmax() :][:32].argmax()
        factors.append(1 / frequency[peak])
        first = (1 - np.angle(spectrum[peak]) / (2 * np.pi) * factors[-1]) % factors[-1]
        nodes.append(np.arange(first, len(view) - 0.5, factors[-1]).round().astype(int))
    if abs(factors[0] / factors[1] - 1) > 0.03 or min(factors) < _LEAST_FACTOR:
        return None
    return np.ascontiguousarray(crop[:, nodes[0]][:, :, nodes[1]]), float(np.mean(factors))


def enlarged(model: NoiseModel, factor: float) -> NoiseModel:
    """The noise of `original_pixels` after a linear enlargement. Others have its slow part too."""
    taps = np.maximum(1 - np.abs(np.arange(-6, 7)) / min(factor, 6), 0)
    line = np.correlate(taps, taps, "full")[len(taps) - 1 :][:11] / (taps @ taps)
    table = np.outer(line, line) / 1.002  # a trace of white noise keeps covariances invertible
    table[0, 0] = 1
    # The nearest pixel is on average a quarter of a pixel off, and so is already smoothed.
    left = (2 / 3) / (1 - 0.5 / factor + 1 / (6 * factor**2))
    return model.scaled(left * MARGIN).replace(correlation=table.round(6).tolist())
