import numpy as np
import pytest
from pipeline.inputs import rms, with_noise
from scipy.ndimage import gaussian_filter

import napari_patchwise as pw


@pytest.mark.parametrize(("smoothness", "sigma"), [(1, 3), (2, 10), (4, 30)])
def test_the_default_blur_is_nearly_the_best(smoothness, sigma):
    clean = gaussian_filter(np.random.default_rng(1).normal(size=(200, 240)), smoothness)
    clean *= 20 / clean.std()
    noisy = with_noise(clean, sigma)
    best = min(rms(gaussian_filter(noisy, width) - clean) for width in np.geomspace(0.3, 4, 30))
    assert rms(pw.denoise(noisy, pw.Gaussian(), noise=sigma).image - clean) < 1.04 * best
