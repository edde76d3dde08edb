"""The one block planner, for runs in memory, dask graphs and streamed outputs.

A tile is what a method works on at once. A block is one task: one or more tiles, or small frames.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_patchwise.core.arrays import Excerpt, grow
from napari_patchwise.core.box import Box, Shape
from napari_patchwise.methods.common.local_blocks import LocalBlocks
from napari_patchwise.pipeline.axes import Layout
from napari_patchwise.pipeline.channel_fit import ChannelFit

BLOCK_PIXELS = 1 << 20
"""Small frames share a block up to this size."""
# With fewer, a tile would spend over a sixth of its time on its halo.
_HALOS_IN_A_TILE = 24
_LEAST_PLANES, _LEAST_SIDE = 16, 512
_TILE_BYTES, _BYTES_FOR_EACH_WORKER = 2**30, 2**28
# What Auto, the hungriest method, holds for each pixel of a tile with its halo, and without it.
_BYTES_HELD, _BYTES_COMPUTED = 16, 22
# At a cut, Auto's passes reach 0.55 of the halo on average, from both sides.
_HALO_WORK = np.float64(1.1)
_SIDES_TRIED = 24
_HELD_PIXELS = 1 << 24
# Blocks as large as the chunks, but out of step with them, touch two along each of three axes.
_MOST_REREADS = 8


def check_tile(side: int | None) -> None:
    if side is not None and (not isinstance(side, Integral) or side < 1):
        raise ValueError(f"tile must be a whole number of pixels, or None; got {side!r}.")


@dataclass(frozen=True)
class Tiling:
    """How an image is cut for its fits. With no fits, it is cut for copying.

    Boxes and shapes are over all axes of the image.
    """

    layout: Layout
    fits: Sequence[ChannelFit] = ()
    side: int | None = None
    """The user's `tile`."""

    def __post_init__(self) -> None:
        check_tile(self.side)

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of the result."""
        return np.result_type(np.float32, *(fit.dtype for fit in self.fits))

    def needed(self, box: Box) -> Box:
        """The pixels that the result in `box` depends on."""
        return self.needed_unfaded(box.hull(self.before(box) or box))

    def before(self, box: Box) -> Box | None:
        """The last plane of the local blocks that are still fading out where `box` starts."""
        if not (self.local and self.local.fade):
            return None
        axis, step = self.fade_axis, self.local.step[0]
        edge = box.start[axis] // step * step
        if not 0 < edge > box.start[axis] - self.local.fade:
            return None
        return box.along(axis, edge - 1, edge)

    def computed_with(self, box: Box) -> Box:
        """The largest box that takes no more local blocks than `box` does."""
        if not self.local:
            return box
        layout, spanned = self.layout, self.layout.spanned(box)
        blocks = self.local.over(spanned)
        whole = blocks[0].hull(blocks[-1])
        for axis, start, stop in zip(layout.span_axes, *whole, strict=True):
            if axis is not None:
                is_past_fade = axis == self.fade_axis and start > 0 and not self.before(box)
                box = box.along(axis, start + self.local.fade * is_past_fade, stop)
        return box

    @property
    def fade_axis(self) -> int:
        return self.layout.span_axes[0] or 0

    def needed_unfaded(self, box: Box) -> Box:
        """`needed`, without the local blocks that fade out in `box`."""
        layout, spanned = self.layout, self.layout.spanned(box)
        held = spanned
        for fit in self.fits:
            held = held.hull(fit.needed(spanned, layout.extent, layout.tile_axes))
        before, after = np.subtract(spanned.start, held.start), np.subtract(held.stop, spanned.stop)
        margins = (layout.per_axis(own.tolist(), 0, layout.samples) for own in (before, after))
        return box.grown(*margins).within(Box.of(layout.shape))

    def read(self, image: Any, box: Box) -> Excerpt:
        """Read what `box` needs, once."""
        held = self.needed(box)
        return Excerpt(np.asarray(image[held.slices()]), held, self.layout.shape)

    @cached_property
    def halo(self) -> Shape:
        """How far `needed` reaches beyond a pixel, or beyond a local block."""
        return self.layout.per_axis(self._halo, outer=0, samples=0)

    @cached_property
    def tile(self) -> Shape:
        """Wide beside the halo, yet of bounded memory."""
        layout = self.layout
        return tuple(map(min, layout.per_axis(self._tile, 1, layout.samples), layout.shape))

    @property
    def is_tile_large(self) -> bool:
        """Whether the workers should share one tile at a time."""
        size = tuple(map(min, self._tile, self.layout.extent.shape))
        return bool(self._working_bytes(size) > _BYTES_FOR_EACH_WORKER)

    def tiles(self, region: Box) -> list[Box]:
        """The tiles of each frame of a region, over the tiles' own axes."""
        spanned = self.layout.spanned(region)
        return self.local.over(spanned) if self.local else spanned.split_evenly(self._tile)

    def block_shape(self, pixels: int, unit: Shape = (), stored: Shape | None = None) -> Shape:
        """Whole multiples of `unit`: near a tile in size, or up to `pixels` if that is more.

        Blocks grow to the chunks in which the input is `stored`, if they would decode those
        many times.
        """
        shape, step = self.layout.shape, []
        for length, most, least in zip(shape, self.tile, unit or (1,) * len(shape), strict=True):
            units = math.ceil(length / least)
            parts = 1 if most >= length else math.ceil(units / max(most // least, 1))
            step.append(least * math.ceil(most / least if self.local else units / parts))
        size = grow(step, shape, pixels)
        if stored and self.rereads_too_much(size, stored):
            larger = tuple(n * math.ceil(own / n) for n, own in zip(size, stored, strict=True))
            if self._held_pixels(larger) <= _HELD_PIXELS:
                return larger
        return size

    def rereads_too_much(self, block: Shape, stored: Shape) -> bool:
        """Whether the chunks that the blocks touch are far larger than the blocks."""
        ratio = 1.0
        for length, side, halo, chunk in zip(
            self.layout.shape, block, self.halo, stored, strict=True
        ):
            starts = np.arange(0, length, side)
            starts, stops = np.maximum(starts - halo, 0), np.minimum(starts + side + halo, length)
            touched = np.minimum(-(-stops // chunk) * chunk, length) - starts // chunk * chunk
            ratio *= touched.sum() / (stops - starts).sum()
        return bool(ratio > _MOST_REREADS)

    def blocks_at_once(self, block: Shape, workers: int) -> int:
        """Where blocks with their halos are large, fewer are held and each gets more threads."""
        if self.local and self.local.fade:  # each hands its last planes on to the next
            return 1
        return int(np.clip(_HELD_PIXELS // self._held_pixels(block), 1, workers))

    def _held_pixels(self, block: Shape) -> int:
        return math.prod(map(min, Box.of(block).grown(self.halo).shape, self.layout.shape))

    @cached_property
    def local(self) -> LocalBlocks | None:
        """The blocks that the method learns by, if it does. Tiles then follow their edges."""
        found = (fit.local_blocks(self.layout.extent, self.layout.tile_axes) for fit in self.fits)
        return next(filter(None, found), None)

    @cached_property
    def _halo(self) -> Shape:
        point, halos = Box.of((1,) * len(self.layout.span_axes)), []
        for fit in (fit for fit in self.fits if fit.has_noise):
            blocks = fit.local_blocks(self.layout.extent, self.layout.tile_axes)
            computed = fit.computed_for(point)
            held = fit.preprocessor.needed(
                computed, computed.grown(blocks.margin if blocks else fit.halo)
            )
            halos.append(tuple(-start for start in held.start))
        return tuple(np.max(halos or [point.start], axis=0).tolist())

    @cached_property
    def _tile(self) -> Shape:
        extent, halo = np.array(self.layout.extent.shape), self._halo
        if self.local:
            return self.local.step
        if self.side:
            return (int(self.side),) * len(extent)
        least = [_LEAST_PLANES] * (len(extent) - 2) + [_LEAST_SIDE] * 2
        size = -(-extent // -(-extent // np.maximum(np.multiply(halo, _HALOS_IN_A_TILE), least)))
        budget = _TILE_BYTES if extent[:-2].prod() > 1 else _BYTES_FOR_EACH_WORKER
        if self._working_bytes(size) <= budget:
            return tuple(size.tolist())
        # Of the smaller tiles that fit, the one that spends least on its halo.
        sides = (
            np.unique(-(-length // np.ceil(length / np.geomspace(least, most, _SIDES_TRIED))))
            for length, least, most in zip(extent, np.clip(halo, 1, size), size, strict=True)
        )
        sizes = np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, len(extent))
        work = np.prod(1 + (np.ceil(extent / sizes) - 1) * _HALO_WORK * halo / extent, axis=1)
        best = np.lexsort((work, np.maximum(self._working_bytes(sizes), budget)))[0]
        return tuple(sizes[best].astype(int).tolist())

    def _working_bytes(self, sizes: ArrayLike) -> Any:
        """For a tile of each size. Sizes lie along the last axis."""
        held = np.minimum(np.add(sizes, 2 * np.array(self._halo)), self.layout.extent.shape)
        pixels = [np.prod(own, axis=-1, dtype=float) for own in (held, np.asarray(sizes))]
        return self.layout.samples * (_BYTES_HELD * pixels[0] + _BYTES_COMPUTED * pixels[1])
