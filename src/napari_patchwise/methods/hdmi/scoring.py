"""The E-step: a rough model picks each patch's likely groups, and only those are scored."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import Doubles, Floats, Ints
from napari_patchwise.kernels.mixture import (
    NO_GROUP,
    Filters,
    Pairs,
    likely_groups,
    remove_signal,
    score_pairs,
    sort_pairs,
    weigh_candidates,
)
from napari_patchwise.methods.hdmi.mixture import Mixture
from napari_patchwise.methods.hdmi.patches import SPARE_PATCHES, row_length

# With these, Lena, Barbara and Man lose 0.005 dB against scoring every group.
LIKELY_GROUPS = 8
_DIRECTIONS = 48
_MARGIN = 20.0
_LEAST_POWER = 1e-5
LEAST_RESPONSIBILITY = 1 / 16
"""Beside the largest. Smaller ones are not worth their cost, and count as zero."""


class Scored(NamedTuple):
    """Arrays of shape (candidates, patches). A candidate may be `NO_GROUP`."""

    groups: NDArray[np.uint8]
    costs: Floats
    """Squared Mahalanobis distances, less the whitened shape's squared norm."""
    responsibilities: Floats
    best: NDArray[np.uint8]
    """Each patch's likeliest group, and below its cost."""
    best_costs: Floats


def by_group(groups: NDArray[np.uint8]) -> tuple[Ints, Pairs]:
    """The flat indices of the (candidates, patches) that name a group, and their pairs."""
    (order, patches), edges = np.empty((2, groups.size), np.int64), np.zeros(NO_GROUP + 3, np.int64)
    sort_pairs(groups, order, Pairs(patches, edges))
    return order[: edges[NO_GROUP]], Pairs(patches[: edges[NO_GROUP]], edges)


