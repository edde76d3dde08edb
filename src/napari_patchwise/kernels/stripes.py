"""Estimate the random offset of each row from the steps between rows.

The step to the next row is averaged over cells of a row, and over the cells nearby with the most
weight where the specimen is flattest. The offsets are then the Wiener estimate under a specimen
that wanders from row to row by as much as those averages are in doubt.
"""

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import Floats
from napari_patchwise.kernels.jit import helper, kernel

Doubles = NDArray[np.float64]

_CELL, _CELLS_AROUND = 16, 4
_RUN, _RUN_MARGIN = 32, 32
_TREND = 5
STRIPE_REACH = _CELL * (_CELLS_AROUND + 1)
"""How far an offset looks. It also covers a run of rows, its margin and the trend."""
# The variance that offsets of variance 1 leave in the trend.
_TREND_NOISE = 2 / _TREND**3
_LARGEST_STEP = 4.0
# How much of a step's doubt, and of a slope's square, counts as the specimen's wandering.
_WANDERING, _COHERENCE = 0.4, 4.0
# The slowest offsets that are removed, in rows: half the margin of a run.
_LONGEST = _RUN_MARGIN / 2


@kernel
def subtract_offsets(
    plane: Floats, ignored: NDArray[np.bool_], top: int, left: int, sigma: float, out: Floats
) -> None:
    """Subtract from `out` the offsets, of deviation `sigma`, in the rows of `plane`.

    Cells and runs are anchored to the image, in which `plane` starts at (`top`, `left`).
    """
    height, width = plane.shape
    cells = (left % _CELL + width + _CELL - 1) // _CELL
    steps, weights = np.zeros((cells, height)), np.zeros((cells, height))
    for cell in range(cells):
        start = cell * _CELL - left % _CELL
        span = max(start, 0), min(start + _CELL, width)
        _measure(plane, ignored, span[0], span[1], sigma, steps[cell], weights[cell])
    pulls, totals, offsets = np.zeros(height), np.zeros(height), np.zeros(height)
    for cell in range(cells):
        for y in range(height):
            pull = total = 0.0
            for other in range(max(cell - _CELLS_AROUND, 0), min(cell + _CELLS_AROUND + 1, cells)):
                pull += weights[other, y] * steps[other, y]
                total += weights[other, y]
            totals[y] = min(total, _LONGEST**2)
            pulls[y] = pull * totals[y] / (total + 1e-300)
        start = cell * _CELL - left % _CELL
        for first in range(-(top % _RUN), height, _RUN):
            low, high = max(first - _RUN_MARGIN, 0), min(first + _RUN + _RUN_MARGIN, height)
            _solve(pulls[low:high], totals[low:high], offsets[low:high])
            for y in range(max(first, 0), min(first + _RUN, height)):
                for x in range(max(start, 0), min(start + _CELL, width)):
                    if not ignored[y, x]:
                        out[y, x] -= sigma * offsets[y]


@helper
def _measure(
    plane: Floats,
    ignored: NDArray[np.bool_],
    start: int,
    stop: int,
    sigma: float,
    steps: Doubles,
    weights: Doubles,
) -> None:
    """A cell's mean step from each row to the next, in units of `sigma`, and its precision."""
    count = len(plane) - 1
    means, doubts = np.zeros(count), np.zeros(count)
    for y in range(count):
        total = squares = used = 0.0
        for x in range(start, stop):
            if not (ignored[y, x] or ignored[y + 1, x]):
                step = (np.float64(plane[y + 1, x]) - plane[y, x]) / sigma
                total, squares, used = total + step, squares + step * step, used + 1
        if used >= 4:
            doubt = (squares - total * total / used) / (used * (used - 1))
            # A step that offsets cannot explain is an edge along the row.
            if (total / used) ** 2 < _LARGEST_STEP**2 * (2 + doubt):
                means[y], doubts[y] = total / used, max(doubt, 1e-6)
    for y in range(count):
        if doubts[y] == 0:
            continue
        # Offsets cancel in a sum of successive steps, and the specimen's slope does not.
        trend = usual = known = 0.0
        for near in range(max(y - _TREND + 1, 0), min(y + _TREND, count)):
            trend += (_TREND - abs(near - y)) * means[near] / _TREND**2
            usual, known = usual + min(doubts[near], 3 * doubts[y]), known + (doubts[near] > 0)
        doubt = max(usual / known, doubts[y] / 2)
        # Beside a gap or a border the cancelling is cut short.
        chance = (1 + doubt / 2) * (_TREND_NOISE + (known < 2 * _TREND - 1) / _TREND**2)
        slope = max(trend * trend - 5 * chance, 0.0)
        steps[y] = means[y] - trend * slope / (trend * trend + 1e-300)
        weights[y] = 1 / (_WANDERING * doubt + _COHERENCE * slope)


@helper
def _solve(pulls: Doubles, weights: Doubles, offsets: Doubles) -> None:
    """Minimise Σ offset² + Σ weight · (its step − pull / weight)², a tridiagonal system."""
    last = len(offsets) - 1
    ratios = np.zeros(last + 1)
    weight = pull = ratio = offset = 0.0
    for y in range(last + 1):
        next_weight, next_pull = (weights[y], pulls[y]) if y < last else (0.0, 0.0)
        pivot = 1 + weight * (1 - ratio) + next_weight
        offset, ratio = (pull - next_pull + weight * offset) / pivot, next_weight / pivot
        offsets[y], ratios[y], weight, pull = offset, ratio, next_weight, next_pull
    for y in range(last - 1, -1, -1):
        offsets[y] += ratios[y] * offsets[y + 1]
