import numpy as np
import pytest
from methods.tiles import applied, resolved, textured
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

import napari_patchwise as pw


def windows(method, tile, **padding):
    """The neighbours of each pixel, along the last axis, and their weights by distance."""
    reach = np.array(method.halo({}))
    padded = np.pad(tile.values.astype(float), [(n, n) for n in (0, *reach)], **padding)
    neighbours = sliding_window_view(padded, 2 * reach + 1, axis=(1, 2, 3))
    offsets = np.argwhere(np.ones(2 * reach + 1)) - reach
    squares = (offsets / (method.depth or 1, method.width, method.width)) ** 2
    return neighbours.reshape(*tile.values.shape, -1), np.exp(-squares.sum(axis=1) / 2)


SHAPES = [(1, 1, 20, 23), (3, 1, 9, 9), (1, 5, 8, 9), (1, 1, 140, 2)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("width", [None, 1.5])
def test_gaussian_is_a_mean_weighted_by_distance(shape, width):
    tile = textured(shape)
    method = resolved(pw.Gaussian(width=width), tile, plane_step=2)
    neighbours, weights = windows(method, tile, mode="symmetric")
    expected = neighbours @ weights / weights.sum()
    assert_allclose(applied(method, {}, tile).values, expected, atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("settings", [{}, {"width": 0.8, "tolerance": 1}])
def test_bilateral_is_a_mean_weighted_by_distance_and_value(shape, settings):
    tile = textured(shape)
    method = resolved(pw.Bilateral(**settings), tile, plane_step=2)
    neighbours, weights = windows(method, tile, constant_values=1e9)
    gaps = ((neighbours - tile.values[..., None]) ** 2).sum(axis=0)
    weights = weights * np.exp(-gaps / (2 * method.tolerance**2))
    expected = (neighbours * weights).sum(axis=-1) / weights.sum(axis=-1)
    assert_allclose(applied(method, {}, tile).values, expected, atol=1e-4)


@pytest.mark.parametrize("kind", [pw.Gaussian, pw.Bilateral])
def test_the_width_follows_the_noise_and_the_depth_the_spacing(kind):
    volume = textured((1, 5, 8, 8))
    assert resolved(kind(), volume, blur=2).width > resolved(kind(), volume, blur=1).width
    assert resolved(kind(width=2), volume, plane_step=4).depth == 0.5


def test_a_bilateral_depth_of_zero_mixes_no_planes():
    volume = textured((1, 3, 8, 8))
    plane = volume.whole(volume.values[:, :1])
    method = pw.Bilateral(width=1, depth=0)
    outs = [applied(resolved(method, tile), {}, tile).values[:, 0] for tile in (volume, plane)]
    assert_allclose(*outs, atol=1e-6)
