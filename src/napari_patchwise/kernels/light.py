"""Give the light that denoising lost or added back to the pixels around."""

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import Doubles, Floats
from napari_patchwise.kernels.jit import kernel

CELL = 32
"""A wider one would add less noise, and need a wider halo."""
_ONE = np.float32(1)


@kernel
def restore_light(
    source: Floats, kept: NDArray[np.bool_], line: Doubles, top: int, left: int, out: Floats
) -> None:
    """Make the sum of the (Y, X) estimate `out` equal that of `source`, but for `kept` pixels.

    Tents stand `CELL` pixels apart, from the corner of the image, in which the arrays start at
    (`top`, `left`). They add up to 1. Each shares the residual under it among its pixels, by their
    noise variance: `line` is a slope, an intercept and a floor.
    """
    height, width = out.shape
    slope, intercept = np.float32(line[0] / line[2]), np.float32(line[1] / line[2])
    top, left = top % CELL, left % CELL
    shape = ((top + height - 1) // CELL + 2, (left + width - 1) // CELL + 2)
    lost, shares = np.zeros(shape), np.zeros(shape)
    columns = np.zeros((4, width), np.float32)
    for y in range(height):
        node, below = (top + y) // CELL, np.float32(((top + y) % CELL + 0.5) / CELL)
        values, raw, marks = out[y], source[y], kept[y]
        for x in range(width):
            residual = np.float32(0) if marks[x] else raw[x] - values[x]
            weight = np.float32(0) if marks[x] else max(slope * values[x] + intercept, _ONE)
            columns[0, x] += residual - residual * below
            columns[1, x] += residual * below
            columns[2, x] += weight - weight * below
            columns[3, x] += weight * below
        if y + 1 == height or (top + y + 1) % CELL == 0:
            for x in range(width):
                first, right = (left + x) // CELL, ((left + x) % CELL + 0.5) / CELL
                for dy in range(2):
                    for dx, tent in enumerate((1 - right, right)):
                        lost[node + dy, first + dx] += tent * columns[dy, x]
                        shares[node + dy, first + dx] += tent * columns[2 + dy, x]
                for row in range(4):
                    columns[row, x] = 0
    for y in range(height):
        node, below = (top + y) // CELL, np.float32(((top + y) % CELL + 0.5) / CELL)
        for x in range(width if y == 0 or (top + y) % CELL == 0 else 0):
            first, right = (left + x) // CELL, ((left + x) % CELL + 0.5) / CELL
            for dy in range(2):
                columns[dy, x] = 0
                for dx, tent in enumerate((1 - right, right)):
                    at = node + dy, first + dx
                    columns[dy, x] += tent * lost[at] / (shares[at] + 1e-300)
        values, marks = out[y], kept[y]
        for x in range(width):
            added = columns[0, x] + below * (columns[1, x] - columns[0, x])
            added *= max(slope * values[x] + intercept, _ONE)
            values[x] += np.float32(0) if marks[x] else added
