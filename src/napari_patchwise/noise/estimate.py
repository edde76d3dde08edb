"""Estimate a channel's noise from the data alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.kernels.jit import Floats
from napari_patchwise.noise.model import NoiseModel


@dataclass(frozen=True)
class NoiseMeasurement:
    """A noise model with the measured points that it was fitted to."""

    model: NoiseModel
    levels: NDArray[np.float64]
    variances: NDArray[np.float64]


def measure_noise(crops: Sequence[Floats]) -> NoiseMeasurement:
    """Measure the noise in crops (planes, Y, X) of one channel."""
    details = np.concatenate([np.diff(np.diff(c, 2, axis=1), 2, axis=2).ravel() for c in crops])
    details = details[np.isfinite(details) & (details != 0)]
    sigma = float(np.median(np.abs(details))) / 6 / 0.6745 if details.size else 0.0
    return NoiseMeasurement(NoiseModel.gaussian(sigma), np.empty(0), np.empty(0))
