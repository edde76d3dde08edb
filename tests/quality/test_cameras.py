"""Noisy, hot and dead pixels, with a calibration and without; the strength; the error map."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from quality.faults import SCENE, counts, frames, rmse, scmos
from quality.movies import spots
from quality.scenes import specimen

import napari_patchwise as pw
from napari_patchwise import io
from napari_patchwise.cli import main

FAST = pw.Auto(effort="fast")
RAW, TRUTH, EVEN, MAPS = scmos(5 * SCENE, np.random.default_rng(0))


def loss_db(image, even, truth):
    return 20 * np.log10(rmse(image, truth).mean() / rmse(even, truth).mean())


def test_with_maps_a_frame_is_nearly_as_good_as_an_even_cameras():
    found = pw.denoise(RAW, camera=pw.Camera(*MAPS)).image
    assert loss_db(found, pw.denoise(EVEN).image, TRUTH) < 0.3


def test_without_maps_a_frame_has_no_pits():
    assert (RAW - TRUTH).min() < -50
    assert (pw.denoise(RAW).image - TRUTH).min() > -10


def test_noisy_pixels_are_learned_from_a_stack_and_stored_in_its_fit(tmp_path):
    raw, truth, even, _ = scmos(frames(16, 5), np.random.default_rng(0))
    found, expected = (pw.denoise(own, FAST, axes="TYX", span="YX") for own in (raw, even))
    assert loss_db(found.image, expected.image, truth) < 1
    found.fitted.save(tmp_path / "fit.npz")
    loaded = pw.Fitted.load(tmp_path / "fit.npz")
    assert_array_equal(loaded.apply(raw).image, found.image)
    assert loaded.apply(raw[:, :100]).image.shape == (16, 100, 192)


def test_calibrating_from_frames():
    rng, (offset, variance, gain) = np.random.default_rng(1), (own[:64, :64] for own in MAPS)
    shading = np.linspace(1, 0.7, 64) * np.ones((200, 64, 1))
    dark, *lit = (
        gain * rng.poisson(n * shading) + rng.normal(offset, variance**0.5, shading.shape)
        for n in (0, 100, 400)
    )
    camera = pw.Camera.from_frames(dark, lit)
    assert_allclose(camera.offset, dark.mean(axis=0), 1e-6)
    assert_allclose(camera.variance, dark.var(axis=0, ddof=1), 1e-5)
    assert np.std(camera.gain / gain) < 0.015
    assert np.mean(camera.gain / gain) == pytest.approx(1, abs=0.01)
    with pytest.raises(ValueError, match="even field"):
        pw.Camera.from_frames(dark, [100 + counts(frames(9, 400)[:, :64, :64] ** 2 / 100, rng)])


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: pw.Camera(np.ones((3, 3)), np.ones((3, 4))), "one shape"),
        (lambda: pw.Camera(variance=-1), "0 or more"),
        (lambda: pw.Camera(gain=[[np.nan]]), "finite"),
        (lambda: pw.Camera.from_frames(RAW), "stack of two or more"),
        (lambda: pw.denoise(RAW[9:], camera=pw.Camera(*MAPS)), "at which the image starts"),
        (lambda: pw.denoise(RAW[9:], camera=pw.Camera(*MAPS).crop(10, 0)), "do not fit"),
        (lambda: pw.denoise(RAW, hot_pixels="drop"), "hot_pixels"),
        (lambda: pw.denoise(RAW, strength=2), "strength"),
    ],
)
def test_bad_input(make, words):
    with pytest.raises(ValueError, match=words):
        make()


def test_three_numbers_are_a_noise_model():
    (model,) = pw.denoise(EVEN, pw.Gaussian(), camera=pw.Camera(100, 4, 2)).noise
    assert model == pw.NoiseModel.poisson_gaussian(2, 100, 2)


def test_a_recipe_refers_to_its_camera_and_a_fit_holds_it(tmp_path):
    crop, first, moved = RAW[20:, 33:], tmp_path / "first", tmp_path / "moved"
    result = pw.denoise(
        crop, FAST, camera=pw.Camera(*MAPS).crop(20, 33), hot_pixels="remove", strength=0.8
    )
    first.mkdir()
    result.recipe.save(first / "recipe.yaml")
    result.fitted.save(tmp_path / "fit.npz")
    first.rename(moved)
    recipe = pw.Recipe.load(moved / "recipe.yaml")
    assert_array_equal(recipe.fit(crop).apply(crop).image, result.image)

    io.write_image(tmp_path / "in.tif", io.Stack(crop, "YX"))
    words = io.command_line(recipe, [tmp_path / "in.tif"], tmp_path / "out.tif").split()
    assert main(words[1:]) == 0
    assert_allclose(io.open_image(tmp_path / "out.tif").data, result.image, atol=1e-3)

    pw.Camera(MAPS[0]).save(moved / "recipe.camera.npz", overwrite=True)
    with pytest.raises(ValueError, match="no longer the recipe's camera"):
        pw.Recipe.load(moved / "recipe.yaml").fit(crop)
    assert_allclose(
        pw.Fitted.load(tmp_path / "fit.npz").apply(crop, tile=64).image, result.image, atol=1e-3
    )


def test_the_command_calibrates(tmp_path):
    dark = np.random.default_rng(0).normal(100, 2, (9, 20, 24)).astype("u2")
    io.write_image(tmp_path / "dark.tif", io.Stack(dark, "TYX"))
    words = ["camera", str(tmp_path / "dark.tif"), "-o", str(tmp_path / "camera.npz")]
    assert (main(words), main(words)) == (0, 1)
    assert_allclose(pw.Camera.load(tmp_path / "camera.npz").offset, dark.mean(axis=0), 1e-6)


def test_hot_and_dead_pixels_and_cosmic_rays_go_but_narrow_spots_stay():
    places = np.array([(100, 40), (130.5, 150.5)])
    photons = 50 + 30 * SCENE + 3000 * spots(places, len(SCENE), width=0.85)
    clean = 100 + counts(photons, np.random.default_rng(0))
    clean[170:172, 20:22] += 2000
    raw, defective = clean.copy(), np.zeros(SCENE.shape, bool)
    defective[20, 30] = defective[60, 70:85] = defective[range(30, 42), range(120, 132)] = True
    raw[defective], raw[150, 90] = 3000, 0
    kept, removed = (pw.denoise(raw, hot_pixels=own).image for own in ("keep", "remove"))
    assert (kept[20, 30], kept[150, 90]) == (3000, 0)
    assert np.abs(removed - pw.denoise(clean).image).max() < 40


@pytest.mark.parametrize("axes", ["YX", "TYX"])
def test_strength_blends_the_result_with_the_input(axes):
    raw = counts(frames(9)[:, :64, :64], np.random.default_rng(0))[0 if axes == "YX" else ...]
    full, part = (pw.denoise(raw, FAST, axes=axes, strength=own) for own in (1, 0.4))
    assert_allclose(part.image, raw + 0.4 * (full.image - raw), atol=1e-4)
    assert part.recipe.strength == 0.4
    assert pw.examine(part)[0].power == pytest.approx(pw.examine(full)[0].power, 1e-3)


@pytest.mark.parametrize("photons", [3, 20, 200])
@pytest.mark.parametrize("axes", ["YX", "ZYX", "TYX"])
def test_the_error_map_follows_the_error_in_each_fifth(axes, photons):
    scene = {
        "YX": specimen((256, 256)),
        "ZYX": specimen((16, 80, 80)),
        "TYX": frames(30, 1)[:, :96, :96],
    }[axes]
    raw = 100 + counts(photons * scene, np.random.default_rng(0))
    result = pw.denoise(raw, pw.Auto(error_map=True), axes=axes)
    assert_array_equal(result.image, pw.denoise(raw, axes=axes).image)
    stated, true = result.maps["error"].ravel(), (result.image - 100 - 2 * photons * scene).ravel()
    fifths = np.array_split(np.argsort(stated), 5)
    ratios = [np.linalg.norm(true[own]) / np.linalg.norm(stated[own]) for own in fifths]
    # The worst measured is 0.5, on flat ground in a movie. The docs give the spread.
    assert 0.45 < min(ratios) < max(ratios) < 1.45
    assert ratios[-1] > 0.65
