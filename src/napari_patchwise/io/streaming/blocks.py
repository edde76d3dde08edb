"""Choose the chunks of an output, and the blocks in which it is computed."""

import math

import numpy as np

from napari_patchwise.core.arrays import grow
from napari_patchwise.core.box import Box, Shape

#: Small frames are computed together up to this size.
BLOCK_PIXELS = 1 << 20
_HELD_PIXELS = 1 << 24
_BLOCKS_PER_WORKER = 8
# Blocks as large as the chunks, but out of step with them, touch two along each of three axes.
_MOST_REREADS = 8
_CHUNK_SIDE = 512
# Viewing one plane reads the whole chunk.
_MOST_CHUNK_PLANES = 4


def zarr_chunk(shape: Shape, axes: str, tile: Shape, halo: Shape) -> Shape:
    """About a megabyte: one plane, or a few narrow ones. A tile is whole chunks where it can be."""

    def side(length: int, most: int) -> int:
        if most >= length or not any(halo):
            return _CHUNK_SIDE
        sides = range(_CHUNK_SIDE // 2, _CHUNK_SIDE * 3 // 2)
        # Of those that waste least of a tile, the nearest to the usual one.
        return min(most, min(sides, key=lambda n: (most % n, abs(n - _CHUNK_SIDE))))

    chunk = [
        side(*sizes) if axis in "YX" else 1 for axis, *sizes in zip(axes, shape, tile, strict=True)
    ]
    most_planes = np.clip(_CHUNK_SIDE**2 // math.prod(chunk), 1, _MOST_CHUNK_PLANES)
    for at, axis in enumerate(axes):
        if axis in "TZ" and halo[at]:
            chunk[at] = max(n for n in range(1, most_planes + 1) if tile[at] % n == 0)
    return tuple(chunk)


def cut_blocks(
    shape: Shape,
    tile: Shape,
    unit: Shape,
    workers: int,
    halo: Shape = (),
    stored: Shape | None = None,
) -> list[Box]:
    """Cut an image into whole multiples of `unit`, near a tile in size, enough for all workers.

    A smaller block than a tile would compute more of its halo than the function does. Blocks grow
    to the chunks in which the input is `stored`, where they would decode those many times.
    """
    step = []
    for length, most, least in zip(shape, tile, unit, strict=True):
        units = math.ceil(length / least)
        parts = 1 if most >= length else math.ceil(units / max(most // least, 1))
        step.append(least * math.ceil(units / parts))
    pixels = min(BLOCK_PIXELS, math.prod(shape) // (_BLOCKS_PER_WORKER * workers))
    size = grow(step, shape, pixels)
    blocks = Box.of(shape).split_on_grid(size)
    if stored and rereads_too_much(blocks, halo, stored):
        size = tuple(
            side * math.ceil(chunk / side) for side, chunk in zip(size, stored, strict=True)
        )
        if math.prod(map(min, Box.of(size).grown(halo).shape, shape)) <= _HELD_PIXELS:
            return Box.of(shape).split_on_grid(size)
    return blocks


def rereads_too_much(blocks: list[Box], halo: Shape, stored: Shape) -> bool:
    """Whether the chunks that the blocks touch are far larger than the blocks."""
    starts, stops = np.array(blocks, float).transpose(1, 0, 2)
    shape = stops.max(axis=0)
    starts, stops = np.maximum(starts - halo, 0), np.minimum(stops + halo, shape)
    touched = np.minimum(np.ceil(stops / stored) * stored, shape) - starts // stored * stored
    return bool(touched.prod(axis=1).sum() > _MOST_REREADS * (stops - starts).prod(axis=1).sum())


def blocks_at_once(block: Box, halo: Shape, shape: Shape, workers: int) -> int:
    """Where blocks with their halos are large, fewer are held and each gets more threads."""
    held = math.prod(map(min, block.grown(halo).shape, shape))
    return int(np.clip(_HELD_PIXELS // held, 1, workers))


def threads_for(blocks: int, workers: int, at_once: int) -> list[int]:
    """The threads for each block. The last blocks share the workers that would stand idle."""
    last = blocks % at_once
    return [-(-workers // at_once)] * (blocks - last) + [-(-workers // max(last, 1))] * last
