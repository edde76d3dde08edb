"""A facility's daily jobs, by clicks alone."""

import csv

import numpy as np
import pytest
import tifffile
from qtpy.QtWidgets import QApplication, QDialog, QFileDialog, QPushButton

import napari_patchwise as pw
from napari_patchwise import io
from napari_patchwise.gui import open_widget


@pytest.fixture
def widget(viewer, noisy_step, tmp_path, settle):
    """The Gaussian widget, on a movie of two channels that napari opened."""
    pixels = (noisy_step(6, 2, 40, 48) * [[[1]], [[3]]]).astype("uint16")
    stack = io.Stack(pixels, "TCYX", {"Y": 0.5, "X": 0.5}, "µm", 2.0, ("DNA", "actin"))
    io.write_image(tmp_path / "data" / "cells.tif", stack)
    viewer.open(tmp_path / "data" / "cells.tif", plugin="napari")
    widget = open_widget(viewer, pw.Gaussian)
    widget.setup.settings.set_method(pw.Gaussian(width=1.5))
    return widget


def denoised(tmp_path, **options):
    raw = tifffile.imread(tmp_path / "data" / "cells.tif")
    return pw.denoise(raw, pw.Gaussian(width=1.5), axes="TCYX", **options).image


def test_channels_strength_and_export(widget, viewer, run, settle, open_tab, tmp_path, monkeypatch):
    setup = widget.setup
    assert setup.channels.button.text() == "Show as 2 channels"
    setup.channels.button.click()
    assert [layer.name for layer in viewer.layers] == ["cells DNA", "cells actin"]
    assert setup.channels.button.isHidden()
    weaker, half = (denoised(tmp_path, strength=share) for share in (0.8, 0.5))
    widget.preview.switch.click()
    settle(widget)
    frame = viewer.dims.current_step[0]
    with monkeypatch.context() as patch:
        patch.setattr(pw.Fitted, "apply", None)
        setup.strength.setValue(0.8)
        np.testing.assert_allclose(viewer.layers[-1].data[0], weaker[frame, 1], atol=0.01)
    results = run(widget)[::2]
    with monkeypatch.context() as patch:
        patch.setattr(pw.Fitted, "apply", None)
        setup.strength.setValue(0.5)
        settle(widget)
    np.testing.assert_allclose(results[1].data, half[:, 1], atol=0.01)

    export, starts = open_tab(widget, "Export"), []
    names = iter([tmp_path / "both", tmp_path / "figure.svg"])
    ask = lambda _, __, start, *___, **____: (starts.append(start) or str(next(names)), "")  # noqa: E731
    monkeypatch.setattr(QFileDialog, "getSaveFileName", ask)
    for text in ("Save selected…", "Figure…", "Methods"):
        export.buttons[text].click()
        settle(widget)
    np.testing.assert_allclose(tifffile.imread(tmp_path / "both.tif"), half, atol=0.01)
    paragraph = QApplication.clipboard().text()
    assert all(words in paragraph for words in ("for DNA", "for actin", "(50%)", "width 1.5"))
    export.findChild(QDialog).findChild(QPushButton).click()
    settle(widget)
    assert (tmp_path / "figure.svg").read_text("utf-8").count("<image") == 6
    assert starts == [str(tmp_path / "data" / "denoised"), str(tmp_path / "figure.pdf")]
    viewer.add_image(half[0, 0], name="another", scale=(0.5, 0.5), units=("µm", "µm"))
    assert not export.text.toPlainText()


