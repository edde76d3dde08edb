"""Generated specimens with a known truth: filaments, grainy cells with sharp edges, and spots."""

import numpy as np
from scipy.ndimage import gaussian_filter


def specimen(shape, seed=0):
    """From about 0.1 to 1."""
    rng = np.random.default_rng(seed)

    def field(width):
        values = gaussian_filter(rng.normal(size=shape), width, mode="wrap")
        return values / values.std()

    cells = (field(7) > 0.3) * (1 + 0.25 * field(1.2))
    filaments = np.exp(-((field(5) / 0.15) ** 2))
    spots = gaussian_filter((rng.random(shape) < 0.002) * 1.0, 1.2)
    scene = gaussian_filter(cells + 0.8 * filaments, 0.7) + spots / spots.max()
    return 0.1 + 0.9 * scene / scene.max()


def with_noise(scene, kind, seed=0):
    """The noisy image and its expectation."""
    rng = np.random.default_rng(seed)
    if kind == "photon":
        return 2 * rng.poisson(30 * scene) + rng.normal(100, 2, scene.shape), 60 * scene + 100
    noise = rng.normal(size=scene.shape)
    if kind == "correlated":  # along the scan line, as behind a slow amplifier
        noise = (noise + 0.6 * np.roll(noise, 1, -1)) / np.hypot(1, 0.6)
    return 100 * scene + 10 * noise, 100 * scene


def psnr(estimate, truth):
    return 10 * np.log10(np.ptp(truth) ** 2 / np.mean((estimate - truth) ** 2))
