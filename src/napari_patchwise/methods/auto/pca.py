"""PCA of the samples of a colour image, whose components are then denoised one by one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from napari_patchwise.core.arrays import Floats
from napari_patchwise.methods.common.tile import Tile, TileNoise


def colour_pca(crops: Sequence[Tile]) -> Floats:
    """An orthogonal matrix whose rows are the directions in which the colours vary, most first.

    They are learned, not fixed: the channels of a fluorescence image need not vary together.
    """
    samples = len(crops[0].values)
    covariance = np.zeros((samples, samples))
    for crop in crops:
        for values in (crop.values, crop.values.swapaxes(2, 3)):
            # Patches see local changes, so slow ones must not decide.
            changes = (values[..., 3:] - values[..., :-3]).reshape(samples, -1).astype(np.float64)
            covariance += changes @ changes.T
    return np.linalg.eigh(covariance)[1].T[::-1].astype(np.float32)


def mixed(values: Floats, matrix: Floats) -> Floats:
    """`matrix` times the samples of each pixel. Unlike BLAS, this rounds all pixels alike."""
    return np.array([sum(map(np.multiply, row, values)) for row in matrix], np.float32)


def rotated(tile: Tile, matrix: Floats) -> Tile:
    noise = _rotated_noise(tile.noise, tuple(map(tuple, matrix.T.tolist())))
    return replace(tile, values=mixed(tile.values, matrix), noise=noise)


@lru_cache(maxsize=16)
def _rotated_noise(noise: TileNoise, back: tuple[tuple[float, ...], ...]) -> TileNoise:
    if (variance_at := noise.variance_at) is None:
        return noise
    matrix = np.array(back, np.float32)
    return TileNoise(noise.autocorrelation, lambda levels: variance_at(mixed(levels, matrix)))
