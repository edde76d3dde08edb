"""Choose the chunks of an output, and the blocks in which it is computed."""

import math

import numpy as np

from napari_patchwise.box import Box, Shape
from napari_patchwise.pipeline.blocks import grow

#: Small frames are computed together up to this size.
BLOCK_PIXELS = 1 << 20
#: Deep tiles are narrowed to this size, which bounds what a thread holds.
_MOST_BLOCK_PIXELS = 1 << 22
_PIXELS_AT_ONCE = 1 << 24
_BLOCKS_PER_WORKER = 8


def zarr_chunk(axes: str, halo: Shape) -> Shape:
    """A megabyte: one plane, or a few narrower ones if patches are 3D and blocks must be deep."""
    is_deep = [axis in "TZ" and reach > 0 for axis, reach in zip(axes, halo, strict=True)]
    side = 256 if any(is_deep) else 512
    pairs = zip(axes, is_deep, strict=True)
    return tuple(side if axis in "YX" else 4 if deep else 1 for axis, deep in pairs)


def cut_blocks(shape: Shape, axes: str, tile: Shape, unit: Shape, workers: int) -> list[Box]:
    """Cut an image into whole multiples of `unit`, near a tile in size, enough for all workers."""
    narrowing = min(math.sqrt(_MOST_BLOCK_PIXELS / math.prod(tile)), 1)
    step = []
    for length, axis, most, least in zip(shape, axes, tile, unit, strict=True):
        most = math.ceil(most * narrowing) if axis in "YX" else most
        units = math.ceil(length / least)
        parts = 1 if most >= length else math.ceil(units / max(most // least, 1))
        step.append(least * math.ceil(units / parts))
    pixels = min(BLOCK_PIXELS, math.prod(shape) // (_BLOCKS_PER_WORKER * workers))
    return Box.of(shape).split_on_grid(grow(step, shape, pixels))


def blocks_at_once(block: Box, workers: int) -> int:
    """Where blocks are large, fewer are held at once and each gets more threads."""
    return int(np.clip(_PIXELS_AT_ONCE // math.prod(block.shape), 1, workers))


def threads_for(blocks: int, workers: int, at_once: int) -> list[int]:
    """The threads for each block. The last blocks share the workers that would stand idle."""
    last = blocks % at_once
    return [-(-workers // at_once)] * (blocks - last) + [-(-workers // max(last, 1))] * last
