"""Single pixels that the optics cannot have made: noisy, hot and dead ones, and cosmic rays."""

import numpy as np

from napari_patchwise.core.arrays import Doubles, Floats
from napari_patchwise.kernels.jit import inlined, kernel

REACH = 2
# The neighbours of a spot two pixels wide have half its height or more. A defect's have none.
SHARP = np.float32(0.3)
TRACK_SIGMAS = np.float32(5)
PIT_SIGMAS, FLAT_SIGMAS = np.float32(3.5), np.float32(4.5)
# The variance would be least at 1, and the usual one at 1/2. Chosen on simulated sCMOS frames.
PULL = 0.75


@inlined
def _moved(at: int, step: int, length: int) -> int:
    """Past a border, the pixel on the other side stands in."""
    return at + step if 0 <= at + step < length else min(max(at - step, 0), length - 1)


@inlined
def _pair(plane: Floats, y: int, x: int, dy: int, dx: int) -> tuple[np.float32, np.float32]:
    height, width = plane.shape
    first = plane[_moved(y, -dy, height), _moved(x, -dx, width)]
    return first, plane[_moved(y, dy, height), _moved(x, dx, width)]


@inlined
def neighbours(plane: Floats, y: int, x: int) -> tuple[np.float32, np.float32, np.float32]:
    """The least, the greatest and the mean of eight."""
    low, high, total = np.float32(np.inf), np.float32(-np.inf), np.float32(0)
    for dy, dx in ((1, 0), (0, 1), (1, 1), (1, -1)):
        first, second = _pair(plane, y, x, dy, dx)
        low, high, total = min(low, first, second), max(high, first, second), total + first + second
    return low, high, total / np.float32(8)


@inlined
def _profile(
    plane: Floats, y: int, x: int, dy: int, dx: int
) -> tuple[np.float32, np.float32, np.float32]:
    """Along one axis: how far a pixel stands out, and the means one and two pixels away."""
    first, second = _pair(plane, y, x, dy, dx)
    before, after = _pair(plane, y, x, REACH * dy, REACH * dx)
    rise = max(plane[y, x] - max(first, second), min(first, second) - plane[y, x])
    return rise, (first + second) / np.float32(2), (before + after) / np.float32(2)


@kernel
def replace_sharp(plane: Floats, lone_sigmas: float, most_sigmas: float) -> Floats:
    """A plane of unit noise, with the mean of their neighbours in place of its defects.

    A defect lies `lone_sigmas` outside its eight neighbours' range, or stands far out from both
    neighbours along one axis, as in a track. Pixels that are `most_sigmas` too high stay.
    """
    out = plane.copy()
    for y in range(plane.shape[0]):
        for x in range(plane.shape[1]):
            value, down, across = (
                plane[y, x],
                _profile(plane, y, x, 1, 0),
                _profile(plane, y, x, 0, 1),
            )
            for axis, (rise, near, far) in enumerate((down, across)):
                if not 0 < (y, x)[axis] < plane.shape[axis] - 1:
                    continue  # with one neighbour, the defect may be either of the two
                if (
                    rise > TRACK_SIGMAS
                    and value - near < most_sigmas
                    and (near - far) / (value - far) < SHARP
                ):
                    out[y, x] = near
            if min(down[0], across[0]) > lone_sigmas:
                low, high, mean = neighbours(plane, y, x)
                near, far = (down[1] + across[1]) / 2, (down[2] + across[2]) / 2
                is_lone = lone_sigmas < value - high < most_sigmas or low - value > lone_sigmas
                if is_lone and (near - far) / (value - far) < SHARP:
                    out[y, x] = mean
    return out


@kernel
def count_pits(plane: Floats) -> tuple[int, int]:
    """The pixels far below all eight neighbours, and those among them on flat ground."""
    pits = on_flat = 0
    for y in range(1, plane.shape[0] - 1):
        up, here, down = plane[y - 1], plane[y], plane[y + 1]
        for x in range(1, plane.shape[1] - 1):
            if min(up[x], down[x]) - here[x] > PIT_SIGMAS:
                low, high, _ = neighbours(plane, y, x)
                if low - here[x] > PIT_SIGMAS:
                    pits, on_flat = pits + 1, on_flat + int(high - low < FLAT_SIGMAS)
    return pits, on_flat


@kernel
def quieten(plane: Floats, excess: Floats, line: Doubles) -> Floats:
    """Pull each pixel toward its neighbours, by the `excess` of its variance over the usual one.

    `line` has the slope, intercept and floor of the usual variance.
    """
    (height, width), out = plane.shape, plane.copy()
    for y in range(height):
        for x in range(width):
            if not excess[y, x] > 0:
                continue
            usual = max(line[0] * plane[y, x] + line[1], line[2])
            total = weights = 0.0
            for row in range(max(y - 1, 0), min(y + 2, height)):
                for column in range(max(x - 1, 0), min(x + 2, width)):
                    if (row != y or column != x) and np.isfinite(plane[row, column]):
                        weight = (1 + (row == y or column == x)) / (usual + excess[row, column])
                        total, weights = total + weight * plane[row, column], weights + weight
            if weights and np.isfinite(plane[y, x]):
                mean = total / weights
                usual = max(line[0] * mean + line[1], line[2])
                out[y, x] = mean + (plane[y, x] - mean) * (usual / (usual + excess[y, x])) ** PULL
    return out
