"""Learn a mixture by expectation-maximisation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_patchwise.core.arrays import Doubles, Floats
from napari_patchwise.core.team import Team
from napari_patchwise.kernels.mixture import add_moments
from napari_patchwise.methods.hdmi.mixture import Mixture, bic, intrinsic_dimensions
from napari_patchwise.methods.hdmi.patches import Patches

_PATCHES_IN_A_PART = 3072
_K_MEANS_ROUNDS = 8
_PATCHES_TO_START = 32_000
_START_DIRECTIONS = 32
_START_THRESHOLD = 1.5
_LEAST_SIGNAL_SHARE = 0.001
_SMALLEST_GROUP = 8


class GroupStatistics(NamedTuple):
    """Each group's mixing weight and mean, and the eigendecomposition of its covariance."""

    mixing_weights: Doubles
    means: Doubles
    eigenvalues: Doubles
    eigenvectors: list[Floats]

    def mixture(self, whitening: Doubles, sigma: float) -> Mixture:
        dimensions = intrinsic_dimensions(self.eigenvalues, sigma)
        bases = np.concatenate(
            [rows[:d] for rows, d in zip(self.eigenvectors, dimensions, strict=True)]
        )
        return Mixture(
            self.mixing_weights, self.means, self.eigenvalues, dimensions, bases, whitening, sigma
        )


class Learned(NamedTuple):
    mixture: Mixture
    likelihoods: Doubles
    """The mean log-likelihood of a patch at each iteration."""
    bic: Doubles
    """Rows of σ and its BIC, if σ was selected."""


def learn(
    patches: Patches,
    groups: int,
    whitening: Doubles,
    sizes: Sequence[int],
    select_sigma: bool,
    team: Team,
) -> Learned:
    """Run one iteration on each of the first `sizes` patches.

    To select σ, each M-step scores every candidate on the same eigenvalues and goes on with the
    best, so the candidates share one fit. The BIC counts all of `patches`.
    """
    first = patches[: min(sizes[0], _PATCHES_TO_START)]
    work = len(first) + sum(sizes)
    statistics = _start(first, groups, whitening, team.part(len(first) / work))
    sigma, likelihoods, curve = 1.0, [], np.zeros((0, 2))
    for size in sizes:
        mixture = statistics.mixture(whitening, sigma)
        statistics, likelihood = em_iteration(patches[:size], mixture, team.part(size / work))
        likelihoods.append(likelihood)
        if select_sigma:
            curve = _bic_curve(statistics, len(patches))
            sigma = float(curve[curve[:, 1].argmax(), 0])
    return Learned(statistics.mixture(whitening, sigma), np.array(likelihoods), curve)


def _bic_curve(statistics: GroupStatistics, patches: int) -> Doubles:
    """A coarse search far around the estimated σ, then a fine one around the best."""

    def scores(sigmas: Doubles) -> list[float]:
        return [
            bic(statistics.mixing_weights, statistics.eigenvalues, sigma, patches)
            for sigma in sigmas
        ]

    coarse = np.geomspace(1 / 8, 8, 43)
    fine = coarse[np.argmax(scores(coarse))] * np.geomspace(0.8, 1.25, 91)
    return np.c_[fine, scores(fine)]


def em_iteration(patches: Patches, mixture: Mixture, team: Team) -> tuple[GroupStatistics, float]:
    """One EM iteration. Also returns the mean log-likelihood of a patch before it."""
    moments, log_likelihood = _e_step(patches, mixture, team.part(0.8))
    return _m_step(moments, mixture.means, mixture.whitening, team.part(0.2)), log_likelihood


def _e_step(patches: Patches, mixture: Mixture, team: Team) -> tuple[Doubles, float]:
    """Each group's moments, weighted by its responsibilities, and the mean log-likelihood."""

    def expect(part: Patches) -> tuple[Floats, float]:
        shapes, levels = part.gather()
        scored = [mixture.score(shapes[batch], levels[batch])[:4] for batch in part.batches()]
        responsibilities, _, _, likelihoods = (
            np.concatenate(each, axis=-1) for each in zip(*scored, strict=True)
        )
        moments = _moments(shapes, levels, responsibilities[:, : len(part)], mixture.means)
        return moments, float(likelihoods[: len(part)].sum(dtype=np.float64))

    parts = team.map(expect, patches.parts(_PATCHES_IN_A_PART))
    first, likelihood = next(parts)
    moments = first.astype(np.float64)
    for more, more_likelihood in parts:
        moments += more
        likelihood += more_likelihood
    return moments, likelihood / len(patches)


