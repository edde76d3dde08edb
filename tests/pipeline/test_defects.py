"""Pixels that are not signal plus noise: gaps, padding, saturation and hot pixels."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pipeline.inputs import PATCH_METHODS, SIGMA, STEP, denoised_step, halves, rms, spot, with_noise
from scipy.ndimage import binary_dilation

import napari_patchwise as pw


def rim_of(region, width=2):
    return binary_dilation(region, np.ones((3,) * region.ndim), width) & ~region


def test_a_nan_and_infinities_stay_and_are_counted(method, noise):
    image, whole = STEP.copy(), denoised_step(method, noise)
    image[10, 10], image[40, 50], image[63, 0] = np.nan, np.inf, -np.inf
    with pytest.warns(UserWarning, match="3 values are NaN or infinite"):
        result = pw.denoise(image, method, noise=noise)
    gaps = ~np.isfinite(image)
    assert (whole.non_finite, result.non_finite) == (0, 3)
    assert_array_equal(result.image[gaps], image[gaps])
    assert np.isfinite(result.residual[~gaps]).all()
    assert rms((result.image - whole.image)[rim_of(gaps)]) < 0.25 * SIGMA


GAPS = {
    "block": np.s_[:, 6:26, 4:24],
    "row": np.s_[:, 20],
    "margin": np.s_[:, :, 50:],
    "plane": np.s_[1],
    "scattered": np.random.default_rng(0).random((3, 32, 64)) < 0.1,
}


@pytest.mark.filterwarnings("ignore:.*NaN or infinite")
@pytest.mark.parametrize(("gap", "span"), [*((gap, "YX") for gap in GAPS), ("plane", "ZYX")])
def test_wide_gaps_do_not_shift_their_neighbours(patch_method, gap, span):
    clean = halves(shape=(3, 32, 64))
    image = with_noise(clean)
    image[GAPS[gap]] = np.nan
    result = pw.denoise(image, patch_method, axes="ZYX", span=span)
    assert_array_equal(np.isnan(result.image), np.isnan(image))
    assert result.noise[0].sigma == pytest.approx(SIGMA, rel=0.1)
    off_the_edge = np.abs(np.arange(64) - 31.5) > 3
    for level in (500, 800):
        beside = rim_of(np.isnan(image), 1) & off_the_edge & (clean == level)
        assert not beside.any() or abs(result.image[beside].mean() - level) < 0.25 * SIGMA


def test_an_image_of_nothing_but_nan_comes_back(method, noise):
    with pytest.warns(UserWarning, match="1600 values"):
        result = pw.denoise(np.full((40, 40), np.nan), method, noise=noise)
    assert np.isnan(result.image).all()


def test_masked_pixels_of_a_masked_array_do_not_spread(method):
    image = with_noise(halves())
    image[10, 10] = np.nan
    with pytest.warns(UserWarning, match="NaN or infinite"):
        result = pw.denoise(np.ma.masked_invalid(image), method)
    assert_array_equal(np.isnan(result.image), np.isnan(image))


def padded(kind):
    """A step in exact zeros, and where it is."""
    rows, columns = np.indices((96, 96))
    inside = {
        "frame": (np.abs(rows - 47.5) < 32) & (np.abs(columns - 47.5) < 32),
        "sheared": np.abs(columns - 24 - rows / 2) < 23,
        "round": np.hypot(rows - 48, columns - 48) < 38,
        "thin": (rows >= 2) & (columns < 93),  # as drift correction leaves
    }[kind]
    clean = halves(shape=(96, 96))
    return with_noise(clean) * inside, clean, inside


@pytest.mark.parametrize(
    ("kind", "noise"), [("frame", None), ("sheared", None), ("round", SIGMA), ("thin", None)]
)
def test_a_border_of_zeros_stays_zero_and_out_of_the_estimate(method, kind, noise):
    image, clean, inside = padded(kind)
    result = pw.denoise(image, method, noise=noise)
    assert result.noise[0].sigma == pytest.approx(SIGMA, rel=0.1)
    assert_array_equal(result.image[~inside], 0)
    if method in PATCH_METHODS.values():
        error = result.image - clean
        assert abs(error[rim_of(~inside, 1)].mean()) < 0.01 * clean.mean()
        assert rms(error[inside]) < 0.5 * SIGMA


def test_empty_planes_stay_empty_and_do_not_darken_a_volume(patch_method):
    clean = halves(shape=(8, 32, 32))
    image = with_noise(clean)
    image[:3] = 0
    out = pw.denoise(image, patch_method, axes="ZYX").image
    assert_array_equal(out[:3], 0)
    assert abs((out - clean)[3].mean()) < 0.1 * SIGMA
    assert rms((out - clean)[3:]) < 0.5 * SIGMA


def saturated():
    region = spot((96, 96), (48, 30), 12) > 0.5
    return np.where(region, 4095, with_noise(halves(shape=(96, 96))).round()), region


def test_a_saturated_region_is_kept_and_out_of_the_estimate(method, noise):
    image, region = saturated()
    result = pw.denoise(image.astype(np.uint16), method, noise=noise)
    assert result.noise[0].sigma == pytest.approx(SIGMA, rel=0.1)
    assert_array_equal(result.image[region], 4095)


def test_no_halo_grows_around_a_saturated_region(patch_method):
    image, region = saturated()
    error = pw.denoise(image, patch_method).image - halves(shape=(96, 96))
    assert abs(error[rim_of(region)].mean()) < 0.15 * SIGMA
    assert np.abs(error[~region]).max() < 4 * SIGMA


@pytest.mark.parametrize("value", [0, 1100, 65535])
def test_hot_and_dead_pixels_are_kept_without_a_halo(method, noise, value):
    image, without = STEP.copy(), denoised_step(method, noise).image
    hot = np.zeros(image.shape, bool)
    hot[[0, 0, 63, 20, 45, 33, 12], [0, 20, 63, 10, 22, 50, 44]] = True
    image[hot] = value
    result = pw.denoise(image, method, noise=noise)
    assert result.noise[0].sigma == pytest.approx(SIGMA, rel=0.1)
    assert_array_equal(result.image[hot], value)
    assert abs((result.image - without)[rim_of(hot, 1)].mean()) < 0.15 * SIGMA


@pytest.mark.parametrize("cluster", [np.s_[20, 10:12], np.s_[20:22, 10:12], np.s_[:, 10]], ids=str)
@pytest.mark.parametrize("value", [1100, 65535])
def test_hot_pixels_side_by_side_are_kept_without_a_halo(patch_method, cluster, value):
    image, hot = with_noise(halves()), np.zeros((64, 64), bool)
    image[cluster], hot[cluster] = value, True
    out = pw.denoise(image, patch_method).image
    assert np.abs(out[hot] - value).max() < 3 * SIGMA
    assert rms(out[rim_of(hot)] - 500) < 1.2 * SIGMA
