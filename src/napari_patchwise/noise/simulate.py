"""Draw noise that follows a model. Arrays end in (Y, X), and planes are independent."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from napari_patchwise.core.arrays import Floats
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.noise.stripes import split_stripes

# Past this many photons a count is Gaussian for any purpose.
_MANY_PHOTONS = 1e6


def unit_noise(model: NoiseModel, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Variance 1 and the model's correlation, made from random signs: the best probe of a trace."""
    return _correlated(model, rng.integers(0, 2, shape, np.int8) * np.float32(2) - 1, rng)


def noise_at(model: NoiseModel, levels: NDArray[np.floating], rng: np.random.Generator) -> Floats:
    """Noise in image units around finite `levels`, skewed as counting photons skews it."""
    model, stripes = split_stripes(model)  # offsets do not grow with the level
    variance = model.variance(levels)
    white = rng.standard_normal(levels.shape)
    if model.gain and not model.curve:
        shot = variance - model.read_noise**2
        photons = np.clip(shot / model.gain**2, 1e-12, _MANY_PHOTONS)
        # Read noise, known or not, hides the steps between counts once there are a few.
        blend = photons > 2
        counts = rng.poisson(photons) + blend * rng.uniform(-0.5, 0.5, levels.shape)
        counted = (counts - photons) * np.sqrt(np.maximum(shot, 0) / (photons + blend / 12))
        white = (counted + model.read_noise * white) / np.sqrt(variance + 1e-300)
    noise = _correlated(model, white.astype(np.float32), rng) * np.sqrt(variance)
    return _striped(noise.astype(np.float32), *stripes, rng)


def _correlated(model: NoiseModel, white: Floats, rng: np.random.Generator) -> Floats:
    height, width = white.shape[-2:]
    if np.count_nonzero(model.correlation) > 1:
        power = model.power_spectrum(fft.fftfreq(height), fft.fftfreq(width)).clip(0)
        response = np.sqrt(power[:, : width // 2 + 1] / power.mean()).astype(np.float32)
        white = fft.irfft2(fft.rfft2(white) * response, (height, width))
    white *= np.sqrt(1 - model.row_share - model.column_share)
    return _striped(white, model.row_share**0.5, model.column_share**0.5, rng)


def _striped(noise: Floats, of_rows: float, of_columns: float, rng: np.random.Generator) -> Floats:
    *planes, height, width = noise.shape
    for sigma, shape in ((of_rows, (height, 1)), (of_columns, (1, width))):
        if sigma:
            noise += sigma * rng.standard_normal((*planes, *shape))
    return noise
