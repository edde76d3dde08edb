import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import binary_dilation, binary_opening

from napari_patchwise.kernels.guards import (
    GAP_REACH,
    LINE,
    RIM,
    fill_gaps,
    hide_outliers,
    mark_flat,
    mark_lines,
)

SHAPES = [(1, 1), (1, 30), (2, 2), (30, 3), (37, 41)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("share", [0.1, 0.97])
def test_gaps_take_the_mean_of_the_finite_values_nearby(shape, share):
    rng = np.random.default_rng(0)
    plane = rng.normal(size=shape).astype(np.float32)
    gaps = rng.random(shape) < share
    plane[gaps] = rng.choice([np.nan, np.inf, -np.inf], gaps.sum())
    expected = plane.copy()
    for y, x in np.argwhere(gaps):
        near = plane[tuple(slice(max(i - GAP_REACH, 0), i + GAP_REACH + 1) for i in (y, x))]
        expected[y, x] = near[np.isfinite(near)].mean() if np.isfinite(near).any() else 7
    assert_allclose(fill_gaps(plane, 7.0), expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("side", [5, 8])
def test_flat_regions_are_constant_squares_and_their_rims(seed, side):
    rng = np.random.default_rng(seed)
    plane = rng.normal(size=(37, 41)).astype(np.float32)
    for _ in range(3 * seed):
        (y, x), (height, width) = rng.integers(0, 36, 2), rng.integers(1, 14, 2)
        plane[y : y + height, x : x + width] = rng.integers(2)
    expected = np.zeros(plane.shape, bool)
    for value in (0, 1):
        squares = binary_opening(plane == value, np.ones((side, side)))
        expected |= binary_dilation(squares, iterations=RIM, mask=plane == value)
    kept = np.zeros(plane.shape, bool)
    mark_flat(plane, side, kept)
    assert_array_equal(kept, expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_outliers_lie_far_outside_the_range_of_their_neighbours(shape):
    plane = np.random.default_rng(0).standard_cauchy(shape).astype(np.float32)
    windows = sliding_window_view(np.pad(plane, 1, "reflect"), (3, 3)).reshape(*shape, 9)
    neighbours = np.delete(windows, 4, axis=-1)
    lone = (plane > neighbours.max(axis=-1) + 5) | (plane < neighbours.min(axis=-1) - 10)
    out, kept = np.empty_like(plane), np.zeros(shape, bool)
    hide_outliers(plane, out, kept)
    assert_array_equal(kept, lone)
    assert_allclose(out, np.where(lone, neighbours.mean(axis=-1), plane), atol=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_lines_are_long_constant_runs(seed):
    rng = np.random.default_rng(seed)
    plane = rng.normal(size=(37, 41)).astype(np.float32)
    start, length = rng.integers(0, 30), rng.integers(LINE - 2, LINE + 3)
    (plane, plane.T)[seed % 2][rng.integers(37), start : start + length] = 0
    runs = [binary_opening(plane == 0, np.ones(shape)) for shape in ((1, LINE), (LINE, 1))]
    kept = np.zeros(plane.shape, bool)
    mark_lines(plane, kept)
    assert_array_equal(kept, runs[0] | runs[1])
