"""The aggregation of a group of patches under a Gaussian prior, in closed form.

With a pilot X of the noisy patches Y, both k×p, and the covariance N of their noise summed over
a patch, let R = (XXᵀ + N)⁻¹. Of all the combinations ΘY whose weights sum to one, the least
risk is at Θ = I − N(R − R11ᵀR / 1ᵀR1). Herbreteau and Kervrann published this as NL-Ridge.
"""

import numpy as np

from napari_patchwise.core.arrays import Floats, Ints
from napari_patchwise.kernels.jit import kernel
from napari_patchwise.kernels.patches import Pieces, correlate, gather_group, scatter_group
from napari_patchwise.kernels.simd import fma, load, maximum, minimum, peek, splat, store, total
from napari_patchwise.kernels.squares import LEAST_RIDGE, add_gram, multiply, negate_and_invert


@kernel
def ridge_noise(
    noisy: Floats,
    references: Ints,
    members: Ints,
    offsets: Ints,
    pieces: Pieces,
    variances: Floats,
    lags: Ints,
    correlations: Floats,
    ridge: float,
    sums: Floats,
    corners: Floats,
) -> None:
    """Estimate the noise (I − Θ)Y of each group, and add it to `sums`, weighted by 1/‖Θᵢ‖².

    Group g has the patches at `references[g] + offsets[members[g]]`, and noise of variance
    `variances[g]`. There is no pilot: YYᵀ plus `ridge` times N stands for XXᵀ + N, and N enters Θ
    times 1 + `ridge`. Unless `correlations` is empty, candidates i and j correlate as its middle
    item plus `lags[i] − lags[j]`. Each patch's weight is added to `corners` at its first pixel.
    """
    size, values = members.shape[1], pieces.values
    width = (values + 7) // 8 * 8
    patches = np.zeros((size, width + 8), np.float32)
    noise = np.zeros((size + 1, width), np.float32)
    columns = np.zeros((width, size), np.float32)
    matrix = np.zeros((size, size), np.float32)
    correlation = np.zeros((size, size), np.float32)
    removal = np.zeros((size, size), np.float32) if correlations.size else matrix
    panel, solved = np.zeros((8, size), np.float32), np.zeros((8, size), np.float32)
    pivot = np.zeros((8, 8), np.float32)
    row_sums, weights = np.zeros(size, np.float32), np.zeros(size, np.float32)
    starts = np.zeros(size, np.int64)
    estimated = noise[:size]
    for member in range(size):
        correlation[member, member] = 1

    for group in range(len(references)):
        for member in range(size):
            starts[member] = references[group] + offsets[np.uint32(members[group, member])]
        if correlations.size:
            correlate(members, group, lags, correlations, correlation)
        energy = np.float32(values) * variances[group]
        for at in range(0, matrix.size, 8):
            store(matrix, at, load(correlation, at, 8) * (energy * ridge))
        gather_group(noisy, starts, pieces, patches)
        add_gram(patches, values, columns, matrix)
        trace = np.float32(0)
        for member in range(size):
            trace += matrix[member, member]
        for member in range(size):
            matrix[member, member] += LEAST_RIDGE * trace
        negate_and_invert(matrix, panel, solved, pivot)

        grand = splat(0, 8)
        for column in range(0, size, 8):
            part = splat(0, 8)
            for at in range(column, matrix.size, size):
                part += load(matrix, at, 8)
            store(row_sums, column, part)
            grand += part
        scale = np.float32(-1 - ridge) * energy
        share = -scale / total(grand)
        for column in range(0, size, 8):
            part = load(row_sums, column, 8) * share
            for row in range(size):
                at = row * size + column
                store(matrix, at, fma(part, peek(row_sums, row), load(matrix, at, 8) * scale))
        if correlations.size:
            multiply(matrix, correlation, removal)  # (I − Θ)ᵀ

        for member in range(size):
            weights[member] = 1 - 2 * removal[member, member]
        for column in range(0, size, 8):
            norms = load(weights, column, 8)
            for at in range(column, removal.size, size):
                norms = fma(load(removal, at, 8), load(removal, at, 8), norms)
            store(weights, column, 1 / maximum(minimum(norms, 1), 1 / size))
        multiply(removal, patches, estimated)
        scatter_group(noise, starts, weights, 1.0, pieces, sums, corners)
