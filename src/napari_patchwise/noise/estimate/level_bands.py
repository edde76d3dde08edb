"""Group blocks into bands of like intensity."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import Doubles
from napari_patchwise.noise.estimate.dct_blocks import Blocks

# Cuts at these shares of the blocks, and at these shares of their range of levels.
_BY_COUNT = np.r_[0.02, np.arange(1, 12) / 12, 0.96, 0.98, 0.99]
_BY_LEVEL = np.arange(1, 8) ** 2 / 61.7


@dataclass(frozen=True)
class Bands:
    """Blocks from dark to bright, cut into runs. Methods take values in that order."""

    order: NDArray[np.intp]
    levels: Doubles
    starts: NDArray[np.intp]
    sizes: NDArray[np.intp]

    @classmethod
    def of(cls, blocks: Blocks, used: NDArray[np.bool_]) -> Self:
        """Cut by count, more finely in both tails, and across wide gaps."""
        order = np.flatnonzero(used)
        # Integer data has many ties, which rounding would break differently at another scale.
        dither = min(blocks.step, 1) * 1e-2 * (order * 0.618034 % 1)
        order = order[np.argsort(blocks.levels[order] + dither)]
        levels = blocks.levels[order]
        spaced = np.searchsorted(levels, levels[0] + (levels[-1] - levels[0]) * _BY_LEVEL)
        cuts = sorted((_BY_COUNT * order.size).astype(int).tolist() + spaced.tolist())
        smallest = max(8 * blocks.lattice.overlap, order.size / 200)
        starts = [0]
        for cut in cuts:
            if min(cut - starts[-1], order.size - cut) >= smallest:
                starts.append(cut)
        return cls(order, levels, np.array(starts), np.subtract([*starts[1:], order.size], starts))

    def sums(self, values: NDArray) -> Doubles:
        """The total of each band."""
        return np.add.reduceat(values, self.starts, dtype=np.float64)

    def quantiles(self, values: NDArray, *shares: float) -> Doubles:
        """(shares, bands) order statistics."""
        ordered = values.copy()
        for start, stop in pairwise([*self.starts.tolist(), None]):
            ordered[start:stop].sort()
        return ordered[self.starts + np.multiply.outer(shares, self.sizes).astype(int)]

    def spread(self, per_band: NDArray) -> NDArray:
        """Each band's value for each of its blocks."""
        return per_band.repeat(self.sizes, axis=0)

    def trend(self, values: NDArray, share: float) -> Doubles:
        """A quantile of `values` as a continuous function of level, at each block."""
        centres = np.maximum.accumulate(self.levels[self.starts + self.sizes // 2])
        return np.interp(self.levels, centres, self.quantiles(values, share)[0])
