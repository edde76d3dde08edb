"""Arguments of the types that runs give each kernel, so that it can be compiled beforehand."""

from typing import Any

import numpy as np

from napari_patchwise.kernels import (
    blocks,
    courses,
    defects,
    guards,
    kalman,
    langevin,
    light,
    low_rank,
    matching,
    mixture,
    patches,
    resample,
    ridge,
    spots,
    vst,
)

# Named by their type and their number of axes.
F1, F2, F3, F4 = (np.empty((0,) * axes, np.float32) for axes in (1, 2, 3, 4))
D1, D2, I1, I2 = (np.empty((0,) * axes, kind) for kind in (float, np.int64) for axes in (1, 2))
MARKS, MEMBERS, GROUPS = (np.empty((0, 0), kind) for kind in (bool, np.int32, np.uint8))
PIECES, PAIRS, FILTERS = (
    patches.Pieces(I1, I1, F2, 0),
    mixture.Pairs(I1, I1),
    mixture.Filters(F3, I1, F2),
)

PREPROCESSING = {vst.stabilise, vst.restore, guards.hide_outliers, defects.count_pits}
"""Every run needs these. The other sets are for methods to choose from."""
TILES = {blocks.cut_block, light.restore_light}
_PATCHES = TILES | {patches.cover, patches.patch_means}
_MATCHING = _PATCHES | {matching.match_patches, resample.resample}
LANGEVIN = _MATCHING | {langevin.sample_weights, langevin.spread_estimates}
RIDGE = _MATCHING | {
    ridge.ridge_noise,
    low_rank.low_rank_noise,
    spots.spots_in,
    spots.light_around_peaks,
    spots.matched_filters,
}
MIXTURE = _PATCHES | {
    mixture.likely_groups,
    mixture.remove_signal,
    mixture.score_pairs,
    mixture.gather_shapes,
    mixture.scatter_noise,
    mixture.weigh_rows,
    mixture.sort_pairs,
    mixture.weigh_candidates,
}
TIME_COURSES = {
    courses.shrink_patches,
    courses.add_patches,
    courses.transpose_part,
    kalman.smooth,
    kalman.smooth_traces,
}

# The slowest to compile come first, so that all processes end at about the same time.
CALLS: list[tuple[Any, tuple[Any, ...]]] = [
    (courses.shrink_patches, (F2, F2, I2, F2, F3, F3, F3, F2, F2, F4)),
    (langevin.sample_weights, (F4, I2, MEMBERS, PIECES, F1, I1, F1, 0.0, F1, 0.0, 0, I1, F1, F3)),
    (ridge.ridge_noise, (F3, I1, MEMBERS, I1, PIECES, F1, I1, F1, 0.0, F3, F1)),
    (low_rank.low_rank_noise, (F3, F3, I1, MEMBERS, I1, PIECES, F1, I1, F1, 0.0, F3, F1)),
    (matching.match_patches, (F4, 0, (0, 0, 0), (0, 0), I1, (0, 0), I1, F1, MEMBERS)),
    (langevin.spread_estimates, (F4, I2, PIECES, F3, F4, F4, F1)),
    (mixture.likely_groups, (F2, F1, I1, F3, F3, F2, 0.0, GROUPS)),
    (mixture.remove_signal, (F2, F1, PAIRS, F1, FILTERS, F2, F2)),
    (mixture.score_pairs, (F2, F1, PAIRS, FILTERS, F1)),
    (kalman.smooth, (D1, D1, D1, 0.0, 0.0, D2)),
    (kalman.smooth_traces, (F2, F2, F2)),
    (vst.stabilise, (F1, F2, F1)),
    (vst.stabilise, (D1, D2, D1)),
    (light.restore_light, (F2, MARKS, D1, 0, 0, F2)),
    (spots.spots_in, (F4, F2, F2, F2, F2)),
    (guards.hide_outliers, (F2, F2, MARKS)),
    (defects.count_pits, (F2,)),
    (courses.add_patches, (F3, I2, F2, F2)),
    (courses.transpose_part, (F2, (0, 0), (0, 0), F2)),
    (spots.light_around_peaks, (F2, F2, 0.0, F2)),
    (spots.matched_filters, (F3, F4)),
    (blocks.cut_block, (F4, I1, I1, I1, 0.0, F4)),
    (mixture.gather_shapes, (F4, I1, PIECES, F2, F1)),
    (mixture.scatter_noise, (F2, F1, F1, I1, PIECES, F4, F1)),
    (mixture.sort_pairs, (GROUPS, I1, PAIRS)),
    (mixture.weigh_candidates, (GROUPS, F2, F1, 0.0, F2, np.empty(0, np.uint8), F1)),
    (mixture.weigh_rows, (F2, F1, F1, F1, 0.0, 0)),
    (vst.restore, (F1, F2, F1, 0.0, 0.0, F1)),
    (patches.cover, (F3, (F1, F1, F1))),
    (resample.resample, (F4, F2, 0, F4)),
    (patches.patch_means, (F4, I1, PIECES)),
]
