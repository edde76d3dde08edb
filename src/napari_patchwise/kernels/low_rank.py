"""The aggregation of `ridge`, for a pilot that is clean enough to have few directions.

The pilot's Gram matrix is factored as LLᵀ by pivoted Cholesky, one column at a time, until what is
left is no more than noise. So a flat group takes no column, an edge a few, and a texture many. With
L centred and noise of energy c, Θ = 11ᵀ/k + L(LᵀL + cI)⁻¹Lᵀ. That is WWᵀ, where W comes from
Gram–Schmidt on 1 and on the columns of L stacked on √c·I.
"""

import numpy as np

from napari_patchwise.core.arrays import Floats, Ints
from napari_patchwise.kernels.jit import inlined, kernel, leaf
from napari_patchwise.kernels.patches import Pieces, correlate, gather_group, scatter_group
from napari_patchwise.kernels.simd import (
    TAGS,
    Vector,
    fma,
    highest,
    load,
    load_square,
    maximum,
    minimum,
    peek,
    splat,
    store,
    store_square,
    tag_of,
    tagged,
    total,
)
from napari_patchwise.kernels.squares import LEAST_RIDGE, add_product, turn

LANES = 16
"""A group's size is a multiple of this."""
MOST_RANK = 16
"""With the mean. 24 gave Set12 0.001 dB more, and 8 gave it 0.08 dB less."""
LEAST_CORRELATION_GAIN = np.float32(0.1)
"""An estimated correlation need not be positive definite."""


@kernel
def low_rank_noise(
    pilot: Floats,
    noisy: Floats,
    references: Ints,
    members: Ints,
    offsets: Ints,
    pieces: Pieces,
    variances: Floats,
    lags: Ints,
    correlations: Floats,
    tolerance: float,
    sums: Floats,
    corners: Floats,
) -> int:
    """Estimate the noise (I − Θ)Y of each group, and add it to `sums`, weighted by 1/‖Θᵢ‖².

    The arguments are those of `ridge_noise`. Columns are added until the pilot has less energy
    left than `tolerance` times the noise of one patch. That rest counts as white signal. Where
    noise correlates, each column has the c of its own direction. Returns the columns of all W.
    """
    size, values = members.shape[1], pieces.values
    width = (values + 7) // 8 * 8
    patches = np.zeros((size, width + 8), np.float32)
    columns = np.zeros((width + MOST_RANK + 8, size), np.float32)  # Xᵀ, then Lᵀ
    basis = np.zeros((MOST_RANK + 8, size), np.float32)  # Wᵀ
    scores = np.zeros((MOST_RANK, width + 8), np.float32)
    correlation = np.zeros((size, size), np.float32)
    factors = np.zeros(len(columns), np.float32)
    left, weights = np.zeros(size, np.float32), np.zeros(size, np.float32)
    starts, ranks = np.zeros(size, np.int64), 0

    for group in range(len(references)):
        for member in range(size):
            starts[member] = references[group] + offsets[np.uint32(members[group, member])]
        gather_group(pilot, starts, pieces, patches)
        turn(patches, 0, size, width, columns)
        for at in range(0, size, LANES):
            even = odd = splat(0, LANES)
            for row in range(at, values * size, 2 * size):
                first, second = load(columns, row, LANES), load(columns, row + size, LANES)
                even, odd = fma(first, first, even), fma(second, second, odd)
            store(left, at, even + odd)
            store(weights, at, splat(1 / size, LANES))
            store(basis, at, splat(size**-0.5, LANES))
        energy, rank = np.float32(values) * variances[group], 1
        rest, pivot = _rest(left)
        rounding = LEAST_RIDGE * rest
        while rank < MOST_RANK and rest > tolerance * energy + rounding:
            _add_column(columns, values, rank, pivot, factors, left, basis)
            rest, pivot = _rest(left)
            ridge = energy
            if correlations.size:
                if rank == 1:
                    correlate(members, group, lags, correlations, correlation)
                ridge *= _correlation_gain(correlation, basis, rank)
            _orthogonalise(basis, rank, ridge, factors, weights)
            rank += 1

        share = energy / (energy + rest / size + rounding)
        for at in range(0, size, LANES):
            norms = load(weights, at, LANES) + (1 - share) * (1 - share)
            store(weights, at, 1 / minimum(norms, 1))
        gather_group(noisy, starts, pieces, patches)
        _subtract_projection(patches, basis, rank, scores)
        scatter_group(patches, starts, weights, share, pieces, sums, corners)
        ranks += rank
    return ranks


