"""The error to expect of an estimate, from how much of each band of frequencies it holds.

A Wiener filter's error in a band is the noise there times its gain, bias included. That gain
follows from the estimate's local power.
"""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from napari_patchwise.core.arrays import Doubles, Floats
from napari_patchwise.methods.common.tile import TileNoise

_WIDTHS = (0, 0.9, 1.8, 3.6, 7.2)
_WINDOWS = (1.5, 2, 3, 5)
_RADII = 2.5
ERROR_REACH = 32
_USUAL_LEVEL, _HIGHEST_LEVEL = 5, 30


class _Law(NamedTuple):
    """Fitted by maximum likelihood on cells, spots and a photograph at 1 to 100 photons."""

    shares: tuple[float, ...]
    """Of the noise in each band that becomes error at full gain, and last of all coarser noise."""
    half_power: float
    steepness: float
    brightness: float
    """Brighter parts hide more texture: the error grows as this power of the stabilised level."""
    floor: float


_PLANE = _Law(
    (0.113, 0.747, 1.38, 0.297, 0.121), half_power=0.017, steepness=2, brightness=0.22, floor=0.0041
)
_VOLUME = _Law(
    (0.139, 0.018, 0.38, 1.54, 1.71), half_power=0.12, steepness=0.5, brightness=0.28, floor=0.0005
)


def expected_variance(estimate: Floats, noise: TileNoise, is_volume: bool) -> Floats:
    """The expected squared error of a stabilised (samples, Z, Y, X) estimate."""
    law, in_bands = _VOLUME if is_volume else _PLANE, _noise_in_bands(noise).astype(np.float32)
    variance, out = noise.variance_of(estimate), np.empty_like(estimate)
    for planes, total in zip(estimate, out, strict=True):
        total[...] = law.shares[-1] * in_bands[-1]
        blurs = pairwise(_blurred(planes, width) for width in _WIDTHS)
        for (fine, coarse), window, share, own in zip(
            blurs, _WINDOWS, law.shares, in_bands, strict=False
        ):
            power = _blurred(np.square(fine - coarse) / variance, window) / own
            total += share * own * (power / (power + law.half_power)) ** law.steepness
        level = planes.clip(0, _HIGHEST_LEVEL) if noise.variance_at else _USUAL_LEVEL
        total[...] = (total * (level + 0.1) ** law.brightness + law.floor) * variance
    return out


def _blurred(planes: Floats, width: float) -> Floats:
    return gaussian_filter(planes, width, axes=(1, 2), truncate=_RADII) if width else planes


@lru_cache(maxsize=64)
def _noise_in_bands(noise: TileNoise) -> Doubles:
    """The variance in each band, and last in all that is coarser."""
    point = np.pad(np.ones((1, 1, 1), np.float32), [(0, 0), (40, 40), (40, 40)])
    filters = [_blurred(point, width)[0] for width in _WIDTHS] + [0 * point[0]]
    power = np.abs(np.fft.fft2(noise.lags(40)))
    bands = (np.abs(np.fft.fft2(fine - coarse)) ** 2 for fine, coarse in pairwise(filters))
    return np.array([np.mean(power * band) for band in bands])
