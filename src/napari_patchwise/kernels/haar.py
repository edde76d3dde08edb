"""The undecimated Haar transform along time, with windows cut short at both ends.

At level l, item i stands for the frames from i − 2ˡ + 1 to i. Mirroring the ends instead would
count frames twice, and their noise would pass for signal.
"""

import numpy as np

from napari_patchwise.core.arrays import Floats
from napari_patchwise.kernels.jit import leaf
from napari_patchwise.kernels.simd import fma, load, minimum, store

LANES = 16
MOST_LEVELS = 5
LEAD = 2**MOST_LEVELS
"""The zeros before the running means in a scratch row, which stand for frames before the first."""


def haar_weights(frames: int, levels: int) -> Floats:
    """For each level, the share of each window's frames in its earlier and in its later half."""
    ends = np.arange(-(-(frames + 2**levels - 1) // LANES) * LANES + LEAD)
    weights = np.zeros((levels, 2, len(ends)), np.float32)
    for level in range(levels):
        lasts = np.array([ends - 2**level, ends])
        counts = np.maximum(np.minimum(lasts + 1, frames) - np.maximum(lasts - 2**level + 1, 0), 0)
        weights[level] = counts / np.maximum(counts.sum(axis=0), 1)
    return weights


@leaf
def haar(courses: Floats, weights: Floats, is_variance: bool, row: Floats, bands: Floats) -> None:
    """Split (n, length) `courses` into `bands`: the details of each level, then the means.

    With `is_variance`, turn variances of independent frames into those of the coefficients.
    """
    levels, (count, length), pitch = len(weights), courses.shape, weights.shape[2]
    for course in range(count):
        for at in range(0, length, LANES):
            store(row, LEAD + at, load(courses, course * length + at, LANES))
        for level in range(levels):
            band = (level * count + course) * length
            for at in range(length - LANES, -1, -LANES):  # backwards, to work in place
                early, late = (
                    load(row, LEAD + at - (1 << level), LANES),
                    load(row, LEAD + at, LANES),
                )
                first = load(weights, 2 * level * pitch + at, LANES)
                second = load(weights, (2 * level + 1) * pitch + at, LANES)
                if is_variance:
                    store(bands, band + at, early + late)
                    store(row, LEAD + at, fma(first * first, early, second * second * late))
                else:
                    has_both = minimum(first * second * 1e6, 1)
                    store(bands, band + at, (late - early) * has_both)
                    store(row, LEAD + at, fma(first, early, second * late))
        for at in range(0, length, LANES):
            store(bands, (levels * count + course) * length + at, load(row, LEAD + at, LANES))


@leaf
def inverse_haar(bands: Floats, weights: Floats, row: Floats, courses: Floats) -> None:
    """Each half window is the mean of what its two parents say."""
    levels, (count, length), pitch = len(weights), courses.shape, weights.shape[2]
    for course in range(count):
        for at in range(0, length, LANES):
            store(row, LEAD + at, load(bands, (levels * count + course) * length + at, LANES))
        for level in range(levels - 1, -1, -1):
            band, step = (level * count + course) * length, 1 << level
            for at in range(0, length, LANES):
                first = load(weights, 2 * level * pitch + at, LANES)
                second = load(weights, (2 * level + 1) * pitch + at + step, LANES)
                as_late = fma(first, load(bands, band + at, LANES), load(row, LEAD + at, LANES))
                later = load(bands, band + at + step, LANES)
                as_early = load(row, LEAD + at + step, LANES) - second * later
                store(row, LEAD + at, (as_late + as_early) * 0.5)
        for at in range(0, length, LANES):
            store(courses, course * length + at, load(row, LEAD + at, LANES))