class Scorer:
    """A mixture, laid out for the kernels. Patches come as `Patches.gather` gives them."""

    def __init__(self, mixture: Mixture, likely: int = LIKELY_GROUPS) -> None:
        self.mixture, self._likely = mixture, likely
        self._to_white = mixture.whitening / mixture.sigma
        groups, values = mixture.means.shape
        self._levels = mixture.means.mean(axis=1).astype(np.float32)
        self._shapes = (mixture.means - self._levels[:, None]) @ self._to_white
        self._flat = flat = self._to_white.sum(axis=0)
        bounds = np.cumsum(np.r_[0, (mixture.dimensions + 2 + 7) // 8])
        rows = self._white_rows = np.zeros((8 * bounds[-1], values))
        constants = np.empty((groups, 4), np.float32)
        self._peaks = np.full(NO_GROUP + 1, -np.inf, np.float32)
        for group, first in enumerate(8 * bounds[:-1]):
            basis, variances = mixture.subspace(group)
            scaled = basis * np.sqrt(1 - 1 / variances)[:, None]
            vectors = np.array([self._shapes[group], flat])
            solved = vectors - vectors @ scaled.T @ scaled  # Σ⁻¹ = I − scaledᵀ scaled
            rows[first : first + 2], rows[first + 2 : first + 2 + len(basis)] = solved, scaled
            products = solved @ vectors.T
            # Rounding in the basis must not let a distant level look likelier than a near one.
            on_flat = max(products[1, 1], 1e-6 * flat @ flat)
            constants[group] = self._levels[group], products[0, 0], products[0, 1], on_flat
            volume = np.log(variances).sum() + values * math.log(2 * math.pi * mixture.sigma**2)
            self._peaks[group] = math.log(mixture.shares[group]) - volume / 2
        self._filters = Filters(_octets(rows @ self._to_white), bounds, constants)
        self._rough = self._rough_model() if groups > likely else None

    def score(
        self, shapes: Floats, levels: Floats, groups: NDArray[np.uint8] | None = None
    ) -> Scored:
        """Under these candidates, or else the likely groups."""
        groups = self._likely_groups(shapes, levels) if groups is None else groups
        order, pairs = by_group(groups)
        costs = np.zeros(groups.shape, np.float32)
        costs.ravel()[order] = _costs(shapes, levels, pairs, self._filters)
        best = np.empty(len(shapes), np.uint8), np.empty(len(shapes), np.float32)
        scored = Scored(groups, costs, np.empty_like(costs), *best)
        weigh_candidates(
            groups, costs, self._peaks, LEAST_RESPONSIBILITY, scored.responsibilities, *best
        )
        return scored

    def log_densities(self, shapes: Floats, levels: Floats) -> Doubles:
        """Of each patch under each of its likely groups, times that group's share."""
        scored = self.score(shapes, levels)
        distances = np.add(scored.costs, self.norms(shapes, levels), dtype=np.float64)
        return self._peaks[scored.groups] - distances / 2

    def norms(self, shapes: Floats, levels: Floats) -> Floats:
        """The squared norm of each whitened shape."""
        if self.mixture.is_white:
            return np.vecdot(shapes, shapes) / np.float32(self.mixture.sigma**2)
        pairs = Pairs(np.arange(len(shapes)), np.array([0, len(shapes)]))
        return -_costs(shapes, levels, pairs, self._whitening)

    def log_likelihood(self, shapes: Floats, levels: Floats) -> float:
        """The mean over the patches."""
        return float(np.logaddexp.reduce(self.log_densities(shapes, levels)).mean())

    def expected_noise(
        self, shapes: Floats, levels: Floats, groups: NDArray[np.uint8], responsibilities: Floats
    ) -> Floats:
        """y − E[X | Y = y] for each patch."""
        order, pairs = by_group(np.where(responsibilities > 0, groups, np.uint8(NO_GROUP)))
        noise, shares = shapes.copy(), responsibilities.ravel()[order]
        remove_signal(shapes, levels, pairs, shares, self._filters, self._coloured, noise)
        return noise

    def _likely_groups(self, shapes: Floats, levels: Floats) -> NDArray[np.uint8]:
        count = len(shapes)
        if self._rough is None:
            return np.repeat(np.arange(len(self._levels), dtype=np.uint8)[:, None], count, axis=1)
        groups = np.empty((self._likely, count), np.uint8)
        likely_groups(shapes, levels, np.arange(count), *self._rough, _MARGIN, groups)
        return groups

    def _rough_model(self) -> tuple[Floats, Floats, Floats]:
        """Each group as a Gaussian with no correlations, along main directions that all share."""
        mixture, flat = self.mixture, self._flat
        subspaces = list(map(mixture.subspace, range(len(mixture.shares))))
        owners = np.repeat(np.arange(len(subspaces)), mixture.dimensions)
        variances = np.concatenate([own for _, own in subspaces])
        signal = mixture.bases * np.sqrt(variances - 1)[:, None]
        # Shapes have no part along the vector that measures the level.
        measure = mixture.colouring.mean(axis=0) * mixture.sigma
        level_signal = signal @ measure
        signal = signal - np.outer(level_signal, flat)
        noise = np.eye(len(flat)) - np.outer(measure, flat)
        # By their logs, so that the brightest edges do not decide alone.
        weights = mixture.shares[owners] ** 0.5 * np.log(variances) / variances
        powers, directions = np.linalg.eigh(signal.T * weights @ signal)
        # Rounding alone would choose among directions that hold nothing.
        count = int((powers[-_DIRECTIONS:] > _LEAST_POWER * powers[-1]).sum())
        directions = directions[:, -max(count, 1) :] * (count > 0)
        members = owners == np.arange(len(subspaces))[:, None]
        spreads = members @ (signal @ directions) ** 2 + ((noise @ directions) ** 2).sum(axis=0)
        spreads += 1e-3
        level_spreads = members @ level_signal**2 + measure @ measure
        means = self._shapes @ directions
        constants = (np.log(spreads) + means**2 / spreads).sum(axis=1) + np.log(level_spreads)
        spare = ((0, 0), (0, -directions.shape[1] % 8))
        return (
            _octets(directions.T @ self._to_white),
            _octets(np.hstack([np.pad(own / spreads, spare) for own in (-2 * means, 1)])),
            np.c_[constants - 2 * np.log(mixture.shares), self._levels, 1 / level_spreads].astype(
                np.float32
            ),
        )

    @cached_property
    def _coloured(self) -> Floats:
        rows = self._white_rows @ self.mixture.colouring * self.mixture.sigma
        values = rows.shape[1]
        return np.pad(rows, ((0, 0), (0, row_length(values) - values))).astype(np.float32)

    @cached_property
    def _whitening(self) -> Filters:
        """A group whose cost is minus the norm."""
        octets = _octets(np.pad(self._to_white, ((2, 0), (0, 0))))
        return Filters(octets, np.array([0, len(octets)]), np.zeros((1, 4), np.float32))


def _costs(shapes: Floats, levels: Floats, pairs: Pairs, filters: Filters) -> Floats:
    costs = np.empty(len(pairs.patches) + SPARE_PATCHES, np.float32)
    score_pairs(shapes, levels, pairs, filters, costs)
    return costs[: len(pairs.patches)]


def _octets(rows: Doubles) -> Floats:
    rows = np.pad(rows, ((0, -len(rows) % 8), (0, 0)))
    return np.array(rows.reshape(-1, 8, rows.shape[1]).swapaxes(1, 2), np.float32, order="C")
