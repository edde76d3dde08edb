"""Uneven, interpolated and odd noise is found, and a run that ignores it is told so."""

import io as memory

import dask.array as da
import numpy as np
import pytest
from benchmarks.simulated_noise import KINDS
from benchmarks.simulated_noise import specimen as cells
from numpy.testing import assert_allclose
from PIL import Image
from quality.faults import FAULTS, SCENE, X, Y, best_blur, counts, frames, resampled_in_z, rmse
from scipy import ndimage

import napari_patchwise as pw
from napari_patchwise import io
from napari_patchwise.cli import main
from napari_patchwise.diagnostics.residual import examine_planes
from napari_patchwise.methods import METHODS

FAST = pw.Auto(effort="fast")
each_fault = pytest.mark.parametrize("fault", FAULTS, ids=lambda own: own.__name__)


def generator():
    return np.random.default_rng(0)


@each_fault
def test_each_plane_is_within_5_percent_of_its_best_blur_and_keeps_its_mean(fault):
    raw, truth, axes = fault(generator())
    result = pw.denoise(raw, axes=axes)
    # On so smooth a scene, Auto is level with the best blur even if the noise is even.
    assert (rmse(result.image, truth) < 1.05 * best_blur(raw, truth)).all()
    shifts = np.abs((result.image - truth).mean(axis=(-2, -1)))
    assert (shifts < 0.03 * rmse(raw, truth)).all()


@each_fault
def test_a_model_that_ignores_the_fault_fails_the_verdict(fault):
    raw, _, axes = fault(generator())
    (model,) = pw.estimate_noise(raw, axes)
    even = model.replace(field=None, waves=(), plane_correlation=(), correlation=((1,),))
    (evidence,) = pw.examine(pw.denoise(raw, FAST, axes=axes, noise=even))
    assert evidence.finding == "wrong noise"


@each_fault
def test_tiles_and_a_saved_fit_give_the_same_pixels(fault, tmp_path):
    raw, _, axes = fault(generator())
    whole = pw.denoise(raw, pw.NLMeans(), axes=axes)
    whole.fitted.save(tmp_path / "fit.npz")
    tiled = pw.Fitted.load(tmp_path / "fit.npz").apply(raw, tile=100)
    assert_allclose(tiled.image, whole.image, atol=2e-3 * whole.noise[0].sigma)


@pytest.mark.parametrize("kind", KINDS)
def test_even_noise_gets_no_field(kind):
    noisy = [KINDS[kind](cells(160, 1), np.random.default_rng(seed))[0] for seed in range(3)]
    for image, axes in ((noisy[0], "YX"), (np.array(noisy), "ZYX")):
        (model,) = pw.estimate_noise(image, axes)
        assert (model.field, model.waves, model.plane_correlation) == (None, (), ())


def test_a_field_is_measured_again_for_a_stack_of_another_length():
    raw, truth, axes = FAULTS[1](generator())
    result = pw.fit(raw, FAST, axes=axes).apply(raw[3:])
    assert (rmse(result.image, truth[3:]) < best_blur(raw[3:], truth[3:])).all()


def test_shared_noise_is_a_fault_only_if_planes_are_mixed_as_independent():
    raw, _, _ = resampled_in_z(generator())
    apart, unnamed = (
        pw.examine(pw.denoise(raw, FAST, **own))[0] for own in ({"axes": "ZYX", "span": "YX"}, {})
    )
    assert apart.finding != "wrong noise"
    assert "Name their axis Z" in unnamed.verdict


def test_striped_illumination_is_no_interference():
    phases = np.arange(6)[:, None, None] * 2.1
    photons = frames(6, 40) * (1 + 0.6 * np.sin(90 * X - 47 * Y + phases))
    assert not pw.estimate_noise(counts(photons, generator()), "TYX")[0].waves


@pytest.mark.parametrize("seed", range(4))
def test_a_fine_texture_in_a_nearly_clean_image_is_not_taken_for_noise(seed):
    rng = np.random.default_rng(seed)
    truth = 30 * ndimage.gaussian_filter(rng.normal(size=(128, 128)), 1)
    raw = rng.normal(truth, 1)
    assert rmse(pw.denoise(raw).image, truth) < rmse(raw, truth)


@pytest.mark.parametrize("seed", range(3))
def test_patches_of_fine_stripes_are_not_taken_for_uneven_noise(seed):
    rng, (y, x) = np.random.default_rng(seed), np.indices((384, 384))
    cloth = ndimage.gaussian_filter(rng.normal(size=y.shape), 20) > 0.008
    bent = ndimage.gaussian_filter(rng.normal(size=y.shape), 15)
    truth = 100 + 0.2 * x + 30 * cloth * np.sin(1.7 * x + 1.2 * y + 600 * bent)
    raw = rng.normal(truth, 5)
    assert rmse(pw.denoise(raw).image, truth) < 0.7 * rmse(raw, truth)


def test_frames_that_were_each_shifted_get_no_field():
    rng, shifts = generator(), generator().uniform(0, 1, (8, 2))
    raw = [ndimage.shift(counts(20 * SCENE, rng), own, order=1, mode="nearest") for own in shifts]
    assert pw.estimate_noise(np.array(raw), "TYX")[0].field is None


