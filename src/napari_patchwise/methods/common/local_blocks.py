"""Blocks that are anchored to the image, for a method that learns from each by itself."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.box import Box, Shape

# Steps are multiples of this, so that the chunks of an output can divide them.
_ALIGNMENT = 16


@dataclass(frozen=True)
class LocalBlocks:
    """Equal blocks that cover an image. Each always sees the same pixels, whatever the tiling.

    Along the first axis a block fades in over its first `fade` planes, while the one before fades
    out. Along the others, blocks meet with no overlap.
    """

    image: Box
    step: Shape
    margin: Shape
    """What a block sees beyond the pixels that it gives."""
    fade: int = 0

    @classmethod
    def of(cls, image: Box, largest: Shape, margin: Shape, fade: int = 0) -> "LocalBlocks":
        def step(length: int, most: int) -> int:
            if length <= most:
                return length
            unit = _ALIGNMENT if most >= 4 * _ALIGNMENT else 1
            return unit * math.ceil(length / math.ceil(length / most) / unit)

        return cls(image, tuple(map(step, image.shape, largest)), margin, fade)

    def over(self, box: Box) -> Iterator[Box]:
        """The pixels that each block gives, for the blocks that give some of `box`."""
        fades = (self.fade, *[0] * (len(self.step) - 1))
        firsts = (
            range(max(start - fade, 0) // step * step, stop, step)
            for start, stop, step, fade in zip(*box, self.step, fades, strict=True)
        )
        for corner in product(*firsts):
            yield Box.of(np.add(self.step, fades).tolist(), corner).within(self.image)

    def seen(self, block: Box) -> Box:
        return block.grown(self.margin).within(self.image)

    def needed(self, box: Box) -> Box:
        first, *_, last = 2 * list(self.over(box))
        return self.seen(Box(first.start, last.stop))

    def weights(self, block: Box, part: Box) -> Floats:
        """The weight of a block in each plane of `part`. Those of all blocks sum to 1."""
        planes, first = np.arange(part.start[0], part.stop[0]), block.start[0]

        def risen(start: int) -> Floats:
            return np.clip((planes - start + 1) / (self.fade + 1), 0, 1).astype(np.float32)

        return (risen(first) if first else 1) - risen(first + self.step[0])
