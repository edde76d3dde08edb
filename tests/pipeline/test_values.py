"""Types, units and ranges of values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pipeline.inputs import (
    SIGMA,
    STEP,
    denoised_step,
    halves,
    rms,
    spot,
    through_camera,
    with_noise,
)

import napari_patchwise as pw


def test_a_step_is_denoised_and_stays_sharp(patch_method, noise):
    error = denoised_step(patch_method, noise).image - halves()
    assert rms(error) < 0.25 * SIGMA
    assert rms(error[:, 30:34]) < 0.5 * SIGMA


@pytest.mark.parametrize("factor", [1 / 65535, 1e-12, 1e12])
def test_the_result_is_in_the_units_of_the_input(method, noise, factor):
    plain = denoised_step(method, noise)
    scaled = pw.denoise(STEP * factor, method, noise=noise and noise * factor)
    assert rms(scaled.image / factor - plain.image) < 0.02 * SIGMA
    assert scaled.noise[0].sigma / factor == pytest.approx(plain.noise[0].sigma, rel=0.01)


def test_photon_noise_is_handled_in_any_units(method):
    image = through_camera(halves(5, 200)).astype(np.float64)
    plain = pw.denoise(image, method).image
    for factor in 1e-12, 1e12:
        assert rms(pw.denoise(image * factor, method).image / factor - plain) < 0.5


@pytest.mark.parametrize("offset", [-650, 4e6])
def test_an_offset_passes_through(method, noise, offset):
    plain = denoised_step(method, noise).image
    shifted = pw.denoise(STEP + offset, method, noise=noise).image
    assert rms(shifted - offset - plain) < 0.05 * SIGMA


@pytest.mark.parametrize(
    ("dtype", "left", "right"),
    [
        (np.uint16, 100, 65_000),
        (np.int16, -32_000, 32_000),
        (np.uint64, 100, 100_000),
        (np.float64, -5000, -100),
    ],
)
def test_the_ends_of_a_range_do_not_overflow(method, noise, dtype, left, right):
    image = with_noise(halves(left, right)).round().astype(dtype)
    out = pw.denoise(image, method, noise=noise).image
    assert out.dtype == np.float32
    assert_allclose([out[:, :32].mean(), out[:, 32:].mean()], [left, right], atol=2, rtol=0)


def test_the_residual_of_bytes_is_signed(method):
    image = with_noise(halves(2, 253), 3).round().clip(0, 255).astype(np.uint8)
    result = pw.denoise(image, method, noise=3)
    assert result.residual.min() < 0 < result.residual.max()
    assert_allclose(result.image + result.residual, image, atol=1e-4)
    assert_allclose([result.image[:, :28].mean(), result.image[:, 36:].mean()], [2, 253], atol=1)


def read_only_map(values, folder):
    np.save(folder / "image.npy", values)
    return np.load(folder / "image.npy", mmap_mode="r")


STORAGE = {
    "uint16": lambda values, _: values.astype(np.uint16),
    "big-endian floats": lambda values, _: values.astype(">f4"),
    "float16": lambda values, _: values.astype(np.float16),
    "float32": lambda values, _: values.copy(),
    "transposed": lambda values, _: np.asfortranarray(values),
    "negative strides": lambda values, _: values[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": lambda values, _: np.frombuffer(
        bytearray(1) + values.tobytes(), np.float32, offset=1
    ).reshape(values.shape),
    "read-only map": read_only_map,
    "nested lists": lambda values, _: values.tolist(),
}


@pytest.mark.parametrize("storage", STORAGE)
def test_storage_does_not_matter_and_is_untouched(method, storage, tmp_path):
    image = STORAGE[storage](STEP, tmp_path)
    result = pw.denoise(image, method)
    assert_array_equal(result.image, denoised_step(method).image)
    assert_array_equal(result.residual, STEP - result.image)
    assert_array_equal(image, STEP)


@pytest.mark.parametrize("level", [0, -3.5, 65535])
def test_a_constant_plane_is_unchanged(method, noise, level):
    image = np.full((40, 40), level, np.float32)
    assert_array_equal(pw.denoise(image, method, noise=noise).image, image)


NOISE_FREE = {
    "step": halves(),
    "ramp": np.add.outer(np.arange(64) * 3.0, np.arange(64) * 7.0),
    "disc": 200.0 * (spot((64, 64), (30, 34), 12) > 0.5),
    "labels": np.random.default_rng(0).integers(0, 9, (8, 8)).repeat(8, 0).repeat(8, 1),
    "blob": 1000 * spot((64, 64), (30, 34), 8),
}


@pytest.mark.parametrize("name", NOISE_FREE)
def test_a_noise_free_image_is_unchanged(method, name):
    image = NOISE_FREE[name]
    assert_allclose(pw.denoise(image, method).image, image, atol=1e-4 * np.ptp(image))


def test_a_sigma_of_zero_changes_nothing(method):
    image = STEP.copy()
    result = pw.denoise(image, method, noise=0)
    assert_array_equal(result.image, STEP)
    assert not np.shares_memory(result.image, image)


@pytest.mark.parametrize("sigma", [1e-6, 1e-20])
def test_a_sigma_far_too_small_changes_next_to_nothing(method, sigma):
    assert_allclose(pw.denoise(STEP, method, noise=sigma).image, STEP, atol=0.01)


@pytest.mark.parametrize(("factor", "error"), [(1.25, 0.5), (2, 0.7)])
def test_a_sigma_too_large_still_denoises(patch_method, factor, error):
    out = pw.denoise(STEP, patch_method, noise=factor * SIGMA).image
    assert rms(out - halves()) < error * SIGMA


@pytest.mark.parametrize("sigma", [1e6, 1e20])
def test_a_sigma_far_too_large_only_blurs(method, sigma):
    out = pw.denoise(STEP, method, noise=sigma).image
    assert STEP.min() < out.min() <= out.max() < STEP.max()


@pytest.mark.parametrize("height", [1e4, 1e6])
@pytest.mark.parametrize("shape", ["step", "disc", "spots"])
def test_very_bright_objects_neither_ring_nor_stop_the_denoising(patch_method, shape, height):
    bright = {
        "step": halves(0, 1),
        "disc": spot((64, 64), (32, 46), 10) > 0.5,
        "spots": spot((64, 64), (15, 50)) + spot((64, 64), (45, 48), 3),
    }[shape]
    clean = height * bright
    error = pw.denoise(with_noise(clean, 1), patch_method, noise=1).image - clean
    assert np.abs(error).max() < 5
    assert rms(error) < 0.6
    assert rms(error[:, :12]) < 0.3


@pytest.mark.parametrize("value", [1e20, np.finfo(np.float32).min])
def test_huge_fill_values_stay_and_do_not_spread(method, noise, value):
    image = STEP.copy()
    image[10, 10] = image[40:42, 10:13] = image[:8, 50:] = value
    out = pw.denoise(image, method, noise=noise).image
    assert_allclose(out[image == value], value, rtol=1e-5)
    assert np.abs(out - halves())[image != value].max() < 150


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (STEP.astype(np.complex64), "complex"),
        (STEP > 650, "boolean"),
        (STEP.astype(object), "object"),
        (np.full((8, 8), "a"), "real numbers"),
        (np.zeros((8, 8), "datetime64[s]"), "real numbers"),
        (np.zeros((8, 8), "f4,f4"), "real numbers"),
        (None, "real numbers"),
        ("cells.tif", "real numbers"),
        (np.zeros((0, 64)), "empty"),
        (np.zeros((0, 64, 64)), "empty"),
        (STEP[0], "two dimensions"),
        (3.0, "two dimensions"),
        (STEP.astype(np.float64) * 1e300, "float32"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_image_is_refused_with_the_cause(image, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        pw.denoise(image)
