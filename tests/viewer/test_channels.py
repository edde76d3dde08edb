"""From a hyperstack to a composite, and back into one file."""

import shlex

import numpy as np
import pytest
from napari.layers._layer_actions import _split_stack

import napari_patchwise as pw
from napari_patchwise import io
from napari_patchwise.cli import main
from napari_patchwise.viewer import denoise_layer, origin, show_channels
from napari_patchwise.viewer.calibration import read_layer
from napari_patchwise.viewer.export import command_for
from napari_patchwise.viewer.job import Job
from napari_patchwise.viewer.lineage import LINEAGE
from napari_patchwise.viewer.measuring import measure_layers, regions_of
from napari_patchwise.viewer.saving import write_in_source_type
from napari_patchwise.viewer.strength import set_strength
from napari_patchwise.viewer.subject import subject_of

SHOWN = io.Display.of_colour("00ffff", (400, 900)), io.Display.of_colour("ff8000", (450, 850))
VOXEL = {"Z": 0.5, "Y": 0.25, "X": 0.25}
BLUR = pw.Gaussian(width=1)


@pytest.fixture
def stack(tmp_path, noisy_step):
    pixels, names = noisy_step(5, 2, 32, 40).astype("uint16"), ("DNA", "<actin>")
    stack = io.Stack(pixels, "ZCYX", VOXEL, "µm", channel_names=names, displays=SHOWN)
    io.write_image(tmp_path / "cells.tif", stack)
    return io.open_image(tmp_path / "cells.tif")


def saved(layers, path, writer=write_in_source_type):
    assert writer(str(path), [layer.as_layer_data_tuple() for layer in layers]) == [str(path)]
    return io.open_image(path)


@pytest.mark.parametrize("is_run_first", [False, True])
def test_channels_are_named_coloured_calibrated_and_saved_as_one(
    viewer, stack, tmp_path, is_run_first
):
    (source,) = viewer.open(stack.files[0], plugin="napari")
    if is_run_first:
        denoise_layer(viewer, source, BLUR)
    channels = show_channels(viewer, source)
    for channel in () if is_run_first else channels:
        denoise_layer(viewer, channel, BLUR)
    results = [layer for layer in viewer.layers if layer.visible]
    assert [layer.name for layer in results] == ["cells DNA Gaussian", "cells <actin> Gaussian"]
    assert np.shares_memory(channels[1].data, source.data)
    for layer, display in zip(results, SHOWN, strict=True):
        assert (layer.blending, layer.axis_labels) == ("additive", ("Z", "Y", "X"))
        assert tuple(layer.contrast_limits) == display.limits
        np.testing.assert_allclose(layer.scale, list(VOXEL.values()))
        set_strength(viewer, layer, 0.5)

    expected = pw.denoise(stack.data, BLUR, axes="ZCYX", spacing=VOXEL, strength=0.5).image
    viewer.layers.selection = results
    viewer.layers.save(str(tmp_path / "floats.tif"), selected=True)
    for file in (io.open_image(tmp_path / "floats.tif"), saved(results, tmp_path / "counts.tif")):
        assert (file.axes, file.spacing, file.displays) == ("ZCYX", VOXEL, SHOWN)
        assert (file.channel_names, file.recipe.axes) == (stack.channel_names, "ZCYX")
        assert file.recipe.strength == 0.5
        np.testing.assert_allclose(
            file.data, expected, atol=0.01 + (file.data.dtype == "uint16") / 2
        )
    assert file.data.dtype == "uint16"
    with pytest.raises(ValueError, match="would change the input"):
        saved(results, stack.files[0])


def test_napari_keeps_its_own_writer_for_one_layer(viewer, stack, tmp_path):
    (source,) = viewer.open(stack.files[0], plugin="napari")
    source.save(str(tmp_path / "plain.tif"))
    assert not io.open_image(tmp_path / "plain.tif").spacing


def test_the_command_for_split_channels_repeats_them_on_the_file(viewer, stack, monkeypatch):
    monkeypatch.chdir(stack.files[0].parent)
    channels = viewer.open(stack.files[0], plugin="napari", channel_axis=1)[::-1]
    results = [
        denoise_layer(viewer, own, pw.Bilateral(), noise=n)[0]
        for own, n in zip(channels, (9, 30), strict=True)
    ]
    runs = {own.name: (LINEAGE[own].fitted.recipe, LINEAGE[own].source()) for own in results}
    line = command_for(*subject_of(runs, None)[:3]).replace("\\", "/")
    assert not main(shlex.split(line)[1:])
    written = io.open_image("cells_bilateral.ome.tif").data[...]
    np.testing.assert_allclose(
        written[:, ::-1], np.stack([own.data for own in results], 1), atol=0.01
    )


@pytest.mark.parametrize("known_by", ["the open widget", "napari's history", "our reader"])
def test_calibration_survives_split_stack(viewer, stack, tmp_path, monkeypatch, known_by):
    path = tmp_path / ("first.ome.zarr" if known_by == "our reader" else "first.ome.tif")
    pixels = stack.data[...].swapaxes(0, 1)
    io.write_image(path, io.Stack(pixels, "CZYX", VOXEL, "µm", None, ("a", "b"), displays=SHOWN))
    (source,) = viewer.open(path, plugin="napari" + "-patchwise" * (known_by == "our reader"))
    if known_by == "the open widget":
        origin.remember_file(source)
    monkeypatch.setattr(origin, "get_open_history", lambda: [tmp_path] * ("history" in known_by))
    _split_stack(viewer.layers)
    for layer in viewer.layers:
        origin.remember_file(layer)
    second = read_layer(viewer.layers[1])
    assert (second.axes, second.spacing, second.unit) == ("ZYX", VOXEL, "µm")
    file = saved(viewer.layers, tmp_path / "again.tif")
    assert (file.spacing, file.unit, file.channel_names) == (VOXEL, "µm", ("a", "b"))
    (shown,) = show_channels(viewer, viewer.layers[1])
    assert (shown.name[-2:], tuple(shown.contrast_limits)) == (" b", SHOWN[1].limits)
    assert str(shown.units[0]) == "micrometer"


def test_shapes_and_painted_labels_become_regions(viewer, stack):
    (source,) = viewer.open(stack.files[0], plugin="napari")
    job = Job.of(source, read_layer(source), BLUR, noise=20)
    boxes = [np.array([[16, 20], [10.3, 15.3]]), np.array([[-5, 3], [50, 3]])]
    shapes = viewer.add_shapes(boxes, shape_type=["ellipse", "line"])
    ellipse, line = regions_of(viewer, shapes, job).values()
    y, x = np.indices((32, 40))
    np.testing.assert_array_equal(
        ellipse, np.nonzero(np.hypot((y - 16) / 10.3, (x - 20) / 15.3) < 1)
    )
    assert np.transpose(line).tolist() == [[row, 3] for row in range(32)]
    painted = np.zeros(source.data.shape, int)
    painted[2, 1, :4, :4] = 1
    traces = measure_layers([job], job.stack, [], painted, "Z", lambda *_: None)
    np.testing.assert_allclose(traces.raw[0], source.data[..., :4, :4].mean(axis=(2, 3)))
    painted[3, 1, :2, :2] = 1  # a segmentation in 3D
    traces = measure_layers([job], job.stack, [], painted, "C", lambda *_: None)
    assert traces.pixels.tolist() == [[20, 20]]
