"""What can be measured on a denoised image: python tests/benchmarks/measurement.py

Simulated planes and stacks with known truth are denoised with no settings but the effort.
"""

import argparse
from functools import partial
from itertools import product

import numpy as np
from scipy import ndimage
from simulated_noise import camera, counting, multiplier, specimen

import napari_patchwise as pw

PHOTONS = (0.5, 2, 10, 50, 500)
# Each with its counts for a photon, and its variance in photons² at a level.
DETECTORS = {
    "counting": (counting, 1, lambda level: level),
    "camera": (camera, 2, lambda level: level + 1.5**2),
    "photomultiplier": (multiplier, 8, lambda level: 2 * level + 1 / 8**2),
}
SHAPES = {"2D": (384, 384), "3D": (12, 160, 160)}
SPOT_WIDTH, SPOT_PITCH = 1.5, 32


def errors_in_photons(method, detector, truth, seed=0):
    """The errors of the raw image and of the denoised one."""
    draw, gain, _ = DETECTORS[detector]
    noisy, mean = draw(truth, np.random.default_rng(seed), photons=1)
    denoised = pw.denoise(noisy, method, axes="ZYX"[-truth.ndim :]).image
    return (noisy - mean) / gain, (denoised - mean) / gain


def region_bias(errors, shape, level, margin):
    """The shift of the mean in bands at `level`, and in those between at a third of it.

    The worse of the two, over the allowed 1% or 0.03 photon. The regions stop `margin` pixels short
    of their edges. The shift is from the raw mean, which has no bias and the same luck.
    """
    across = np.broadcast_to(np.arange(shape[-1]) % 160 - 79.5, shape)
    truth = np.where(np.abs(across) < 40, level, level / 3)
    raw, denoised = errors(truth)
    shifts = [
        (denoised - raw)[region].mean() / max(0.01 * truth[region].mean(), 0.03)
        for region in (np.abs(across) < 40 - margin, np.abs(across) > 40 + margin)
    ]
    return max(shifts, key=abs)


def spot_bias(errors, shape, level, peak):
    """The relative shift of spots' summed intensity within three widths, above a ring around."""
    rng, truth = np.random.default_rng(1), np.full(shape, float(level))
    *planes, height, width = shape
    places = [range(SPOT_PITCH // 2, length, SPOT_PITCH) for length in (height, width)]
    spots = []
    for corner in product(*([length // 2] for length in planes), *places):
        centre = corner + rng.uniform(-1, 1, len(shape)) * (1, 4, 4)[-len(shape) :]
        steps = np.ogrid[tuple(map(slice, shape))]
        distance = np.sqrt(sum((step - at) ** 2 for step, at in zip(steps, centre, strict=True)))
        distance /= SPOT_WIDTH
        truth += peak * np.exp(-(distance**2) / 2)
        spots.append((distance < 3, (distance > 5) & (distance < 7)))
    raw, denoised = errors(truth)

    def flux(image):
        return sum((image[inside] - image[ring].mean()).sum() for inside, ring in spots)

    return flux(denoised - raw) / flux(truth)


def peak_at(snr, variance, level, *, own_noise):
    """The height of a spot that is `snr` times the noise at its peak, or of the background."""
    peak = snr * np.sqrt(variance(level))
    for _ in range(30 * own_noise):
        peak = snr * np.sqrt(variance(level + peak))
    return peak


def flat_field(errors, shape, level):
    """What is left of pure noise: its standard deviation, and its highest blob, over the raw's."""
    raw, denoised = errors(np.full(shape, float(level)))
    blobs = [np.abs(ndimage.gaussian_filter(one, SPOT_WIDTH)).max() for one in (denoised, raw)]
    return denoised.std() / raw.std(), blobs[0] / blobs[1]


def gain_db(errors, shape, level):
    """The fall of the squared error on a crowded specimen whose bright parts have `level`."""
    *planes, side, _ = shape
    scenes = [specimen(side, seed, crowded=True) for seed in range(max(planes, default=1))]
    truth = ndimage.gaussian_filter1d(scenes, 1, axis=0).reshape(shape)
    raw, denoised = errors(level * truth)
    return 10 * np.log10(np.mean(raw**2) / np.mean(denoised**2))


def report(effort, dimensions, detectors):
    shape, method = SHAPES[dimensions], pw.Auto(effort=effort)
    print(f"\n| {effort}, {dimensions} |", *(f"{n} photons |" for n in PHOTONS))
    print("|---" * (len(PHOTONS) + 1) + "|")
    for detector in detectors:
        errors, variance = partial(errors_in_photons, method, detector), DETECTORS[detector][2]

        def row(title, cells, detector=detector):
            print(f"| {detector}: {title} |", *(f"{cell} |" for cell in cells), flush=True)

        for margin in (8, 0):
            biases = (region_bias(errors, shape, n, margin) for n in PHOTONS)
            row(f"region bias / allowed, margin {margin}", (f"{bias:+.2f}" for bias in biases))
        for snr, own_noise in ((5, True), (5, False), (3, False)):
            peaks = [peak_at(snr, variance, n, own_noise=own_noise) for n in PHOTONS]
            biases = map(partial(spot_bias, errors, shape), PHOTONS, peaks)
            title = f"spots, {snr} σ of the {'peak' if own_noise else 'background'}"
            row(title, (f"{bias:+.1%}" for bias in biases))
        fields = (flat_field(errors, shape, n) for n in PHOTONS)
        row("pure noise: σ, highest blob", (f"{left:.2f}, {blob:.2f}" for left, blob in fields))
    errors = partial(errors_in_photons, method, "camera")
    gains = (f"{gain_db(errors, shape, n):+.2f} dB at {n:,}" for n in (500, 50_000, 5_000_000))
    print("\nNearly clean, by photons:", "; ".join(gains))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", nargs="+", default=["fast", "balanced", "best"])
    parser.add_argument("--dimensions", nargs="+", default=list(SHAPES), choices=SHAPES)
    parser.add_argument("--detector", nargs="+", default=list(DETECTORS), choices=DETECTORS)
    options = parser.parse_args()
    for effort, dimensions in product(options.effort, options.dimensions):
        report(effort, dimensions, options.detector)
