"""Copy blocks out of a tile, and add them back.

Kernels work on compact copies: they fit the cache, and the rows of an image whose width is a
power of two would all compete for the same few cache lines.
"""

import numpy as np

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.box import Shape
from napari_patchwise.kernels.jit import helper, kernel


@helper
def _source(position: int, length: int, low: int, high: int, start: int, held: int) -> int:
    """The index in the tile of an image position, mirrored into the image, or -1."""
    if not low <= position < high:
        return -1
    position %= 2 * length
    index = min(position, 2 * length - 1 - position) - start
    return index if 0 <= index < held else -1


@kernel
def cut_block(
    tile: Floats,
    start: Shape,
    extent: Shape,
    low: Shape,
    high: Shape,
    fill: float,
    corner: Shape,
    out: Floats,
) -> None:
    """Copy the block at `corner` of an image of shape `extent` from its tile at `start`."""
    samples, depth, height, width = out.shape
    first = min(max(max(start[2], low[2]) - corner[2], 0), width)
    last = max(min(min(start[2] + tile.shape[3], high[2]) - corner[2], width), first)
    columns = np.empty(width, np.int64)
    for x in range(width):
        columns[x] = _source(corner[2] + x, extent[2], low[2], high[2], start[2], tile.shape[3])
    for sample in range(samples):
        for z in range(depth):
            plane = _source(corner[0] + z, extent[0], low[0], high[0], start[0], tile.shape[1])
            for y in range(height):
                row = _source(corner[1] + y, extent[1], low[1], high[1], start[1], tile.shape[2])
                line = out[sample, z, y]
                if plane < 0 or row < 0:
                    for x in range(width):
                        line[x] = fill
                    continue
                source = tile[sample, plane, row]
                for x in range(last - first):  # unsigned indices let the copy vectorise
                    line[np.uint64(first + x)] = source[np.uint64(first + x + corner[2] - start[2])]
                for outside in range(width - (last - first)):
                    x = outside if outside < first else outside + last - first
                    line[x] = source[columns[x]] if columns[x] >= 0 else fill


@kernel
def add_block(block: Floats, corner: Shape, start: Shape, sums: Floats) -> None:
    """Add a block at `corner` to the part of `sums`, at `start`, that it overlaps."""
    dz, dy, dx = corner[0] - start[0], corner[1] - start[1], corner[2] - start[2]
    first, last = max(-dx, 0), min(block.shape[3], sums.shape[3] - dx)
    for sample in range(block.shape[0]):
        for z in range(max(-dz, 0), min(block.shape[1], sums.shape[1] - dz)):
            for y in range(max(-dy, 0), min(block.shape[2], sums.shape[2] - dy)):
                source, target = block[sample, z, y], sums[sample, z + dz, y + dy]
                for x in range(last - first):
                    target[np.uint64(first + x + dx)] += source[np.uint64(first + x)]
