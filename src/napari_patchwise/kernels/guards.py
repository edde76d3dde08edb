"""Find the pixels that are not signal plus noise, and hide them from the methods."""

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import Floats
from napari_patchwise.kernels.defects import neighbours
from napari_patchwise.kernels.jit import helper, kernel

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


@kernel
def mark_gaps(plane: Floats, gaps: NDArray[np.bool_]) -> None:
    """Find the values, in units of the noise, that are not finite or too large. Make them NaN."""
    for y in range(len(plane)):
        row, marks = plane[y], gaps[y]
        for x in range(len(row)):
            marks[x] = not abs(row[x]) <= _MOST_SIGMAS
        for x in range(len(row)):
            row[x] = row[x] if abs(row[x]) <= _MOST_SIGMAS else np.float32(np.nan)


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


@kernel
def mark_flat(plane: Floats, side: int, kept: NDArray[np.bool_]) -> None:
    """Mark each square of `side` equal values, and the equal values up to `RIM` steps from it."""
    height, width = plane.shape
    # Noise leaves no run of `side` equal values, and any such square crosses one of these rows.
    longest = 0
    for y in range(side - 1, height, side):
        run = 0
        for x in range(1, width):
            run = (run + 1) * (plane[y, x] == plane[y, x - 1])
            longest = max(longest, run + 1)
    if longest < side:
        return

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
def mark_lines(plane: Floats, kept: NDArray[np.bool_]) -> None:
    """Mark each run of `LINE` equal values in a row or a column: padding too thin for a square."""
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


@helper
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
