"""The figures of benchmarks/measurement.py, on smaller images at the quickest effort."""

from functools import partial

import pytest
from benchmarks import measurement

import napari_patchwise as pw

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
