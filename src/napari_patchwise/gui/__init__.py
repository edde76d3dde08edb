"""Open the dock widgets from a script. `entry` offers them to napari's menus."""

import os
import sys

import napari
from napari.layers import Layer

from napari_patchwise.gui.controls import keep_painting
from napari_patchwise.gui.entry import open_widget

PLUGIN = "napari-patchwise"


def launch(path: str | os.PathLike[str] | None = None) -> None:
    """Open napari with an image, or else the noisy sample, and the default method's widget."""
    from napari_patchwise.methods import Auto
    from napari_patchwise.viewer.opening import read_layer_data

    # Qt would abort the process.
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        raise OSError("There is no display for napari's window. Use a desktop, or ssh -X.")
    # Read first: a bad file must not open a window.
    layers = [] if path is None else [Layer.create(*data) for data in read_layer_data(path)]
    viewer = napari.Viewer()
    viewer.layers.extend(layers)
    if not layers:
        viewer.open_sample(PLUGIN, "cells")
    open_widget(viewer, Auto)
    keep_painting()  # the dock narrows the canvas
    viewer.reset_view()
    napari.run()
