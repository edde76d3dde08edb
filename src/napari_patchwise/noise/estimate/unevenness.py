"""Find noise that differs between groups of blocks: planes, or the cells of a grid.

Each group k has the variance `gain[k] * (level - zero[k])`. A correction that multiplies leaves one
zero for all, one that subtracts leaves one gain, and planes from two detectors share neither. The
likelihood of the blocks' finest power chooses among these, once a test has rejected even noise.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter, median_filter

from napari_patchwise.core.arrays import Doubles
from napari_patchwise.noise.estimate.dct_blocks import FREQUENCY, OBLIQUE, Blocks
from napari_patchwise.noise.estimate.spectrum import block_spectrum
from napari_patchwise.noise.model import NoiseModel

_BANDS = np.c_[
    (FREQUENCY > 0) & (FREQUENCY <= 0.2),
    OBLIQUE & (FREQUENCY > 0.2) & (FREQUENCY <= 0.36),
    OBLIQUE & (FREQUENCY > 0.36),
]
# These were set on photographs and real frames with even noise, none of which may pass the test.
_FLAT = 1.6  # coarse over middle power, in a block
_NOISE_LIKE = 1.3  # middle over fine power, in a group
_LEAST_RATIO, _ERRORS = 1.35, 3
_FEWEST_BLOCKS = 2
_MOST_OUTLYING = 6
# The specimen's finest power is about this share of its excess at middle frequencies.
_TEXTURE_SHARE = 0.3
# A vignette's corners lie this much further out than its ninth decile does. Stripes lie far beyond.
_FURTHEST_TAIL = 1.5
_MOST_SCATTER = 1.5  # over the median group's; set on Barbara
# A further unknown for each group must raise the log likelihood by this much a group.
_WORTH_AN_UNKNOWN = 4
_WIDEST_SCALE = 100
# Interpolation takes about a third as much from coarse power as from fine. Other changes take all.
_LEAST_FOLLOWING, _MOST_COARSE_RATIO = 0.6, 3


class Line(NamedTuple):
    """For each group: image = scale * even + offset."""

    scales: Doubles
    offsets: Doubles


@dataclass(frozen=True)
class Powers:
    """The flatter blocks of each group, in image units."""

    levels: Doubles
    middle: Doubles
    fine: Doubles
    """Each estimates the variance of a pixel."""
    weights: Doubles
    """Under 1 where blocks overlap."""
    groups: NDArray[np.intp]
    coarse: Doubles
    """For each group, some of which may be empty: the mean log coarse power of all its blocks."""
    law: Doubles | None = None
    """The variance of even noise at each level. None allows any."""

    @classmethod
    def of(cls, blocks: Blocks, model: NoiseModel, groups: NDArray[np.intp], count: int) -> Self:
        (used,) = np.nonzero(blocks.usable & ~blocks.saturated)
        spectrum = block_spectrum(np.array(model.correlation))
        bands = (_BANDS / (spectrum @ _BANDS)).astype(np.float32)
        coarse, middle, fine = (np.square(blocks.coefficients[used]) @ bands + 1e-30).T.astype(
            float
        )
        # The choice does not look at the fine power, which therefore stays a fair sample.
        redness, groups = np.log(coarse / middle), groups[used]
        sizes, logs = (
            np.maximum(np.bincount(groups, None, count), 1),
            np.log(coarse * blocks.unit**2),
        )
        usual, logs = (np.bincount(groups, own, count) / sizes for own in (redness, logs))
        flat = redness <= np.maximum(usual, np.log(_FLAT))[groups]
        unit, weights = blocks.unit, np.full(flat.sum(), 1 / blocks.lattice.overlap)
        powers = middle[flat] * unit**2, fine[flat] * unit**2
        return cls(blocks.levels[used][flat] * unit, *powers, weights, groups[flat], logs)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        names = ("levels", "middle", "fine", "weights", "groups")
        columns = {name: np.concatenate([getattr(own, name) for own in parts]) for name in names}
        return cls(**columns, law=None, coarse=np.sum([own.coarse for own in parts], axis=0))

    def planes_are_uneven(self, model: NoiseModel) -> bool:
        """Planes that differ in level too would fit some law, but perhaps not `model`."""
        slack = model.sigma**2 / 10  # a model is less exact in the dark
        law = model.variance(self.levels) + slack
        by_law = replace(self, law=law, middle=self.middle + slack, fine=self.fine + slack)
        return self.are_uneven(0) or by_law.are_uneven(0)

    @property
    def count(self) -> int:
        return len(self.coarse)

    @property
    def differ_in_blur(self) -> bool:
        """Whether coarse power hardly follows the fine, as after shifting each frame by itself."""
        known = self._sizes > 0
        fine, coarse = self._mean(self.fine)[known], np.exp(self.coarse[known])
        fine -= fine.mean()
        is_steady = np.quantile(coarse, 0.8) < _MOST_COARSE_RATIO * np.quantile(coarse, 0.2)
        return bool(is_steady and abs(fine @ coarse) < _LEAST_FOLLOWING * (fine @ fine))

    def are_uneven(self, share: float) -> bool:
        """Whether a `share` of the groups have more noise than as many others, level for level."""
        known = self._sizes >= _FEWEST_BLOCKS
        if known.sum() < 2 or not self._is_noise[known].any():
            return False
        logs, margins = np.log(self._mean(self._ratios) + 1e-30), _ERRORS * self._errors
        rank = int(share * known.sum())
        least = np.sort(np.where(self._is_noise, logs - margins, -np.inf)[known])[::-1][rank]
        return bool(least - np.sort((logs + margins)[known])[rank] > np.log(_LEAST_RATIO))

    def line(self, grid: tuple[int, int] | None) -> Line:
        """What evens the noise, for the cells of a `grid` or else for planes."""
        low, typical, high = np.quantile(self.levels, (0.02, 0.5, 0.9))
        spread = max(high - low, np.sqrt(np.median(self.fine)) / 4)
        lows = np.quantile(self._mean(self.levels)[self._sizes > 0], (0.25, 0.75))
        depths = spread * np.geomspace(0.02, 6, 18)
        zeros = np.concatenate([own - depths for own in (low, *lows * (grid is None))])
        # Far below the levels, a zero means noise that does not depend on them.
        shapes = [np.maximum(self.levels - zero, depths[0]) for zero in zeros]
        shapes.append(np.ones_like(self.levels))
        gains, costs = np.transpose([self._scaled(shape) for shape in shapes], (1, 0, 2))
        best, everyone = int(costs.sum(axis=1).argmin()), np.arange(self.count)
        chosen, cost = np.full(self.count, best), costs[best].sum()
        if grid is None and best < len(zeros):
            own = self._pooled(costs[:-1], np.log(gains[best])).argmin(axis=0)
            if costs[own, everyone].sum() < cost - _WORTH_AN_UNKNOWN * self.count:
                chosen, cost = own, costs[own, everyone].sum()

        slopes = np.median(self.fine) / depths[:, None] * np.array([1, 4])
        shifted = [self._shifted(slope) for slope in slopes.ravel()]
        index = int(np.argmin([own for _, own in shifted]))
        if shifted[index][1] < cost - _WORTH_AN_UNKNOWN:
            floors = shifted[index][0]
            heights = np.exp(self._smoothed(np.log(np.maximum(typical - floors, depths[0])), grid))
            return Line(np.ones(self.count), np.median(heights) - heights)
        factors = np.exp(self._smoothed(np.log(gains[chosen, everyone]), grid))
        factors = np.clip(factors / np.median(factors), _WIDEST_SCALE**-2, _WIDEST_SCALE**2)
        if best == len(zeros):
            return Line(np.sqrt(factors), typical * (1 - np.sqrt(factors)))
        return Line(factors, zeros[chosen] - factors * np.median(zeros[chosen]))

    def _scaled(self, shape: Doubles) -> tuple[Doubles, Doubles]:
        """Each group's factor on `shape`, and its cost."""
        gains = self._mean(self._trimmed / shape) + 1e-300
        return gains, self._cost(gains[self.groups] * shape)

    def _shifted(self, gain: float) -> tuple[Doubles, float]:
        """Each group's zero under one gain, and the cost of all."""
        zeros = self._mean(self.levels - self._trimmed / gain)
        least = self._mean(self._trimmed)[self.groups] / 20
        variances = np.maximum(gain * (self.levels - zeros[self.groups]), least)
        return zeros, float(self._cost(variances).sum())

    def _cost(self, variances: Doubles) -> Doubles:
        """Of each group: the negative log likelihood of a Gamma distribution."""
        terms = (np.log(variances) + self._trimmed / variances) / self._scatter**2
        return np.bincount(self.groups, self.weights * terms, self.count).astype(float)

    def _pooled(self, costs: Doubles, logs: Doubles) -> Doubles:
        """Each plane's costs summed over planes of like noise, which then get the same zero."""
        bins = np.round(logs / np.log(_LEAST_RATIO)).clip(-200, 200).astype(int) + 200
        totals = np.array([np.bincount(bins, row, 401) for row in costs])
        return gaussian_filter(totals, 1, axes=1, truncate=2)[:, bins]

    def _smoothed(self, logs: Doubles, grid: tuple[int, int] | None) -> Doubles:
        """Average over near groups that agree within their errors, so that steps stay sharp."""
        known = self._sizes > 0
        redness = self._mean(self.middle / self._expected) / (self._mean(self._ratios) + 1e-30)
        logs = logs + ~self._is_noise * np.log(np.clip(1 - _TEXTURE_SHARE * (redness - 1), 0.3, 1))
        if grid and (sure := logs[known & self._is_noise]).size:
            # A texture can hold far more power than any noise, and says nothing of the noise in it.
            usual, high = np.quantile(sure, (0.5, 0.9))
            logs = np.minimum(logs, high + self._is_noise * _FURTHEST_TAIL * (high - usual))
        shape, reach = (grid, (4, 4)) if grid else ((self.count, 1), (12, 0))
        precision = (known * np.where(self._is_noise, 1, 0.1) / self._errors**2).reshape(shape)
        logs = np.where(known, logs, 0).reshape(shape)
        wide = gaussian_filter(precision, 3) + 1e-12
        fallback = (
            gaussian_filter(precision * logs, 3) + 1e-12 * np.median(logs.ravel()[known])
        ) / wide
        guide = logs = np.where(known.reshape(shape), logs, fallback)
        guide = median_filter(guide, 3, mode="nearest") if grid else guide

        def around(values: Doubles) -> Doubles:
            padded = np.pad(values, [(own, own) for own in reach])
            return sliding_window_view(padded, np.multiply(reach, 2) + 1)

        offsets = np.moveaxis(np.mgrid[-reach[0] : reach[0] + 1, -reach[1] : reach[1] + 1], 0, -1)
        nearness = np.exp(-2 * np.square(offsets / max(reach)).sum(axis=-1))
        terms = np.dstack([np.ones(nearness.shape), offsets / max(reach)])
        tolerance = max(np.median(self._errors[known]) * (1.5 if grid else 3), 0.15)
        for _ in range(2):  # a local plane, since a mean would flatten the field at its borders
            agreement = np.exp(-(((around(guide) - guide[..., None, None]) / tolerance) ** 2) / 2)
            weights = around(precision + 1e-9) * nearness * agreement
            weights /= weights.sum(axis=(2, 3), keepdims=True)
            normal = np.einsum("yxij,ija,ijb->yxab", weights, terms, terms) + np.diag(
                [0, 0.02, 0.02]
            )
            sums = np.einsum("yxij,ija->yxa", weights * around(logs), terms)
            guide = np.linalg.solve(normal, sums[..., None])[..., 0, 0]
        return guide.ravel()

    def _mean(self, values: Doubles) -> Doubles:
        return np.bincount(self.groups, self.weights * values, self.count) / (self._sizes + 1e-30)

    @cached_property
    def _sizes(self) -> Doubles:
        return np.bincount(self.groups, self.weights, self.count).astype(float)

    @cached_property
    def _expected(self) -> Doubles:
        """The fine power at each block's level if the noise is even, whatever its law."""
        if self.law is not None:
            return self.law
        order = np.argsort(self.levels)
        count = int(np.clip(self.weights.sum() / 40, 1, 24))
        shares = np.sin(np.pi / 2 * np.arange(count) / count) ** 2  # finer in both tails
        starts = np.unique((shares * len(order)).astype(int))
        sizes = np.diff(starts, append=len(order))
        centres, means = (
            np.add.reduceat(own[order], starts) / sizes for own in (self.levels, self.fine)
        )
        return np.interp(self.levels, centres, means)

    @cached_property
    def _trimmed(self) -> Doubles:
        usual = self._mean(self.fine / self._expected)[self.groups] * self._expected
        return np.minimum(self.fine, _MOST_OUTLYING * usual)

    @cached_property
    def _ratios(self) -> Doubles:
        return self._trimmed / self._expected

    @cached_property
    def _scatters(self) -> Doubles:
        """The relative σ of a block's fine power in each group."""
        return np.sqrt(self._mean((self._ratios / self._mean(self._ratios)[self.groups] - 1) ** 2))

    @cached_property
    def _scatter(self) -> float:
        return max(
            float(np.median(self._scatters[self._sizes > 0])), (2 / _BANDS[:, 2].sum()) ** 0.5
        )

    @cached_property
    def _errors(self) -> Doubles:
        return np.maximum(self._scatters, self._scatter) / np.sqrt(self._sizes + 1e-9)

    @cached_property
    def _is_noise(self) -> NDArray[np.bool_]:
        """Whether a group has the noise's spectrum. Otherwise its power is only an upper bound."""
        limit = _NOISE_LIKE + np.minimum(self._errors, 0.3)
        middle, fine = self._mean(self.middle / self._expected), self._mean(self._ratios)
        # Fine stripes have too much fine power, or more in some blocks than in others.
        is_steady = self._scatters <= _MOST_SCATTER * np.median(self._scatters[self._sizes > 0])
        return (middle <= limit * fine) & (fine <= limit * middle) & is_steady
