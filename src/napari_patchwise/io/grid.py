"""Choose the chunks of an output, and the blocks in which it is computed."""

import math

import numpy as np

from napari_patchwise.box import Box, Shape
from napari_patchwise.pipeline.blocks import grow

#: Small frames are computed together up to this size.
BLOCK_PIXELS = 1 << 20
_HELD_PIXELS = 1 << 24
_BLOCKS_PER_WORKER = 8
_CHUNK_SIDE = 512
# Viewing one plane reads the whole chunk.
_MOST_CHUNK_PLANES = 4


def zarr_chunk(shape: Shape, axes: str, tile: Shape, halo: Shape) -> Shape:
    """A megabyte: one plane, or a few narrower ones where tiles are narrow, as deep ones are."""

    def side(length: int, most: int) -> int:
        if most >= _CHUNK_SIDE or not any(halo):
            return _CHUNK_SIDE
        return math.ceil(length / math.ceil(length / most))

    plane = {axis: side(shape[axes.index(axis)], tile[axes.index(axis)]) for axis in "YX"}
    planes = min(_CHUNK_SIDE**2 // math.prod(plane.values()), _MOST_CHUNK_PLANES)
    pairs = zip(axes, halo, strict=True)
    return tuple(plane.get(axis, planes if reach else 1) for axis, reach in pairs)


def cut_blocks(shape: Shape, tile: Shape, unit: Shape, workers: int) -> list[Box]:
    """Cut an image into whole multiples of `unit`, near a tile in size, enough for all workers.

    A smaller block than a tile would compute more of its halo than the function does.
    """
    step = []
    for length, most, least in zip(shape, tile, unit, strict=True):
        units = math.ceil(length / least)
        parts = 1 if most >= length else math.ceil(units / max(most // least, 1))
        step.append(least * math.ceil(units / parts))
    pixels = min(BLOCK_PIXELS, math.prod(shape) // (_BLOCKS_PER_WORKER * workers))
    return Box.of(shape).split_on_grid(grow(step, shape, pixels))


def blocks_at_once(block: Box, halo: Shape, shape: Shape, workers: int) -> int:
    """Where blocks with their halos are large, fewer are held and each gets more threads."""
    held = math.prod(map(min, block.grown(halo).shape, shape))
    return int(np.clip(_HELD_PIXELS // held, 1, workers))


def threads_for(blocks: int, workers: int, at_once: int) -> list[int]:
    """The threads for each block. The last blocks share the workers that would stand idle."""
    last = blocks % at_once
    return [-(-workers // at_once)] * (blocks - last) + [-(-workers // max(last, 1))] * last
