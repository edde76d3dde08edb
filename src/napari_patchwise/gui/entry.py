"""The classes that napari.yaml names: `HDMIWidget` for the method `HDMI`, and so on."""

from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from importlib import import_module

from napari_patchwise.gui.controls import keep_painting


def __getattr__(name: str) -> type:
    if name.endswith("Widget") and name in _widgets():
        return _widgets()[name]
    raise AttributeError(name)


@cache
def _widgets() -> dict[str, type]:
    # numba and scipy take a second to import, and napari asks on its main thread.
    with ThreadPoolExecutor(1) as pool:
        importing = pool.submit(import_module, "napari_patchwise.viewer.inspection")
        while wait([importing], timeout=0.02).not_done:
            keep_painting()
    from napari_patchwise.gui.widget import DenoiseWidget
    from napari_patchwise.methods import METHODS

    names = {f"{method.__name__}Widget": method for method in METHODS.values()}
    return {
        name: type(name, (DenoiseWidget,), {"method_type": method})
        for name, method in names.items()
    }
