"""Find the pixels that are not signal plus noise, and hide them from the methods."""

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import Floats
from napari_patchwise.kernels.defects import neighbours
from napari_patchwise.kernels.jit import kernel, leaf

GAP_REACH = 3
RIM = 3
"""How far a flat region extends past its last whole square, to follow a curved outline."""
LINE = 16
"""The length of the shortest constant line that noise does not explain, unless it is sparse."""
_OUTLIER_SIGMAS = np.float32(5)
# A root stretches the noise's low values, so a dark pixel must stand out further.
_DARK_OUTLIER_SIGMAS = np.float32(10)
# Past this many σ, float32 has no digits left for noise.
_MOST_SIGMAS = np.float32(2**24)


def mark_gaps(plane: Floats) -> NDArray[np.bool_]:
    """Find the values, in units of the noise, that are not finite or too large. Make them NaN."""
    gaps = ~(np.abs(plane) <= _MOST_SIGMAS)
    np.copyto(plane, np.float32(np.nan), where=gaps)
    return gaps


@kernel
def fill_gaps(plane: Floats, level: float) -> Floats:
    """Replace NaN and infinity by the mean of the finite values nearby, or else by `level`."""
    filled = plane.copy()
    height, width = plane.shape
    for y in range(height):
        for x in range(width):
            if np.isfinite(plane[y, x]):
                continue
            total, count = 0.0, 0
            for row in range(max(y - GAP_REACH, 0), min(y + GAP_REACH + 1, height)):
                for column in range(max(x - GAP_REACH, 0), min(x + GAP_REACH + 1, width)):
                    if np.isfinite(plane[row, column]):
                        total += plane[row, column]
                        count += 1
            filled[y, x] = total / count if count else level
    return filled


def mark_flat(plane: Floats, side: int, kept: NDArray[np.bool_]) -> None:
    """Mark each square of `side` equal values, and the equal values up to `RIM` steps from it."""
    if _may_hold(plane, side, side):
        _mark_squares(plane, side, kept)


def mark_lines(plane: Floats, kept: NDArray[np.bool_]) -> None:
    """Mark each run of `LINE` equal values in a row or a column: padding too thin for a square."""
    if _may_hold(plane, 1, LINE) or _may_hold(plane, LINE, 1):
        _mark_runs(plane, kept)


def _may_hold(plane: Floats, height: int, width: int) -> bool:
    """False if no rectangle of this size is constant. Most planes then need no kernel compiled.

    Any such rectangle holds a whole cell of a grid that is half as coarse.
    """
    cell = (height + 1) // 2, (width + 1) // 2
    rows, columns = (n - step + 1 for n, step in zip(plane.shape, cell, strict=True))
    if min(rows, columns) < 1:
        return False
    corners = plane[: rows : cell[0], : columns : cell[1]]
    alike = np.flatnonzero(corners == plane[cell[0] - 1 :: cell[0], cell[1] - 1 :: cell[1]])
    if 8 * len(alike) > corners.size:  # as in sparse data, where looking closer would be slow
        return True
    y, x = np.divmod(alike[:, None, None], corners.shape[1])
    cells = plane[y * cell[0] + np.arange(cell[0])[:, None], x * cell[1] + np.arange(cell[1])]
    return bool((cells == cells[:, :1, :1]).all(axis=(1, 2)).any())


@kernel
def _mark_squares(plane: Floats, side: int, kept: NDArray[np.bool_]) -> None:
    height, width = plane.shape
    steps = np.zeros((height, width), np.uint8)  # 1 in a square, 2 next to one, and so on
    stacked = np.zeros(width, np.int64)  # rows of equal runs that end at each column
    for y in range(height):
        run = 0
        for x in range(width):
            run = run + 1 if x > 0 and plane[y, x] == plane[y, x - 1] else 1
            if run < side:
                stacked[x] = 0
                continue
            stacked[x] = stacked[x] + 1 if y > 0 and plane[y, x] == plane[y - 1, x] else 1
            if stacked[x] >= side:
                top = y - side + 1 if stacked[x] == side else y
                left = x if run > side and stacked[x - 1] >= side else x - side + 1
                for row in range(top, y + 1):
                    for column in range(left, x + 1):
                        steps[row, column] = 1
    for step in range(1, RIM + 2):
        for y in range(height):
            for x in range(width):
                if steps[y, x] != step:
                    continue
                kept[y, x] = True
                for row, column in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
                    inside = 0 <= row < height and 0 <= column < width
                    if inside and not steps[row, column] and plane[row, column] == plane[y, x]:
                        steps[row, column] = step + 1


@kernel
def _mark_runs(plane: Floats, kept: NDArray[np.bool_]) -> None:
    height, width = plane.shape
    # Any such run holds two equal neighbours that start at a multiple of `LINE` − 1.
    for y in range(height):
        for x in range(0, width - 1, LINE - 1):
            if plane[y, x] == plane[y, x + 1]:
                _mark_run(plane[y], x, kept[y])
    for y in range(0, height - 1, LINE - 1):
        for x in range(width):
            if plane[y, x] == plane[y + 1, x]:
                _mark_run(plane[:, x], y, kept[:, x])


@leaf
def _mark_run(line: Floats, at: int, kept: NDArray[np.bool_]) -> None:
    first = last = at
    while first > max(at - LINE, 0) and line[first - 1] == line[at]:
        first -= 1
    while last < min(at + LINE, len(line) - 1) and line[last + 1] == line[at]:
        last += 1
    for index in range(first, last + 1 if last - first + 1 >= LINE else first):
        kept[index] = True


@kernel
def hide_outliers(plane: Floats, out: Floats, kept: NDArray[np.bool_]) -> None:
    """Copy `plane` to `out`, but for lone pixels far outside the range of their neighbours.

    Those are marked, and replaced by the mean of their neighbours. `plane` has unit noise.
    """
    height, width = plane.shape
    for y in range(height):
        suspects = 0
        here = plane[y]
        for x in range(width):
            out[y, x] = here[x]
        if min(height, width) < 2:
            continue
        up, down = plane[abs(y - 1)], plane[y + 1 if y + 1 < height else y - 1]
        for x in range(width):
            suspects += min(abs(here[x] - up[x]), abs(here[x] - down[x])) > _OUTLIER_SIGMAS
        for x in range(width if suspects else 0):
            if abs(here[x] - up[x]) <= _OUTLIER_SIGMAS:
                continue
            low, high, mean = neighbours(plane, y, x)
            if here[x] - high > _OUTLIER_SIGMAS or low - here[x] > _DARK_OUTLIER_SIGMAS:
                out[y, x], kept[y, x] = mean, True
