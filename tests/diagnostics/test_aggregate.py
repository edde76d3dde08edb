from functools import partial

import numpy as np
import pytest
from benchmarks.simulated_noise import KINDS, specimen
from scipy import ndimage
from scipy.special import softmax

import napari_patchwise as pw
from napari_patchwise.diagnostics.aggregate import mixture_grid

SCENE = specimen(192)
TRUTH = 100 * SCENE
NOISY = np.random.default_rng(0).normal(TRUTH, 10).astype(np.float32)


def blur(width):
    return partial(ndimage.gaussian_filter, sigma=width)


def mse(image, truth=TRUTH):
    return np.mean((image - truth) ** 2)


def given(estimates):
    return [lambda _, estimate=estimate: estimate for estimate in estimates]


def test_weights_are_the_posterior_mean_over_mixtures():
    rng = np.random.default_rng(1)
    noisy, estimates = rng.normal(0, 2, (6, 6)), rng.normal(0, 1, (2, 6, 6))
    shares = np.linspace(0, 1, 101)
    risks = np.array(
        [np.sum((noisy - np.tensordot([s, 1 - s], estimates, 1)) ** 2) for s in shares]
    )
    plain = softmax(-risks / (4 * 2**2)) @ shares
    result = pw.aggregate(noisy, given(estimates), noise=2)
    assert result.weights == pytest.approx([plain, 1 - plain], abs=1e-5)
    assert result.image == pytest.approx(np.tensordot(result.weights, estimates, 1), abs=1e-5)


@pytest.mark.parametrize("count", [3, 40])
def test_oracle_inequality_on_independent_estimates(count):
    """E‖truth - aggregate‖² ≤ min ‖truth - mixture‖² + 4σ² log(number of mixtures)."""
    rng = np.random.default_rng(count)
    truth = TRUTH[80:104, 80:104]
    second_frame = rng.normal(truth, 10)
    estimates = np.array([blur(width)(second_frame) for width in np.linspace(0, 6, count)])
    mixtures = mixture_grid(count, 20_000)
    errors = np.sum((mixtures @ (estimates - truth).reshape(count, -1)) ** 2, axis=1)
    bound = errors.min() + 4 * 10**2 * np.log(len(mixtures))
    runs = [pw.aggregate(rng.normal(truth, 10), given(estimates), noise=10) for _ in range(8)]
    assert np.mean([np.sum((run.image - truth) ** 2) for run in runs]) <= bound
    assert errors.max() > 3 * bound  # so a poor choice would break it


@pytest.mark.parametrize("local", [False, True])
@pytest.mark.parametrize(
    "kind", ["Gaussian", "counting, 5 photons", "Gaussian, blurred by 0.7", "row offsets"]
)
def test_it_matches_the_best_and_the_noisy_image_wins_nothing(kind, local):
    noisy, truth = KINDS[kind](SCENE, np.random.default_rng(0))
    blurs = [blur(width) for width in (0, 0.8, 1.5, 5)]
    result = pw.aggregate(noisy, blurs, local=local)
    assert mse(result.image, truth) < 1.1 * min(mse(one(noisy), truth) for one in blurs)
    assert result.weights[0].mean() < 0.15
    assert result.weights.sum(axis=0) == pytest.approx(1, abs=1e-5)
    assert result.weights.shape == ((4, *noisy.shape) if local else (4,))


def test_local_weights_follow_the_image():
    y, x = np.mgrid[:128, :256]
    truth = 40 * np.sin(x / 1.5) * np.sin(y / 1.5) * (x > 128)
    noisy = np.random.default_rng(0).normal(truth, 10)
    both = [blur(0.5), blur(4)]
    local, whole = (pw.aggregate(noisy, both, noise=10, local=flag) for flag in (True, False))
    assert local.weights[1, :, :64].mean() > 0.9
    assert local.weights[0, :, 192:].mean() > 0.9
    assert mse(local.image, truth) < 0.8 * mse(whole.image, truth)


def test_a_function_that_casts_to_integers_hides_nothing():
    noisy = np.clip(NOISY + 50, 0, 255).astype(np.uint8)
    result = pw.aggregate(noisy, [lambda image: image.astype(np.uint8), blur(1)], noise=10)
    assert result.errors[0].mse == pytest.approx(100, rel=0.1)
    assert result.weights[1] > 0.8


def test_methods_fits_and_functions_together():
    fitted, fractions = pw.fit(NOISY, pw.NLMeans(patch_size=3)), []
    result = pw.aggregate(
        NOISY, [pw.NLMeans(), fitted, blur(1)], progress=lambda done, _: fractions.append(done)
    )
    singles = [pw.denoise(NOISY, pw.NLMeans()).image, fitted.apply(NOISY).image, blur(1)(NOISY)]
    assert result.image == pytest.approx(np.tensordot(result.weights, singles, 1), abs=1e-3)
    assert mse(result.image) < min(map(mse, singles))
    assert [error.mse for error in result.errors] == pytest.approx(list(map(mse, singles)), abs=5)
    assert fractions == sorted(fractions)
    assert fractions[-1] == pytest.approx(1)


@pytest.mark.parametrize("local", [False, True])
def test_stacks_regions_and_gaps(local):
    stack = np.stack([NOISY, 0 * NOISY + 7, 3 * NOISY], axis=1)
    stack[70, 0, 70] = np.nan
    before, region = stack.copy(), np.s_[50:140, :, 33:100]

    def in_place(image):
        image[...] = ndimage.gaussian_filter(image, (1, 0, 1))
        return image

    result = pw.aggregate(stack, [pw.NLMeans(), in_place], axes="YCX", region=region, local=local)
    assert np.array_equal(stack, before, equal_nan=True)
    assert np.argwhere(np.isnan(result.image)).tolist() == [[20, 0, 37]]
    assert result.image[:, 1] == pytest.approx(7)
    assert mse(result.image[:, 2] / 3, TRUTH[50:140, 33:100]) < 30


@pytest.mark.parametrize("local", [False, True])
def test_without_noise_the_input_is_the_best_estimate(local):
    result = pw.aggregate(TRUTH, [blur(1), pw.NLMeans()], local=local)
    assert np.array_equal(result.image, TRUTH.astype(np.float32))


def test_cancel():
    def cancel(*_):
        raise pw.Cancelled

    with pytest.raises(pw.Cancelled):
        pw.aggregate(NOISY, [pw.NLMeans()], progress=cancel)


@pytest.mark.parametrize(
    ("estimators", "options", "cause"),
    [
        ([], {}, "1 to 64"),
        (pw.NLMeans(), {}, "must be a list"),
        ([pw.NLMeans], {}, "brackets"),
        ([NOISY], {}, "running it again"),
        ([lambda image: image[1:]], {}, "shape it was given"),
        ([lambda image: image * np.nan], {}, "NaN"),
        ([blur(1)], {"window": 1}, "window"),
        ([blur(1)], {"temperature": 0}, "temperature"),
    ],
)
def test_bad_input_is_refused(estimators, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        pw.aggregate(NOISY, estimators, **options)
