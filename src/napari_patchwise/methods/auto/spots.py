"""Put back the spots that patch groups flatten."""

from functools import lru_cache

import numpy as np

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.box import Box
from napari_patchwise.core.team import Team
from napari_patchwise.kernels.spots import (
    CELL,
    MARGIN,
    RADIUS,
    TAPS,
    light_around_peaks,
    matched_filters,
    spots_in,
)
from napari_patchwise.methods.common.tile import Tile, TileNoise, bands, join_blocks

# In σ of the middle matched filter. Lower peaks would gain more noise than light.
_LEAST_PEAK = 6
# A volume's estimate is better, so a false spot costs more. Chosen on two real volumes.
_STRICTER_IN_VOLUMES = 1.15


def spot_halo(is_volume: bool) -> tuple[int, int, int]:
    """How far `keep_spots` looks in the estimate."""
    return int(is_volume), MARGIN + CELL, MARGIN + CELL


def keep_spots(noisy: Tile, estimate: Tile, box: Box, is_volume: bool, team: Team) -> Floats:
    """`box` of the estimate with its residual's spots. In a volume, near planes count too."""
    noise, planes = noisy.noise, int(is_volume)
    sigmas = _filtered_noise(noise)
    least = _LEAST_PEAK * sigmas[0, 1] / (1 + 2 * planes)
    sigmas = sigmas * np.float32(_STRICTER_IN_VOLUMES if is_volume else 1)
    inner = np.s_[MARGIN:-MARGIN, MARGIN:-MARGIN]

    def restore(block: Box) -> Floats:
        near = block.grown((planes, MARGIN, MARGIN))
        top, left = (start % CELL for start in near.start[1:])
        cells = near.grown((-planes, top, left), (-planes, 0, 0))
        variances = noise.variance_of(estimate.cut(cells)[..., ::CELL, ::CELL])
        guesses, values = estimate.cut(near), estimate.cut(block)
        for guess, residual, out in zip(guesses, noisy.cut(near) - guesses, values, strict=True):
            filtered = matched_filters(residual)
            for z, plane in enumerate(out):
                around, own = filtered[z : z + 2 * planes + 1], guess[z + planes]
                spots = spots_in(around, own, variances[z], top, left, sigmas)
                rest = residual[z : z + 2 * planes + 1].mean(axis=0) - spots
                spots += light_around_peaks(own + spots, rest, least)
                plane += spots[inner]
        return values

    return join_blocks(restore, bands(box, MARGIN), box, team)


@lru_cache(maxsize=64)
def _filtered_noise(noise: TileNoise) -> Floats:
    """The σ of each matched filter on pure noise: in one plane, and summed over three."""
    overlaps = [np.correlate(taps, taps, "full") for taps in TAPS]
    variances = [own @ noise.lags(2 * RADIUS) @ own for own in overlaps]
    return np.sqrt(np.outer([1.0, noise.of_planes(3).sum()], variances)).astype(np.float32)