@inlined
def _combination(rows: Floats, factors: Floats, start: int, count: int, at: int) -> Vector:
    """Some lanes of a weighted sum of `count` rows. The factors, from `start`, are in fours."""
    size = rows.shape[1]
    a = b = c = d = splat(0, LANES)
    for row in range(0, count, 4):
        first = row * size + at
        a = fma(load(rows, first, LANES), peek(factors, start + row), a)
        b = fma(load(rows, first + size, LANES), peek(factors, start + row + 1), b)
        c = fma(load(rows, first + 2 * size, LANES), peek(factors, start + row + 2), c)
        d = fma(load(rows, first + 3 * size, LANES), peek(factors, start + row + 3), d)
    return (a + b) + (c + d)


@inlined
def _rest(left: Floats) -> tuple[np.float32, int]:
    """The energy that is left in all members, and the member that has most."""
    sums = peak = splat(0, LANES)
    for at in range(0, len(left), LANES):
        sums += load(left, at, LANES)
        peak = maximum(peak, tagged(load(left, at, LANES), load(TAGS, at, LANES)))
    return total(sums), tag_of(highest(peak))


@leaf
def _add_column(
    columns: Floats,
    values: int,
    rank: int,
    pivot: int,
    factors: Floats,
    left: Floats,
    basis: Floats,
) -> None:
    """One step of Cholesky. The column of L also goes to `basis[rank]`, centred."""
    size, count = len(left), values + rank - 1
    scale = np.float32(1) / np.sqrt(peek(left, pivot))
    for row in range(count):
        factors[row] = peek(columns, row * size + pivot) * (scale if row < values else -scale)
    store(factors, count, splat(0, 4))
    sums = splat(0, LANES)
    for at in range(0, size, LANES):
        column = _combination(columns, factors, 0, count, at)
        store(columns, count * size + at, column)
        store(left, at, maximum(load(left, at, LANES) - column * column, 0))
        sums += column
    mean = total(sums) / np.float32(size)
    for at in range(0, size, LANES):
        store(basis, rank * size + at, load(columns, count * size + at, LANES) - mean)


@leaf
def _correlation_gain(correlation: Floats, basis: Floats, rank: int) -> np.float32:
    """The noise along `basis[rank]`, over that of independent patches."""
    size = len(correlation)
    noise = norm = splat(0, LANES)
    for at in range(0, size, LANES):
        column = load(basis, rank * size + at, LANES)
        noise = fma(_combination(correlation, basis, rank * size, size, at), column, noise)
        norm = fma(column, column, norm)
    return max(total(noise) / total(norm), LEAST_CORRELATION_GAIN)


@leaf
def _orthogonalise(basis: Floats, rank: int, ridge: float, factors: Floats, norms: Floats) -> None:
    """Turn `basis[rank]` into a column of W, and add its part of each ‖Θᵢ‖² to `norms`."""
    size, explained, product = len(norms), np.float32(0), np.float32(0)
    for row in range(rank + 1):
        explained += product * product
        sums = splat(0, LANES)
        for at in range(0, size, LANES):
            earlier = load(basis, row * size + at, LANES)
            sums = fma(earlier, load(basis, rank * size + at, LANES), sums)
        factors[row] = product = total(sums)
    store(factors, rank, splat(0, 4))
    signal = max(product - explained, np.float32(0))
    scale = np.float32(1) / np.sqrt(signal + ridge)
    for at in range(0, size, LANES):
        column = load(basis, rank * size + at, LANES) - _combination(basis, factors, 0, rank, at)
        column = column * scale
        store(basis, rank * size + at, column)
        store(norms, at, fma(column * (signal * scale * scale), column, load(norms, at, LANES)))


@leaf
def _subtract_projection(patches: Floats, basis: Floats, rank: int, scores: Floats) -> None:
    """Turn Y into Y − WWᵀY."""
    size, pitch = patches.shape
    for row in range(rank):
        for at in range(0, pitch - 8, LANES):
            store(scores, row * pitch + at, _combination(patches, basis, row * size, size, at) * -1)
    for row in range(0, size, 8):
        for at in range(0, pitch - 8, 8):
            square = load_square(patches, row * pitch + at, pitch)
            square = add_product(square, basis, row, scores, at, rank)
            store_square(patches, row * pitch + at, pitch, square)
