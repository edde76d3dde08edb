"""The loops around the one matrix product that scores patches under every group of a mixture.

A patch is carried as its mean level and its shape, the rest: together they would cancel badly
in float32 on bright data. The product's rows, the scores, are the shape's projections on each
group's scaled basis, then on Σₖ⁻¹ of each mean's shape, then on Σₖ⁻¹ of a flat patch.
"""

import numpy as np

from napari_patchwise.core.arrays import Floats, Ints
from napari_patchwise.kernels.jit import kernel
from napari_patchwise.kernels.patches import Pieces, gather, scatter
from napari_patchwise.kernels.simd import (
    exp2,
    fma,
    load,
    load_square,
    maximum,
    peek,
    splat,
    store,
    store_square,
    total,
)
from napari_patchwise.kernels.squares import add_product

LANES = 32
_NEGLIGIBLE_POSTERIOR = np.float32(1 / 256)  # the best of 255 groups is always above it
_ROWS_AT_ONCE = 64


@kernel
def gather_shapes(
    block: Floats, starts: Ints, pieces: Pieces, shapes: Floats, levels: Floats
) -> None:
    """Split the patches at `starts` into the first rows of `shapes`, and `levels`."""
    values, pitch = pieces.values, shapes.shape[1]
    inside = np.zeros(pitch, np.float32)
    for value in range(values):
        inside[value] = 1
    for patch in range(len(starts)):
        gather(block, starts[patch], pieces, shapes, patch)
    for patch in range(len(starts)):
        sums = splat(0, 8)
        for at in range(0, values, 8):
            sums += load(shapes, patch * pitch + at, 8)
        levels[patch] = level = total(sums) / np.float32(values)
        for at in range(0, values, 8):
            part = fma(load(inside, at, 8), -level, load(shapes, patch * pitch + at, 8))
            store(shapes, patch * pitch + at, part)


@kernel
def weigh_groups(
    scores: Floats,
    shapes: Floats,
    levels: Floats,
    bounds: Ints,
    constants: Floats,
    posteriors: Floats,
    best: Ints,
    distances: Floats,
    likelihoods: Floats,
) -> None:
    """Give each patch its posteriors, likeliest group, Mahalanobis distance and log-likelihood.

    Group k owns the scores from `bounds[k]` to `bounds[k + 1]`. Its `constants` are its level,
    μᵀΣ⁻¹μ, μᵀΣ⁻¹1 and 1ᵀΣ⁻¹1 for its mean's shape μ, and the log of its peak density.
    """
    groups, count = posteriors.shape
    peaks = np.empty(LANES, np.float32)
    sums = np.empty(LANES, np.float32)
    costs = np.empty((groups, LANES), np.float32)
    for first in range(0, count, LANES):
        peak = splat(-np.inf, LANES)
        for group in range(groups):
            explained = splat(0, LANES)
            for row in range(bounds[group], bounds[group + 1]):
                score = load(scores, row * count + first, LANES)
                explained = fma(score, score, explained)
            on_mean = load(scores, (bounds[groups] + group) * count + first, LANES)
            on_flat = load(scores, (bounds[groups] + groups + group) * count + first, LANES)
            lift = load(levels, first, LANES) - constants[group, 0]
            across = fma(lift, constants[group, 3], (on_flat - constants[group, 2]) * 2)
            # The shape's squared norm is the same for every group, and is added below.
            cost = fma(lift, across, fma(on_mean, -2, constants[group, 1]) - explained)
            store(costs, group * LANES, cost)
            density = fma(cost, -0.5, constants[group, 4])
            store(posteriors, group * count + first, density)
            peak = maximum(peak, density)
        mass = splat(0, LANES)
        for at in range(first, posteriors.size, count):
            weight = exp2((load(posteriors, at, LANES) - peak) * 1.442695041)
            store(posteriors, at, weight)
            mass += weight
        for at in range(first, posteriors.size, count):
            store(posteriors, at, load(posteriors, at, LANES) / mass)
        store(peaks, 0, peak)
        store(sums, 0, mass)
        for lane in range(LANES):
            patch, winner, highest = first + lane, 0, np.float32(0)
            for group in range(groups):
                posterior = peek(posteriors, group * count + patch)
                winner = group if posterior > highest else winner
                highest = max(posterior, highest)
            squares = splat(0, 8)
            for at in range(patch * shapes.shape[1], (patch + 1) * shapes.shape[1], 8):
                squares = fma(load(shapes, at, 8), load(shapes, at, 8), squares)
            best[patch], distances[patch] = winner, total(squares) + costs[winner, lane]
            likelihoods[patch] = peaks[lane] + np.log(sums[lane]) - total(squares) / 2


