"""Inputs and settings that keep the tests of files quick."""

import numpy as np

import napari_patchwise as pw

QUICK = pw.NLMeans(patch_size=3, search_size=5)
MIXTURE = pw.HDMI(patch_size=4, groups=3, training_patches=2000)


def ramp(shape, seed=0):
    noise = np.random.default_rng(seed).normal(0, 20, shape)
    return (np.linspace(300, 900, shape[-2])[:, None] + noise).astype("uint16")


def same(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=0.02)
