"""Put back the spots that patch groups flatten."""

from functools import lru_cache

import numpy as np

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.box import Box
from napari_patchwise.core.team import Team
from napari_patchwise.kernels.spots import (
    MARGIN,
    RADIUS,
    TAPS,
    light_around_peaks,
    matched_filters,
    spots_in,
)
from napari_patchwise.methods.common.tile import Tile, TileNoise, bands, join_blocks

# The noise's variance is looked up once in a square of this side.
CELL = 4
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
        variances = variances.repeat(CELL, axis=2).repeat(CELL, axis=1)
        variances = variances[:, top : top + near.shape[1], left : left + near.shape[2]].copy()
        guesses, values = estimate.cut(near), estimate.cut(block)
        filtered = np.zeros((near.shape[0], len(TAPS), *near.shape[1:]), np.float32)
        for guess, residual, out in zip(guesses, noisy.cut(near) - guesses, values, strict=True):
            matched_filters(residual, filtered)
            for z, plane in enumerate(out):
                around, own = slice(z, z + 2 * planes + 1), guess[z + planes]
                spots = np.zeros_like(own)
                spots_in(filtered[around], own, variances[z], sigmas, spots)
                rest = residual[around].mean(axis=0) if planes else residual[z]
                light_around_peaks(own + spots, rest - spots, float(least), spots)
                plane += spots[inner]
        return values

    return join_blocks(restore, bands(box, MARGIN), box, team)


@lru_cache(maxsize=64)
def _filtered_noise(noise: TileNoise) -> Floats:
    """The σ of each matched filter on pure noise: in one plane, and summed over three."""
    overlaps = [np.correlate(taps, taps, "full") for taps in TAPS]
    variances = [own @ noise.lags(2 * RADIUS) @ own for own in overlaps]
    return np.sqrt(np.outer([1.0, noise.of_planes(3).sum()], variances)).astype(np.float32)
