import os
import shutil
import subprocess
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import zarr
from napari.layers import Image, Labels

import napari_patchwise as pw
from napari_patchwise.io import open_image
from napari_patchwise.methods import METHODS
from napari_patchwise.viewer import denoise_layer
from napari_patchwise.viewer.lineage import flip
from napari_patchwise.viewer.sample import GAIN, cells


def test_needs_no_qt_and_no_writable_folder(tmp_path):
    script = """
import os, sys, numpy as np
from napari.components import ViewerModel  # napari itself needs a cache for its icons
viewer = ViewerModel()
os.environ["HOME"] = os.environ["XDG_CACHE_HOME"] = sys.argv[2]
import napari_patchwise as pw, napari_patchwise.figures
from napari_patchwise.viewer import denoise_layer
print(*sys.modules)
noise = viewer.add_image(np.random.default_rng(0).normal(size=(64, 64)))
assert denoise_layer(viewer, noise, pw.Gaussian(), noise=1)[0].data.std() < 0.9
assert pw.__file__.startswith(sys.argv[1])
"""
    # A file in a folder's place stops root too, unlike permissions.
    package = tmp_path / "napari_patchwise"
    shutil.copytree(Path(pw.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for module in package.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    environment = os.environ | {"NUMBA_CACHE_DIR": str(home), "PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-c", script, tmp_path, home]
    modules = subprocess.check_output(command, env=environment, text=True).split()
    assert not {"PyQt6.QtWidgets", "PySide6.QtWidgets", "matplotlib.figure"} & set(modules)


@pytest.mark.parametrize("method", METHODS.values())
def test_layers_hold_what_the_function_returns(viewer, noisy_step, method):
    image = noisy_step()
    source = viewer.add_image(image.copy(), name="cells")
    denoised, residual, *_ = denoise_layer(viewer, source, method())
    expected = pw.denoise(image, method())
    assert denoised.name == f"cells {method.title}"
    assert residual.name == f"cells {method.title} residual"
    np.testing.assert_array_equal(denoised.data, expected.image)
    np.testing.assert_array_equal(residual.data, expected.residual)
    np.testing.assert_array_equal(source.data, image)
    assert pw.Recipe.model_validate(denoised.metadata["recipe"]) == expected.recipe


def test_outputs_lie_on_the_source_and_look_like_it(viewer, noisy_step):
    source = viewer.add_image(
        noisy_step(5, 32, 40),
        scale=(0.3, 0.1, -0.1),
        translate=(1, 2, 3),
        rotate=20,
        shear=(0, 0, 0.2),
        affine=np.diag([1, 2, 2, 1.0]),
        units=("µm",) * 3,
        axis_labels=("z", "y", "x"),
        colormap="green",
        contrast_limits=(400, 900),
        gamma=0.8,
    )
    layers = denoise_layer(viewer, source, pw.HDMI(groups=3))
    for layer in layers:
        np.testing.assert_allclose(layer.data_to_world((2, 7, 9)), source.data_to_world((2, 7, 9)))
        assert (layer.units, layer.axis_labels) == (source.units, source.axis_labels)
        assert layer.affine is not source.affine
    denoised, residual = layers[:2]
    assert (denoised.colormap.name, denoised.gamma) == ("green", 0.8)
    assert denoised.contrast_limits == [400, 900]
    assert residual.contrast_limits[0] == -residual.contrast_limits[1]
    low, zero, high = residual.colormap.map([0, 0.5, 1])
    assert low[2] > low[0]
    assert high[0] > high[2]
    assert np.ptp(zero[:3]) < 0.01
    recipe = denoised.metadata["recipe"]
    assert (recipe["span"], recipe["spacing"]) == ("ZYX", {"Z": 0.3, "Y": 0.1, "X": 0.1})


def test_clusters_and_dimensions_tell_their_size_on_hover(viewer, noisy_step):
    source = viewer.add_image(noisy_step(), name="cells")
    *_, clusters, dimensions = denoise_layer(viewer, source, pw.HDMI(groups=4))
    assert (clusters.name, dimensions.name) == ("cells HDMI clusters", "cells HDMI dimensions")
    for layer in (clusters, dimensions):
        assert isinstance(layer, Labels)
        layer.visible = True
        for pixel in [(5, 5), (30, 32)]:
            words = str(layer.get_status(pixel, world=True))
            assert f"dimension: {dimensions.data[pixel]}" in words
            assert "% of patches" in words
    colours = dimensions.colormap.map(np.union1d(dimensions.data, np.uint16(0)))
    assert len(colours) > 1
    assert np.all(np.diff(colours[:, 1]) > 0)
    assert np.all(colours[:, 3] == 1)


@pytest.mark.parametrize(
    ("samples", "rgb", "axes"), [(3, True, "YXS"), (3, False, "QYX"), (4, True, "YXS")]
)
def test_the_layer_says_what_is_colour(viewer, noisy_step, samples, rgb, axes):
    image = np.moveaxis(noisy_step(samples, 40, 48), 0, -1)
    denoised, residual, clusters, _ = denoise_layer(
        viewer, viewer.add_image(image, rgb=rgb), pw.HDMI(groups=2)
    )
    assert (denoised.rgb, residual.rgb, denoised.data.shape) == (rgb, rgb, image.shape)
    assert denoised.metadata["recipe"]["axes"] == axes
    assert clusters.ndim == denoised.ndim
    np.testing.assert_array_equal(denoised.data[..., 3:], image[..., 3:])


def test_a_second_run_keeps_the_first_and_b_flips_it(viewer, noisy_step):
    source = viewer.add_image(noisy_step(), name="cells", blending="additive")
    first = denoise_layer(viewer, source, pw.NLMeans())
    viewer.layers.remove(first[1])
    second = denoise_layer(viewer, source, pw.NLMeans(patch_size=3))
    assert [layer.name for layer in second] == ["cells NL-Means [1]", "cells NL-Means residual [1]"]
    assert first[0] in viewer.layers

    def shown():
        return [layer for layer in viewer.layers if layer.visible]

    assert shown() == second[:1]
    flip(viewer)
    assert shown() == [source]
    flip(viewer)
    assert shown() == second[:1]


def test_pixels_changed_in_place_are_fitted_afresh(viewer, noisy_step):
    source = viewer.add_image(noisy_step())
    denoise_layer(viewer, source, pw.NLMeans())
    source.data[:] *= 10
    again = denoise_layer(viewer, source, pw.NLMeans())[0]
    np.testing.assert_array_equal(again.data, pw.denoise(source.data, pw.NLMeans()).image)


def test_a_pyramid_streams_its_finest_level_and_shows_stored_pyramids(viewer, noisy_step, home):
    image, reads = noisy_step(1100, 600), []
    finest = da.from_array(image, 256).map_blocks(lambda b: reads.append(1) or b, dtype="float32")
    source = viewer.add_image([finest, finest[::2, ::2]], name="a/b", contrast_limits=(0, 1000))
    method = pw.HDMI(groups=2, patch_size=4, training_patches=2000)
    layers = denoise_layer(viewer, source, method)
    expected = pw.denoise(image, method)
    reads.clear()
    wanted = expected.image, expected.residual, *expected.maps.values()
    for layer, pixels in zip(layers, wanted, strict=True):
        assert layer.multiscale
        assert isinstance(layer.data[0], da.Array)
        np.testing.assert_allclose(layer.data[0], pixels, atol=0.02)
    assert not reads
    stored = open_image(home / "napari-patchwise" / "a_b_HDMI.ome.zarr")
    assert stored.recipe == expected.recipe


@pytest.mark.parametrize("kind", ["zarr", "memmap"])
def test_stored_arrays_stream_and_never_overwrite(viewer, noisy_step, home, kind):
    image = noisy_step(9, 32, 40)
    np.save(home / "raw.npy", image)
    data = zarr.array(image) if kind == "zarr" else np.load(home / "raw.npy", mmap_mode="r")
    source = viewer.add_image(data, name="cells")
    for _ in range(2):
        denoised = denoise_layer(viewer, source, pw.NLMeans())[0]
    np.testing.assert_allclose(denoised.data, pw.denoise(image, pw.NLMeans()).image, atol=0.02)
    taken = home / "napari-patchwise" / "cells_NL-Means_2.ome.zarr"
    with pytest.raises(FileExistsError):
        denoise_layer(viewer, source, pw.NLMeans(), output=taken)


def test_bad_input_adds_nothing(viewer, noisy_step):
    with pytest.raises(TypeError, match="Only Image layers"):
        denoise_layer(viewer, Labels(np.zeros((8, 8), int)))
    with pytest.raises(TypeError, match="boolean"):
        denoise_layer(viewer, Image(noisy_step() > 600))
    with pytest.raises(ValueError, match="one letter for each axis"):
        denoise_layer(viewer, Image(noisy_step()), axes="ZYX")
    assert not viewer.layers


def test_the_sample_has_the_camera_noise_it_claims():
    noisy, truth = cells()
    (model,) = pw.estimate_noise(noisy, axes="ZYX")
    assert model.gain == pytest.approx(GAIN, rel=0.1)
    assert np.mean((noisy - truth) ** 2 / model.variance(truth)) == pytest.approx(1, abs=0.1)
