"""How often the error bars of `measure_regions` hold the truth, with the noise estimated.

python tests/coverage_of_errors.py
"""

import numpy as np
from scipy.ndimage import convolve1d

import napari_patchwise as pw

SIDE = 120
REGION_SIDES = (3, 12)


def camera(truth, rng):
    return 100 + 2 * rng.poisson(truth) + rng.normal(0, 3, truth.shape), 100 + 2 * truth


def single_photons(truth, rng):
    return rng.poisson(truth / 20).astype(float), truth / 20


def smeared(noisy, truth, *axes):
    noise = noisy - truth
    for axis in axes:
        noise = convolve1d(noise, [0.2, 0.6, 0.2], axis, mode="wrap")
    return truth + noise, truth


def striped(truth, rng):
    noisy, truth = camera(truth, rng)
    return noisy + rng.normal(0, 4, (*truth.shape[:-1], 1)), truth


def bleach_corrected(truth, rng):
    left = np.linspace(1, 0.3, len(truth))[:, None, None]
    return rng.poisson(truth * left) / left, truth


CASES = {
    "camera": camera,
    "single photons": single_photons,
    "correlated along X": lambda *scene: smeared(*camera(*scene), -1),
    "correlated along Y and X": lambda *scene: smeared(*camera(*scene), -1, -2),
    "row offsets": striped,
    "bleach-corrected": bleach_corrected,
}


def coverage(case, frames, seed=0):
    """For each size of region: the shares within one and within two standard errors."""
    y, x = np.indices((SIDE, SIDE))
    photons = 10 + 60 * (np.sin(y / 14) * np.cos(x / 17)) ** 2
    noisy, truth = CASES[case](np.stack([photons] * frames), np.random.default_rng(seed))
    noise, found = pw.estimate_noise(noisy, "TYX"), {}
    for side in REGION_SIDES:
        labels = 1 + y // side * SIDE + x // side
        traces = pw.measure_regions(noisy, labels, axes="TYX", denoised=truth, noise=noise)
        errors = np.abs(traces.raw - traces.denoised) / traces.error
        found[side] = (errors < 1).mean(), (errors < 2).mean()
    return found


if __name__ == "__main__":
    for case in CASES:
        shares = coverage(case, frames=200).items()
        print(case, *(f"| {side}×{side}: {one:.1%}, {two:.1%}" for side, (one, two) in shares))
