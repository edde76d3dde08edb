"""Layers in, layers out. Nothing here needs Qt or a screen."""

import lazy_loader

# napari imports the sample on its main thread, which must not wait for numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
