import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from napari_patchwise.kernels import spots
from napari_patchwise.kernels.spots import RADII, RADIUS, TAPS, WIDTHS, WINDOW

INNER = np.s_[2 * RADIUS + 2 : -2 * RADIUS - 2, 2 * RADIUS + 2 : -2 * RADIUS - 2]


def scene(planes):
    rng = np.random.default_rng(0)
    light = ndimage.gaussian_filter(
        rng.choice([-30.0, 0, 45], (72, 81), p=(0.002, 0.992, 0.006)), 1.3
    )
    return np.float32(light / 3), np.float32(light + rng.normal(size=(planes, 72, 81)))


def rise(plane, ring, sign):
    aslant = (3 * ring + 2) // 4
    steps = np.array([(ring, 0), (0, ring), (aslant, aslant), (aslant, -aslant)])
    ends = [np.roll(plane, step, (0, 1)) + np.roll(plane, -step, (0, 1)) for step in steps]
    return np.min(sign * (plane - np.divide(ends, 2)), axis=0)


@pytest.mark.parametrize("planes", [1, 3])
def test_the_posterior_mean_follows_its_equations(planes):
    estimate, residual = scene(planes)
    cells = np.random.default_rng(1).uniform(0.5, 1, (19, 21)).astype(np.float32)
    sigma = np.sqrt(np.kron(cells, np.ones((4, 4), np.float32)))[1:73, 2:83]
    sigmas = np.float32(np.outer([1, 3**0.5], np.square(TAPS).sum(axis=1)))
    odds, peaks = [], []
    for size, taps in enumerate(TAPS):
        filtered = ndimage.correlate(residual, np.outer(taps, taps)[None])
        own = filtered[planes // 2] / sigmas[0, size] / sigma
        summed = filtered.sum(axis=0) / sigmas[1, size] / sigma
        height = np.where((planes > 1) & (abs(summed) > abs(own)), summed, own)
        credit = rise(estimate, RADII[size], np.sign(height)) / sigmas[0, size] / sigma / 2
        z = abs(height) + np.clip(credit, 0, spots.CREDIT * abs(height))
        skew = spots.SKEW * (1 / sigma - sigma) / WIDTHS[size]
        z = np.maximum(2 * z / (1 + np.sqrt(1 + skew * z)) - (height < 0), spots.FAINTEST)
        logs = (
            (np.square(v) - spots.EVEN_ODDS[size] ** 2) * spots.SLOPES[size]
            for v in (z, spots.FAINTEST)
        )
        odds.append(np.subtract(*(np.exp(np.minimum(v, 60)) for v in logs)) / WIDTHS[size] ** 2)
        peaks.append(2 * filtered[planes // 2])
    rivals = 1 + ndimage.correlate(sum(odds), np.ones((5, 5)))
    expected = sum(
        ndimage.correlate(peak * own / rivals, np.outer(profile, profile))
        for peak, own, profile in zip(peaks, odds, spots.PROFILES, strict=True)
    )

    filtered, found = np.zeros((planes, 3, 72, 81), np.float32), np.zeros_like(estimate)
    spots.matched_filters(residual, filtered)
    spots.spots_in(filtered, estimate, sigma**2, sigmas, found)
    assert expected[INNER].max() > 2
    assert_allclose(found[INNER], expected[INNER], atol=2e-3)


def test_light_around_peaks_follows_its_equations():
    estimate, (residual,) = scene(1)
    contrast = estimate - np.minimum(np.roll(estimate, 4, 0), np.roll(estimate, -4, 0))
    weights = np.minimum(
        rise(estimate, 4, 1) / 0.8 - 1, 3 - 3 * contrast / 0.8 / spots.BRIGHTEST
    ).clip(0, 1)
    weights *= estimate == ndimage.maximum_filter(estimate, 5)
    means = ndimage.correlate(residual, WINDOW) / np.square(WINDOW).sum()
    expected = ndimage.correlate(weights * means, WINDOW)
    assert expected[INNER].max() > 0.3
    found = np.zeros_like(estimate)
    spots.light_around_peaks(estimate, residual, 0.8, found)
    assert_allclose(found[INNER], expected[INNER], atol=1e-4)
