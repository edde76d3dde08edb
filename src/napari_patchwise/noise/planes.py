"""Use differences between neighbouring planes, in which whatever stands still cancels."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.noise.blocks import FREQUENCY, HIGH, Blocks

_LOW = (FREQUENCY > 0) & (FREQUENCY < 0.2)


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
    fine, coarse = _power_ratios(near, blocks, 1)
    far = _subtract(blocks, 2)
    if far is None:
        return Differences(near, fine, independent=None, still=False)
    fine_growth, coarse_growth = _power_ratios(far, near, 1)
    independent = 0.87 < fine_growth < 1.15
    return Differences(
        near, fine, independent, independent and coarse_growth < 1.1 and coarse < 0.9
    )


def _pair(blocks: Blocks, values: NDArray, lag: int) -> tuple[NDArray, NDArray]:
    """Per-block values of each plane that has another `lag` further on, and of that other."""
    grids = blocks.on_grids(values)
    first, second = (
        np.concatenate([grid[part].reshape(-1, *values.shape[1:]) for grid in grids])
        for part in (slice(-lag), slice(lag, None))
    )
    return first, second


def _subtract(blocks: Blocks, lag: int) -> Blocks | None:
    grids = tuple((n - lag, rows, columns) for n, rows, columns in blocks.grids if n > lag)
    if not grids:
        return None
    change = np.subtract(*_pair(blocks, blocks.coefficients, lag)) * np.float32(0.5**0.5)
    # One of a pair may be constant for want of photons, but then it has no level to go by.
    usable = np.logical_and(*_pair(blocks, blocks.usable, lag)) & change.any(axis=1)
    change[~usable] = 0
    sparse, saturated, clipped = (
        np.logical_or(*_pair(blocks, flags, lag))
        for flags in (blocks.sparse, blocks.saturated, blocks.clipped)
    )
    return replace(
        blocks,
        coefficients=change,
        levels=np.add(*_pair(blocks, blocks.levels, lag)) / 2,
        usable=usable,
        sparse=sparse,
        saturated=saturated & usable,
        clipped=clipped,
        grids=grids,
    )


def _power_ratios(shorter: Blocks, longer: Blocks, lag: int) -> tuple[float, float]:
    """The typical fine and coarse power of blocks over that of the two they lie between."""
    bands = np.c_[HIGH, _LOW].astype(np.float32)
    above = (np.square(shorter.coefficients) @ bands)[shorter.usable]
    below = np.add(*_pair(longer, np.square(longer.coefficients) @ bands, lag))[shorter.usable] / 2
    if not above.size:
        return 0.0, 0.0
    fine, coarse = np.median(above / (below + 1e-30), axis=0)
    return float(fine), float(coarse)
