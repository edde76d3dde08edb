"""NL-Means, one offset at a time.

Each weight serves both patches of its pair. Vertical sums run down strips of columns and stay in
registers. For that, widths are known when compiling: they are passed as the lengths of tuples.
No sum subtracts what leaves its window, since in float32 that would carry the rounding error of
a bright edge into the dark pixels after it.
"""

import numpy as np

from napari_patchwise.core.arrays import Floats, Ints
from napari_patchwise.core.box import Shape
from napari_patchwise.kernels.jit import inlined, kernel
from napari_patchwise.kernels.simd import (
    NATIVE_LANES,
    exp2,
    fma,
    load,
    maximum,
    minimum,
    new_window,
    run_sum,
    slide,
    splat,
    store,
)

SPARE_COLUMNS = 24
_STRIP = NATIVE_LANES
_ROW = 16
_CHAIN = 32  # the exponential is a long chain of steps, and needs more lanes to fill the processor
_BATCH = 7  # offsets whose sums are gathered in registers, as stores cost twice what loads do
_LEFT = 32  # columns of zeros before each row of weights


@inlined
def _column_sums(
    block: Floats, first: int, offset: int, layers: Shape, taps: Shape, size: Shape, out: Floats
) -> None:
    """Sum squared differences down each column of each patch, filed under its last row."""
    for x in range(0, size[1] + len(taps) - 1, _STRIP):
        window = new_window(taps, _STRIP)
        for y in range(size[0] + len(taps) - 1):
            square = splat(-0.0, _STRIP)
            for layer in layers:
                at = first + layer + y * block.shape[3] + x
                difference = load(block, at, _STRIP) - load(block, at + offset, _STRIP)
                square = fma(difference, difference, square)
            window = slide(window, square)
            store(out, y * out.shape[1] + x, window[-1])


@inlined
def _weights(
    columns: Floats, taps: Shape, size: Shape, used: Shape, line: Shape, out: Floats
) -> None:
    slope, intercept, ceiling = line
    for y in range(used[0], size[0], used[1]):
        row = y * out.shape[1]
        for x in range(0, size[1], _CHAIN):
            distance = run_sum(columns, row + (len(taps) - 1) * out.shape[1] + x, taps, _CHAIN)
            store(out, row + _LEFT + x, exp2(minimum(fma(distance, slope, intercept), ceiling)))
        if size[1] % _CHAIN:
            store(out, row + _LEFT + size[1], splat(0, _CHAIN))


@inlined
def _spread(weights: Floats, taps: Shape, size: Shape, used: Shape, out: Floats, slot: int) -> None:
    """For each pixel, sum the weights of the patches that cover it."""
    for x in range(_LEFT, _LEFT + size[1] + len(taps) - 1, _STRIP):
        window, wanted = new_window(taps, _STRIP), used[0]
        for y in range(out.shape[1]):
            at = y * out.shape[2] + x
            if y == wanted:
                window = slide(window, run_sum(weights, at - len(taps) + 1, taps, _STRIP))
                wanted += used[1]
            else:
                window = slide(window, splat(-0.0, _STRIP))  # which LLVM need not add
            store(out, slot * weights.size + at, window[-1])


@inlined
def _gather(
    block: Floats,
    first: int,
    offset: int,
    step: int,
    shift: int,
    count: int,
    width: int,
    spread: Floats,
    sums: Floats,
    totals: int,
) -> None:
    """Pull pixels toward `count` neighbours: at `offset`, then every `step` further.

    The weights of each next neighbour lie `shift` columns further. They are summed at `totals`,
    unless that is negative.
    """
    rows, length = spread.shape[1:]
    for y in range(rows):
        for x in range(0, width, _ROW):
            at = y * block.shape[3] + x
            centre, pull, mass = load(block, first + at, _ROW), splat(0, _ROW), splat(0, _ROW)
            for slot in range(count):
                weight = load(spread, slot * (rows * length + shift) + y * length + _LEFT + x, _ROW)
                neighbour = load(block, first + at + offset + slot * step, _ROW)
                pull, mass = fma(weight, neighbour - centre, pull), mass + weight
            store(sums, first + at, load(sums, first + at, _ROW) + pull)
            if totals >= 0:
                store(sums, totals + at, load(sums, totals + at, _ROW) + mass)


@kernel
def weigh_pairs(
    block: Floats,
    first: int,
    size: Shape,
    used: Shape,
    layers: Shape,
    patch_taps: Shape,
    spread_planes: Ints,
    spread_taps: Shape,
    offsets: Ints,
    lines: Floats,
    sums: Floats,
    largest: Floats,
) -> None:
    """Add up the weights between the patches of one plane and their neighbours at `offsets`.

    `size` (rows, columns) patches start at the flat index `first`. `used` has the first row
    that counts and the step to the next. `layers` has the flat offset of each plane of each colour
    sample in a patch. With the offset's row (a, b, c) of `lines`, a
    pair at squared distance d weighs 2^min(a·d + b, c). That counts for the middle square of
    `spread_taps` pixels in `spread_planes`. `sums` gains weighted differences for each sample,
    then the weights. Unless it is empty, `largest` keeps each patch's largest weight.
    """
    rows, columns = size
    samples, pitch = block.shape[0], block.shape[3]
    volume, reach = block.size // samples, len(spread_taps)
    middle = first + ((len(patch_taps) - 1) // 2 - (reach - 1) // 2) * (pitch + 1)
    length = (_LEFT + columns + 2 * _CHAIN) // _STRIP * _STRIP | _STRIP
    column_sums = np.zeros((rows + len(patch_taps) - 1, length), np.float32)
    weights = np.zeros((rows + reach - 1, length), np.float32)
    spread = np.zeros((_BATCH, rows + reach - 1, length), np.float32)

    count = 0
    for index in range(len(offsets)):
        offset = offsets[index]
        _column_sums(block, first, offset, layers, patch_taps, size, column_sums)
        line = lines[index, 0], lines[index, 1], lines[index, 2]
        _weights(column_sums, patch_taps, size, used, line, weights)
        for y in range(rows if largest.size else 0):
            for x in range(0, columns, _STRIP):
                found = load(weights, y * length + _LEFT + x, _STRIP)
                for at in (first + y * pitch + x, first + y * pitch + x + offset):
                    store(largest, at, maximum(load(largest, at, _STRIP), found))
        _spread(weights, spread_taps, size, used, spread, count)
        count += 1
        if count < _BATCH and index + 1 < len(offsets) and offsets[index + 1] == offset + 1:
            continue
        offset -= count - 1
        for plane in spread_planes:
            for sample in range(samples):
                for far in range(2):
                    at = middle + plane + far * offset
                    _gather(
                        block,
                        at + sample * volume,
                        offset * (1 - 2 * far),
                        1 - 2 * far,
                        -far,
                        count,
                        columns + reach - 1 + far * (count - 1),
                        spread,
                        sums,
                        at + samples * volume if sample == 0 else -1,
                    )
        count = 0
