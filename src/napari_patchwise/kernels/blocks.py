"""Copy blocks out of a tile, and add them back.

Kernels work on compact copies: they fit the cache, and the rows of an image whose width is a
power of two would all compete for the same few cache lines.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from napari_patchwise.core.arrays import Floats, Ints
from napari_patchwise.core.box import Box, Shape
from napari_patchwise.kernels.jit import kernel
from napari_patchwise.kernels.simd import load, peek, store


@lru_cache(maxsize=4096)
def sources(first: int, stop: int, length: int, low: int, high: int, start: int, held: int) -> Ints:
    """Along one axis, the index in a tile of each position from `first` to `stop`, or -1.

    The image, of this `length`, is mirrored from `low` to `high`. The tile holds it from `start`.
    """
    positions = np.arange(first, stop)
    folded = positions % (2 * length)
    indices = np.minimum(folded, 2 * length - 1 - folded) - start
    is_held = (low <= positions) & (positions < high) & (indices >= 0) & (indices < held)
    return np.where(is_held, indices, -1)


@kernel
def cut_block(
    tile: Floats, planes: Ints, rows: Ints, columns: Ints, fill: float, out: Floats
) -> None:
    """Copy the pixels that `sources` gave, with `fill` for -1."""
    samples, depth, height, width = tile.shape
    flat, target, count = out.reshape(out.size), 0, len(columns)
    for sample in range(samples):
        for plane in planes:
            for row in rows:
                source, x = ((sample * depth + plane) * height + row) * width, 0
                is_held = plane >= 0 and row >= 0
                while x < count:
                    column = columns[np.uint64(x)]
                    if (
                        is_held
                        and column >= 0
                        and x + 8 <= count
                        and columns[np.uint64(x + 7)] == column + 7
                    ):
                        store(out, target + x, load(tile, source + column, 8))
                        x += 8
                    else:
                        value = peek(tile, source + column) if is_held and column >= 0 else fill
                        flat[np.uint64(target + x)] = value
                        x += 1
                target += count


def add_block(block: Floats, corner: Shape, start: Shape, sums: Floats) -> None:
    """Add a block at `corner` to the part of `sums`, at `start`, that it overlaps."""
    source, target = _overlap(corner, block.shape[1:], start, sums.shape[1:])
    np.add(sums[target], block[source], out=sums[target])


@lru_cache(maxsize=4096)
def _overlap(corner: Shape, shape: Shape, start: Shape, extent: Shape) -> tuple[Any, Any]:
    block, sums = Box.of(shape, corner), Box.of(extent, start)
    shared = block.within(sums)
    return (..., *shared.slices(block)), (..., *shared.slices(sums))
