import numpy as np
import pytest
import tifffile
from napari.layers import Image, Layer

import napari_patchwise as pw
from napari_patchwise.io import open_image, write_image
from napari_patchwise.viewer import denoise_layer
from napari_patchwise.viewer.calibration import find_axes, read_layer
from napari_patchwise.viewer.opening import get_reader, read_layer_data
from napari_patchwise.viewer.saving import files_for
from napari_patchwise.viewer.subject import subject_of

VOXEL = pytest.approx({"Z": 0.3, "Y": 0.1, "X": 0.1})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ("QQYX", "guess")),
        ({"axis_labels": ("Time", "channel", "y", "x")}, ("TCYX", "labels")),
        ({"axis_labels": ("y", "x", "z", "c")}, ("YXZC", "labels")),
        ({"axis_labels": ("position", "z", "-2", "-1")}, ("QZYX", "guess")),
        ({"axis_labels": ("z", "z", "y", "x")}, ("QQYX", "guess")),
        ({"units": ("s", "µm", "µm", "µm")}, ("TZYX", "guess")),
        ({"units": ("µm",) * 4}, ("QQYX", "guess")),
    ],
)
def test_axes_from_the_layer(options, expected):
    assert find_axes(Image(np.zeros((2, 5, 8, 9)), **options)) == expected


@pytest.mark.parametrize("suffix", [".tif", ".ome.tif", ".ome.zarr"])
def test_a_header_that_napari_drops_is_recovered_and_exported(viewer, imagej_file, suffix):
    (source,) = viewer.open(imagej_file, plugin="napari")
    assert find_axes(source) == ("TZCYX", "header")
    layers = denoise_layer(viewer, source, pw.HDMI(groups=2, iterations=2))
    files = files_for(layers, imagej_file.with_name(f"out{suffix}"))
    for layer, (path, (stack, recipe)) in zip(layers, files.items(), strict=True):
        write_image(path, stack, recipe)
        saved = open_image(path)
        assert (saved.spacing, saved.unit, saved.frame_interval) == (VOXEL, "µm", 2.5)
        order = [saved.axes.index(axis) for axis in "TZCYX"]
        np.testing.assert_array_equal(np.transpose(saved.pyramid()[0], order), layer.data)
        assert saved.recipe.spacing == VOXEL


def test_channels_that_napari_split_keep_the_header(viewer, imagej_file):
    layers = viewer.open(imagej_file, plugin="napari", channel_axis=2)
    assert [find_axes(layer) for layer in layers] == [("TZYX", "header")] * 2
    assert read_layer(layers[1]).spacing == VOXEL
    recipe = pw.Recipe(method=pw.Gaussian(), axes="TZYX", noise=7)
    subject = subject_of({"second": (recipe, layers[1])}, None)
    assert (subject.file, subject.recipe.axes) == (imagej_file, "TZCYX")


def test_the_layers_own_scale_wins_and_a_lost_file_does_no_harm(viewer, imagej_file):
    (source,) = viewer.open(imagej_file, plugin="napari")
    source.scale = (1, 5, 1, 2, 2)
    assert read_layer(source).spacing == {"Z": 5, "Y": 2, "X": 2}
    imagej_file.write_bytes(b"no longer a TIFF")
    assert find_axes(source) == ("QQQYX", "guess")


def test_three_grey_planes_stay_grey_when_saved(viewer, noisy_step, tmp_path):
    denoised = denoise_layer(viewer, viewer.add_image(noisy_step(3, 32, 40)), pw.NLMeans())[0]
    ((path, contents),) = files_for([denoised], tmp_path / "out.tif").items()
    write_image(path, *contents)
    assert tifffile.imread(path).shape == (3, 32, 40)
    assert not viewer.open(path, plugin="napari")[0].rgb


def test_the_input_is_never_saved_over(viewer, imagej_file):
    (source,) = viewer.open(imagej_file, plugin="napari")
    denoised = denoise_layer(viewer, source, pw.NLMeans())[0]
    with pytest.raises(ValueError, match="would change the input"):
        write_image(imagej_file, *files_for([denoised], imagej_file)[imagej_file], overwrite=True)


def test_a_streamed_result_opens_again_with_its_calibration(viewer, imagej_file):
    (source,) = viewer.open(imagej_file, plugin="napari")
    path = imagej_file.with_name("out.ome.zarr")
    denoised = denoise_layer(viewer, source, pw.HDMI(groups=2, iterations=2), output=path)[0]
    viewer.layers.clear()
    (opened,) = viewer.open(path, plugin="napari-patchwise")
    assert read_layer(opened).spacing == VOXEL
    order = [opened.axis_labels.index(axis) for axis in "TZCYX"]
    np.testing.assert_array_equal(opened.data.transpose(order), denoised.data)


def test_the_command_opens_a_calibrated_layer(imagej_file):
    layer = Layer.create(*read_layer_data(imagej_file)[0])
    assert (layer.name, find_axes(layer)[0]) == ("hyperstack", "TZCYX")
    np.testing.assert_allclose(layer.scale, (2.5, 0.3, 1, 0.1, 0.1))
    assert subject_of({"": (pw.Recipe(method=pw.Auto()), layer)}, None).file == imagej_file


def test_each_series_of_a_file_becomes_a_layer(tmp_path, noisy_step):
    images = noisy_step(8, 9), noisy_step(10, 11)
    with tifffile.TiffWriter(tmp_path / "two.ome.tif") as file:
        for image in images:
            file.write(image)
    for image, (data, *_) in zip(images, read_layer_data(tmp_path / "two.ome.tif"), strict=True):
        np.testing.assert_array_equal(data, image)


def test_the_reader_declines_a_folder_that_it_cannot_read(tmp_path):
    (tmp_path / "notes.xyz").touch()
    assert get_reader(str(tmp_path)) is None
    for z in range(2):
        tifffile.imwrite(tmp_path / f"z{z}.tif", np.eye(8, dtype="uint8"))
    ((data, _, _),) = get_reader(str(tmp_path))(str(tmp_path))
    assert data.shape == (2, 8, 8)
