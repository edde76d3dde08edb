"""Patches at regular steps, counted from the corner of the image so that all tiles agree."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.box import Box, Shape

_LEAST_SPLIT = 160


@dataclass(frozen=True)
class Grid:
    """A patch at every `stride`, along (Z, Y, X). A block is a box of such patches, by number."""

    patch: Shape
    stride: Shape

    def covered(self, image: Box) -> Box:
        """The image, extended to the end of the last patch. The extension mirrors it."""
        return _covered(self, image)

    def pixels(self, block: Box) -> Box:
        """The pixels under the patches of a block."""
        return Box(
            tuple(i * s for i, s in zip(block.start, self.stride, strict=True)),
            tuple(
                (i - 1) * s + w for i, s, w in zip(block.stop, self.stride, self.patch, strict=True)
            ),
        )

    def blocks(self, box: Box, image: Box, side: int) -> list[Box]:
        """The patches that overlap `box`, in blocks up to `side` pixels wide."""
        overlapping = self._overlapping(box)
        everything = self._all(image)
        # Equal blocks, and at least two along an axis, keep all workers busy on a small image.
        counts = [max(-(-n // side), 1 + (n >= _LEAST_SPLIT)) for n in image.shape[1:]]
        cell = [-(-n // count) for n, count in zip(everything.shape[1:], counts, strict=True)]
        planes = max(1, side**2 // (self.stride[0] * math.prod(image.shape[1:])))
        return overlapping.within(everything).split_on_grid((planes, *cell))

    def around(self, box: Box, image: Box) -> list[NDArray[np.int64]]:
        """Along each axis, the number of the patch that is most nearly centred on each pixel."""
        return [
            np.clip(
                (np.arange(a, b) - min(width // 2 - step // 2, width - step)) // step, 0, count - 1
            )
            for a, b, width, step, count in zip(
                *box, self.patch, self.stride, self._all(image).stop, strict=True
            )
        ]

    def starts(self, block: Box, held: Box) -> NDArray[np.int64]:
        """The flat index of the first pixel of each patch of a block, in an array of `held`."""
        corner = tuple(a - b for a, b in zip(self.pixels(block).start, held.start, strict=True))
        return _starts(block.shape, self.stride, corner, held.shape)

    def _overlapping(self, box: Box) -> Box:
        return Box(
            tuple(
                (a - w) // s + 1 for a, w, s in zip(box.start, self.patch, self.stride, strict=True)
            ),
            tuple(-(-b // s) for b, s in zip(box.stop, self.stride, strict=True)),
        )

    def _all(self, image: Box) -> Box:
        sizes = zip(image.shape, self.patch, self.stride, strict=True)
        return Box.of([max(0, -(-(n - w) // s)) + 1 for n, w, s in sizes])


@lru_cache(maxsize=256)
def _starts(counts: Shape, stride: Shape, corner: Shape, held: Shape) -> NDArray[np.int64]:
    return np.ravel_multi_index(tuple((np.argwhere(np.ones(counts)) * stride + corner).T), held)


@lru_cache(maxsize=256)
def _covered(grid: Grid, image: Box) -> Box:
    return grid.pixels(grid._all(image))
