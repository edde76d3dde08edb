"""Learn a mixture by expectation-maximisation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from napari_patchwise.core.arrays import Doubles, Floats, Ints
from napari_patchwise.core.team import Team
from napari_patchwise.kernels.mixture import NO_GROUP, weigh_rows
from napari_patchwise.methods.hdmi.mixture import Mixture, bic, intrinsic_dimensions
from napari_patchwise.methods.hdmi.patches import Patches, row_length
from napari_patchwise.methods.hdmi.scoring import Scorer, by_group

_PATCHES_IN_A_PART = 2048
_PATCHES_AT_ONCE = 2**18
_PATCHES_TO_JUDGE = 4096
_PATCHES_TO_MERGE_BY = 2**14
# Equal groups overlap by 1. This made real backgrounds one group, and cost photographs 0.02 dB.
_MOST_OVERLAP = 0.3
# With so many, EM ends better from random groups, which are all of one size.
_RANDOM_START_ITERATIONS = 20
_K_MEANS_PARTS = 8
# Late, so that groups have had time to part. The last iteration makes up for it.
_MERGES_BEFORE_THE_END = (2, 3)
_K_MEANS_ROUNDS = 8
_START_PATCHES_FOR_A_VALUE = 200
_START_DIRECTIONS = 32
_START_THRESHOLD = 1.5
_LEAST_SIGNAL_SHARE = 0.001
_SMALLEST_GROUP = 8
# Over σ². Where the noise is weaker than its model, the paper's rule would drop such directions.
_CLEAR_SIGNAL = 3.0


class GroupStatistics(NamedTuple):
    """Each group's count of patches and mean, and the eigendecomposition of its covariance."""

    counts: Doubles
    means: Doubles
    eigenvalues: Doubles
    eigenvectors: list[Floats]

    @property
    def mixing_weights(self) -> Doubles:
        return self.counts / self.counts.sum()

    def mixture(self, whitening: Doubles, sigma: float) -> Mixture:
        # Noise alone spreads eigenvalues up to Marchenko and Pastur's edge. Patches that overlap
        # count about half.
        edges = (1 + np.sqrt(2 * len(whitening) / self.counts[:, None])) ** 2
        ratios = self.eigenvalues / sigma**2
        clear = np.count_nonzero(ratios[:, :-1] > np.maximum(edges, _CLEAR_SIGNAL), axis=1)
        dimensions = np.maximum(intrinsic_dimensions(self.eigenvalues, sigma), clear)
        dimensions *= (ratios > edges).any(axis=1)
        bases = np.concatenate(
            [rows[:d] for rows, d in zip(self.eigenvectors, dimensions, strict=True)]
        )
        return Mixture(
            self.mixing_weights, self.means, self.eigenvalues, dimensions, bases, whitening, sigma
        )


class Learned(NamedTuple):
    mixture: Mixture
    likelihoods: Doubles
    """The mean log-likelihood of the same patches, after each iteration."""
    bic: Doubles
    """Rows of σ and its BIC, if σ was selected."""


def learn(
    patches: Patches,
    groups: int,
    whitening: Doubles,
    sizes: Sequence[int],
    select_sigma: bool,
    likely: int,
    team: Team,
) -> Learned:
    """Run an iteration on so many patches for each of `sizes`.

    To select σ, each M-step scores every candidate on the same eigenvalues and goes on with the
    best, so the candidates share one fit. The BIC counts all of `patches`.
    """
    first = patches[: min(sizes[0], _START_PATCHES_FOR_A_VALUE * len(whitening))]
    work = len(first) + sum(sizes)
    # Random groups explain little at first, and BIC would take the rest for noise.
    if select_sigma or len(sizes) < _RANDOM_START_ITERATIONS:
        labels = _k_means(first, groups, whitening, team.part(0))
    else:
        labels = np.arange(len(first)) % groups
    statistics = _start(first, labels, whitening, team.part(len(first) / work))
    sigma, likelihoods, curve = 1.0, [], np.zeros((0, 2))
    scorer = Scorer(statistics.mixture(whitening, sigma), likely)
    judged = patches[-_PATCHES_TO_JUDGE:].gather()  # the last to be learned from, if at all
    for index, size in enumerate(sizes):
        # Fresh patches where there are any: a group clings to those that it was learned from.
        start = min(len(first) + sum(sizes[:index]), len(patches) - size)
        some, merges = patches[start : start + size], len(sizes) - index in _MERGES_BEFORE_THE_END
        statistics = em_iteration(some, scorer, merges, team.part(size / work))
        if select_sigma:
            curve = _bic_curve(statistics, len(patches))
            sigma = float(curve[curve[:, 1].argmax(), 0])
        scorer = Scorer(statistics.mixture(whitening, sigma), likely)
        likelihoods.append(scorer.log_likelihood(*judged))
    return Learned(scorer.mixture, np.array(likelihoods), curve)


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


