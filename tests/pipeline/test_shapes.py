"""Shapes, axes and channels."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pipeline.inputs import SIGMA, STEP, denoised_step, halves, rms, spot, with_noise

import napari_patchwise as pw


@pytest.mark.parametrize("planes", [3, 4])
def test_a_grey_stack_of_three_or_four_planes_is_not_taken_for_colour(method, planes):
    image = with_noise(halves(shape=(planes, 40, 48)))
    result = pw.denoise(image, method, noise=SIGMA)
    assert result.recipe.axes == "QYX"
    assert_array_equal(result.image[-1], pw.denoise(image[-1], method, noise=SIGMA).image)


@pytest.mark.parametrize("shape", [(40, 48, 3), (40, 48, 4), (2, 40, 48, 3)])
def test_a_last_axis_of_three_or_four_needs_naming(shape):
    with pytest.raises(ValueError, match=r"axes.*YXS"):
        pw.denoise(np.zeros(shape))


def test_alpha_is_left_alone_and_has_no_say(method, noise):
    image = with_noise(halves(shape=(4, 40, 48))).transpose(1, 2, 0)
    result = pw.denoise(image, method, axes="YXS", noise=noise)
    colours = pw.denoise(image[..., :3], method, axes="YXS", noise=noise)
    assert_array_equal(result.image[..., 3], image[..., 3])
    assert_array_equal(result.image[..., :3], colours.image)
    assert all(values.shape == (40, 48) for values in result.maps.values())


def test_an_empty_colour_stays_empty_while_the_others_are_denoised(patch_method, noise):
    clean = halves(shape=(3, 48, 48))
    image = with_noise(clean)
    image[1] = 0
    out = pw.denoise(image, patch_method, axes="SYX", noise=noise).image
    assert_array_equal(out[1], 0)
    assert rms((out - clean)[::2]) < 0.3 * SIGMA


def test_a_grey_image_stored_as_rgb_is_denoised(patch_method):
    image = with_noise(halves())[..., None].repeat(3, axis=2)
    out = pw.denoise(image, patch_method, axes="YXS").image
    assert rms(out - halves()[..., None]) < 0.3 * SIGMA


@pytest.mark.parametrize("channels", [1, 2, 5])
def test_each_channel_is_denoised_as_if_alone(method, channels):
    sigmas = np.array([20, 3, 50, 8, 30])[:channels]
    image = with_noise(halves(shape=(channels, 40, 48)), sigmas[:, None, None])
    result = pw.denoise(image, method, axes="CYX")
    assert result.image.shape == image.shape
    assert_allclose([model.sigma for model in result.noise], sigmas, rtol=0.1)
    assert_array_equal(result.image[-1], pw.denoise(image[-1], method).image)


@pytest.mark.parametrize("axes", [None, "ZYX", "SYX"])
def test_an_axis_of_length_one_is_kept_and_changes_nothing(method, axes):
    out = pw.denoise(STEP[None], method, axes=axes).image
    assert_array_equal(out, denoised_step(method).image[None], strict=True)


@pytest.mark.parametrize("axes", [None, "TYX"])
def test_a_spot_in_one_frame_leaves_no_trace_in_the_others(method, axes):
    image = with_noise(np.full((5, 32, 32), 500))
    without = pw.denoise(image, method, axes=axes).image
    image[2] += 20 * SIGMA * spot((32, 32), (24, 24), 2)
    change = pw.denoise(image, method, axes=axes).image - without
    assert np.abs(change[[0, 1, 3, 4], 22:27, 22:27].mean()) < 0.15 * SIGMA
    assert change[2, 22:27, 22:27].mean() > 5 * SIGMA


@pytest.mark.parametrize(("axes", "span"), [("TYX", "TYX"), ("ZYX", None)])
def test_planes_that_are_spanned_help_each_other(patch_method, axes, span):
    clean = with_noise(np.full((32, 32), 500), 2 * SIGMA, seed=1) * np.ones((8, 1, 1))
    image = with_noise(clean)
    together = pw.denoise(image, patch_method, axes=axes, span=span, noise=SIGMA).image
    alone = pw.denoise(image[0], patch_method, noise=SIGMA).image
    assert rms(together - clean) < 0.8 * rms(alone - clean[0])


def test_an_odd_size_is_denoised_up_to_its_last_row_and_column(patch_method):
    clean = halves(shape=(513, 517))
    error = denoised_step(patch_method).fitted.apply(with_noise(clean)).image - clean
    assert max(map(rms, (error, error[0], error[-1], error[:, 0], error[:, -1]))) < 0.35 * SIGMA


@pytest.mark.parametrize(
    "shape",
    [(1, 1), (2, 2), (5, 5), (1, 64), (64, 1), (2, 300), (2, 64, 64), (30, 1, 1), (3, 5, 5)],
)
def test_tiny_and_thin_images_come_back_whole_and_no_worse(method, noise, shape):
    image = with_noise(np.full(shape, 500))
    out = pw.denoise(image, method, axes="ZYX"[-len(shape) :], noise=noise).image
    assert out.shape == shape
    assert rms(out - 500) <= 1.01 * rms(image - 500)


def test_more_groups_than_distinct_patches():
    image = np.tile([[0, 90, 30], [200, 10, 120]], (40, 30))
    result = pw.denoise(image, pw.HDMI(groups=255, patch_size=3), noise=1)
    assert_allclose(result.image, image, atol=0.5)
    assert len(np.unique(result.maps["cluster"])) <= 6


def test_a_noisy_ramp_in_tiles_equals_the_whole(method):
    image = with_noise(np.add.outer(np.arange(64) * 3.0, np.arange(90) * 5.0))
    whole, tiled = pw.denoise(image, method), pw.denoise(image, method, tile=32)
    assert_allclose(tiled.image, whole.image, atol=1e-3 * SIGMA, rtol=0)
    for name, values in whole.maps.items():
        assert_array_equal(tiled.maps[name], values)


def test_the_halo_covers_all_that_a_pixel_depends_on(method):
    small = pw.fit(with_noise(halves(shape=(100, 100))), method)
    width = 2 * small.tiling((100, 100)).halo[1] + 60
    image = with_noise(np.add.outer(np.arange(24) * 3.0, np.arange(width) * 0.5))
    region = np.s_[:, width // 2 - 9 : width // 2 + 10]
    part = small.apply(image, region=region).image
    assert_allclose(part, small.apply(image).image[region], atol=1e-3 * SIGMA, rtol=0)


def test_the_finest_level_of_a_pyramid_is_denoised(method):
    image = with_noise(halves())
    pyramid = [da.from_array(image[::step, ::step], chunks=24) for step in (1, 2, 4)]
    result = pw.denoise(pyramid, method)
    assert isinstance(result.image, da.Array)
    assert_allclose(result.image, pw.denoise(image, method).image, atol=1e-3 * SIGMA, rtol=0)


def test_a_region_reads_only_the_chunks_that_it_needs(method):
    plane, seen = with_noise(halves()), []

    def chunk(block_id=None):
        seen.append(block_id)
        return plane[None]

    chunks = ((1,) * 5, (64,), (64,) * 40)
    stack = da.map_blocks(chunk, chunks=chunks, meta=np.empty((0, 0, 0), np.float32))
    fitted = pw.fit(plane[None], method, axes="TYX")
    fitted.apply(stack, region=np.s_[2:3, :, :32])
    reach = (31 + fitted.tiling(stack.shape).halo[2]) // 64
    assert sorted(seen) == [(2, 0, column) for column in range(reach + 1)]


@pytest.mark.parametrize("planes", [2, 3, 4, 5])
def test_a_volume_with_no_room_to_search_across_planes(patch_method, planes):
    image = with_noise(np.full((planes, 20, 24), 500))
    assert rms(pw.denoise(image, patch_method, axes="ZYX", noise=SIGMA).image - 500) < 0.5 * SIGMA
