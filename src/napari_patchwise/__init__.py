"""Denoise microscopy stacks with no training data and no GPU.

Importing this package loads neither Qt nor napari.
"""

from napari_patchwise.methods import HDMI, Bilateral, Gaussian, Method, NLMeans
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.aggregate import aggregate
from napari_patchwise.pipeline.evidence import examine
from napari_patchwise.pipeline.fitted import Fitted
from napari_patchwise.pipeline.measure import estimate_noise
from napari_patchwise.pipeline.recipe import Recipe
from napari_patchwise.pipeline.result import Result
from napari_patchwise.pipeline.risk import estimate_error
from napari_patchwise.pipeline.run import denoise, fit
from napari_patchwise.team import Cancelled

__all__ = [
    "HDMI",
    "Bilateral",
    "Cancelled",
    "Fitted",
    "Gaussian",
    "Method",
    "NLMeans",
    "NoiseModel",
    "Recipe",
    "Result",
    "aggregate",
    "denoise",
    "estimate_error",
    "estimate_noise",
    "examine",
    "fit",
]
