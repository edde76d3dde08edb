import numpy as np
import pytest
from benchmarks.simulated_noise import KINDS, specimen, step
from numpy.testing import assert_allclose, assert_array_equal

import napari_patchwise as pw
from napari_patchwise.core.box import Box
from napari_patchwise.kernels.guards import mark_gaps
from napari_patchwise.kernels.stripes import subtract_offsets
from napari_patchwise.noise.stripes import split_stripes
from napari_patchwise.pipeline import preprocess

FAST = pw.Auto(effort="fast")
STRIPED = pw.NoiseModel(read_noise=20 * 3**0.5, row_share=1 / 3, column_share=1 / 3)
ROWS = np.arange(192)[:, None] + np.zeros(192)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def striped(clean, rng):
    return rng.normal(clean, 20) + sum(
        rng.normal(0, 20, shape) for shape in ((len(clean), 1), clean.shape[1])
    )


def offsets_found(plane, sigma):
    out = np.zeros(plane.shape, np.float32)
    subtract_offsets(plane.astype(np.float32), np.zeros(plane.shape, bool), 0, 0, sigma, out)
    return -out


def test_offsets_are_the_wiener_estimate_where_the_specimen_is_flat(rng):
    # Offsets that alternate have no trend, and a pattern along the rows fixes each step's doubt.
    offsets = (-1.0) ** np.arange(30) * rng.uniform(0.4, 0.6, 30)
    plane = offsets[:, None] + np.outer(np.arange(30) % 2, (-1.0) ** np.arange(16))
    weight, steps = 1 / (0.4 / 15), np.diff(np.eye(30), axis=0)
    normal = weight * steps.T @ steps
    expected = np.linalg.solve(np.eye(30) + normal, normal @ offsets)
    assert_allclose(offsets_found(plane, 1.0), np.tile(expected[:, None], 16), atol=1e-5)


@pytest.mark.parametrize(
    ("structure", "most"),
    [(0 * ROWS, 0.35), (10 * (ROWS // 16 % 2), 0.4), (ROWS / 2, 0.7), (3 * np.sin(ROWS / 3), 0.7)],
    ids=["flat", "bars", "ramp", "waves"],
)
def test_structure_along_the_rows_is_not_taken_for_offsets(structure, most, rng):
    offsets = rng.normal(size=(192, 1))
    found = offsets_found(rng.normal(structure) + offsets, 1.0)
    assert (found - offsets).std() < most
    assert abs(found.mean()) < 0.02


def test_rows_and_columns_are_removed_together(rng):
    clean = step(192)
    image = striped(clean, rng)
    denoised = pw.denoise(image, FAST).image
    assert (denoised - clean).std() < 0.4 * 20
    assert denoised.mean() == pytest.approx(image.mean(), abs=0.5)


@pytest.mark.filterwarnings("ignore:.*NaN or infinite")
def test_stripes_depend_on_neither_tiles_nor_bands(rng, monkeypatch):
    image = striped(np.full((900, 330), 500.0), rng)
    image[100:140, 200:260], image[300, 7] = 0, np.nan
    fitted = pw.fit(image, pw.Gaussian(width=1), noise=STRIPED)
    whole = fitted.apply(image).image
    assert_array_equal(whole[100:140, 200:260], 0)
    assert_array_equal(fitted.apply(image, tile=115).image, whole)
    monkeypatch.setattr("napari_patchwise.methods.common.tile._BAND", (1, 100))
    assert len(preprocess.bands(Box.of((1, *image.shape)), 100)) > 1
    assert_array_equal(fitted.apply(image).image, whole)


@pytest.mark.parametrize("kind", ["Gaussian", "counting, 0.5 photons", "hot pixels"])
def test_bands_do_not_change_the_result(kind, rng, monkeypatch):
    image = np.pad(KINDS[kind](specimen(256), rng)[0], 30)
    whole = pw.denoise(image, pw.NLMeans()).image
    monkeypatch.setattr("napari_patchwise.methods.common.tile._BAND", (1, 100))
    assert_array_equal(pw.denoise(image, pw.NLMeans()).image, whole)


@pytest.mark.parametrize("read_noise", [1, 8])
def test_splitting_stripes_keeps_the_total_variance(read_noise):
    model = pw.NoiseModel(
        gain=2, offset=100, read_noise=read_noise, row_share=0.1, column_share=0.01
    )
    rest, (of_rows, of_columns) = split_stripes(model)
    assert (rest.row_share, of_columns) == (0, 0)
    assert of_rows**2 == pytest.approx(0.1 * model.sigma**2)
    assert rest.variance([200, 900]) + of_rows**2 == pytest.approx(model.variance([200, 900]))


def test_gaps_are_the_values_that_can_hold_no_noise():
    plane = np.array([[0, -1e7, np.nan, np.inf, -np.inf, 2e7, -3e38]], np.float32)
    gaps = mark_gaps(plane)
    assert_array_equal(plane[0], [0, -1e7, *[np.nan] * 5])
    assert_array_equal(gaps, np.isnan(plane))


def test_low_values_of_a_dim_camera_leave_no_dark_specks(rng):
    noisy, mean = KINDS["camera, 2 photons"](specimen(256), rng)
    assert (pw.denoise(noisy, FAST).image - mean).min() > -2 * (noisy - mean).std()


class TestGreySavedAsRgb:
    @pytest.fixture
    def grey(self, rng):
        return rng.normal(step(128), 20).astype(np.float32)

    def test_every_sample_gets_the_grey_result(self, grey):
        found = pw.denoise(np.dstack([grey] * 3), FAST, axes="YXS").image
        assert_array_equal(found, np.dstack([pw.denoise(grey, FAST).image] * 3))

    def test_a_coloured_scale_bar_is_kept(self, grey):
        image = np.dstack([grey] * 3)
        image[100:106, 10:50] = (4000, 4000, 0)
        found = pw.denoise(image, FAST, axes="YXS").image
        assert_array_equal(found[100:106, 10:50], image[100:106, 10:50])
        assert (found - step(128)[..., None])[:90].std() < 0.25 * 20

    def test_a_saved_fit_stays_right_on_samples_that_differ(self, grey, rng, tmp_path):
        pw.fit(np.dstack([grey] * 3), FAST, axes="YXS", noise=20).save(tmp_path / "fit")
        colours = rng.normal([100, 300, 900], 20, (64, 64, 3))
        found = pw.Fitted.load(tmp_path / "fit").apply(colours).image
        assert (found - [100, 300, 900]).std() < 0.25 * 20

    def test_sparse_channels_are_not_copies(self, rng):
        fitted = pw.fit(rng.poisson(0.01, (128, 128, 3)), FAST, axes="YXS")
        assert fitted.fits[0].preprocessor.copies == ()
