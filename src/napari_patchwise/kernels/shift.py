"""Move a plane by fractions of a pixel."""

import numpy as np

from napari_patchwise.core.arrays import Floats
from napari_patchwise.kernels.jit import helper, kernel

_LOBES = 6


@kernel
def shift_plane(plane: Floats, down: float, right: float, out: Floats) -> None:
    """`out[y, x]` becomes `plane` at (y + down, x + right), by Lanczos interpolation.

    Beyond its borders the plane keeps its last value.
    """
    (height, width), columns = plane.shape, out.shape[1]
    top, along_y = _taps(down)
    left, along_x = _taps(right)
    line, padded = np.empty(width, np.float32), np.empty(columns + 2 * _LOBES, np.float32)
    for y in range(len(out)):
        line[:] = 0
        for tap in range(2 * _LOBES):
            source, weight = plane[min(max(y + top + tap, 0), height - 1)], along_y[tap]
            for x in range(width):
                line[x] += weight * source[x]
        for x in range(len(padded)):
            padded[x] = line[min(max(x + left, 0), width - 1)]
        target = out[y]
        target[:] = 0
        for tap in range(2 * _LOBES):
            source, weight = padded[tap:], along_x[tap]
            for x in range(columns):
                target[x] += weight * source[x]


@helper
def _taps(shift: float) -> tuple[int, Floats]:
    first = int(np.floor(shift)) - _LOBES + 1
    taps, total = np.empty(2 * _LOBES, np.float32), np.float32(0)
    for tap in range(2 * _LOBES):
        angle = np.pi * (first + tap - shift) + 1e-12
        taps[tap] = np.sin(angle) * np.sin(angle / _LOBES) / angle**2
        total += taps[tap]
    for tap in range(2 * _LOBES):
        taps[tap] /= total
    return first, taps
