"""The PAC-Bayesian weights of a group of patches, by Langevin Monte Carlo.

The posterior of the weights λ is exp(−r̂(λ)/β)·π(λ), where the estimate is the group's mean plus
Xλ, X holding the centred patches. The risk estimate r̂ is quadratic and stiff, so a step takes it
by the trapezoid rule, which is stable for any step and exact for a Gaussian. The prior's pull is
explicit, and bounded. Each patch of a group is estimated from the same X, so their chains
are the columns of one matrix.
"""

import numpy as np

from napari_patchwise.core.arrays import Floats, Ints
from napari_patchwise.kernels.jit import inlined, kernel
from napari_patchwise.kernels.patches import Pieces, correlate, gather_group, scatter
from napari_patchwise.kernels.simd import Vector, exp2, fma, load, minimum, splat, store
from napari_patchwise.kernels.squares import LEAST_RIDGE, add_gram, multiply, negate_and_invert

CHAINS = 2
NORMALS = 2**14
"""The length of the table of random numbers that steps draw from, before its spare ones."""


@inlined
def _prior_pull(weights: Vector, prior: Floats) -> Vector:
    """The gradient of log π.

    `prior` is τ² for the Student. For the mixture it is both precisions, and the log₂ odds of
    the narrow component at zero.
    """
    squares = weights * weights
    if len(prior) == 1:
        return weights * -4 / (squares + prior[0])
    narrow, wide, odds = prior[0], prior[1], prior[2]
    odds_here = exp2(minimum(fma(squares, (wide - narrow) * np.float32(0.72134752), odds), 60))
    return weights * (fma(odds_here, -narrow, -wide) / (odds_here + 1))


