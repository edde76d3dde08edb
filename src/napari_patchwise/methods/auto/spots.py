"""Keep the integrated intensity of lone spots, which patch groups flatten."""

from functools import lru_cache

import numpy as np

from napari_patchwise.box import Box
from napari_patchwise.kernels.jit import Floats
from napari_patchwise.kernels.spots import BLUR, NOISY_MARGIN, RESIDUAL_MARGIN, RING, restore_spots
from napari_patchwise.methods.tile import Tile, TileNoise, bands, join_blocks
from napari_patchwise.team import Team

SPOT_HALO = (0, RESIDUAL_MARGIN, RESIDUAL_MARGIN)
"""How far `keep_spots` looks in the estimate."""


def keep_spots(noisy: Tile, estimate: Tile, box: Box, team: Team) -> Floats:
    """`box` of the estimate, with what was removed around each spot put back, softened."""
    sigma = _height_noise(noisy.noise)

    def work(block: Box) -> Floats:
        wide, near = block.grown((0, NOISY_MARGIN, NOISY_MARGIN)), block.grown(SPOT_HALO)
        values, residual = estimate.cut(block), noisy.cut(near) - estimate.cut(near)
        for planes in zip(noisy.cut(wide), residual, values, strict=True):
            for plane, removed, out in zip(*planes, strict=True):
                restore_spots(plane, removed, sigma, out)
        return values

    return join_blocks(work, bands(box), box, team)


@lru_cache(maxsize=64)
def _height_noise(noise: TileNoise) -> float:
    """The standard deviation of a blurred pixel less the mean of its ring, in pure noise."""
    detector, blur = np.zeros((17, 17)), np.outer(BLUR, BLUR)
    detector[5:12, 5:12] = blur
    for y, x in RING + 5:
        detector[y : y + 7, x : x + 7] -= blur / len(RING)
    overlap = np.fft.irfft2(np.abs(np.fft.rfft2(detector, (33, 33))) ** 2, (33, 33))
    return float(np.sqrt(np.sum(np.fft.fftshift(overlap) * noise.lags(16))))
