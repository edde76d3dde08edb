"""The figures of benchmarks/measurement.py, on smaller images at the quickest effort."""

from functools import partial

import numpy as np
import pytest
from benchmarks import measurement
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

import napari_patchwise as pw
from napari_patchwise.kernels.spots import BLUR, RING, mark_spots, restore_spots

PLANE = (192, 160)


def errors_of(detector):
    return partial(measurement.errors_in_photons, pw.Auto(effort="fast"), detector)


@pytest.mark.parametrize("photons", [0.5, 5, 500])
@pytest.mark.parametrize("detector", measurement.DETECTORS)
class TestFitToMeasure:
    def test_regions_keep_their_means(self, detector, photons):
        assert abs(measurement.region_bias(errors_of(detector), (384, 160), photons, 8)) < 1

    def test_spots_keep_their_light(self, detector, photons):
        peak = measurement.peak_at(5, measurement.DETECTORS[detector][2], photons, own_noise=True)
        assert abs(measurement.spot_bias(errors_of(detector), PLANE, photons, peak)) < 0.05

    def test_pure_noise_gives_no_structure(self, detector, photons):
        left, highest_blob = measurement.flat_field(errors_of(detector), PLANE, photons)
        assert left < 0.15
        assert highest_blob < 1


class TestVolumes:
    """At the default effort, which has HDMI in it."""

    def test_a_faint_step_keeps_its_height(self):
        errors = partial(measurement.errors_in_photons, pw.Auto(), "photomultiplier")
        assert abs(measurement.region_bias(errors, (12, 96, 160), 0.5, 8)) < 1

    def test_spots_keep_the_light_of_their_outer_planes(self):
        errors = partial(measurement.errors_in_photons, pw.Auto(), "counting")
        assert abs(measurement.spot_bias(errors, (12, 96, 96), 500, 5 * 500**0.5 + 13)) < 0.05


@pytest.mark.parametrize("photons", [500, 50_000, 5_000_000])
def test_a_nearly_clean_image_is_not_made_worse(photons):
    assert measurement.gain_db(errors_of("camera"), (192, 192), photons) > 0


def test_restoring_spots_follows_its_equations():
    rng = np.random.default_rng(0)
    spots = ndimage.gaussian_filter(40.0 * (rng.random((84, 97)) < 0.004), 1.3)
    noisy = rng.normal(spots).astype(np.float32)
    residual = rng.normal(size=(64, 77)).astype(np.float32)

    smooth = np.tensordot(sliding_window_view(noisy, (7, 7)), np.outer(BLUR, BLUR))
    rings = sliding_window_view(smooth, (11, 11))[..., *(RING + 5).T]
    rise = np.abs(smooth[5:-5, 5:-5] - rings.mean(axis=-1))
    scatter = np.abs(rings - rings.mean(axis=-1, keepdims=True)).mean(axis=-1)
    strength = np.clip((rise / np.maximum(scatter, 0.24) - 4.5) / 1.5, 0, 1)
    window = np.clip(2 - np.hypot(*np.mgrid[-4:5, -4:5]) / 2.5, 0, 1)
    weights = (sliding_window_view(strength, (9, 9)) * window).max(axis=(2, 3))
    soften = np.outer(*[np.array([1, 4, 6, 4, 1]) / 16] * 2)
    expected = weights * np.tensordot(sliding_window_view(residual, (5, 5)), soften)

    found = np.zeros(expected.shape, np.float32)
    restore_spots(mark_spots(noisy, 0.24), residual, found)
    assert 0.02 < (weights > 0).mean() < 0.6
    np.testing.assert_allclose(found, expected, atol=1e-5)
