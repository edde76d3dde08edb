"""Score patches under the likely groups of a mixture, and take their signal out.

A patch is carried as its mean level and its shape, the rest: together they would cancel badly
in float32 on bright data. Its scores in a group are the shape's products with that group's
filters: Σ⁻¹ of the mean's shape, Σ⁻¹ of a flat patch, and the scaled basis. The lanes of a vector
hold different patches, so no patch's result depends on the others.
"""

from typing import NamedTuple

import numpy as np

from napari_patchwise.core.arrays import Floats, Ints
from napari_patchwise.kernels.jit import kernel, leaf
from napari_patchwise.kernels.patches import Pieces, gather, scatter
from napari_patchwise.kernels.simd import (
    NATIVE_LANES,
    TAGS,
    add_outer,
    fma,
    gather_square,
    if_below,
    load,
    maximum,
    minimum,
    peek,
    splat,
    store,
    store_square,
    tag_of,
    tagged,
    total,
    transpose,
    zero_square,
)
from napari_patchwise.kernels.squares import add_product

NO_GROUP = 255
_LANES = NATIVE_LANES


class Filters(NamedTuple):
    """Each group's filters, padded with zeros to whole octets."""

    octets: Floats
    """Shape (octets, values, 8)."""
    bounds: Ints
    """Group k has the octets from `bounds[k]` to `bounds[k + 1]`."""
    constants: Floats
    """For each group: its level, then μᵀΣ⁻¹μ, μᵀΣ⁻¹1 and 1ᵀΣ⁻¹1 for its mean's shape μ."""


class Pairs(NamedTuple):
    """Pairs of a patch and a group, sorted by group."""

    patches: Ints
    edges: Ints
    """Group k has the pairs from `edges[k]` to `edges[k + 1]`."""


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


@leaf
def _as_columns(shapes: Floats, patches: Ints, first: int, stop: int, columns: Floats) -> None:
    """Put the shapes of the next patches side by side. The last one fills the spare lanes."""
    for lane in range(0, _LANES, 8):
        for at in range(0, len(columns), 8):
            square = gather_square(shapes, at, patches, first + lane, stop - 1)
            store_square(columns, at * _LANES + lane, _LANES, transpose(square))


@leaf
def _project(columns: Floats, octets: Floats, first: int, stop: int, scores: Floats) -> None:
    """Fill a row of `scores` for each filter in these octets."""
    values = octets.shape[1]
    for octet in range(first, stop):
        square = zero_square(_LANES)
        for value in range(values):
            column = load(columns, value * _LANES, _LANES)
            square = add_outer(octets, (octet * values + value) * 8, column, square)
        store_square(scores, (octet - first) * 8 * _LANES, _LANES, square)


