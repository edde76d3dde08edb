"""What a method works on: part of one image, with its axes, its place and its noise."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.box import Box, Shape
from napari_patchwise.core.team import Team
from napari_patchwise.kernels.blocks import add_block, cut_block, sources
from napari_patchwise.kernels.patches import patch_means, pieces_of
from napari_patchwise.noise.vst import Stabiliser

FAR = 1e15
"""A fill so far from any value that no patch which holds it is similar to another."""
_LEAST_VARIANCE = 0.02
_BAND = (256, 512)


@dataclass(frozen=True, eq=False)
class TileNoise:
    """What is left to know of the noise, once it has unit variance."""

    autocorrelation: Callable[[int], NDArray[np.floating]] | None = None
    """Takes a radius and gives the correlation at each (dy, dx). None for white noise."""
    variance_at: Callable[[Floats], NDArray[np.floating]] | None = None
    """Takes n levels of each sample, and gives the n variances, which few photons keep under 1.
    None if the variance is always 1."""
    stabilisers: tuple[Stabiliser, ...] = ()
    """For a tile that is left in image units: the VST of each sample, with its noise model."""
    between_planes: tuple[float, ...] = ()
    """The correlation of planes 1, 2 and more apart."""

    @staticmethod
    def of(stabilisers: Sequence[Stabiliser]) -> "TileNoise":
        """The noise that these VSTs leave, one for each sample."""
        models = [stabiliser.model for stabiliser in stabilisers]

        @lru_cache
        def autocorrelation(radius: int) -> NDArray[np.floating]:
            return np.mean([model.autocorrelation(radius) for model in models], axis=0)

        def variance_at(levels: Floats) -> NDArray[np.floating]:
            variances = map(Stabiliser.remaining_variance, stabilisers, levels)
            return np.divide(sum(variances), len(levels))

        is_white = all(model.is_white for model in models)
        is_constant = not any(model.gain or model.curve for model in models)
        if is_white and is_constant:
            return WHITE  # one object, so that the methods' tables for it stay cached
        return TileNoise(
            None if is_white else autocorrelation,
            None if is_constant else variance_at,
            between_planes=min((model.plane_correlation for model in models), key=len),
        )

    @cached_property
    def area(self) -> float:
        """How many pixels it takes to make one independent value: 1 for white noise."""
        return float((self.lags(3) ** 2).sum())

    @property
    def is_white(self) -> bool:
        """Whether the correlation is too weak to be worth its cost."""
        return self.area < 1.02 and not self.between_planes

    def lags(self, radius: int) -> NDArray[np.floating]:
        """The correlation at each (dy, dx), however weak."""
        if self.autocorrelation is None:
            return np.pad([[1.0]], radius)
        return self.autocorrelation(radius)

    def correlation(self, lags: NDArray[np.integer]) -> NDArray[np.float64]:
        """The correlation of pixels `lags` apart. The last axis of `lags` is (dz, dy, dx)."""
        if self.is_white:
            return np.all(lags == 0, axis=-1).astype(np.float64)
        radius = int(np.abs(lags[..., 1:]).max())
        in_plane = self.lags(radius)[lags[..., 1] + radius, lags[..., 2] + radius]
        return np.take((1, *self.between_planes, 0), np.abs(lags[..., 0]), mode="clip") * in_plane

    def of_planes(self, count: int) -> NDArray[np.float64]:
        """The correlation matrix of one pixel in so many successive planes."""
        lags = np.zeros((count, count, 3), int)
        lags[..., 0] = np.subtract.outer(np.arange(count), np.arange(count))
        return self.correlation(lags)

    def variance_of(self, levels: Floats) -> Floats:
        """The variance at (samples, ...) levels, for all samples together."""
        if self.variance_at is None:
            return np.ones(levels.shape[1:], np.float32)
        variances = self.variance_at(levels.reshape(len(levels), -1)).reshape(levels.shape[1:])
        return np.maximum(variances, _LEAST_VARIANCE).astype(np.float32)

    def variances(self, block: Floats, starts: NDArray[np.int64], patch: Shape) -> Floats:
        """The variance in each (Z, Y, X) patch that starts at a flat index of `block`."""
        if self.variance_at is None:
            return np.ones(len(starts), np.float32)
        return self.variance_of(patch_means(block, starts, pieces_of((1, *patch), block.shape)))


WHITE = TileNoise()


@dataclass(frozen=True)
class Tile:
    """The values of `box`, part of an image whose pixels fill `image`. Both are over `axes`."""

    values: Floats
    """Shape (samples, *box.shape). Samples are those of an RGB image, or joined channels."""
    box: Box
    image: Box
    noise: TileNoise
    axes: str = "ZYX"
    """Either "ZYX", "TYX" or "TZYX", or "QYX" for a batch of planes that must not mix."""

    @classmethod
    def whole(cls, values: Floats, noise: TileNoise = WHITE, axes: str = "ZYX") -> "Tile":
        box = Box.of(values.shape[1:])
        return cls(np.ascontiguousarray(values, np.float32), box, box, noise, axes)

    def over(self, box: Box) -> Floats:
        """A view of the values in `box`."""
        return self.values[:, *box.slices(self.box)]

    def holding(self, values: Floats, box: Box | None = None) -> "Tile":
        """Other values for the same image."""
        return replace(self, values=np.ascontiguousarray(values, np.float32), box=box or self.box)

    def volume(self, frame: int) -> "Tile":
        """One frame of a TZYX tile. Kernels take three axes."""
        box, image = (Box(own.start[1:], own.stop[1:]) for own in (self.box, self.image))
        values = np.ascontiguousarray(self.values[:, frame - self.box.start[0]])
        return Tile(values, box, image, self.noise, self.axes[1:])

    def cut(self, box: Box, mirrored: Box | None = None, fill: float = 0) -> Floats:
        """A compact copy of `box`, which may reach beyond the image.

        The image is mirrored at its borders, as far as `mirrored` reaches if that is given.
        What lies further out, or outside this tile, is `fill`.
        """
        out = np.empty((len(self.values), *box.shape), np.float32)
        limits = box if mirrored is None else mirrored
        planes, rows, columns = map(
            sources, *box, self.image.stop, *limits, self.box.start, self.values.shape[1:]
        )
        cut_block(self.values, planes, rows, columns, float(fill), out)
        return out


def bands(box: Box, margin: int = 0) -> list[Box]:
    """Pieces of `box` that stay in the cache, and that are high beside `margin`."""
    _, height, width = box.shape
    width = min(width, _BAND[1])
    rows = min(max(math.prod(_BAND) // width, 8 * margin), height)
    return box.split_evenly((max(math.prod(_BAND) // (rows * width), 1), rows, width))


def add_blocks(
    work: Callable[[Box], tuple[Box, Floats]], blocks: Sequence[Box], box: Box, team: Team
) -> Floats:
    """Sum overlapping estimates over `box`.

    `work` gives the box that a block's patches reach, and their sums there: weighted values for
    each sample, then the weights. The order of the blocks is the order of the sum.
    """
    sums = None
    for reached, part in team.map(work, blocks):
        if sums is None:
            sums = np.zeros((len(part), *box.shape), np.float32)
        add_block(part, reached.start, box.start, sums)
    assert sums is not None
    return sums


def join_blocks(
    work: Callable[[Box], Floats], blocks: Sequence[Box], box: Box, team: Team
) -> Floats:
    """Put the values of blocks side by side over `box`. The blocks may reach beyond it."""
    joined = None
    for block, values in zip(blocks, team.map(work, blocks), strict=True):
        if joined is None:
            joined = np.empty((len(values), *box.shape), np.float32)
        shared = block.within(box)
        joined[:, *shared.slices(box)] = values[:, *shared.slices(block)]
    assert joined is not None
    return joined
