import dask.array as da
import numpy as np
import pytest
from benchmarks.simulated_noise import KINDS, specimen
from scipy import ndimage
from scipy.stats import wasserstein_distance

import napari_patchwise as pw
from napari_patchwise.diagnostics.residual import RADIUS, examine_planes, residual_in_noise_units

SCENE = specimen(256)
SOME_KINDS = [
    "Gaussian",
    "camera, 30 photons",
    "counting, 5 photons",
    "photomultiplier",
    "demosaicked green",
    "row offsets",
]


@pytest.mark.parametrize("kind", SOME_KINDS)
def test_it_tells_a_good_run_from_an_oversmoothed_one(kind):
    noisy, truth = KINDS[kind](SCENE, np.random.default_rng(0))
    (model,) = pw.estimate_noise(noisy)
    good = examine_planes(noisy, truth, model)
    blurred = examine_planes(noisy, ndimage.gaussian_filter(noisy, 4), model)
    timid = examine_planes(noisy, (noisy + truth) / 2, model)
    centres = (good.edges[1:] + good.edges[:-1]) / 2
    findings = good.finding, blurred.finding, timid.finding
    assert findings == ("noise only", "structure removed", "noise left")
    assert wasserstein_distance(centres, centres, good.histogram, good.noise_histogram) < 0.15
    assert good.autocorrelation == pytest.approx(good.noise_autocorrelation, abs=0.12)


def test_real_runs():
    noisy, _ = KINDS["Gaussian"](SCENE, np.random.default_rng(0))
    (good,) = pw.examine(pw.denoise(noisy, pw.NLMeans()))
    strong = pw.denoise(noisy, pw.NLMeans(), noise=60).image
    assert good.finding == "noise only"
    assert examine_planes(noisy, strong, pw.NoiseModel.gaussian(20)).finding == "structure removed"


def test_a_few_lost_spots_are_noticed():
    truth = np.zeros((256, 256))
    truth[30::64, 30::64] = 60
    noisy = np.random.default_rng(0).normal(ndimage.gaussian_filter(truth, 1.5), 1)
    evidence = examine_planes(noisy, 0 * noisy, pw.NoiseModel.gaussian(1))
    assert evidence.power < 1.1
    assert evidence.finding == "structure removed"


def test_each_channel_with_padding_and_gaps():
    noisy = np.pad(np.random.default_rng(0).normal(100, 5, (96, 96)), 40)
    noisy[60, 60] = np.nan
    image = da.from_array(np.stack([noisy, 0 * noisy + 3]), (1, 88, 88))
    first, second = pw.examine(pw.denoise(image, pw.NLMeans(), axes="CYX"))
    assert first.finding == "noise only"
    assert first.power == pytest.approx(0.9, abs=0.1)
    assert first.histogram @ np.diff(first.edges) == pytest.approx(1, abs=1e-3)
    assert first.autocorrelation[RADIUS, RADIUS] == 1
    assert second.finding == "nothing removed"


def test_residual_in_noise_units():
    model = pw.NoiseModel.poisson_gaussian(1)
    assert residual_in_noise_units([110, 21], [100, 25], model) == pytest.approx([1, -0.8])
    assert residual_in_noise_units([7], [7], pw.NoiseModel.gaussian(0)) == 0


@pytest.mark.parametrize("shape", [(1, 1), (1, 64), (5, 5)])
def test_tiny_images_raise_no_alarm(shape):
    noise = np.random.default_rng(0).normal(0, 1, shape)
    assert (
        examine_planes(noise, 0 * noise, pw.NoiseModel.gaussian(1)).finding != "structure removed"
    )
