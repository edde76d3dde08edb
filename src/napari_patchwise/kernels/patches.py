"""Move patches between a block and the rows of a matrix.

A patch is described by its pieces: for each run of up to eight pixels, the flat offset in the
block and the column in the matrix, with a mask of the lanes that belong to it.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from napari_patchwise.core.arrays import Floats, Ints
from napari_patchwise.core.box import Shape
from napari_patchwise.kernels.jit import inlined, kernel, leaf
from napari_patchwise.kernels.simd import Vector, fma, load, peek, splat, store, total

SPARE_COLUMNS = 8
"""What each row of a block, and of a matrix of patches, needs after its last value."""


class Pieces(NamedTuple):
    offsets: Ints
    columns: Ints
    masks: Floats
    values: int


@lru_cache(maxsize=256)
def window_of(patch: Shape, tapered: bool = False) -> tuple[Floats, ...]:
    """Along each axis of a patch, how much each of its pixels counts in the average."""
    phases = (np.pi * (np.arange(width) + 0.5) / width for width in patch)
    return tuple((np.sin(phase) ** tapered).astype(np.float32) for phase in phases)


@lru_cache(maxsize=256)
def pieces_of(patch: Shape, block: Shape, tapered: bool = False) -> Pieces:
    """Describe a (samples, Z, Y, X) patch in a block of that many dimensions."""
    starts = np.argwhere(np.ones((*patch[:3], -(-patch[3] // 8)))) * (1, 1, 1, 8)
    planes, rows, columns = window_of(patch[1:], tapered)
    lanes = np.pad(columns, (0, 8))[starts[:, 3:] + np.arange(8)]
    masks = planes[starts[:, 1:2]] * rows[starts[:, 2:3]] * lanes
    offsets, columns = (np.ravel_multi_index(tuple(starts.T), shape) for shape in (block, patch))
    return Pieces(offsets, columns, masks, int(np.prod(patch)))


@inlined
def gather(block: Floats, at: int, pieces: Pieces, out: Floats, row: int) -> None:
    """Copy the patch at a flat index to a row of `out`, and follow it with zeros."""
    offsets, columns, masks, _ = pieces
    for index in range(len(offsets)):
        piece = load(block, at + offsets[np.uint64(index)], 8) * load(masks, index * 8, 8)
        store(out, row * out.shape[1] + columns[np.uint64(index)], piece)


@leaf
def gather_group(block: Floats, starts: Ints, pieces: Pieces, out: Floats) -> None:
    """Gather patches as differences from the first, which weights that sum to one cannot see."""
    offsets, columns, masks, _ = pieces
    for index in range(len(offsets)):
        offset, at, mask = offsets[index], columns[index], load(masks, index * 8, 8)
        first = load(block, starts[0] + offset, 8)
        for member in range(len(starts)):
            piece = load(block, starts[np.uint64(member)] + offset, 8)
            store(out, at + member * out.shape[1], (piece - first) * mask)


@leaf
def correlate(members: Ints, group: int, lags: Ints, correlations: Floats, out: Floats) -> None:
    """Fill in how the noise of a group's members correlates.

    For candidates i and j that is the item `lags[i] − lags[j]` from the middle of `correlations`.
    """
    for i in range(len(out)):
        row = len(correlations) // 2 + lags[np.uint32(members[group, i])]
        for j in range(i + 1):
            out[i, j] = out[j, i] = peek(correlations, row - lags[np.uint32(members[group, j])])


@inlined
def scatter(
    patches: Floats, row: int, weight: Vector, pieces: Pieces, sums: Floats, at: int
) -> None:
    """Add a weighted row of `patches` to the patch at a flat index of `sums`."""
    offsets, columns, masks, _ = pieces
    for index in range(len(offsets)):
        piece = load(patches, row * patches.shape[1] + columns[np.uint64(index)], 8)
        target = at + offsets[np.uint64(index)]
        store(sums, target, fma(piece, weight * load(masks, index * 8, 8), load(sums, target, 8)))


@leaf
def scatter_group(
    patches: Floats,
    starts: Ints,
    weights: Floats,
    share: float,
    pieces: Pieces,
    sums: Floats,
    corners: Floats,
) -> None:
    """Add a weighted `share` of each patch to `sums`, and its weight to `corners` at its start."""
    size = len(starts)
    for turn in range(size):
        member = turn % 8 * (size // 8) + turn // 8  # a load that overlaps a recent store stalls
        start, weight = starts[np.uint64(member)], peek(weights, member)
        scatter(patches, member, splat(weight * share, 8), pieces, sums, start)
        corners[np.uint64(start)] += weight


@kernel
def cover(corners: Floats, window: tuple[Floats, ...]) -> None:
    """Spread weights, filed under the first pixels of (Z, Y, X) patches, over those patches.

    No patch may reach the spare columns of `corners`.
    """
    _, height, width = corners.shape
    for taps, step in ((window[0], height * width), (window[1], width), (window[2], 1)):
        extent = len(taps)
        if extent == 1:
            continue
        margin = (extent - 1) * step
        source = np.zeros(margin + corners.size, np.float32)
        for at in range(0, corners.size - 7, 8):
            store(source, margin + at, load(corners, at, 8))
        for at in range(0, corners.size - 7, 8):
            covering = load(source, at, 8) * peek(taps, 0)
            for tap in range(1, extent):
                covering = fma(load(source, at + tap * step, 8), peek(taps, tap), covering)
            store(corners, at, covering)


@kernel
def patch_means(block: Floats, starts: Ints, pieces: Pieces) -> Floats:
    """The mean of the patch at each start, in each sample of the block."""
    offsets, _, masks, values = pieces
    means = np.empty((len(block), len(starts)), np.float32)
    for sample in range(len(block)):
        for patch in range(len(starts)):
            sums, at = splat(0, 8), sample * (block.size // len(block)) + starts[patch]
            for index in range(len(offsets)):
                sums = fma(load(block, at + offsets[index], 8), load(masks, index * 8, 8), sums)
            means[sample, patch] = total(sums) / values
    return means