@pytest.mark.parametrize(("dtype", "offset"), [("float64", 1e9), ("uint32", 2**31)])
def test_a_large_offset_changes_nothing(dtype, offset, tmp_path):
    raw = (counts(20 * SCENE, generator()) + 50).round()
    large, expected = (raw + offset).astype(dtype), pw.denoise(raw, FAST)
    result = pw.denoise(large, FAST)
    assert rmse(result.image - offset, expected.image) < 0.05 * expected.noise[0].sigma
    assert result.noise[0].sigma == pytest.approx(expected.noise[0].sigma, rel=0.02)
    assert pw.examine(result)[0].finding == "noise only"
    assert_allclose(
        result.fitted.apply(da.from_array(large, 64)).image - offset,
        result.image - offset,
        atol=1e-3,
    )
    stored = io.stream(
        result.fitted, io.Stack(large, "YX"), tmp_path / "out.tif", io.Storage(residual=True)
    )
    assert_allclose(stored["image"].data[...] - offset, result.image - offset, atol=1e-3)
    assert_allclose(stored["residual"].data[...], result.residual, atol=1e-3)


@pytest.mark.filterwarnings("ignore:.*NaN or infinite")
@pytest.mark.parametrize("wrap", [np.asanyarray, da.from_array])
def test_masked_values_count_as_nan(wrap):
    raw, mask = (
        (counts(20 * SCENE, generator()) + 50).astype("u2"),
        generator().random(SCENE.shape) < 0.05,
    )
    found = pw.denoise(wrap(np.ma.array(raw * ~mask, mask=mask)), FAST).image
    assert_allclose(found, pw.denoise(np.where(mask, np.nan, raw), FAST).image, atol=1e-3)


@pytest.mark.parametrize("photons", [0.2, 300])
@pytest.mark.parametrize("name", METHODS)
def test_every_method_keeps_the_total_light(name, photons):
    spots = ndimage.gaussian_filter((generator().random(SCENE.shape) < 0.003) * 1.0, 1.2)
    raw = generator().poisson(photons * (0.1 * SCENE + 50 * spots))
    assert pw.denoise(raw, METHODS[name]()).image.sum() == pytest.approx(raw.sum(), rel=0.003)


def test_sparse_decays_keep_their_mean_arrival_time():
    times = np.arange(0.5, 32)[:, None, None]
    raw = generator().poisson(4 * SCENE[:96, :96] * np.exp(-times / 8))
    found, true = ((own * times).sum() / own.sum() for own in (pw.denoise(raw, FAST).image, raw))
    assert found == pytest.approx(true, rel=0.02)


class TestVerdict:
    raw = counts(20 * SCENE, generator()) + 100
    camera = pw.NoiseModel.poisson_gaussian(2, 100, 2.5)

    @pytest.mark.parametrize(("factor", "side"), [(0.45, "below"), (2, "above")])
    def test_a_typed_model_is_compared_with_the_measured_one(self, factor, side):
        (right,), (wrong,) = (
            pw.examine(pw.denoise(self.raw, FAST, noise=self.camera.scaled(own)))
            for own in (1, factor)
        )
        assert right.finding == "noise only"
        assert f"far {side} the measured" in wrong.verdict

    def test_it_names_the_plane_and_the_place(self):
        truth = 2 * frames(12) + 100
        raw, left, removed = counts(frames(12), generator()) + 100, truth.copy(), truth.copy()
        left[7, 128:, :64] = raw[7, 128:, :64] + 1e-3
        removed[3, :64, 64:128] -= 1.2
        for result, finding, words in (
            (left, "noise left", "plane 7, around row 159, column 31"),
            (removed, "structure removed", "plane 3, around row 31, column 95"),
        ):
            evidence = examine_planes(raw, result, self.camera)
            assert evidence.finding == finding
            assert words in evidence.verdict

    def test_lost_light_is_noticed(self):
        evidence = examine_planes(self.raw - 100, 0.98 * 40 * SCENE, self.camera.shifted(-100))
        assert "less light" in evidence.verdict

    @pytest.mark.parametrize("quality", [75, 90])
    def test_compression_is_recognised(self, quality):
        file = memory.BytesIO()
        Image.fromarray(self.raw.astype("u1")).save(file, "JPEG", quality=quality)
        (evidence,) = pw.examine(pw.denoise(np.array(Image.open(file)), FAST))
        assert evidence.finding == "not raw"
        assert "compressed" in evidence.verdict

    @pytest.mark.parametrize(
        "smooth", [lambda raw: ndimage.gaussian_filter(raw, 1.3), lambda raw: pw.denoise(raw).image]
    )
    def test_a_smoothed_image_does_not_pass(self, smooth):
        assert pw.examine(pw.denoise(smooth(self.raw), FAST))[0].finding != "noise only"

    @pytest.mark.parametrize("axes", ["CYX", "YXC"])
    def test_the_command_warns(self, axes, tmp_path, capsys):
        pixels = np.stack([self.raw, self.raw[::-1]], axis=axes.index("C")).astype("u2")
        outputs = {name: tmp_path / f"{name}.tif" for name in ("right", "wrong")}
        io.write_image(tmp_path / "in.zarr", io.Stack(pixels, axes))
        assert main(["auto", str(tmp_path / "in.zarr"), "-qo", str(outputs["right"])]) == 0
        assert not capsys.readouterr().err
        assert (
            main(["auto", str(tmp_path / "in.zarr"), "-qo", str(outputs["wrong"]), "--noise", "2"])
            == 0
        )
        assert "channel 1: The noise given is far below" in capsys.readouterr().err
