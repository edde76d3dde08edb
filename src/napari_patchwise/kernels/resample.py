"""Separable filters that change the size of a plane."""

import numpy as np

from napari_patchwise.core.arrays import Floats
from napari_patchwise.kernels.jit import kernel, leaf
from napari_patchwise.kernels.simd import store_square, zero_square
from napari_patchwise.kernels.squares import add_product


@leaf
def _down_columns(plane: Floats, weights: Floats, step: int, out: Floats) -> None:
    """Filter each column of `plane` into a row of `out`."""
    for first in range(0, out.shape[1], 8):
        top = first // 8 * step * plane.shape[1]
        for column in range(0, len(out), 8):
            square = add_product(zero_square(8), plane, top + column, weights, 0, len(weights))
            store_square(out, column * out.shape[1] + first, out.shape[1], square)


@kernel
def resample(planes: Floats, weights: Floats, step: int, out: Floats) -> None:
    """Filter (samples, Z, Y, X) `planes` along Y and X. Their width is a multiple of 8.

    Along each axis, outputs 8i to 8i + 7 are the inputs from `step`·i on, times `weights`.
    """
    halfway = np.empty((planes.shape[3], out.shape[2]), np.float32)
    for sample in range(len(planes)):
        for z in range(planes.shape[1]):
            _down_columns(planes[sample, z], weights, step, halfway)
            _down_columns(halfway, weights, step, out[sample, z])
