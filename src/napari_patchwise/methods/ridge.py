"""One pass of closed-form aggregation over a tile."""

import numpy as np

from napari_patchwise.box import Box
from napari_patchwise.kernels.jit import Floats
from napari_patchwise.kernels.patches import cover, pieces_of
from napari_patchwise.kernels.ridge import ridge_noise
from napari_patchwise.methods.groups import candidate_correlations
from napari_patchwise.methods.tile import add_blocks


def ridge_pass(
    noisy, pilot, guide, box, grouping, team, ridge=1.0, gain=1.0, variance=None, joint=False
):
    grid = grouping.grid
    lags, correlations = candidate_correlations(grouping, noisy.noise)
    samples = len(noisy.values)

    def work(block: Box) -> tuple[Box, Floats]:
        reached = grouping.reached(block)
        members = grouping.match(guide, block)
        values = noisy.cut(reached)
        guess = values if pilot is noisy else pilot.cut(reached)
        starts = grid.starts(block, reached)
        pieces = pieces_of((1, *grid.patch), values.shape)
        sums = np.zeros((2, samples, *reached.shape), np.float32)
        if variance is None:
            variances = np.ones(len(starts), np.float32)
        for s in range(samples):
            if variance is not None:
                shifted = Box.of(
                    reached.shape, [a + w // 2 for a, w in zip(reached.start, grid.patch)]
                )
                variances = variance.cut(shifted, fill=1)[min(s, len(variance.values) - 1)].ravel()[
                    starts
                ]
            ridge_noise(
                guess[s],
                values[s],
                starts,
                members,
                grouping.offsets(reached),
                pieces,
                variances,
                ridge,
                gain,
                lags,
                correlations,
                sums[0, s],
                sums[1, s].reshape(-1),
            )
            cover(sums[1, s], grid.patch)
        return reached, sums.reshape(-1, *reached.shape)

    sums = add_blocks(work, grouping.blocks(box, noisy.image), box, team)
    return noisy.holding(noisy.over(box) - sums[:samples] / sums[samples:], box)