def em_iteration(patches: Patches, scorer: Scorer, merges: bool, team: Team) -> GroupStatistics:
    """One EM iteration. If it `merges`, groups that share their patches become one."""
    means, moments = scorer.mixture.means, np.zeros(())
    merged = np.arange(NO_GROUP + 1, dtype=np.uint8)
    for part in patches.parts(_PATCHES_AT_ONCE):
        # In the order of their pixels, which then stay in the cache.
        part, share = part[part.starts.argsort()], len(part) / len(patches)
        groups, responsibilities = _e_step(part, scorer, team.part(0.4 * share))
        if merges:  # by the first part alone
            merged, merges = _merged(groups, responsibilities), False
        groups = np.where(responsibilities > 0, merged[groups], np.uint8(NO_GROUP))
        moments = moments + _moments(part, groups, responsibilities, means, team.part(0.4 * share))
    return _m_step(moments, means, scorer.mixture.whitening, team.part(0.2))


def _e_step(patches: Patches, scorer: Scorer, team: Team) -> tuple[NDArray[np.uint8], Floats]:
    """Each patch's likely groups and their responsibilities, as (candidates, patches)."""

    def expect(part: Patches) -> tuple[NDArray[np.uint8], Floats]:
        scored = scorer.score(*part.gather())
        return scored.groups, scored.responsibilities

    groups, responsibilities = zip(
        *team.map(expect, patches.parts(_PATCHES_IN_A_PART)), strict=True
    )
    return np.hstack(groups), np.hstack(responsibilities)


