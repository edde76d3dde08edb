"""Measure the noise's variance in blocks of like intensity."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import Doubles
from napari_patchwise.noise.estimate.dct_blocks import FREQUENCY, HIGH, OBLIQUE, Blocks
from napari_patchwise.noise.estimate.flatness import IN_PARITY, Ranking
from napari_patchwise.noise.estimate.level_bands import Bands
from napari_patchwise.noise.estimate.spectrum import NoiseShape
from napari_patchwise.noise.quantiles import quantile

# The oblique coefficients go into groups, from the least textured to the most.
_GROUP_SIZES = (14, 16, 11, 8)


@dataclass(frozen=True)
class LevelVariances:
    """One entry for each band of intensity."""

    levels: Doubles
    variances: Doubles
    errors: Doubles
    """Relative standard errors, with the doubt that structure or saturation adds."""
    clipped: NDArray[np.bool_]
    """Whether most blocks touch a pile of values at the bottom of the range."""


def measure_variances(
    blocks: Blocks, ranking: Ranking, shape: NoiseShape, share: float
) -> LevelVariances:
    """Variance against level, from the flattest `share` of blocks or the flattest of each band."""
    bands = ranking.bands
    groups = _groups(ranking.spectrum(1) / shape.spectrum, shape.spectrum, ranking.count)
    members = IN_PARITY[:, :, None] * groups[:, None, :]
    sizes = members.sum(axis=0)
    # (n, parity, group) sums, each term of which estimates the variance of a pixel.
    whitened = (members / shape.spectrum[:, None, None]).reshape(-1, sizes.size)
    sums = (ranking.power @ whitened.astype(np.float32)).take(bands.order, axis=0)
    sums = sums.reshape(-1, *sizes.shape)

    ranks = ranking.ranks.take(bands.order, axis=0)
    limits = np.maximum(bands.quantiles(ranks[:, 0], 0.25)[0], max(share, 0.3))
    outliers, patchiness = _scatter(bands, sums[:, :, 0] + sums[:, :, 1], sizes[:, :2].sum(axis=1))
    chosen = (ranks <= bands.spread(limits)[:, None]) & ~outliers[:, None]
    counts = bands.sums(chosen)
    terms = counts @ sizes + 1e-9
    means = bands.sums(sums * chosen[:, :, None]).sum(axis=1) / terms + 1e-30
    variances, chance, excess = _pool_groups(means, terms / blocks.lattice.overlap)
    impurity = 1 - shape.purity @ groups[:, 0] / _GROUP_SIZES[0]
    variances *= 1 - np.clip(impurity - 1.3 / (share * ranking.count) ** 0.5, 0, 0.9)

    edges = np.maximum.accumulate(bands.levels[bands.starts[1:]])
    saturated = np.bincount(
        np.searchsorted(edges, blocks.levels[blocks.saturated]), minlength=len(means)
    )
    dense = 1 - bands.sums(blocks.sparse[bands.order]) / bands.sizes
    doubt = (
        0.7 * excess[:, 0]
        + 0.1 * np.log1p(excess[:, 1:].sum(axis=1)).clip(max=1.5)
        + np.maximum(patchiness - 0.15, 0) * dense**4
        + 0.5 * saturated / (bands.sizes + saturated)
    )
    used = counts.sum(axis=1)
    levels = bands.sums(chosen @ np.ones(4) * bands.levels) / np.maximum(used, 1)
    clipped = bands.sums(blocks.clipped[bands.order]) > bands.sizes / 2
    kept = used > 0
    return LevelVariances(
        levels[kept], variances[kept], np.hypot(chance, doubt)[kept], clipped[kept]
    )


def _groups(excess: Doubles, noise: Doubles, count: float) -> Doubles:
    """(64, groups) membership. Coefficients with next to no noise hold mostly rounding."""
    texture = np.maximum(np.log(excess / quantile(excess[HIGH], 0.25)), 0.1 + 3 / count**0.5)
    weakness = np.maximum(np.log(0.3 / noise), 0)
    key = np.where(OBLIQUE, texture - 0.3 * FREQUENCY + 0.25 * weakness, np.inf)
    group = np.full(key.size, len(_GROUP_SIZES))
    group[np.argsort(key, kind="stable")[: OBLIQUE.sum()]] = np.repeat(range(4), _GROUP_SIZES)
    return np.eye(len(_GROUP_SIZES) + 1)[group, :-1]


def _pool_groups(means: Doubles, terms: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    """Each band's variance, its relative error, and the later groups' excess over the first."""
    chance = np.sqrt(2 / terms)
    excess = np.maximum(means[:, 1:] / means[:, :1] - 1 - 1.5 * chance[:, 1:] - chance[:, :1], 0)
    # Structure falls steeply with frequency: a group is clean if the next one is nearly so.
    weights = terms[:, :3].copy()
    weights[:, 1:] /= 1 + (np.cumsum(excess, axis=1)[:, 1:] / 0.1) ** 2
    total = weights.sum(axis=1)
    return (weights * means[:, :3]).sum(axis=1) / total, np.sqrt(2 / total), excess


def _scatter(bands: Bands, sums: NDArray, sizes: Doubles) -> tuple[NDArray[np.bool_], Doubles]:
    """Blocks far from the fine-scale power of their level, and each band's spread beyond chance."""
    halves = np.array([[1, 0], [0, 1], [0, 1], [1, 0]])
    first, second = (sums @ halves / np.maximum(sizes @ halves, 1) + 1e-30).T
    logs = np.log((first + second) / bands.trend(first + second, 0.5))
    low, middle, high = bands.quantiles(logs, 0.2, 0.5, 0.8)
    chance = np.subtract(*bands.quantiles(np.log(first / second) / 2, 0.8, 0.2))
    outliers = np.abs(logs - bands.spread(middle)) > bands.spread((2.2 * (high - low)).clip(0.8))
    allowed = chance**2 * (1 + 4 / np.sqrt(bands.sizes))
    return outliers, np.sqrt(np.maximum((high - low) ** 2 - allowed, 0)) / 1.68
