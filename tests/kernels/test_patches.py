import math

import numpy as np
import pytest
from methods.tiles import under
from numpy.testing import assert_allclose

from napari_patchwise.kernels.mixture import gather_shapes, scatter_noise
from napari_patchwise.kernels.patches import SPARE_COLUMNS, cover, patch_means, pieces_of, window_of

SHAPE = (2, 4, 20, 21)
BLOCK = (*SHAPE[:3], SHAPE[3] + SPARE_COLUMNS)
PATCHES = [(1, 1, 1), (1, 5, 5), (1, 8, 8), (3, 4, 4), (2, 17, 17)]


def corners_of(patch):
    """Random corners and the last one, and their flat indices."""
    last = np.subtract(SHAPE[1:], patch)
    corners = np.r_[np.random.default_rng(0).integers(0, last + 1, (30, 3)), [last]]
    return corners, np.ravel_multi_index(tuple(corners.T), BLOCK[1:])


@pytest.mark.parametrize("patch", PATCHES)
def test_patches_are_gathered_as_a_level_and_a_shape(patch):
    block = np.random.default_rng(0).random(BLOCK, np.float32)
    (corners, starts), pieces = corners_of(patch), pieces_of((2, *patch), BLOCK)
    rows = np.array([block[under(corner, patch)].ravel() for corner in corners])
    shapes, levels = np.zeros((31, pieces.values + 16), np.float32), np.zeros(31, np.float32)
    gather_shapes(block, starts, pieces, shapes, levels)
    assert_allclose(levels, rows.mean(axis=1), atol=1e-6)
    assert_allclose(shapes, np.pad(rows - levels[:, None], [(0, 0), (0, 16)]), atol=1e-6)
    means = patch_means(block, starts, pieces_of((1, *patch), BLOCK))
    assert_allclose(means, rows.reshape(31, 2, -1).mean(axis=2).T, atol=1e-6)


@pytest.mark.parametrize("patch", PATCHES)
@pytest.mark.parametrize("tapered", [False, True])
def test_patches_and_their_weights_are_added_back(patch, tapered):
    (corners, starts), pieces = corners_of(patch), pieces_of((2, *patch), BLOCK, tapered)
    rng, window = np.random.default_rng(0), window_of(patch, tapered)
    rows, shares = rng.random((31, pieces.values + 8), np.float32), rng.random(31, np.float32)
    sums, expected = np.zeros((2, 3, *BLOCK[1:]), np.float32)
    weights = rng.random(31, np.float32)
    for corner, row, weight in zip(corners, rows[:, :-8] * shares[:, None], weights, strict=True):
        values = weight * np.r_[row.reshape(2, *patch), np.ones((1, *patch))]
        expected[under(corner, patch)] += values * math.prod(np.ix_(*window))
    scatter_noise(rows, shares, weights, starts, pieces, sums, sums[-1].ravel())
    cover(sums[-1], window)
    assert_allclose(sums, expected, atol=1e-5)
