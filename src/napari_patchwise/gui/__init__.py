"""The dock widgets: one for each denoiser, which napari.yaml names, and a way to start napari."""

from os import PathLike

import napari
from napari.layers import Layer

from napari_patchwise.gui.widget import PLUGIN, DenoiseWidget, open_widget
from napari_patchwise.methods import METHODS
from napari_patchwise.viewer.opening import read_layer_data

WIDGETS: dict[str, type[DenoiseWidget]] = {
    command: type(f"{method.__name__}Widget", (DenoiseWidget,), {"method_type": method})
    for command, method in METHODS.items()
}
"""The widget of each denoiser, by the name of its command."""

globals().update({widget.__name__: widget for widget in WIDGETS.values()})


def launch(path: str | PathLike[str] | None = None) -> None:
    """Open napari with an image, or else the noisy sample, and the default method's widget."""
    # Read first: a bad file must not open a window.
    layer = None if path is None else Layer.create(*read_layer_data(path))
    viewer = napari.Viewer()
    if layer is None:
        viewer.open_sample(PLUGIN, "cells")
    else:
        viewer.add_layer(layer)
    open_widget(viewer, next(iter(METHODS.values())))
    napari.run()
