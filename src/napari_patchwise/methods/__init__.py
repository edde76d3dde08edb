"""The denoisers. Each is declared once, in a file of its own."""

from napari_patchwise.methods.base import Method
from napari_patchwise.methods.nlmeans import NLMeans

METHODS: dict[str, type[Method]] = {method.command: method for method in (NLMeans,)}
"""Every denoiser by the name of its command, in menu order."""

__all__ = ["METHODS", "Method", "NLMeans"]
