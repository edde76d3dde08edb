"""What the letters of `axes` mean, and the result's record of them."""

from importlib.metadata import version

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pipeline.inputs import CAMERA, SIGMA, halves, with_noise

import napari_patchwise as pw

QUICK = pw.Gaussian()


def test_the_default_is_auto():
    assert pw.denoise(with_noise(halves())).recipe.method == pw.Auto(effort="balanced")


@pytest.mark.parametrize(
    ("axes", "shape", "channels"),
    [
        ("QYX", (8, 16, 16), 8),
        ("QYX", (9, 16, 16), 1),
        ("QQYX", (9, 2, 16, 16), 2),
        ("TZYX", (2, 3, 16, 16), 1),
        ("CYX", (12, 16, 16), 12),
        ("CQYXS", (2, 2, 16, 16, 3), 12),
    ],
)
def test_channels_lie_along_c_s_and_short_q_axes(axes, shape, channels):
    image = with_noise(np.zeros(shape))
    assert len(pw.denoise(image, QUICK, axes=axes).noise) == channels
    assert len(pw.estimate_noise(image, axes=axes)) == channels


@pytest.mark.parametrize("axes", ["CQYX", "CSYX", "SCYX"])
def test_noise_models_are_listed_in_index_order(axes):
    sigmas = 2.0 ** np.arange(6)
    image = with_noise(np.full((2, 3, 48, 48), 500), sigmas.reshape(2, 3, 1, 1))
    estimated = pw.denoise(image, QUICK, axes=axes)
    assert_allclose([model.sigma for model in estimated.noise], sigmas, rtol=0.1)
    assert estimated.noise == pw.estimate_noise(image, axes=axes)
    again = pw.denoise(image, QUICK, axes=axes, noise=estimated.noise)
    assert_array_equal(again.image, estimated.image)


def test_each_channel_takes_its_own_kind_of_noise():
    image = with_noise(halves(shape=(4, 48, 48)))
    result = pw.denoise(image, QUICK, axes="CYX", noise=[np.float32(5), CAMERA, None, 0])
    assert result.noise[:2] == (pw.NoiseModel.gaussian(5), CAMERA)
    assert result.noise[2].sigma == pytest.approx(SIGMA, rel=0.1)
    assert [np.array_equal(*pair) for pair in zip(result.image, image, strict=True)] == [0, 0, 0, 1]


@pytest.mark.parametrize("letters", ["ZCYX", "TYXS"])
def test_the_order_of_the_axes_does_not_matter(default_method, letters):
    sizes = {"Z": 3, "T": 2, "C": 2, "S": 3, "Y": 20, "X": 24}
    image = with_noise(halves(shape=(2880,))).reshape([sizes[a] for a in letters])
    expected = pw.denoise(image, default_method, axes=letters)
    for order in (1, 3, 0, 2), (3, 2, 1, 0):
        axes = "".join(letters[axis] for axis in order)
        result = pw.denoise(image.transpose(order), default_method, axes=axes.lower())
        assert_array_equal(result.image, expected.image.transpose(order))
        for name, values in expected.maps.items():
            moved = np.einsum(f"{letters}->{axes}".replace("S", ""), values)
            assert_array_equal(result.maps[name], moved)


@pytest.mark.parametrize(("axes", "span"), [("ZYX", "ZYX"), ("TYX", "YX"), ("QYX", "YX")])
def test_only_z_is_spanned_unasked(axes, span):
    assert pw.fit(with_noise(np.zeros((9, 16, 16))), QUICK, axes=axes).recipe.span == span


def test_patches_follow_the_voxel_spacing(patch_method):
    volume = with_noise(halves(shape=(12, 16, 16)))

    def depth(step, width):
        spacing = {"z": step, "y": width, "x": width}
        fitted = pw.fit(volume, patch_method, axes="ZYX", spacing=spacing, noise=SIGMA)
        return fitted.recipe.resolved[0].method.patch_depth

    assert depth(1, 1) == depth(1e-7, 1e-7) > depth(1, 0.1) == 1


def test_the_recipe_repeats_the_run(default_method):
    image = with_noise(halves(shape=(3, 32, 32)))
    result = pw.denoise(image, default_method, axes="zyx", spacing={"Z": 2, "X": 1}, seed=7)
    recipe, (resolved,) = result.recipe, result.recipe.resolved
    assert (recipe.method, recipe.seed, recipe.version) == (
        default_method,
        7,
        version("napari-patchwise"),
    )
    assert None not in resolved.method.model_dump(exclude={"frames"}).values()  # only for movies
    assert resolved.noise == result.noise
    for again in (recipe, recipe.model_copy(update={"method": resolved.method})):
        assert_array_equal(again.fit(image).apply(image).image, result.image)
