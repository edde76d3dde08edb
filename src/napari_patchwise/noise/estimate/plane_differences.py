"""Use differences between neighbouring planes, in which whatever stands still cancels."""

from dataclasses import dataclass, replace

import numpy as np

from napari_patchwise.noise.estimate.dct_blocks import FREQUENCY, HIGH, Blocks
from napari_patchwise.noise.quantiles import quantile

_FINE_AND_COARSE = np.c_[HIGH, (FREQUENCY > 0) & (FREQUENCY < 0.2)].astype(np.float32)


@dataclass(frozen=True)
class Differences:
    """Blocks of differences between planes, scaled to the noise of one, and what they mean."""

    blocks: Blocks
    kept: float
    """The share of a plane's fine-scale power that is left in a difference."""
    independent: bool | None
    """Whether planes two apart differ no more than neighbours; unknown with only two planes.

    They differ more if the noise was interpolated between planes, or if fine structure moves.
    """
    still: bool
    """Whether there is coarse structure and it cancels, so that all that is left is noise."""


def plane_differences(blocks: Blocks) -> Differences | None:
    """Compare neighbouring planes, if there are any that differ."""
    near = _subtract(blocks, 1)
    if near is None or near.usable.sum() < 0.2 * blocks.usable.sum():
        return None
    fine, coarse = _power_ratios(near, blocks)
    far = _subtract(blocks, 2)
    if far is None:
        return Differences(near, fine, independent=None, still=False)
    fine_growth, coarse_growth = _power_ratios(far, near)
    independent = 0.87 < fine_growth < 1.15
    return Differences(
        near, fine, independent, independent and coarse_growth < 1.1 and coarse < 0.9
    )


def _subtract(blocks: Blocks, lag: int) -> Blocks | None:
    lattice = blocks.lattice.between_planes(lag)
    if not lattice.grids:
        return None
    first, second = blocks.lattice.pairs(0, lag)
    change = (blocks.coefficients[first] - blocks.coefficients[second]) * np.float32(0.5**0.5)
    # One of a pair may be constant for want of photons, but then it has no level to go by.
    usable = blocks.usable[first] & blocks.usable[second] & change.any(axis=1)
    change[~usable] = 0
    return replace(
        blocks,
        coefficients=change,
        levels=(blocks.levels[first] + blocks.levels[second]) / 2,
        usable=usable,
        sparse=blocks.sparse[first] | blocks.sparse[second],
        saturated=(blocks.saturated[first] | blocks.saturated[second]) & usable,
        clipped=blocks.clipped[first] | blocks.clipped[second],
        lattice=lattice,
    )


def _power_ratios(shorter: Blocks, longer: Blocks) -> tuple[float, float]:
    """The typical fine and coarse power of blocks over that of the two they lie between."""
    if not shorter.usable.any():
        return 0.0, 0.0
    above, below = (np.square(b.coefficients) @ _FINE_AND_COARSE for b in (shorter, longer))
    first, second = longer.lattice.pairs(0, 1)
    fine, coarse = (2 * above / (below[first] + below[second] + 1e-30))[shorter.usable].T
    return quantile(fine, 0.5), quantile(coarse, 0.5)
