"""Closed-form aggregation of patch groups, in passes that each give the next its pilot."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.box import Box, Shape
from napari_patchwise.core.team import Team
from napari_patchwise.kernels.low_rank import low_rank_noise
from napari_patchwise.kernels.patches import cover, window_of
from napari_patchwise.kernels.ridge import ridge_noise
from napari_patchwise.methods.common.block_matching import BlockMatching, candidate_correlations
from napari_patchwise.methods.common.tile import Tile, add_blocks

# Without a pilot the noisy patches stand in, with a ridge of this much more noise.
_RIDGE_WITHOUT_PILOT = 0.25
# Correlated noise has fewer independent values in a patch, so more of it passes for signal.
_MARGIN_FOR_CORRELATION = 0.15
# Patches are matched on their photons where those are few, so a group's noise is up to this much
# weaker than the model says. Chosen on cells at 0.1 to 2 photons a pixel.
_FEW_PHOTONS_RELIEF = 0.2


class Pass(NamedTuple):
    matching: BlockMatching
    variance: float
    """The noise variance that the pass assumes in its input."""
    keep: float
    """The share of what it removes that stays in the next pass's input."""
    tolerance: float
    """For `low_rank_noise`."""


def halo_of(passes: Sequence[Pass]) -> Shape:
    return tuple(sum(step.matching.halo[axis] for step in passes) for axis in range(3))


def refine(
    noisy: Tile, box: Box, passes: Sequence[Pass], team: Team, other: Tile | None = None
) -> Tile:
    """Denoise `box`. Removing the noise in steps lets later passes match cleaner patches.

    Another method's estimate, `other`, makes up half of the first pilot.
    """
    current, guide, pilot = noisy, noisy, None
    for index, step in enumerate(passes):
        wanted = box.grown(halo_of(passes[index + 1 :])).within(noisy.image)
        values = current.over(wanted)
        noise = estimate_noise_in(current, pilot, guide, wanted, step, team.part(1 / len(passes)))
        is_partial = step.keep < 1 and index + 1 < len(passes)
        cleaned = np.subtract(values, noise, out=None if is_partial else noise)
        guide = pilot = noisy.holding(cleaned, wanted)
        if other is not None and index == 0:
            np.add(pilot.values, other.over(wanted), out=pilot.values)
            np.divide(pilot.values, 2, out=pilot.values)
        if is_partial:
            noise *= np.float32(1 - step.keep)
            guide = current = noisy.holding(np.subtract(values, noise, out=noise), wanted)
    assert pilot is not None
    return pilot


def estimate_noise_in(
    noisy: Tile, pilot: Tile | None, guide: Tile, box: Box, step: Pass, team: Team
) -> Floats:
    """What one pass removes from `box`. Patches are matched in `guide`."""
    matching, grid, samples = step.matching, step.matching.grid, len(noisy.values)
    lags, correlations = candidate_correlations(matching, noisy.noise)
    variance = step.variance * (noisy.noise.area**_MARGIN_FOR_CORRELATION if pilot is None else 1)
    window = window_of(grid.patch)

    def aggregate(block: Box) -> tuple[Box, Floats]:
        reached = matching.reached(block)
        members, (starts, offsets, pieces) = matching.match(guide, block), matching.layout(block)
        values = noisy.cut(reached)
        guesses = None if pilot is None else pilot.cut(reached)
        variances = noisy.noise.variances(values, starts, grid.patch)
        variances *= variance * (1 - _FEW_PHOTONS_RELIEF * np.maximum(1 - variances, 0) ** 2)
        groups = starts, members, offsets, pieces, variances, lags, correlations
        sums = np.zeros((2, *values.shape), np.float32)
        for sample in range(samples):
            out = sums[0, sample], sums[1, sample].reshape(-1)
            if guesses is None:
                ridge_noise(values[sample], *groups, _RIDGE_WITHOUT_PILOT, *out)
            else:
                low_rank_noise(guesses[sample], values[sample], *groups, step.tolerance, *out)
            cover(sums[1, sample], window)
        return reached, sums.reshape(-1, *reached.shape)

    sums = add_blocks(aggregate, matching.blocks(box, noisy.image), box, team)
    return sums[:samples] / sums[samples:]
