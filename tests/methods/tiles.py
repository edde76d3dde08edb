"""Tiles of unit noise, and a way to run a method on them without the pipeline."""

import numpy as np
from scipy.ndimage import gaussian_filter

from napari_patchwise import NoiseModel
from napari_patchwise.core.team import Team
from napari_patchwise.methods.base import Sample, Scene
from napari_patchwise.methods.common.tile import WHITE, Tile, TileNoise

CORRELATED = TileNoise(
    NoiseModel(read_noise=1, correlation=((1, 0.4), (0.2, 0.08))).autocorrelation
)


def textured(shape, noise=WHITE, contrast=2.0, seed=0):
    """A (samples, Z, Y, X) tile of smooth texture plus noise."""
    rng = np.random.default_rng(seed)
    texture = gaussian_filter(rng.normal(size=shape), (0, 1, 2, 2))
    return Tile.whole(contrast * texture / texture.std() + rng.normal(size=shape), noise)


def resolved(method, tile, plane_step=1.0, blur=1.0):
    scene = Scene(tile.box.shape, len(tile.values), plane_step, lambda: blur, tile.noise)
    return method.resolve(scene)


def fitted(method, tile, seed=0):
    """The resolved method and its state."""
    method = resolved(method, tile)
    with Team.start(1) as team:
        return method, method.fit(Sample([tile], [np.ones(tile.box.shape, bool)], seed), team)


def applied(method, state, tile):
    with Team.start(1) as team:
        return method.apply(tile, tile.box, state, team)


def under(corner, patch):
    """Index a patch, with all its samples."""
    return (slice(None), *(slice(a, a + w) for a, w in zip(corner, patch, strict=True)))


def covariance_of_noise(noise, samples, patch):
    pixels = np.argwhere(np.ones(patch))
    lags = pixels[:, None] - pixels
    table = noise.lags(max(patch))[lags[..., 1] + max(patch), lags[..., 2] + max(patch)]
    return np.kron(np.eye(samples), table * (lags[..., 0] == 0))
