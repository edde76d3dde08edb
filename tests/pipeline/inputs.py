"""The methods and images that the pipeline's tests share."""

from functools import cache
from typing import get_args

import numpy as np

import napari_patchwise as pw
from napari_patchwise.methods import METHODS

SIGMA = 20
CAMERA = pw.NoiseModel.poisson_gaussian(gain=2, offset=100, read_noise=3)

EVERY_METHOD = {
    f"auto-{effort}": pw.Auto(effort=effort)
    for effort in get_args(pw.Auto.model_fields["effort"].annotation)
} | {name: method() for name, method in METHODS.items() if method is not pw.Auto}
# The baselines blur by nature, so nothing is asked of their sharpness or of what they remove.
PATCH_METHODS = {
    name: method for name, method in EVERY_METHOD.items() if name not in ("gaussian", "bilateral")
}


def halves(left=500, right=800, shape=(64, 64)):
    return np.where(np.arange(shape[-1]) < shape[-1] // 2, left, right) * np.ones(shape)


def spot(shape, centre, width=1.5):
    """A Gaussian spot whose peak is 1."""
    squares = sum((axis - at) ** 2 for axis, at in zip(np.indices(shape), centre, strict=True))
    return np.exp(-squares / (2 * width**2))


def with_noise(clean, sigma=SIGMA, seed=0):
    return (clean + np.random.default_rng(seed).normal(0, sigma, clean.shape)).astype(np.float32)


def through_camera(photons, seed=0):
    rng = np.random.default_rng(seed)
    counts = 2 * rng.poisson(photons) + rng.normal(100, 3, photons.shape)
    return counts.round().astype(np.uint16)


def rms(values):
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))


STEP = with_noise(halves()).round()
STEP.flags.writeable = False


@cache
def denoised_step(method, noise=None):
    """The result that many tests compare theirs with."""
    return pw.denoise(STEP, method, noise=noise)
