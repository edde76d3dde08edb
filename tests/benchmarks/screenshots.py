"""Make the pictures in docs/images from our sample: python tests/benchmarks/screenshots.py

On a machine with no screen, put `xvfb-run -a -s "-screen 0 1366x768x24"` in front.
"""

import tempfile
from contextlib import chdir
from pathlib import Path

import napari
import numpy as np
from napari.settings import get_settings
from PIL import Image, ImageQt
from window import pause, press_run, settle

import napari_patchwise as pw
from napari_patchwise import io
from napari_patchwise.gui import PLUGIN, open_widget

FOLDER = Path(__file__).parents[2] / "docs" / "images"


def grab(control):
    pause(0.5)
    return np.asarray(ImageQt.fromqpixmap(control.grab()).convert("RGB"))


def save(name, *pictures):
    FOLDER.mkdir(exist_ok=True)
    Image.fromarray(np.hstack(pictures)).save(FOLDER / f"{name}.png", optimize=True)


def open_tab(widget, title):
    widget.tabs.setCurrentIndex(list(widget.pages).index(title))
    settle(widget)
    return widget.pages[title]


def auto(viewer):
    widget = open_widget(viewer, pw.Auto)
    settle(widget)
    save("setup", grab(widget.window()))

    open_tab(widget, "Noise")
    tabs = [grab(widget)]
    comparison = open_tab(widget, "Compare")
    comparison.reference.layer = viewer.layers["cells truth"]
    comparison.compare_button.click()
    settle(widget)
    comparison.in_viewer.mode.setCurrentText("Split line")
    settle(widget)
    save("compare", grab(widget.window()))
    boxes = [np.array([[5, 5], [7.5, 8.5]]), np.array([[8, 12], [10, 15]])]
    regions = viewer.add_shapes(boxes, units=("µm", "µm"))
    open_tab(widget, "Setup")
    press_run(widget)
    open_tab(widget, "Measure")
    tabs.append(grab(widget))
    open_tab(widget, "Export").buttons["Methods"].click()
    settle(widget)
    save("tabs", *tabs, grab(widget))
    for layer in (regions, "cells Auto", "cells Auto residual"):
        viewer.layers.remove(layer)

    right_half = viewer.add_shapes([np.array([[0, 12.8], [25.6, 25.6]])], units=("µm", "µm"))
    widget.setup.scope.setCurrentText("The drawn rectangle")
    press_run(widget)
    right_half.visible = False
    open_tab(widget, "Check")
    save("screenshot", grab(widget.window()))
    return widget


def kernel(viewer):
    widget = open_widget(viewer, pw.NLMeans)
    viewer.scene.camera.zoom *= 3
    viewer.scene.camera.center = on_a_filament = (2.1, 8.6, 14.2)
    open_tab(widget, "Kernel").pick(on_a_filament)
    settle(widget)
    save("kernel", grab(widget.window()))
    return widget


def groups(viewer):
    viewer.theme = "light"
    widget = open_widget(viewer, pw.HDMI)
    widget.setup.axes.span.setCurrentText("Plane by plane")
    widget.setup.settings.set_method(pw.HDMI(groups=12, select_sigma=True))
    press_run(widget)
    viewer.layers["cells HDMI clusters"].visible = True
    open_tab(widget, "Groups").pick((2.1, 8.6, 14.2))
    settle(widget)
    save("groups", grab(widget.window()))
    return widget


def batch(viewer):
    widget = open_widget(viewer, pw.Auto)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for index, plane in enumerate(viewer.layers["cells"].data[4:12], 1):
            io.write_image(f"raw/well_{index}.tif", io.Stack(plane // (1 + 3 * (index == 6)), "YX"))
        Path("raw/well_9.tif").write_bytes(Path("raw/well_1.tif").read_bytes()[:5000])
        open_tab(widget, "Export").buttons["Run on a folder…"].click()
        dialog = widget.pages["Export"].batch
        dialog.source.setText("raw")
        settle(widget)
        dialog.start_button.click()
        settle(widget)
        save("batch", grab(dialog))
    dialog.close()
    return widget


def main():
    get_settings(None)  # neither reads nor changes the user's
    viewer = napari.Viewer()
    viewer.window.resize(1366, 740)
    for scene in (auto, batch, kernel, groups):
        viewer.layers.clear()
        viewer.open_sample(PLUGIN, "cells")
        viewer.window.remove_dock_widget(scene(viewer))
    viewer.close()


if __name__ == "__main__":
    main()
