"""NL-Means, one offset at a time.

Each weight serves both patches of its pair. Rows stream through two small rings, so the work
stays in the first-level cache. Every box sum is taken afresh: a running sum in float32 would
carry the rounding error of a bright edge into the dark pixels after it.
"""

import numpy as np

from napari_patchwise.box import Shape
from napari_patchwise.kernels.jit import Floats, Ints, inlined, kernel
from napari_patchwise.kernels.simd import Vector, exp2, fma, load, maximum, minimum, splat, store

LANES = 32
_HIGHEST_POWER = 60
_NEGLIGIBLE = 2.0**-59


@inlined
def _squared_differences(
    block: Floats, first: int, offset: int, depth: int, width: int, out: Floats, row: int
) -> None:
    samples, planes, height, pitch = block.shape
    for x in range(0, width, LANES):
        squares = splat(0, LANES)
        for sample in range(samples):
            for z in range(depth):
                at = first + (sample * planes + z) * height * pitch + x
                difference = load(block, at, LANES) - load(block, at + offset, LANES)
                squares = fma(difference, difference, squares)
        store(out, row + x, squares)


@inlined
def _sum(values: Floats, first: int, count: int, step: int) -> Vector:
    result = load(values, first, LANES)
    for index in range(1, count):
        result += load(values, first + index * step, LANES)
    return result


@inlined
def _add(sums: Floats, at: int, values: Vector) -> None:
    store(sums, at, load(sums, at, LANES) + values)


@inlined
def _exchange(block: Floats, here: int, there: int, weights: Vector, sums: Floats) -> None:
    """Pull each pixel of a pair toward the other."""
    samples = block.shape[0]
    volume = block.shape[1] * block.shape[2] * block.shape[3]
    for sample in range(samples):
        a, b = sample * volume + here, sample * volume + there
        pull = weights * (load(block, b, LANES) - load(block, a, LANES))
        _add(sums, a, pull)
        store(sums, b, load(sums, b, LANES) - pull)
    _add(sums, samples * volume + here, weights)
    _add(sums, samples * volume + there, weights)


@kernel
def weigh_pairs(
    block: Floats,
    first: int,
    size: Shape,
    patch: Shape,
    spread: Shape,
    offsets: Ints,
    slopes: Floats,
    intercepts: Floats,
    sums: Floats,
    largest: Floats,
) -> None:
    """Add up the weights between the patches of one plane and their neighbours at `offsets`.

    `size` (rows, columns) patches start at the flat index `first`. A pair at squared distance d
    weighs 2^(slope·d + intercept), and counts for the middle `spread` pixels of both
    patches. `sums` gains weighted differences for each sample, then the weights. Unless it is
    empty, `largest` keeps each patch's largest weight. Rows need `LANES` spare columns.
    """
    rows, columns = size
    pitch = block.shape[3]
    plane = block.shape[2] * pitch
    reach = columns + patch[2] - 1
    length = (reach // LANES + 3) * LANES
    squares = np.zeros((patch[1], length), np.float32)
    weights = np.zeros((spread[1], length), np.float32)
    line = np.zeros(length, np.float32)
    padded = np.zeros(length + LANES, np.float32)
    inside = np.zeros(length, np.float32)
    for x in range(columns):
        inside[x] = 1
    middle = first + (patch[0] - spread[0]) // 2 * plane
    middle += (patch[1] - spread[1]) // 2 * pitch + (patch[2] - spread[2]) // 2

    for index in range(len(offsets)):
        offset, slope, intercept = offsets[index], slopes[index], intercepts[index]
        for y in range(patch[1] - 1):
            _squared_differences(
                block, first + y * pitch, offset, patch[0], reach, squares, y * length
            )
        for y in range(rows + spread[1] - 1):
            ring = y % spread[1] * length
            if y < rows:
                last = y + patch[1] - 1
                row = last % patch[1] * length
                _squared_differences(
                    block, first + last * pitch, offset, patch[0], reach, squares, row
                )
                for x in range(0, reach, LANES):
                    store(line, x, _sum(squares, x, patch[1], length))
                for x in range(0, columns, LANES):
                    power = fma(_sum(line, x, patch[2], 1), slope, intercept)
                    weight = exp2(minimum(power, _HIGHEST_POWER))
                    weight = maximum(fma(weight, load(inside, x, LANES), -_NEGLIGIBLE), 0)
                    store(weights, ring + x, weight)
                    if largest.size:
                        for at in (first + y * pitch + x, first + y * pitch + x + offset):
                            store(largest, at, maximum(load(largest, at, LANES), weight))
            else:
                for x in range(0, columns, LANES):
                    store(weights, ring + x, splat(0, LANES))
            for x in range(0, columns, LANES):
                store(padded, LANES + x, _sum(weights, x, min(y + 1, spread[1]), length))
            for x in range(0, columns + spread[2] - 1, LANES):
                weight = _sum(padded, LANES + x - spread[2] + 1, spread[2], 1)
                for z in range(spread[0]):
                    here = middle + z * plane + y * pitch + x
                    _exchange(block, here, here + offset, weight, sums)
