"""Halving an image, and merging the estimates of two scales."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter

from napari_patchwise import NoiseModel
from napari_patchwise.core.team import Team
from napari_patchwise.methods.auto import scales
from napari_patchwise.methods.common.tile import WHITE, Tile, TileNoise

ROWS, COLUMNS = np.indices((105, 131))
SLOW = 3 * np.sin(ROWS / 15) * np.cos(COLUMNS / 20)
FINE = (-1.0) ** (ROWS + COLUMNS)


@pytest.fixture
def team():
    with Team.start(1) as team:
        yield team


def tile_of(plane, noise=WHITE):
    return Tile.whole(plane[None, None], noise)


def halved(tile, team):
    return scales.halve(tile, scales.halved_box(tile.image), team)


def merged(fine, coarse, team):
    fine = tile_of(fine)
    return scales.merge(fine, halved(tile_of(coarse), team), fine.box, 0.1, team).values[0, 0]


def test_halving_keeps_slow_structure_in_place_and_drops_the_finest(team):
    gain = halved(tile_of(np.ones(SLOW.shape)), team).values
    assert gain.shape == (1, 1, 53, 66)
    assert_allclose(gain, gain.mean(), rtol=1e-5)
    expected = SLOW[:104, :130].reshape(52, 2, 65, 2).mean(axis=(1, 3))
    found = (halved(tile_of(SLOW + FINE), team).values / gain)[0, 0, :52, :65]
    assert_allclose(found[3:-3, 3:-3], expected[3:-3, 3:-3], atol=0.02)


def noise_of(kind):
    """A large plane of unit noise, and its description."""
    rng = np.random.default_rng(0)
    white = rng.normal(size=(1200, 400))
    if kind == "white":
        return white, WHITE
    if kind == "rows":
        plane = 0.8**0.5 * white + 0.2**0.5 * rng.normal(size=(1200, 1))
        return plane, TileNoise(NoiseModel(read_noise=1, row_share=0.2).autocorrelation)
    plane, lags = gaussian_filter(white, 1), np.exp(-(np.arange(9) ** 2) / 4)
    model = NoiseModel(read_noise=1, correlation=np.outer(lags, lags).tolist())
    return plane / plane.std(), TileNoise(model.autocorrelation)


@pytest.mark.parametrize("kind", ["white", "blurred", "rows"])
def test_halved_noise_has_unit_variance_and_the_correlation_that_it_claims(kind, team):
    coarse = halved(tile_of(*noise_of(kind)), team)
    plane = coarse.values[0, 0]
    lags = range(-2, 3)
    measured = [[np.mean(plane * np.roll(plane, (y, x), (0, 1))) for x in lags] for y in lags]
    assert_allclose(measured, coarse.noise.lags(2), atol=0.06)


def test_merging_two_scales_that_agree_changes_nothing(team):
    assert_allclose(merged(SLOW, SLOW, team), SLOW, atol=0.1)


def test_merging_drops_faint_details_and_keeps_strong_ones(team):
    fine = SLOW + FINE * np.where(COLUMNS < 65, 0.02, 2)
    out = merged(fine, SLOW + 0.5, team)
    assert_allclose(out[8:-8, 8:40], SLOW[8:-8, 8:40] + 0.5, atol=0.02)
    assert_allclose(out[:, 70:], fine[:, 70:], atol=0.01)