def _start(patches: Patches, groups: int, whitening: Doubles, team: Team) -> GroupStatistics:
    """Groups from k-means on how strongly each patch follows the main directions of them all.

    A group is a subspace, so a patch and its negative belong together. K-means on the patches
    themselves would sort them by brightness, which EM takes many iterations to undo.
    """
    shapes, levels = patches.gather()
    count, values = len(patches), patches.pieces.values
    white = shapes[:count, :values] @ whitening.astype(np.float32)
    variances, directions = (
        each[..., -_START_DIRECTIONS:] for each in np.linalg.eigh(white.T @ white / count)
    )
    # Directions that hold only noise would split a flat background into many groups.
    signal_shares = np.maximum(1 - 1 / np.maximum(variances, 1), _LEAST_SIGNAL_SHARE)
    points = np.sqrt(np.maximum(np.abs(white @ directions) - _START_THRESHOLD, 0) * signal_shares)
    centres = points[:groups]  # the patches come in random order
    for _ in range(_K_MEANS_ROUNDS):
        nearest = np.argmax(points @ centres.T - (centres**2).sum(axis=1) / 2, axis=1)
        members = (nearest == np.flatnonzero(np.bincount(nearest))[:, None]).astype(np.float32)
        sizes = members.sum(axis=1, keepdims=True)
        centres = members @ points / sizes
        team.advance(0)
    means = members @ shapes[:count, :values] + members @ levels[:count, None].astype(np.float64)
    moments = _moments(shapes, levels, members, means / sizes).astype(np.float64)
    return _m_step(moments, means / sizes, whitening, team)


def _moments(shapes: Floats, levels: Floats, responsibilities: Floats, centres: Doubles) -> Floats:
    groups, values = centres.shape
    side = -(-(values + 2) // 8) * 8
    centre_levels = centres.mean(axis=1).astype(np.float32)
    centre_shapes = np.zeros((groups, side), np.float32)
    centre_shapes[:, :values] = centres - centre_levels[:, None]
    moments = np.zeros((groups, side, side), np.float32)
    responsibilities = np.ascontiguousarray(responsibilities)
    add_moments(shapes, levels, responsibilities, centre_shapes, centre_levels, values, moments)
    return moments


def _m_step(moments: Doubles, centres: Doubles, whitening: Doubles, team: Team) -> GroupStatistics:
    """The M-step, from moments about `centres`. Groups too small to learn from are dropped."""
    values = centres.shape[1]
    counts = moments[:, values + 1, values + 1]
    kept = np.flatnonzero(counts >= min(_SMALLEST_GROUP, counts.max()))
    is_white = np.count_nonzero(whitening) == values

    def decompose(group: int) -> tuple[Doubles, Doubles, Floats]:
        lower = np.tril(moments[group, : values + 2, : values + 2]) / counts[group]
        # A patch is its shape plus its level in every value.
        spread = lower[values, :values] + lower[values, values] / 2
        shift = lower[-1, :values] + lower[-1, values]
        covariance = lower[:values, :values] + np.add.outer(spread, spread) - np.outer(shift, shift)
        if not is_white:
            covariance = whitening @ (np.tril(covariance) + np.tril(covariance, -1).T) @ whitening
        variances, vectors = np.linalg.eigh(covariance)
        return (
            centres[group] + shift,
            np.maximum(variances[::-1], 0),
            vectors.T[::-1].astype(np.float32),
        )

    means, eigenvalues, vectors = zip(*team.map(decompose, kept.tolist()), strict=True)
    return GroupStatistics(
        counts[kept] / counts[kept].sum(), np.array(means), np.array(eigenvalues), list(vectors)
    )
