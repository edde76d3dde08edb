"""Keep the integrated intensity of lone spots, which patch groups flatten."""

from functools import lru_cache

import numpy as np

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.box import Box
from napari_patchwise.core.team import Team
from napari_patchwise.kernels.spots import (
    BLUR,
    NOISY_MARGIN,
    RESIDUAL_MARGIN,
    RING,
    mark_spots,
    restore_spots,
)
from napari_patchwise.methods.common.tile import Tile, TileNoise, bands, join_blocks

SPOT_HALO = (0, RESIDUAL_MARGIN, RESIDUAL_MARGIN)
"""How far `keep_spots` looks in the estimate."""


def keep_spots(noisy: Tile, estimate: Tile, box: Box, planes: int, team: Team) -> Floats:
    """`box` of the estimate, with what was removed around each spot put back, softened.

    A spot also counts in `planes` planes either way, where it is too faint to be found.
    """
    sigma, deep = _height_noise(noisy.noise), box.grown((planes, 0, 0)).within(noisy.image)

    def find(block: Box) -> Floats:
        wide = noisy.cut(block.grown((0, NOISY_MARGIN, NOISY_MARGIN)))
        return np.array([[mark_spots(plane, sigma) for plane in sample] for sample in wide])

    found = noisy.holding(join_blocks(find, bands(deep), deep, team.part(0.5)), deep)

    def restore(block: Box) -> Floats:
        near, values = block.grown(SPOT_HALO), estimate.cut(block)
        residuals = noisy.cut(near) - estimate.cut(near)
        marks = found.cut(block.grown((planes, 0, 0)))
        for sample, z in np.ndindex(values.shape[:2]):
            weights = marks[sample, z : z + 2 * planes + 1].max(axis=0)
            restore_spots(weights, residuals[sample, z], values[sample, z])
        return values

    return join_blocks(restore, bands(box), box, team.part(0.5))


@lru_cache(maxsize=64)
def _height_noise(noise: TileNoise) -> float:
    """The standard deviation of a blurred pixel less the mean of its ring, in pure noise."""
    detector, blur = np.zeros((17, 17)), np.outer(BLUR, BLUR)
    detector[5:12, 5:12] = blur
    for y, x in RING + 5:
        detector[y : y + 7, x : x + 7] -= blur / len(RING)
    overlap = np.fft.irfft2(np.abs(np.fft.rfft2(detector, (33, 33))) ** 2, (33, 33))
    return float(np.sqrt(np.sum(np.fft.fftshift(overlap) * noise.lags(16))))