@kernel
def likely_groups(
    shapes: Floats,
    levels: Floats,
    patches: Ints,
    directions: Floats,
    weights: Floats,
    constants: Floats,
    margin: float,
    out: Ints,
) -> None:
    """Fill the columns of `out` with each patch's groups of least rough cost, or `NO_GROUP`.

    `directions` and `weights` are octets. A group's cost is its weights' product with the shape's
    scores on the directions, followed by their squares. Its `constants` add to that: a number, and
    a precision times the squared distance from a level. Costs over the least by `margin` are out.
    """
    count, features, groups = len(patches), len(directions) * 8, len(constants)
    columns = np.zeros(((directions.shape[1] + 7) // 8 * 8, _LANES), np.float32)
    scores = np.zeros((2 * features, _LANES), np.float32)
    costs = np.zeros((len(weights) * 8, _LANES), np.float32)
    for first in range(0, count, _LANES):
        _as_columns(shapes, patches, first, count, columns)
        _project(columns, directions, 0, len(directions), scores)
        for at in range(0, features * _LANES, _LANES):
            score = load(scores, at, _LANES)
            store(scores, features * _LANES + at, score * score)
        _project(scores, weights, 0, len(weights), costs)
        least = splat(np.inf, _LANES)
        for group in range(groups):
            lift = load(levels, first, _LANES) - constants[group, 1]
            cost = load(costs, group * _LANES, _LANES) + constants[group, 0]
            cost = fma(lift * constants[group, 2], lift, cost)
            store(costs, group * _LANES, cost)
            least = minimum(least, cost)
        for group in range(groups):  # positive and distinct, so that they can be taken in order
            cost = maximum(load(costs, group * _LANES, _LANES) - least, 0) + 1
            store(costs, group * _LANES, tagged(cost, splat(peek(TAGS, group), _LANES)))
        taken = splat(0, _LANES)
        for rank in range(len(out)):
            least = splat(np.inf, _LANES)
            for group in range(groups):
                cost = load(costs, group * _LANES, _LANES)
                least = minimum(least, if_below(taken, cost, cost, np.inf))
            taken = least
            store(scores, 0, least)
            for lane in range(min(_LANES, count - first)):
                found = peek(scores, lane)
                out[rank, first + lane] = tag_of(found) if found <= 1 + margin else NO_GROUP


@kernel
def sort_pairs(groups: Ints, order: Ints, pairs: Pairs) -> None:
    """Sort the flat indices of (candidates, patches) by group. `edges` starts as 258 zeros."""
    patches, edges = pairs
    count = groups.shape[1]
    for rank in range(len(groups)):
        for patch in range(count):
            edges[np.int64(groups[rank, patch]) + 2] += 1
    for group in range(NO_GROUP):
        edges[group + 1] += edges[group]
    for rank in range(len(groups)):
        for patch in range(count):
            if groups[rank, patch] != NO_GROUP:
                slot = np.int64(groups[rank, patch]) + 1
                order[edges[slot]], patches[edges[slot]] = rank * count + patch, patch
                edges[slot] += 1


@kernel
def weigh_candidates(
    groups: Ints,
    costs: Floats,
    peaks: Floats,
    least: float,
    responsibilities: Floats,
    best: Ints,
    best_costs: Floats,
) -> None:
    """Give each patch its likeliest group and its cost, and normalised responsibilities.

    They fade to zero between twice `least` and `least` times the largest: a sharp cut would let EM
    magnify rounding. `peaks` has each group's highest log density.
    """
    for patch in range(len(best)):
        top, mass = np.float32(-np.inf), np.float32(0)
        for rank in range(len(groups)):
            density = peaks[groups[rank, patch]] - costs[rank, patch] * np.float32(0.5)
            responsibilities[rank, patch] = density
            if density > top or rank == 0:
                top, best[patch], best_costs[patch] = (
                    density,
                    groups[rank, patch],
                    costs[rank, patch],
                )
        for rank in range(len(groups)):
            gap = responsibilities[rank, patch] - top
            weight = np.exp(gap) if gap > np.log(least) else 0
            responsibilities[rank, patch] = max(min(weight, 2 * (weight - least)), 0)
            mass += responsibilities[rank, patch]
        for rank in range(len(groups)):
            responsibilities[rank, patch] /= mass


@kernel
def score_pairs(
    shapes: Floats, levels: Floats, pairs: Pairs, filters: Filters, costs: Floats
) -> None:
    """Give each pair its squared Mahalanobis distance, less the whitened shape's squared norm."""
    (patches, edges), (octets, bounds, constants) = pairs, filters
    columns = np.zeros(((octets.shape[1] + 7) // 8 * 8, _LANES), np.float32)
    own = np.zeros(_LANES, np.float32)
    scores = np.zeros((len(columns) + 8, _LANES), np.float32)
    for group in range(len(constants)):
        for first in range(edges[group], edges[group + 1], _LANES):
            _as_columns(shapes, patches, first, edges[group + 1], columns)
            _project(columns, octets, bounds[group], bounds[group + 1], scores)
            explained = splat(0, _LANES)
            for row in range(2, 8 * (bounds[group + 1] - bounds[group])):
                score = load(scores, row * _LANES, _LANES)
                explained = fma(score, score, explained)
            for lane in range(min(_LANES, edges[group + 1] - first)):
                own[lane] = levels[patches[first + lane]]
            lift = load(own, 0, _LANES) - constants[group, 0]
            on_mean, on_flat = load(scores, 0, _LANES), load(scores, _LANES, _LANES)
            across = fma(lift, constants[group, 3], (on_flat - constants[group, 2]) * 2)
            cost = fma(lift, across, fma(on_mean, -2, constants[group, 1]) - explained)
            store(costs, first, cost)  # the next group writes over the spare lanes


@kernel
def remove_signal(
    shapes: Floats,
    levels: Floats,
    pairs: Pairs,
    posteriors: Floats,
    filters: Filters,
    coloured: Floats,
    noise: Floats,
) -> None:
    """Turn `noise`, a copy of `shapes`, into Σₖ tₖ NΣₖ⁻¹(y − μₖ). A patch's tₖ sum to one.

    `coloured` has the filters as rows, each times the noise's covariance N.
    """
    (patches, edges), (octets, bounds, constants) = pairs, filters
    pitch = shapes.shape[1]
    columns = np.zeros(((octets.shape[1] + 7) // 8 * 8, _LANES), np.float32)
    rows = np.zeros((_LANES, pitch), np.float32)
    scores = np.zeros((len(columns) + 8, _LANES), np.float32)
    for group in range(len(constants)):
        start, terms = 8 * bounds[group] * pitch, 8 * (bounds[group + 1] - bounds[group])
        for first in range(edges[group], edges[group + 1], _LANES):
            count = min(_LANES, edges[group + 1] - first)
            _as_columns(shapes, patches, first, first + count, columns)
            _project(columns, octets, bounds[group], bounds[group + 1], scores)
            store(scores, 0, splat(1, _LANES))
            for lane in range(count):
                scores[1, lane] = constants[group, 0] - levels[patches[first + lane]]
            for lane in range(0, count, 8):
                for at in range(0, len(columns), 8):
                    square = add_product(zero_square(8), scores, lane, coloured, start + at, terms)
                    store_square(rows, lane * pitch + at, pitch, square)
            for lane in range(count):
                target, share = patches[first + lane] * pitch, -posteriors[first + lane]
                for at in range(0, len(columns), 8):
                    signal = load(rows, lane * pitch + at, 8)
                    store(noise, target + at, fma(signal, share, load(noise, target + at, 8)))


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
def weigh_rows(
    shapes: Floats, levels: Floats, roots: Floats, centre: Floats, level: float, values: int
) -> None:
    """Turn each shape into a root times: itself less `centre`, its level less `level`, and 1."""
    for patch in range(len(roots)):
        for at in range(0, values, 8):
            target = patch * shapes.shape[1] + at
            store(shapes, target, (load(shapes, target, 8) - load(centre, at, 8)) * roots[patch])
        shapes[patch, values] = (levels[patch] - level) * roots[patch]
        shapes[patch, values + 1] = roots[patch]
