"""The dock widgets: one for each denoiser, which napari.yaml names, and a way to start napari."""

from os import PathLike

import napari

from napari_patchwise.gui.widget import PLUGIN, DenoiseWidget, open_widget
from napari_patchwise.io import open_image
from napari_patchwise.methods import METHODS
from napari_patchwise.viewer.opening import add_stack

WIDGETS: dict[str, type[DenoiseWidget]] = {
    command: type(f"{method.__name__}Widget", (DenoiseWidget,), {"method_type": method})
    for command, method in METHODS.items()
}
"""The widget of each denoiser, by the name of its command."""

globals().update({widget.__name__: widget for widget in WIDGETS.values()})


def launch(path: str | PathLike[str] | None = None) -> None:
    """Open napari with an image, or else the noisy sample, and the default method's widget."""
    stack = None if path is None else open_image(path)
    viewer = napari.Viewer()
    if stack is None:
        viewer.open_sample(PLUGIN, "cells")
    else:
        add_stack(viewer, stack, path)
    open_widget(viewer, next(iter(METHODS.values())))
    napari.run()
