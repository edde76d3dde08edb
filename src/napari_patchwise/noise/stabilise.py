"""The transform that gives noise unit variance at every intensity, and its unbiased inverse."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_patchwise.kernels.jit import Floats
from napari_patchwise.noise.model import NoiseModel


class Stabiliser:
    """The generalised Anscombe transform of one noise model."""

    def __init__(self, model: NoiseModel) -> None:
        self.model = model

    def forward(self, values: ArrayLike) -> Floats:
        """Image values to values with noise of unit variance."""
        model, values = self.model, np.asarray(values, np.float64)
        if model.gain == 0:
            return (values / (model.sigma or 1)).astype(np.float32)
        return (2 * np.sqrt(model.variance(values) / model.gain**2 + 3 / 8)).astype(np.float32)

    def inverse(self, estimate: ArrayLike) -> Floats:
        """A denoised stabilised image back to image units, without bias."""
        model, estimate = self.model, np.asarray(estimate, np.float64)
        if model.gain == 0:
            return (estimate * (model.sigma or 1)).astype(np.float32)
        photons = estimate**2 / 4 - 1 / 8
        return (photons * model.gain - model.intercept / model.gain).astype(np.float32)

    def remaining_variance(self, stabilised_level: ArrayLike) -> NDArray[np.float64]:
        """The variance of ``forward(y)`` where its mean is the given level."""
        return np.ones(np.shape(stabilised_level))
