import dask.array as da
import numpy as np
from qtpy.QtCore import Qt

import napari_patchwise as pw
from napari_patchwise.gui import open_widget


def previews(viewer):
    return [layer for layer in viewer.layers if "preview" in layer.name]


def assert_previews(viewer, source, full):
    """There is one preview; it holds the full run's pixels, and covers the centre of the view."""
    (preview,) = previews(viewer)
    corner = source.world_to_data(preview.data_to_world((0,) * source.ndim))
    np.testing.assert_allclose(corner, np.round(corner), atol=1e-6)
    region = tuple(
        slice(round(a), round(a) + n) for a, n in zip(corner, preview.data.shape, strict=True)
    )
    np.testing.assert_allclose(preview.data, full[region], atol=0.01)
    centre = preview.world_to_data((*viewer.dims.point[:-2], *viewer.scene.camera.center[-2:]))
    assert np.all((centre > -0.5) & (centre < preview.data.shape))
    return preview


def test_follows_the_view_and_the_settings_and_equals_the_run(viewer, noisy_step, settle):
    image = noisy_step(5, 160, 160)
    source = viewer.add_image(
        image, axis_labels=("z", "y", "x"), scale=(2, 1, 1), translate=(0, 9, 4), rotate=25
    )
    options = {"axes": "ZYX", "spacing": {"Z": 2, "Y": 1, "X": 1}}
    full = pw.denoise(image, pw.NLMeans(), **options).image
    widget = open_widget(viewer, pw.NLMeans)
    widget.preview.switch.click()
    settle(widget)
    assert assert_previews(viewer, source, full).data.shape == (1, 160, 160)
    assert list(viewer.layers.selection) == [source]
    fitted = widget.setup.job().known_fit

    viewer.scene.camera.zoom *= 8
    for step in range(5):
        viewer.dims.set_current_step(0, step)
        viewer.scene.camera.center = source.data_to_world((0, 30 + 20 * step, 80))
        widget.preview.refresh()
    settle(widget)
    assert max(assert_previews(viewer, source, full).data.shape) < 80
    assert widget.setup.job().known_fit is fitted

    widget.setup.settings.fields["temperature"].widget.native.setText("3")
    settle(widget)
    changed = pw.denoise(image, pw.NLMeans(temperature=3), **options).image
    preview = assert_previews(viewer, source, changed)
    source.contrast_limits = (450, 600)
    assert preview.contrast_limits == [450, 600]

    viewer.scene.camera.center = (0, -5000, 0)
    settle(widget)
    assert not previews(viewer)
    assert "out of view" in widget.preview.note.text()
    viewer.dims.ndisplay = 3
    settle(widget)
    assert "2D view" in widget.preview.note.text()


def test_one_key_flips_and_previews_never_pile_up(widget, viewer, settle, qtbot, run):
    widget.preview.switch.click()
    settle(widget)
    for visible in (False, True):
        qtbot.keyClick(viewer.window._qt_viewer.canvas.native, Qt.Key.Key_B)
        assert previews(viewer)[0].visible == visible
    other = open_widget(viewer, pw.Gaussian)
    other.preview.switch.click()
    settle(other)
    assert len(previews(viewer)) == 1
    assert not widget.preview.switch.isChecked()
    assert other.setup.input.choice.count() == 1
    run(other)
    assert not previews(viewer)

    for end in (lambda: viewer.layers.pop(), lambda: other.parentWidget().hide()):
        other.preview.switch.click()
        settle(other)
        end()
        assert not previews(viewer)
        assert not other.preview.switch.isChecked()


def test_the_key_flips_and_changes_no_list_that_has_the_focus(viewer, noisy_step, run, qtbot):
    viewer.add_image(noisy_step())
    widget = open_widget(viewer, pw.Auto)
    effort = widget.setup.settings.fields["effort"].widget.native
    effort.setCurrentText("fast")
    denoised = run(widget)[0]
    widget.activateWindow()
    effort.setFocus()
    qtbot.waitUntil(effort.hasFocus, timeout=60_000)
    qtbot.keyClick(effort, Qt.Key.Key_B)
    assert (denoised.visible, effort.currentText()) == (False, "fast")


def test_reads_only_the_chunks_in_view_of_a_pyramid(viewer, noisy_step, settle):
    image, read = noisy_step(2, 1024, 1024), set()

    def spy(block, block_id=None):
        read.add(block_id)
        return block

    finest = da.from_array(image, (1, 256, 256)).map_blocks(spy, meta=image[:0])
    source = viewer.add_image([finest, image[:, ::4, ::4]], contrast_limits=(0, 1000))
    widget = open_widget(viewer, pw.NLMeans)
    viewer.scene.camera.zoom = 12
    widget.preview.switch.click()
    settle(widget)
    read.clear()
    viewer.scene.camera.center = (0, 384, 640)
    settle(widget)
    assert read == {(0, 1, 2)}
    assert_previews(viewer, source, pw.denoise(image, pw.NLMeans()).image)
