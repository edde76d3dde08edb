"""Closed-form aggregation of patch groups, in passes that each give the next its pilot."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_patchwise.box import Box, Shape
from napari_patchwise.kernels.jit import Floats
from napari_patchwise.kernels.patches import cover, patch_means, pieces_of, window_of
from napari_patchwise.kernels.ridge import ridge_noise
from napari_patchwise.methods.groups import Grouping, candidate_correlations
from napari_patchwise.methods.tile import Tile, add_blocks
from napari_patchwise.team import Team

# Without a pilot the noisy patches stand in, with a ridge of this much more noise.
_RIDGE_WITHOUT_PILOT = 0.25
GUIDE = 1


class Pass(NamedTuple):
    grouping: Grouping
    variance: float
    """The noise variance that the pass assumes in its input."""
    keep: float
    """The share of what it removes that stays in the next pass's input."""


def halo_of(passes: Sequence[Pass]) -> Shape:
    return tuple(sum(step.grouping.halo[axis] for step in passes) for axis in range(3))


def refine(
    noisy: Tile, box: Box, passes: Sequence[Pass], team: Team, pilot: Tile | None = None
) -> Tile:
    """Denoise `box`. Removing the noise in steps lets later passes match cleaner patches."""
    current, guide = noisy, pilot or noisy
    for index, step in enumerate(passes):
        wanted = box.grown(halo_of(passes[index + 1 :])).within(noisy.image)
        values = current.over(wanted)
        noise = _noise(current, pilot, guide, wanted, step, team.part(1 / len(passes)))
        guide = pilot = noisy.holding(values - noise, wanted)
        if step.keep < 1 and index + 1 < len(passes):
            guide = current = noisy.holding(values - np.float32(1 - step.keep) * noise, wanted)
    assert pilot is not None
    return pilot


def _noise(
    noisy: Tile, pilot: Tile | None, guide: Tile, box: Box, step: Pass, team: Team
) -> Floats:
    grouping, grid, samples = step.grouping, step.grouping.grid, len(noisy.values)
    lags, correlations = candidate_correlations(grouping, noisy.noise)
    ridge, gain = (_RIDGE_WITHOUT_PILOT, 1 + _RIDGE_WITHOUT_PILOT) if pilot is None else (1.0, 1.0)
    guide = guide.holding(guide.values[:GUIDE], guide.box)

    def aggregate(block: Box) -> tuple[Box, Floats]:
        reached = grouping.reached(block)
        members, offsets = grouping.match(guide, block), grouping.offsets(reached)
        values = noisy.cut(reached)
        guesses = values if pilot is None else pilot.cut(reached)
        starts, pieces = grid.starts(block, reached), pieces_of((1, *grid.patch), values.shape)
        variances = noisy.noise.variances(patch_means(values, starts, pieces)) * step.variance
        sums = np.zeros((2, *values.shape), np.float32)
        for guess, value, noise, weights in zip(guesses, values, *sums, strict=True):
            ridge_noise(
                guess,
                value,
                starts,
                members,
                offsets,
                pieces,
                variances,
                ridge,
                gain,
                lags,
                correlations,
                noise,
                weights.reshape(-1),
            )
            cover(weights, window_of(grid.patch))
        return reached, sums.reshape(-1, *reached.shape)

    sums = add_blocks(aggregate, grouping.blocks(box, noisy.image), box, team)
    return np.divide(sums[:samples], sums[samples:], out=sums[:samples])
