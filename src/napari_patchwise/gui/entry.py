"""The classes that napari.yaml names: `HDMIWidget` for the method `HDMI`, and so on."""

from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, cast

import napari
from qtpy.QtWidgets import QWidget

from napari_patchwise.gui.controls import keep_painting

if TYPE_CHECKING:  # slow to import, which `_widgets` does off the main thread
    from napari_patchwise.gui.widget import DenoiseWidget
    from napari_patchwise.methods import Method


def __getattr__(name: str) -> type:
    if name.endswith("Widget") and name in _widgets():
        return _widgets()[name]
    raise AttributeError(name)


@cache
def _widgets() -> "dict[str, type[DenoiseWidget]]":
    # numba and scipy take a second to import, and napari asks on its main thread.
    with ThreadPoolExecutor(1) as pool:
        importing = pool.submit(import_module, "napari_patchwise.viewer.inspection")
        while wait([importing], timeout=0.02).not_done:
            keep_painting()
    from napari_patchwise.gui.widget import DenoiseWidget
    from napari_patchwise.methods import METHODS

    names = {f"{method.__name__}Widget": method for method in METHODS.values()}
    return {
        name: type(name, (DenoiseWidget,), {"method_type": method, "open_widget": open_widget})
        for name, method in names.items()
    }


def open_widget(viewer: napari.Viewer, method_type: "type[Method]") -> "DenoiseWidget":
    """Open a method's widget, or bring it to the front."""
    widget_type, window = _widgets()[f"{method_type.__name__}Widget"], viewer.window
    widget = next((w for w in window.dock_widgets.values() if isinstance(w, widget_type)), None)
    if widget is None:
        widget = widget_type(viewer)
        # The menus' name for it, which add_plugin_dock_widget does not use.
        window.add_dock_widget(widget, name=f"{method_type.title} (Patchwise)", tabify=True)
    dock = cast(QWidget, widget.parentWidget())
    dock.show()
    dock.raise_()
    return widget
