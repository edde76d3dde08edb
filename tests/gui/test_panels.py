import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QDialog, QPushButton

import napari_patchwise as pw
from napari_patchwise.gui import open_widget
from napari_patchwise.gui.tabs.picture import Picture
from napari_patchwise.methods import METHODS
from napari_patchwise.viewer.sample import cells


@pytest.fixture
def click(viewer, qtbot):
    """Clicks the canvas at a world position."""

    def at(y, x):
        canvas, camera = viewer.window._qt_viewer.canvas.native, viewer.scene.camera
        down, right = (np.array([y, x]) - camera.center[-2:]) * camera.zoom
        where = QPoint(round(canvas.width() / 2 + right), round(canvas.height() / 2 + down))
        qtbot.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=where)

    return at


def ink(picture):
    """The brightness of the opaque grey pixels along a picture's top: its title."""
    image = picture.pixmap().toImage()
    colours = [image.pixelColor(x, y) for x in range(image.width()) for y in range(20)]
    return np.median([colour.lightnessF() for colour in colours if colour.alpha() > 200])


def test_the_noise_of_each_channel_in_both_themes(viewer, noisy_step, open_tab, settle):
    viewer.add_image(noisy_step(2, 128, 128) * [[[1]], [[5]]], axis_labels=("c", "y", "x"))
    widget = open_widget(viewer, pw.NLMeans)
    settle(widget)
    assert widget.pages["Noise"].picture.pixmap().isNull()
    panel = open_tab(widget, "Noise")
    for channel, model in enumerate(pw.estimate_noise(viewer.layers[0].data, "CYX")):
        panel.channel.setCurrentIndex(channel)
        assert panel.words.text() == model.describe()
    settle(widget)
    assert ink(panel.picture) > 0.8
    viewer.theme = "light"
    settle(widget)
    assert ink(panel.picture) < 0.2


def test_a_picture_enlarges_and_saves(widget, open_tab, qtbot, settle, answer_dialogs, tmp_path):
    picture = open_tab(widget, "Noise").picture
    qtbot.mouseClick(picture, Qt.MouseButton.LeftButton)
    settle(widget)
    dialog = picture.findChild(QDialog)
    assert dialog.findChild(Picture).pixmap().width() > picture.pixmap().width()
    answer_dialogs(tmp_path / "noise.pdf")
    dialog.findChild(QPushButton).click()
    settle(widget)
    assert (tmp_path / "noise.pdf").read_bytes().startswith(b"%PDF")


def test_the_verdict_tells_a_good_run_from_an_oversmoothed_one(viewer, open_tab, settle, run):
    viewer.add_image(cells()[0][6:8], name="cells")
    widget = open_widget(viewer, pw.NLMeans)
    panel = open_tab(widget, "Check")
    assert panel.verdict.text().startswith("Structure was kept")
    assert not panel.picture.pixmap().isNull()
    run(widget)
    assert "Structure was kept" in widget.runner.status.text()
    panel.add_button.click()
    settle(widget)
    residual = viewer.layers["cells NL-Means residual in σ"].data
    assert residual.shape == (2, 256, 256)
    assert 0.8 < residual.std() < 1.05

    widget.setup.settings.fields["temperature"].widget.native.setText("3000")
    run(widget)
    assert panel.verdict.text().startswith("Structure was removed")
    assert "Structure was removed" in widget.runner.status.text()


def test_compare_then_aggregate_then_adopt(viewer, open_tab, settle):
    noisy, truth = (stack[7, :128, :128] for stack in cells())
    reference = viewer.add_image(truth)
    source = viewer.add_image(noisy, name="cells")
    widget = open_widget(viewer, pw.NLMeans)
    widget.setup.settings.set_method(pw.NLMeans(temperature=3000))
    panel = open_tab(widget, "Compare")
    viewer.reset_view()  # the dock has narrowed the canvas
    panel.reference.layer = reference
    panel.compare_button.click()
    settle(widget)
    ranked = [type(score.job.recipe.method) for score in panel.scores]
    assert set(ranked) == set(METHODS.values())
    assert ranked[-1] is pw.NLMeans
    errors = [np.mean((score.image - truth) ** 2) for score in panel.scores]
    for score, error in zip(panel.scores, errors, strict=True):
        assert score.psnr == pytest.approx(10 * np.log10(np.ptp(truth) ** 2 / error), abs=0.01)
        assert 0 < score.ssim < 1
    assert errors[0] < 1.3 * min(errors)
    assert panel.minimumSizeHint().width() <= panel.parentWidget().width()

    panel.aggregate_button.click()
    settle(widget)
    assert np.mean((viewer.layers["cells aggregate"].data - truth) ** 2) < 1.2 * min(errors)

    viewer.layers.selection.active = reference
    panel.table.findChildren(QPushButton)[0].click()
    adopted = list(viewer.window.dock_widgets.values())[-1]
    assert adopted.setup.job().recipe == panel.scores[0].job.recipe
    assert adopted.setup.job().layer is source


@pytest.mark.parametrize("method", ["nlmeans", "pacbayes"])
def test_a_click_lays_the_kernel_on_the_image(viewer, noisy_step, open_tab, click, settle, method):
    method = METHODS[method]
    source = viewer.add_image(noisy_step(), name="cells", scale=(2, 2))
    widget = open_widget(viewer, method)
    panel = open_tab(widget, "Kernel")
    for pixel in [(10, 12), (40, 31)]:
        click(*source.data_to_world(pixel))
        settle(widget)
        expected = pw.fit(source.data, method()).local_kernel(source.data, pixel)
        _, kernel = viewer.layers
        np.testing.assert_allclose(kernel.data, expected.weights)
        np.testing.assert_allclose(kernel.translate, [2 * span.start for span in expected.region])
    assert not panel.picture.pixmap().isNull()
    open_tab(widget, "Setup")
    click(20, 20)
    settle(widget)
    assert list(viewer.layers) == [source]


def test_groups_are_picked_from_the_list_the_image_or_the_cluster_layer(
    viewer, noisy_step, open_tab, click, settle, run
):
    viewer.add_image(noisy_step(2, 64, 64), name="cells", axis_labels=("c", "y", "x"))
    viewer.dims.set_current_step(0, 1)
    widget = open_widget(viewer, pw.HDMI)
    widget.setup.settings.set_method(pw.HDMI(groups=4, select_sigma=True))
    *_, clusters, dimensions = run(widget)
    panel = open_tab(widget, "Groups")
    assert not panel.learning.pixmap().isNull()

    def assert_clicks_show_their_group():
        for pixel in [(1, 20, 5), (1, 20, 32), (1, 20, 60)]:
            click(*pixel[1:])
            settle(widget)
            assert panel.group.currentText().startswith(f"Group {clusters.data[pixel]}:")
            assert panel.group.currentText().endswith(f"dimension {dimensions.data[pixel]}")
            assert clusters.selected_label == clusters.data[pixel]
            opacities = clusters.colormap.map(np.unique(clusters.data[1]))[:, 3]
            assert (opacities == 1).tolist() == [
                own == clusters.data[pixel] for own in np.unique(clusters.data[1])
            ]

    assert_clicks_show_their_group()
    assert clusters.visible
    clusters.visible = False
    widget.setup.settings.set_method(pw.HDMI(groups=2))
    settle(widget)
    before = panel.picture.pixmap().toImage()
    panel.group.setCurrentIndex(1 - panel.group.currentIndex())
    settle(widget)
    assert panel.picture.pixmap().toImage() != before
    clusters.visible = True
    assert_clicks_show_their_group()