def test_measure_shapes_then_labels(
    widget, viewer, run, settle, open_tab, answer_dialogs, tmp_path
):
    raw = viewer.layers[0].data
    widget.setup.channels.button.click()
    run(widget)
    panel = open_tab(widget, "Measure")
    assert "Draw regions" in panel.note.text()
    corners = np.array([[1.9, 1.9], [6.1, 9.1]])
    shapes = viewer.add_shapes([corners], shape_type="rectangle", units=("µm", "µm"))
    settle(widget)
    inside = np.s_[..., 4:13, 4:19]
    np.testing.assert_allclose(panel.traces.raw[0], raw[inside].mean(axis=(2, 3)))
    np.testing.assert_allclose(
        panel.traces.denoised[0], denoised(tmp_path)[inside].mean(axis=(2, 3)), rtol=1e-5
    )
    np.testing.assert_allclose(panel.traces.error[0, 0], np.array([20, 60]) / 135**0.5, rtol=0.1)
    assert not panel.picture.pixmap().isNull()

    viewer.layers.remove(shapes)
    labels = viewer.add_labels(
        np.zeros((6, 40, 48), "uint8"), scale=(2, 0.5, 0.5), units=("s", "µm", "µm")
    )
    labels.paint((3, 20, 10), 5)
    panel.is_relative.click()
    panel.baseline.setValue(2)
    settle(widget)
    answer_dialogs(tmp_path / "means")
    panel.save_button.click()
    settle(widget)
    rows = list(csv.DictReader((tmp_path / "means.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == panel.table.rows.rowCount() == 12
    trace = raw[:, 1, labels.data[3] == 5].mean(axis=1)
    assert (rows[-1]["region"], rows[-1]["time (s)"], rows[-1]["channel name"]) == (
        "5",
        "10.0",
        "actin",
    )
    assert float(rows[-1]["raw dF/F"]) == pytest.approx(trace[-1] / trace[:2].mean() - 1)


def test_compare_in_the_viewer_leaves_it_as_it_was(widget, viewer, settle, open_tab, tmp_path):
    (source,) = viewer.layers
    panel = open_tab(widget, "Compare").in_viewer
    panel.mode.setCurrentText("Split line")
    settle(widget)
    panel.line.setValue(250)
    _, joined, line = viewer.layers
    plane = viewer.dims.current_step[:2]
    np.testing.assert_array_equal(joined.data[0, 0, :, :12], source.data[plane][:, :12])
    np.testing.assert_allclose(
        joined.data[0, 0, :, 12:], denoised(tmp_path)[plane][:, 12:], atol=0.01
    )
    assert line.data[0, 0, -1] == 11.5
    viewer.scene.camera.zoom *= 4
    settle(widget)
    assert joined.data.shape[-1] < 20
    panel.mode.setCurrentText("Side by side")
    settle(widget)
    assert viewer.canvas.grid.actual_shape(viewer.layers) == (1, 2)
    assert [layer.name for layer in viewer.layers if layer.visible] == ["Gaussian", "Raw"]
    open_tab(widget, "Setup")
    assert (list(viewer.layers), source.visible, viewer.canvas.grid.enabled) == (
        [source],
        True,
        False,
    )


def test_camera_values_and_a_calibration(
    widget, viewer, settle, run, answer_dialogs, tmp_path, monkeypatch
):
    noise = widget.setup.noise
    noise.mode.native.setCurrentText("Camera values")
    settle(widget)
    assert widget.forecast.note.text().startswith("Expect")
    sigmas = [
        own.variance(level) ** 0.5 for own, level in zip(noise.noise(), (650, 1950), strict=True)
    ]
    assert sigmas == pytest.approx([20, 60], rel=0.1)
    for name, text in {"gain": "4", "offset": "100", "read_noise": "6"}.items():
        noise.fields[name].native.setText(text)
    noise.mode.native.setCurrentText("Datasheet values")
    assert (noise.fields["gain"].value, noise.fields["read_noise"].value) == ("0.25", "1.5")
    assert noise.noise() == pw.NoiseModel.poisson_gaussian(4, 100, 6)
    noise.mode.native.setCurrentText("Automatic")

    rng, source = np.random.default_rng(0), viewer.layers[0]
    dark, gain = rng.normal(100, 2, (20, 50, 60)), rng.normal(1, 0.02, (50, 60))
    tifffile.imwrite(tmp_path / "gain.tif", gain)
    frames = viewer.add_image(dark, name="dark")
    viewer.layers.selection.active = source
    widget.setup.camera.button.click()
    dialog = widget.setup.camera.dialog
    dialog.sources["dark"].layer = frames
    monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: ([tmp_path / "gain.tif"], ""))
    dialog.sources["gain"].browse.click()
    dialog.corner[1].setValue(5)
    settle(widget)
    assert not dialog.picture.pixmap().isNull()
    answer_dialogs(tmp_path / "camera")
    dialog.buttons["Save and use…"].click()
    camera = pw.Camera.load(tmp_path / "camera.npz")
    assert camera.corner == (0, 5)
    np.testing.assert_allclose([camera.offset, camera.gain], [dark.mean(axis=0), gain], rtol=1e-5)
    np.testing.assert_allclose(run(widget)[0].data, denoised(tmp_path, camera=camera), atol=0.01)


@pytest.mark.parametrize("reuse", [False, True])
def test_a_batch_shows_its_plan_and_each_files_state(widget, noisy_step, settle, tmp_path, reuse):
    folder = tmp_path / "data"
    (folder / "bad.tif").write_bytes(b"not a TIFF")
    io.write_image(folder / "volume.tif", io.Stack(noisy_step(3, 2, 32, 32), "CZYX"))
    other = io.Stack(noisy_step(6, 2, 40, 48).astype("uint16"), "TCYX")
    io.write_image(folder / "other.tif", other)
    widget.setup.channels.button.click()
    widget.pages["Export"].buttons["Run on a folder…"].click()
    batch = widget.pages["Export"].batch
    batch.format.setCurrentText("OME-TIFF")
    batch.options["Residual"].click()
    batch.fit_mode.setCurrentIndex(reuse)
    settle(widget)

    def listed():
        rows = batch.table.rows
        return {rows.row(at)[0]: rows.row(at)[1:] for at in range(rows.rowCount())}

    assert listed()["other.tif"][:2] == ["waiting", "other.ome.tif"]
    assert not (folder / "denoised").exists()
    batch.start_button.click()
    settle(widget)
    assert [own[0] for own in listed().values()] == ["failed", "failed", "done", "done"]
    assert "Type CZYX under Axes" in listed()["volume.tif"][-1]
    assert batch.page_button.isEnabled()
    assert (folder / "denoised" / "other_residual.ome.tif").exists()
    sigma = io.open_image(folder / "denoised" / "other.ome.tif").recipe.resolved[1].noise[0].sigma
    assert sigma == pytest.approx(60 if reuse else 20, rel=0.15)
