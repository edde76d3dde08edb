"""The integral of 1/σ over intensity, and its inverse, for a piecewise linear variance.

`pieces` has a column for each piece, in order, and four rows: the intensity where it starts, the
transform's value there, σ there, and the slope of the variance over σ. The first piece has slope 0
and also covers everything below its start.
"""

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import Floats
from napari_patchwise.kernels.jit import inlined, kernel

Reals = NDArray[np.floating]

_CHUNK = 512
_ZERO, _ONE, _QUARTER = np.float32(0), np.float32(1), np.float32(0.25)
# Keeps the huge numbers that mark missing pixels finite.
_FURTHEST = np.float32(1e30)


@inlined
def _find(values: Reals, starts: Reals, found: NDArray[np.uint32]) -> None:
    """The piece of each value. Unlike a search, counting vectorises."""
    for at in range(values.size):
        found[at] = 0
    for piece in range(1, starts.size):
        start = starts[piece]
        for at in range(values.size):
            found[at] += np.uint32(values[at] >= start)


@kernel
def stabilise(values: Reals, pieces: Reals, out: Reals) -> None:
    """Transform flat `values` into `out`, at the precision of `pieces`."""
    found = np.empty(_CHUNK, np.uint32)
    rises, bends = np.empty(_CHUNK, pieces.dtype), np.empty(_CHUNK, pieces.dtype)
    for first in range(0, values.size, _CHUNK):
        part, target = values[first : first + _CHUNK], out[first : first + _CHUNK]
        _find(part, pieces[0], found)
        for at in range(part.size):
            piece = found[at]
            rises[at] = (part[at] - pieces[0, piece]) / pieces[2, piece]
            target[at], bends[at] = pieces[1, piece], pieces[3, piece]
        for at in range(part.size):
            rise = rises[at]
            rise = _FURTHEST if rise > _FURTHEST else -_FURTHEST if rise < -_FURTHEST else rise
            # The difference of two square roots, in a form that holds as the slope goes to 0.
            target[at] += (rise + rise) / (_ONE + np.sqrt(abs(_ONE + bends[at] * rise)))


@kernel
def restore(
    values: Floats, pieces: Floats, shifts: Floats, darkest: float, reach: float, out: Floats
) -> None:
    """Add the transform's bias back to flat `values`, then invert it into `out`.

    `shifts` holds that bias at even steps of d / (d + reach), d being the height above `darkest`.
    """
    found = np.empty(_CHUNK, np.uint32)
    floor, half, last = np.float32(darkest), np.float32(reach), np.float32(shifts.size - 2)
    for first in range(0, values.size, _CHUNK):
        part, target = values[first : first + _CHUNK], out[first : first + _CHUNK]
        for at in range(part.size):
            height = part[at] - floor if part[at] > floor else _ZERO
            target[at] = last * (_ONE - half / (height + half))
        for at in range(part.size):
            node = np.uint32(target[at])
            low, high = shifts[node], shifts[node + np.uint32(1)]
            target[at] = part[at] + (low + (target[at] - np.float32(node)) * (high - low))
        _find(target, pieces[1], found)
        for at in range(part.size):
            piece = found[at]
            rise = target[at] - pieces[1, piece]
            rise *= _ONE + pieces[3, piece] * rise * _QUARTER
            target[at] = pieces[0, piece] + pieces[2, piece] * rise