def _merged(groups: NDArray[np.uint8], responsibilities: Floats) -> NDArray[np.uint8]:
    """For each group, the first of those that the data cannot tell it from.

    Their responsibilities rise and fall together over the patches.
    """
    some = np.s_[:, :: -(-groups.shape[1] // _PATCHES_TO_MERGE_BY)]
    groups, responsibilities = groups[some], responsibilities[some]
    count = int(groups[groups != NO_GROUP].max()) + 1
    table = np.zeros((count + 1, groups.shape[1]), np.float32)
    np.put_along_axis(table, np.minimum(groups, count), responsibilities, axis=0)
    products = table[:count] @ table[:count].T
    norms = np.sqrt(np.diag(products))
    _, labels = connected_components(products > _MOST_OVERLAP * np.outer(norms, norms))
    merged = np.arange(NO_GROUP + 1, dtype=np.uint8)
    merged[:count] = np.unique(labels, return_index=True)[1][labels]
    return merged


def _start(patches: Patches, labels: Ints, whitening: Doubles, team: Team) -> GroupStatistics:
    """The groups that these labels give."""
    groups = np.unique(labels, return_inverse=True)[1].astype(np.uint8)[None]
    # Any member is near enough to its group's mean to keep the moments precise.
    shapes, levels = patches[np.unique(groups, return_index=True)[1]].gather()
    centres = np.add(shapes[:, : len(whitening)], levels[: len(shapes), None], dtype=np.float64)
    moments = _moments(patches, groups, np.ones(groups.shape, np.float32), centres, team.part(0.5))
    return _m_step(moments, centres, whitening, team.part(0.5))


def _k_means(patches: Patches, groups: int, whitening: Doubles, team: Team) -> Ints:
    """Labels by how strongly each patch follows the main directions of them all.

    A group is a subspace, so a patch and its negative belong together. K-means on the patches
    themselves would sort them by brightness, which EM takes many iterations to undo.
    """
    white = patches.gather()[0][:, : len(whitening)] @ whitening.astype(np.float32)
    # In float32, rounding would turn the weak directions, and with them all the groups.
    exact = white.astype(np.float64)
    variances, directions = (
        each[..., -_START_DIRECTIONS:].astype(np.float32)
        for each in np.linalg.eigh(exact.T @ exact / len(exact))
    )
    # Directions that hold only noise would split a flat background into many groups.
    signal_shares = np.maximum(1 - 1 / np.maximum(variances, 1), _LEAST_SIGNAL_SHARE)
    points = np.sqrt(np.maximum(np.abs(white @ directions) - _START_THRESHOLD, 0) * signal_shares)
    centres, parts = points[:groups], np.array_split(points, _K_MEANS_PARTS)  # in random order

    def assign(part: Floats) -> tuple[Ints, Floats]:
        nearest = np.argmax(part @ centres.T - (centres**2).sum(axis=1) / 2, axis=1)
        return nearest, np.eye(len(centres), dtype=np.float32)[nearest].T @ part

    for _ in range(_K_MEANS_ROUNDS):
        labels, sums = zip(*team.map(assign, parts), strict=True)
        sizes = np.bincount(np.concatenate(labels), minlength=len(centres)).astype(np.float32)
        centres = np.sum(sums, axis=0)[sizes > 0] / sizes[sizes > 0, None]
    return np.concatenate(labels)


def _moments(
    patches: Patches,
    groups: NDArray[np.uint8],
    responsibilities: Floats,
    centres: Doubles,
    team: Team,
) -> Doubles:
    """Σ t·zzᵀ for each group. z is a shape and its level, each less the centre's, and then 1."""
    count, values = centres.shape
    levels = centres.mean(axis=1).astype(np.float32)
    shapes = np.zeros((count, row_length(values)), np.float32)
    shapes[:, :values] = centres - levels[:, None]
    order, (chosen, edges) = by_group(groups)
    roots = np.sqrt(responsibilities.ravel()[order])
    parts = [
        (group, slice(first, min(first + _PATCHES_IN_A_PART, edges[group + 1])))
        for group in range(count)
        for first in range(edges[group], edges[group + 1], _PATCHES_IN_A_PART)
    ]

    def of_part(part: tuple[int, slice]) -> Floats:
        group, pairs = part
        rows, own = patches[chosen[pairs]].gather()
        weigh_rows(rows, own, roots[pairs], shapes[group], float(levels[group]), values)
        return rows[:, : values + 2].T @ rows[:, : values + 2]

    moments = np.zeros((count, values + 2, values + 2))
    for (group, _), more in zip(parts, team.map(of_part, parts), strict=True):
        moments[group] += more
    return moments


def _m_step(moments: Doubles, centres: Doubles, whitening: Doubles, team: Team) -> GroupStatistics:
    """The M-step, from moments about `centres`. Groups too small to learn from are dropped."""
    values = centres.shape[1]
    counts = moments[:, values + 1, values + 1]
    kept = np.flatnonzero(counts >= min(_SMALLEST_GROUP, counts.max()))
    is_white = np.count_nonzero(whitening) == values

    def decompose(group: int) -> tuple[Doubles, Doubles, Floats]:
        own = moments[group] / counts[group]
        # A patch is its shape plus its level in every value.
        spread = own[values, :values] + own[values, values] / 2
        shift = own[-1, :values] + own[-1, values]
        covariance = own[:values, :values] + np.add.outer(spread, spread) - np.outer(shift, shift)
        if not is_white:
            covariance = whitening @ covariance @ whitening
        variances, vectors = np.linalg.eigh(covariance)
        return (
            centres[group] + shift,
            np.maximum(variances[::-1], 0),
            vectors.T[::-1].astype(np.float32),
        )

    means, eigenvalues, vectors = zip(*team.map(decompose, kept.tolist()), strict=True)
    return GroupStatistics(counts[kept], np.array(means), np.array(eigenvalues), list(vectors))
