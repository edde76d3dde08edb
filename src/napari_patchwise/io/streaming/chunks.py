"""Choose the chunks of an OME-Zarr output."""

import math

import numpy as np

from napari_patchwise.core.box import Shape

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
