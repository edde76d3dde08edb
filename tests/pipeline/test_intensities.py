"""What users measure afterwards survives, under the noise that cameras make."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pipeline.inputs import CAMERA, SIGMA, halves, rms, spot, through_camera, with_noise
from scipy.ndimage import gaussian_filter

import napari_patchwise as pw

COUNTER = pw.NoiseModel.poisson_gaussian(gain=1)
BANDS = np.array([1, 5, 50, 500])


def band_means(image):
    return image.reshape(len(BANDS), 48, -1)[:, 6:-6].mean(axis=(1, 2), dtype=np.float64)


@pytest.mark.parametrize("model", [None, CAMERA], ids=["estimated", "given"])
def test_bands_of_photons_keep_their_means(method, model):
    image = through_camera(BANDS.repeat(48)[:, None] * np.ones(96))
    result = pw.denoise(image, method, noise=model)
    levels = 100 + 2 * BANDS
    assert_allclose(result.noise[0].variance(levels), CAMERA.variance(levels), rtol=0.15)
    photons_moved = np.abs(band_means(result.image) - band_means(image)) / 2
    assert (photons_moved < np.maximum(0.06, 0.01 * BANDS)).all(), photons_moved


@pytest.mark.parametrize(("photons", "model"), [(0.01, None), (0.1, COUNTER), (0.5, None)])
def test_sparse_photon_counts_keep_their_mean(method, model, photons):
    image = np.random.default_rng(0).poisson(photons, (96, 96)).astype(np.uint8)
    out = pw.denoise(image, method, noise=model).image
    assert out.mean() == pytest.approx(image.mean(), abs=min(0.03, photons / 2))


@pytest.mark.parametrize(("photons", "model"), [(0.1, None), (0.5, COUNTER)])
def test_sparse_photon_counts_are_denoised(patch_method, model, photons):
    clean = halves(photons, 4 * photons, (96, 96))
    image = np.random.default_rng(0).poisson(clean)
    out = pw.denoise(image, patch_method, noise=model).image
    assert rms(out - clean) < 0.35 * rms(image - clean)


def test_a_dark_background_beside_a_bright_cell_keeps_its_mean(patch_method):
    clean = halves(0.05, 30, (64, 128))
    image = np.random.default_rng(0).poisson(clean)
    out = pw.denoise(image, patch_method).image
    assert out[:, :56].mean() == pytest.approx(image[:, :56].mean(), abs=0.03)
    assert rms((out - clean)[:, :56]) < 0.5 * rms((image - clean)[:, :56])


def test_pure_noise_yields_no_structure(patch_method, noise):
    out = pw.denoise(with_noise(np.full((96, 96), 500)), patch_method, noise=noise).image
    assert rms(out - 500) < 0.15 * SIGMA
    assert np.abs(out - 500).max() < SIGMA


@pytest.mark.parametrize("peak", [5, 10])
def test_faint_spots_keep_their_flux_by_default(peak):
    one = spot((32, 32), (16, 16))
    image, around = with_noise(peak * np.tile(one, (6, 6)), 1), np.tile(one > 0.002, (6, 6))
    out = pw.denoise(image).image
    assert out[around].sum() == pytest.approx(image[around].sum(), rel=0.05)


@pytest.mark.parametrize("peak", [50, 2000])
def test_a_bright_spot_that_the_fit_never_saw_keeps_its_intensity(patch_method, peak):
    fitted = pw.fit(with_noise(halves(shape=(2, 64, 64))), patch_method, axes="TYX")
    image = with_noise(halves() + peak * SIGMA * spot((64, 64), (30, 15)), seed=1)
    out = fitted.apply(image).image
    around = np.s_[25:36, 10:21]
    assert (out - 500)[around].sum() == pytest.approx((image - 500)[around].sum(), rel=0.05)
    assert out[30, 15] - 500 == pytest.approx(peak * SIGMA, rel=0.05, abs=2 * SIGMA)


@pytest.mark.parametrize(("peak", "given"), [(10, False), (200, True)])
def test_a_spot_in_one_colour_leaves_no_ghost_in_the_others(method, given, peak):
    sigmas = np.array([5, 20, 60])
    image = with_noise(np.full((64, 64, 3), 500), sigmas)
    image[..., 0] += peak * sigmas[0] * spot((64, 64), (30, 30), 2)
    result = pw.denoise(image, method, axes="YXS", noise=sigmas if given else None)
    assert_allclose([model.sigma for model in result.noise], sigmas, rtol=0.1)
    ghosts = (result.image[28:33, 28:33, 1:].mean(axis=(0, 1)) - 500) / sigmas[1:]
    assert np.abs(ghosts).max() < 0.5


def test_a_spot_in_one_colour_leaves_no_ghost_where_the_colours_vary_together(patch_method):
    texture = gaussian_filter(np.random.default_rng(1).normal(0, 1500, (96, 96)), 3)
    clean = 1000 + texture[..., None] * np.ones(3)
    clean[..., 0] += 10 * SIGMA * spot((96, 96), (40, 50), 2)
    error = pw.denoise(with_noise(clean), patch_method, axes="YXS").image - clean
    assert np.abs(error[39:42, 49:52].mean(axis=(0, 1))[1:]).max() < SIGMA


def correlated(kind):
    rng = np.random.default_rng(0)
    white = rng.normal(size=(160, 160))
    values = {
        "blurred": gaussian_filter(white, 0.8),
        "rows": white + rng.normal(size=(160, 1)),
        "columns": white + rng.normal(size=160),
    }[kind]
    return SIGMA * values / values.std()


@pytest.mark.parametrize("kind", ["blurred", "rows", "columns"])
def test_correlated_noise_is_recognised_and_removed(patch_method, kind):
    clean = 500 + 300 * (spot((160, 160), (80, 80), 35) > 0.5)
    result = pw.denoise(clean + correlated(kind), patch_method)
    assert not result.noise[0].is_white
    assert result.noise[0].sigma == pytest.approx(SIGMA, rel=0.2)
    assert rms(result.image - clean) < 0.45 * SIGMA
