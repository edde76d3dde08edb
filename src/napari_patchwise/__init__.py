"""Denoise microscopy stacks with no training data and no GPU.

Importing this package loads neither Qt nor napari.
"""

import lazy_loader

# The names are in __init__.pyi. Each loads on first use, so that the command starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