@inlined
def _next_random(state: np.uint64) -> np.uint64:
    """One step of the SplitMix64 mixer."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@kernel
def sample_weights(
    block: Floats,
    starts: Ints,
    members: Ints,
    pieces: Pieces,
    variances: Floats,
    lags: Ints,
    correlations: Floats,
    temperature: float,
    prior: Floats,
    step: float,
    steps: int,
    seeds: Ints,
    normals: Floats,
    means: Floats,
) -> None:
    """Run the chains of each group, and write each chain's mean weights on the patches.

    Group g has the patches at `starts[g]`, noise of `variances[g]`, and β = `temperature` times
    that. `lags` and `correlations` are as for `correlate`, and empty for white noise. In
    `means[g]`, column c·k + i has the weights of chain c for patch i; they sum to one.
    """
    size, values = starts.shape[1], pieces.values
    width, chains = (values + 7) // 8 * 8, CHAINS * size
    patches = np.zeros((size, width + 8), np.float32)
    columns = np.zeros((width, size), np.float32)
    gram, matrix = np.zeros((size, size), np.float32), np.zeros((size, size), np.float32)
    correlation = np.zeros((size, size), np.float32)
    panel, solved = np.zeros((8, size), np.float32), np.zeros((8, size), np.float32)
    pivot = np.zeros((8, 8), np.float32)
    centres, shared = np.zeros(size, np.float32), np.zeros(size, np.float32)
    force, weights = np.zeros((size, chains), np.float32), np.zeros((size, chains), np.float32)
    pushed, halfway = np.zeros((size, chains), np.float32), np.zeros((size, chains), np.float32)
    own, burn_in = np.zeros((size, chains), np.float32), steps // 4
    for member in range(size):
        correlation[member, member] = 1
        for chain in range(CHAINS):
            own[member, chain * size + member] = 1

    for group in range(len(starts)):
        gather_group(block, starts[group], pieces, patches)
        for at in range(0, gram.size, 8):
            store(gram, at, splat(0, 8))
        add_gram(patches, values, columns, gram)
        if correlations.size:
            correlate(members, group, lags, correlations, correlation)
        grand = trace = np.float32(0)
        share = np.float32(1 / size)
        for i in range(size):
            centre = overlap = np.float32(0)
            for j in range(size):
                centre += gram[max(i, j), min(i, j)]
                overlap += correlation[i, j]
            centres[i], shared[i] = centre * share, overlap * share
            grand += centres[i] * share
            trace += gram[i, i]
        # Very unlike patches shorten the step, to keep the inverse within precision.
        beta = temperature * variances[group]
        stiffness = step / max(beta, step * LEAST_RIDGE * trace)
        half = np.float32(stiffness * beta / 2)
        spread = np.sqrt(half)
        # The patches' own spread bounds the noise. With more, the risk would pay for negative
        # weights on the patch itself, and these amplify its noise.
        energy = min(
            values * variances[group], 1.25 * (trace - size * grand) / (size - shared.sum())
        )
        for i in range(size):
            for j in range(size):
                product = gram[max(i, j), min(i, j)] - centres[i] - centres[j] + grand
                matrix[i, j] = stiffness * product + (i == j)
                for chain in range(CHAINS):
                    pull = energy * (shared[j] - correlation[i, j])
                    force[i, chain * size + j] = stiffness * pull
        negate_and_invert(matrix, panel, solved, pivot)

        first_mean = group * weights.size
        for at in range(0, weights.size, 8):
            # `weights` is λ less the patch's own 1, or bright patches would cancel in `force`.
            # A chain starts at the group's mean or, as far as it is slowed, at the patch.
            store(weights, at, load(own, at, 8) * (-2 * half / step))
            store(means, first_mean + at, load(own, at, 8))
        for index in range(steps):
            counter = np.uint64(seeds[group]) + np.uint64(index) * np.uint64(0x9E3779B97F4A7C15)
            first = np.int64(_next_random(counter) % np.uint64(NORMALS))
            for at in range(0, weights.size, 32):
                here = load(weights, at, 32)
                slope = _prior_pull(here + load(own, at, 32), prior)
                drift = fma(slope, half, here + load(force, at, 32))
                store(pushed, at, fma(load(normals, first + at, 32), -spread, 0 - drift))
            multiply(matrix, pushed, halfway)
            counted = np.float32(index >= burn_in) / (steps - burn_in)
            for at in range(0, weights.size, 32):
                middle = load(halfway, at, 32)
                store(weights, at, fma(middle, 2, 0 - load(weights, at, 32)))
                store(
                    means, first_mean + at, fma(middle, counted, load(means, first_mean + at, 32))
                )

        for column in range(first_mean, first_mean + chains, 8):
            missing = splat(1, 8)
            for at in range(column, first_mean + weights.size, chains):
                missing = missing - load(means, at, 8)
            for at in range(column, first_mean + weights.size, chains):
                store(means, at, fma(missing, share, load(means, at, 8)))


@kernel
def spread_estimates(
    block: Floats,
    starts: Ints,
    pieces: Pieces,
    means: Floats,
    sums: Floats,
    errors: Floats,
    corners: Floats,
) -> None:
    """Add each patch's change under its mean weights λ to `sums`, weighted by 1/‖λ‖².

    That weight goes to `corners` at the patch's first pixel. Unless `errors` is empty, it gains
    half the weighted difference of the two chains: a draw of the error that Monte Carlo leaves.
    """
    size, pitch = starts.shape[1], (pieces.values + 7) // 8 * 8 + 8
    patches = np.zeros((size, pitch), np.float32)
    combined, changes = np.zeros((size, size), np.float32), np.zeros((size, pitch), np.float32)
    weights = np.zeros(size, np.float32)
    for group in range(len(starts)):
        gather_group(block, starts[group], pieces, patches)
        for sign in range(1, -2 if errors.size else 0, -2):
            for i in range(size):
                for j in range(size):
                    combined[i, j] = (means[group, i, j] + sign * means[group, i, size + j]) / 2
            for j in range(size if sign > 0 else 0):
                norm = np.float32(0)
                for i in range(size):
                    norm += combined[i, j] * combined[i, j]
                weights[j] = 1 / min(norm, np.float32(1))
                corners[starts[group, j]] += weights[j]
                combined[j, j] -= 1
            multiply(combined, patches, changes)
            target = sums if sign > 0 else errors
            for j in range(size):
                scatter(changes, j, splat(weights[j], 8), pieces, target, starts[group, j])
