import dask.array as da
import numpy as np
import pytest
from benchmarks.simulated_noise import blurred_noise, specimen

import napari_patchwise as pw
from napari_patchwise.diagnostics import sure as risk

SCENE = specimen(256)
RNG = np.random.default_rng(0)
BLUR = np.exp(-(np.arange(8) ** 2) / 4)
CASES = {
    "white": (100 * SCENE, RNG.normal(100 * SCENE, 10), pw.NoiseModel.gaussian(10)),
    "photons": (8 * SCENE, RNG.poisson(8 * SCENE), pw.NoiseModel.poisson_gaussian(1)),
    "blurred": (
        100 * SCENE,
        100 * SCENE + 10 * blurred_noise(RNG, SCENE.shape, 1),
        pw.NoiseModel(read_noise=10, correlation=np.outer(BLUR, BLUR).tolist()),
    ),
}
TRUTH, NOISY, MODEL = CASES["white"]


@pytest.fixture(scope="module")
def fitted():
    return pw.fit(NOISY, pw.NLMeans(), noise=MODEL)


@pytest.mark.parametrize("name", CASES)
def test_the_estimate_is_the_true_error(name):
    truth, noisy, model = CASES[name]
    result = pw.denoise(noisy, pw.NLMeans(), noise=model)
    estimate = pw.estimate_error(result.fitted, noisy)
    raw_mse = np.mean((noisy - truth) ** 2)
    assert estimate.raw_mse == pytest.approx(raw_mse, rel=0.03)
    assert estimate.mse == pytest.approx(np.mean((result.image - truth) ** 2), abs=0.04 * raw_mse)
    assert pw.estimate_error(result.fitted, noisy, denoised=result.image) == estimate


def test_a_region_of_a_lazy_image(fitted):
    region = np.s_[40:200, 100:256]
    estimate = pw.estimate_error(fitted, da.from_array(NOISY, 64), region=region)
    true = np.mean((fitted.apply(NOISY).image - TRUTH)[region] ** 2)
    assert estimate.mse == pytest.approx(true, abs=4)
    assert estimate == pw.estimate_error(fitted, NOISY, region=region)


def test_padding_and_gaps_count_for_nothing(fitted):
    padded = np.pad(NOISY, ((0, 256), (0, 0)))
    padded[5, 5], padded[9, 90] = np.nan, np.inf
    plain, estimate = (pw.estimate_error(fitted, image) for image in (NOISY, padded))
    assert estimate.raw_mse == pytest.approx(plain.raw_mse / 2, rel=0.02)
    assert estimate.mse == pytest.approx(plain.mse / 2, abs=1)


def test_a_region_takes_its_own_channels_noise():
    image = np.stack([RNG.normal(TRUTH, sigma) for sigma in (5, 10, 20)], axis=-1)[:96, :96]
    fitted = pw.fit(image, pw.NLMeans(), axes="YXS", noise=[5, 10, 20])
    assert pw.estimate_error(fitted, image, region=np.s_[:, :, 2:3]).raw_mse == pytest.approx(400)


def test_bad_input_is_refused(fitted):
    with pytest.raises(ValueError, match="denoised has shape"):
        pw.estimate_error(fitted, NOISY, denoised=NOISY[:5])
    with pytest.raises(ValueError, match="smaller region"):
        pw.estimate_error(fitted, da.zeros((2, risk.MOST_VALUES), chunks=-1))
