"""Open the dock widgets from a script. `entry` offers them to napari's menus."""

import os
import sys
from typing import TYPE_CHECKING, cast

import napari
from napari.layers import Layer
from qtpy.QtWidgets import QWidget

from napari_patchwise.gui import entry
from napari_patchwise.gui.controls import keep_painting

if TYPE_CHECKING:  # slow to import, which `entry` does off the main thread
    from napari_patchwise.gui.widget import DenoiseWidget
    from napari_patchwise.methods import Method

PLUGIN = "napari-patchwise"


def open_widget(viewer: napari.Viewer, method_type: "type[Method]") -> "DenoiseWidget":
    """Open a method's widget, or bring it to the front."""
    widget_type, window = getattr(entry, f"{method_type.__name__}Widget"), viewer.window
    widget = next((w for w in window.dock_widgets.values() if isinstance(w, widget_type)), None)
    if widget is None:
        widget = widget_type(viewer)
        # The menus' name for it, which add_plugin_dock_widget does not use.
        window.add_dock_widget(widget, name=f"{method_type.title} (Patchwise)", tabify=True)
    dock = cast(QWidget, widget.parentWidget())
    dock.show()
    dock.raise_()
    return widget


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
