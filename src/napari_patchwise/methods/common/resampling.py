"""Filters between grids of different pixel sizes, anchored to the corner of the image."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from napari_patchwise.core.arrays import Doubles, Floats
from napari_patchwise.core.box import Box
from napari_patchwise.kernels.resample import resample
from napari_patchwise.methods.common.tile import Tile

_MEAN_RADIUS = 16
MEAN_REACH = _MEAN_RADIUS + 4
"""How far `local_mean` looks along Y and X."""


class Resampler(NamedTuple):
    """A filter along Y and X, whose output pixels are `ratio` input pixels wide."""

    ratio: float
    radius: float
    """In input pixels."""
    first: int
    weights: Floats
    """Of the inputs from `first` on, in the first eight outputs."""

    @classmethod
    def of(cls, ratio: float, radius: float, shape: Callable[[Doubles], Doubles]) -> "Resampler":
        """`shape` gives the weight at each distance, in units of the radius."""
        centres = (np.arange(8) + 0.5) * ratio - 0.5
        inputs = np.arange(math.floor(centres[0] - radius) + 1, math.ceil(centres[-1] + radius))
        distances = np.abs(inputs[:, None] - centres) / radius
        weights = shape(distances) * (distances < 1)
        return cls(ratio, radius, int(inputs[0]), (weights / weights.sum(0)).astype(np.float32))

    def inputs(self, box: Box) -> Box:
        """The pixels that the outputs in `box` depend on."""
        (z, *starts), (end, *stops) = box
        return Box(
            (z, *(math.floor((i + 0.5) * self.ratio + 0.5 - self.radius) for i in starts)),
            (end, *(math.ceil((i - 0.5) * self.ratio - 0.5 + self.radius) for i in stops)),
        )

    def __call__(self, tile: Tile, box: Box, image: Box) -> Tile:
        """The part `box` of the output `image`."""
        (z, y, x), (end, bottom, right) = box
        rows, columns, step = -(-bottom // 8) - y // 8, -(-right // 8) - x // 8, int(8 * self.ratio)
        height, width = ((count - 1) * step + len(self.weights) for count in (rows, columns))
        corner = (z, y // 8 * step + self.first, x // 8 * step + self.first)
        planes = tile.cut(Box.of((end - z, height, width + -width % 8), corner))
        out = np.empty((len(planes), end - z, 8 * rows, 8 * columns), np.float32)
        resample(planes, self.weights, step, out)
        out = out[..., y % 8 : bottom - y + y % 8, x % 8 : right - x + x % 8]
        return Tile(np.ascontiguousarray(out), box, image, tile.noise, tile.axes)


_AVERAGE = Resampler.of(4, _MEAN_RADIUS, lambda x: 1 - x)
_INTERPOLATE = Resampler.of(1 / 4, 1, lambda x: 1 - x)


def mean_inputs(box: Box, image: Box) -> Box:
    """What `local_mean` needs, to fill `box`."""
    return _AVERAGE.inputs(_cells(box, image)).within(image)


def local_mean(tile: Tile, box: Box, then: Callable[[Floats], Floats] = np.asarray) -> Floats:
    """A smooth mean around each pixel of `box`. `then` is applied to it on a coarser grid."""
    means = _AVERAGE(tile, _cells(box, tile.image), _quartered(tile.image))
    return _INTERPOLATE(means.holding(then(means.values)), box, tile.image).values


def _cells(box: Box, image: Box) -> Box:
    return _INTERPOLATE.inputs(box).within(_quartered(image))


def _quartered(image: Box) -> Box:
    depth, height, width = image.shape
    return Box.of((depth, -(-height // 4), -(-width // 4)))
