"""The denoisers. Each is declared once, in a file of its own."""

from napari_patchwise.methods.auto import Auto
from napari_patchwise.methods.base import Method
from napari_patchwise.methods.filters import Bilateral, Gaussian
from napari_patchwise.methods.hdmi import HDMI
from napari_patchwise.methods.nlmeans import NLMeans
from napari_patchwise.methods.pacbayes import PACBayes

METHODS: dict[str, type[Method]] = {
    method.command: method for method in (Auto, HDMI, NLMeans, PACBayes, Bilateral, Gaussian)
}
"""Every denoiser by the name of its command, in menu order. The first is the default."""

__all__ = ["HDMI", "METHODS", "Auto", "Bilateral", "Gaussian", "Method", "NLMeans", "PACBayes"]