@kernel
def remove_signal(
    scores: Floats,
    levels: Floats,
    bounds: Ints,
    constants: Floats,
    filters: Floats,
    posteriors: Floats,
    shapes: Floats,
) -> None:
    """Turn each shape into the patch's expected noise, Σₖ tₖ Σₖ⁻¹(y − μₖ), in place."""
    groups, count = posteriors.shape
    pitch = shapes.shape[1]
    rows = np.empty(len(filters), np.int64)
    factors = np.empty(len(filters), np.float32)
    for patch in range(count):
        terms, mass = 0, np.float32(0)
        for group in range(groups):
            posterior = peek(posteriors, group * count + patch)
            if posterior < _NEGLIGIBLE_POSTERIOR:
                continue
            mass += posterior
            for row in range(bounds[group], bounds[group + 1]):
                rows[np.uint64(terms)] = row * pitch
                factors[np.uint64(terms)] = posterior * peek(scores, row * count + patch)
                terms += 1
            rows[terms], factors[terms] = (bounds[groups] + group) * pitch, posterior
            rows[terms + 1] = (bounds[groups] + groups + group) * pitch
            factors[terms + 1] = posterior * (constants[group, 0] - levels[patch])
            terms += 2
        for at in range(0, pitch, LANES):
            signal = splat(0, LANES)
            for term in range(terms):
                row = rows[np.uint64(term)]
                signal = fma(load(filters, row + at, LANES), peek(factors, term), signal)
            shape = load(shapes, patch * pitch + at, LANES)
            store(shapes, patch * pitch + at, fma(signal, -1 / mass, shape))


@kernel
def scatter_noise(
    noise: Floats,
    shares: Floats,
    weights: Floats,
    starts: Ints,
    pieces: Pieces,
    sums: Floats,
    corners: Floats,
) -> None:
    """Add a weighted share of each row of `noise` to `sums`, and its weight to `corners`."""
    # Far apart in turn: a load that overlaps a recent store stalls.
    for phase in range(16):
        for patch in range(phase, len(starts), 16):
            factor = splat(shares[patch] * weights[patch], 8)
            scatter(noise, patch, factor, pieces, sums, starts[patch])
            corners[starts[patch]] += weights[patch]


@kernel
def add_moments(
    shapes: Floats,
    levels: Floats,
    posteriors: Floats,
    centres: Floats,
    centre_levels: Floats,
    values: int,
    moments: Floats,
) -> None:
    """Add t·zzᵀ to the lower squares of each group's moments, for each posterior t that matters.

    z is the patch's shape less the group's centre, then its level less the centre's, then 1.
    """
    side = moments.shape[1]
    rows = np.zeros((_ROWS_AT_ONCE, side), np.float32)
    for group in range(len(posteriors)):
        held = 0
        for patch in range(posteriors.shape[1]):
            posterior = posteriors[group, patch]
            if posterior >= _NEGLIGIBLE_POSTERIOR:
                root = np.sqrt(posterior)
                for at in range(0, values, 8):
                    centre = load(centres, group * centres.shape[1] + at, 8)
                    shape = load(shapes, patch * shapes.shape[1] + at, 8)
                    store(rows, held * side + at, (shape - centre) * root)
                rows[held, values] = (levels[patch] - centre_levels[group]) * root
                rows[held, values + 1] = root
                held += 1
            if held == _ROWS_AT_ONCE or (held and patch == posteriors.shape[1] - 1):
                for row in range(0, side, 8):
                    for column in range(0, row + 8, 8):
                        at = (group * side + row) * side + column
                        square = add_product(
                            load_square(moments, at, side), rows, row, rows, column, held
                        )
                        store_square(moments, at, side, square)
                held = 0
