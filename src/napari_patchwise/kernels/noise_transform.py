"""The integral of 1/σ over intensity, and its inverse, for a piecewise linear variance.

`pieces` has a column for each piece, in order, and four rows: the intensity where it starts, the
transform's value there, σ there, and the slope of the variance. The first piece has slope 0 and
also covers everything below its start.
"""

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.kernels.jit import helper, kernel


@helper
def _piece_of(starts: NDArray[np.float64], value: float) -> int:
    # Counting has no branch for noisy values to mispredict.
    piece = 0
    for index in range(1, starts.size):
        piece += value >= starts[index]
    return piece


@kernel
def stabilise(values: NDArray[np.floating], pieces: NDArray[np.float64], out: NDArray) -> None:
    """Transform flat `values` into `out`."""
    starts = pieces[0]
    for index in range(values.size):
        piece = _piece_of(starts, values[index])
        rise, sigma = values[index] - starts[piece], pieces[2, piece]
        # The difference of two square roots, in a form that holds as the slope goes to 0.
        ends = sigma + np.sqrt(sigma * sigma + pieces[3, piece] * rise)
        out[index] = pieces[1, piece] + 2 * rise / ends


@kernel
def restore(
    values: NDArray[np.floating],
    pieces: NDArray[np.float64],
    shifts: NDArray[np.float64],
    darkest: float,
    reach: float,
    out: NDArray,
) -> None:
    """Add the transform's bias back to flat `values`, then invert it into `out`.

    `shifts` holds that bias at even steps of d / (d + reach), d being the height above `darkest`.
    """
    starts, last = pieces[1], shifts.size - 2
    for index in range(values.size):
        value = np.float64(values[index])
        height = value - darkest if value > darkest else 0.0
        position = last * (1 - reach / (height + reach))
        node = int(position)
        value += shifts[node] + (position - node) * (shifts[node + 1] - shifts[node])
        piece = _piece_of(starts, value)
        rise = value - starts[piece]
        out[index] = pieces[0, piece] + rise * (pieces[2, piece] + pieces[3, piece] * rise / 4)
