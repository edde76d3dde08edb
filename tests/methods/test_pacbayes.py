import numpy as np
import pytest
from methods.tiles import applied, fitted, textured
from numpy.testing import assert_array_equal

import napari_patchwise as pw

TILE = textured((1, 1, 64, 64))
PRIORS = ["student", "gaussian-mixture"]


def run(seed=0, **settings):
    return applied(*fitted(pw.PACBayes(**settings), TILE, seed), TILE)


def rms(values):
    return np.sqrt(np.mean(values**2))


@pytest.mark.parametrize("prior", PRIORS)
def test_the_seed_decides_the_draws(prior):
    first, again, other = (run(seed, prior=prior).values for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert 0 < rms(first - other) < 0.2


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("steps", [8, 200])
def test_the_error_map_is_the_spread_between_seeds(prior, steps):
    runs = [run(seed, prior=prior, steps=steps, error_map=True) for seed in range(5)]
    spread = np.std([estimate.values for estimate in runs], axis=0, ddof=1)
    assert rms(runs[0].maps["error"]) == pytest.approx(rms(spread), rel=0.15)


def test_the_error_map_changes_no_pixel_and_is_in_image_units():
    image = TILE.values[0, 0]
    plain, mapped = (pw.denoise(image, pw.PACBayes(error_map=on), noise=1) for on in (False, True))
    scaled = pw.denoise(image * 64, pw.PACBayes(error_map=True), noise=64)
    assert plain.maps == {}
    assert_array_equal(plain.image, mapped.image)
    assert_array_equal(scaled.maps["error"], 64 * mapped.maps["error"])


def test_the_error_map_is_finite_at_gaps():
    image = TILE.values[0, 0].copy()
    image[5, 5], image[20, 20] = np.inf, np.nan
    with pytest.warns(UserWarning, match="NaN or infinite"):
        result = pw.denoise(image, pw.PACBayes(error_map=True), noise=1)
    assert np.isfinite(result.maps["error"]).all()


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("temperature", [0.05, 1000])
@pytest.mark.parametrize("prior_width", [0.005, 2])
def test_the_ends_of_the_settings_do_not_diverge(prior, temperature, prior_width):
    settings = {"prior": prior, "temperature": temperature, "prior_width": prior_width}
    assert rms(run(steps=200, **settings).values - TILE.values) < 3


def test_a_chain_that_fails_says_so():
    broken = TILE.holding(TILE.values * 1e30)
    with np.errstate(all="ignore"), pytest.raises(FloatingPointError, match="diverged"):
        applied(*fitted(pw.PACBayes(), broken), broken)


def test_the_local_kernel_stays_on_its_own_side_of_an_edge():
    image = np.random.default_rng(0).normal(size=(64, 64)) + 20 * (np.arange(64) >= 32)
    weights, region = pw.fit(image, pw.PACBayes(), noise=1).local_kernel(image, (30, 22))
    assert weights.sum() == pytest.approx(1, abs=1e-4)
    assert 1 < np.count_nonzero(weights) <= pw.PACBayes().candidates
    assert not weights[image[region] > 10].any()
