"""Blocks that are anchored to the image, for a method that learns from each by itself."""

import math
from dataclasses import dataclass
from itertools import product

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

    def over(self, box: Box) -> list[Box]:
        """The blocks that `box` touches, without the frames in which they fade out."""
        firsts = (range(a // n * n, b, n) for a, b, n in zip(*box, self.step, strict=True))
        return [Box.of(self.step, corner).within(self.image) for corner in product(*firsts)]

    def with_tail(self, block: Box) -> Box:
        """The block and the planes after it, in which it fades out."""
        none = (0,) * len(self.step)
        return block.grown(none, (self.fade, *none[1:])).within(self.image)

    def covering(self, box: Box) -> Box:
        """All that the blocks over `box` learn from. The last is as long as the others."""
        blocks = self.over(box)
        given = self.with_tail(blocks[0].hull(blocks[-1]))
        latest = max(self.image.stop[0] - self.step[0] - self.fade, 0)
        return given.along(0, min(given.start[0], latest), given.stop[0]) if self.fade else given
