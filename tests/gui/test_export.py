import shlex

import numpy as np
import pytest
import tifffile
from qtpy.QtWidgets import QApplication, QMessageBox

import napari_patchwise as pw
from napari_patchwise.cli import main
from napari_patchwise.gui import open_widget
from napari_patchwise.io import open_image


@pytest.fixture
def press(settle):
    def click(widget, text):
        widget.pages["Export"].buttons[text].click()
        settle(widget)
        return widget.runner.status.text()

    return click


def test_script_command_and_recipe_give_the_widgets_pixels(
    viewer, noisy_step, run, press, answer_dialogs, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("raw.tif", noisy_step(9, 32, 40))
    viewer.open(tmp_path / "raw.tif", plugin="napari")
    widget = open_widget(viewer, pw.NLMeans)
    widget.setup.axes.span.setCurrentText("In 3D")
    widget.setup.settings.set_method(pw.NLMeans(patch_size=3))
    denoised = run(widget)[0].data
    output = tmp_path / "raw_nlmeans.ome.tif"

    def assert_written():
        np.testing.assert_allclose(tifffile.imread(output), denoised, atol=0.01)
        output.unlink()

    press(widget, "Python")
    exec(QApplication.clipboard().text(), {})
    assert_written()
    press(widget, "Command")
    assert not main(shlex.split(QApplication.clipboard().text().replace("\\", "/"))[1:])
    assert_written()
    press(widget, "Methods")
    assert "in 3D with the NL-Means" in QApplication.clipboard().text()

    answer_dialogs(*[tmp_path / "recipe.yaml"] * 2)
    press(widget, "Save…")
    viewer.window.remove_dock_widget(widget)
    widget.deleteLater()
    press(open_widget(viewer, pw.Gaussian), "Load…")
    loaded = open_widget(viewer, pw.NLMeans)
    np.testing.assert_array_equal(run(loaded)[0].data, denoised)
    assert loaded.setup.job().stack.spacing == {}


def test_a_bad_recipe_names_its_field_and_changes_nothing(widget, press, answer_dialogs, tmp_path):
    (tmp_path / "bad.yaml").write_text("method: {name: nlmeans, patch_size: huge}")
    answer_dialogs(tmp_path / "bad.yaml")
    assert "patch_size" in press(widget, "Load…")
    assert widget.setup.settings.method() == pw.NLMeans()


def test_saving_keeps_typed_voxels_and_asks_before_replacing(
    widget, run, press, answer_dialogs, tmp_path, monkeypatch
):
    for axis in "YX":
        widget.setup.axes.voxel[axis].setText("0.25")
    denoised, residual = run(widget)
    answer_dialogs(*[tmp_path / "out"] * 3)
    press(widget, "Save selected…")
    saved = open_image(tmp_path / "out.tif")
    assert (saved.spacing, saved.unit) == ({"Y": 0.25, "X": 0.25}, "µm")
    assert saved.recipe.method == pw.NLMeans()
    del saved
    widget.viewer.layers.selection.active = residual
    for answer, kept in [("No", denoised), ("Yes", residual)]:
        monkeypatch.setattr(QMessageBox, "exec", lambda _, a=answer: QMessageBox.StandardButton[a])
        press(widget, "Save selected…")
        np.testing.assert_array_equal(tifffile.imread(tmp_path / "out.tif"), kept.data)
