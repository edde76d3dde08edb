"""Find the patches nearest to each reference patch.

Overlapping references share their squared differences, cell by cell. The lanes of a vector hold
eight candidates that lie side by side: a run.
"""

import numpy as np

from napari_patchwise.core.arrays import Floats, Ints
from napari_patchwise.core.box import Shape
from napari_patchwise.kernels.jit import inlined, kernel
from napari_patchwise.kernels.simd import (
    TAG_BITS,
    TAGS,
    below,
    count_bits,
    fma,
    highest,
    load,
    lowest,
    minimum,
    peek,
    splat,
    store,
    tagged,
)

RUN = 8
RUNS_AT_ONCE = 4
MOST_CANDIDATES = 2**TAG_BITS
EXCLUDED = 1e36
"""A penalty above any distance."""

_WIDE = RUN * RUNS_AT_ONCE
_SET_BITS = np.array(
    [sorted(range(RUN), key=lambda bit: not mask >> bit & 1) for mask in range(2**RUN)], np.float32
)


@inlined
def _cell_distances(guide: Floats, at: int, cell: Ints, runs: Ints, out: Floats, slot: int) -> None:
    for run in range(0, len(runs), RUNS_AT_ONCE):
        first, second = at + runs[np.uint64(run)], at + runs[np.uint64(run + 1)]
        third, fourth = at + runs[np.uint64(run + 2)], at + runs[np.uint64(run + 3)]
        a = b = c = d = splat(0, RUN)
        for index in range(len(cell)):
            pixel = cell[np.uint64(index)]
            value = splat(peek(guide, at + pixel), RUN)
            gap = value - load(guide, first + pixel, RUN)
            a = fma(gap, gap, a)
            gap = value - load(guide, second + pixel, RUN)
            b = fma(gap, gap, b)
            gap = value - load(guide, third + pixel, RUN)
            c = fma(gap, gap, c)
            gap = value - load(guide, fourth + pixel, RUN)
            d = fma(gap, gap, d)
        store(out, slot + run * RUN, a)
        store(out, slot + run * RUN + RUN, b)
        store(out, slot + run * RUN + 2 * RUN, c)
        store(out, slot + run * RUN + 3 * RUN, d)


@inlined
def _threshold(keys: Floats, wanted: int, low: np.float32, high: np.float32) -> np.float32:
    """A value with exactly `wanted` of the distinct, positive keys below it."""
    # Positive floats are ordered as their bits are, and halving those ends within 31 steps.
    lower, upper = np.int64(np.float32(low).view(np.int32)), np.float32(high).view(np.int32) + 2
    while True:
        middle = (lower + upper) >> 1
        threshold = np.int32(middle).view(np.float32)
        count = 0
        for at in range(0, len(keys), _WIDE):
            count += count_bits(below(load(keys, at, _WIDE), threshold))
        if count == wanted or middle == lower:
            return threshold
        lower = middle if count < wanted else lower
        upper = upper if count < wanted else middle


@kernel
def match_patches(
    guide: Floats,
    first: int,
    grid: Shape,
    steps: Shape,
    cell: Ints,
    cells: Shape,
    runs: Ints,
    penalties: Floats,
    members: Ints,
) -> None:
    """Fill `members[:, 1:]` with the nearest candidates of each reference, in the runs' order.

    References form a (planes, rows, columns) `grid` from the flat index `first`. `steps` has the
    flat step between their planes and the side of a cell; `cell` the flat offsets of its pixels;
    `cells` the stride and the side of a patch, in cells. Candidate 8r + i lies `runs[r] + i` from
    its reference, and its positive penalty is added to its distance.
    """
    plane_step, side = steps
    stride, span = cells
    count, wanted = len(penalties), members.shape[1] - 1
    columns = (grid[2] - 1) * stride + span
    distances = np.empty(span * columns * count, np.float32)
    slots = np.empty(span * span, np.int64)
    keys = np.empty(count, np.float32)
    chosen = np.zeros(count + RUN, np.float32)

    reference = 0
    for plane in range(grid[0]):
        for row in range((grid[1] - 1) * stride + span):
            for column in range(columns):
                at = first + plane * plane_step + (row * guide.shape[3] + column) * side
                _cell_distances(
                    guide, at, cell, runs, distances, (row % span * columns + column) * count
                )
            top = row - span + 1
            if top < 0 or top % stride:
                continue
            for y in range(span):
                for x in range(span):
                    slots[y * span + x] = ((top + y) % span * columns + x) * count

            for column in range(0, grid[2] * stride, stride):
                least = splat(2 * EXCLUDED, _WIDE)
                for at in range(0, count, _WIDE):
                    key = load(penalties, at, _WIDE)
                    for index in range(len(slots)):
                        key += load(distances, slots[np.uint64(index)] + column * count + at, _WIDE)
                    key = tagged(key, load(TAGS, at, _WIDE))
                    store(keys, at, key)
                    least = minimum(least, key)
                bound = highest(least) * np.float32(1 if wanted <= _WIDE else 4)
                threshold = _threshold(keys, wanted, lowest(least), bound)
                if wanted > _WIDE and threshold >= bound:
                    threshold = _threshold(keys, wanted, bound, np.float32(2 * EXCLUDED))

                found, number = 0, splat(0, RUN)
                for at in range(0, count, RUN):
                    mask = below(load(keys, at, RUN), threshold)
                    store(chosen, found, number + load(_SET_BITS, mask * RUN, RUN))
                    found += count_bits(mask)
                    number += RUN
                for index in range(wanted):
                    members[reference, index + 1] = chosen[index]
                reference += 1
