"""Uneven noise, cameras and the error map: python tests/benchmarks/trust.py DATA

DATA's parent folder holds the generators `hard_noise.py` and `movies.py`.
"""

import importlib
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter
from simulated_noise import specimen

import napari_patchwise as pw

CELLS = ("Confocal_BPAE_R", "Confocal_FISH", "TwoPhoton_BPAE_B", "Confocal_BPAE_G", "Confocal_MICE")


def faults(hard, cells):
    print("| RMSE over the best blur's | On five cells |")
    for make in hard.CASES:
        ratios = []
        for seed, cell in enumerate(cells):
            case = make(cell, np.random.default_rng(seed))
            image = pw.denoise(case.raw, axes=case.axes).image
            case = case._replace(
                raw=np.ma.filled(case.raw, np.nan) if make is hard.masked else case.raw
            )
            ratios.append(case.rmse(image) / case.best_blur())
        print(f"| {make.__name__} | {min(ratios):.2f} to {max(ratios):.2f} |", flush=True)


def cameras(hard, cells):
    print("| dB under an even camera | With maps | Without |")
    for frames, span in ((1, "YX"), (20, "YX"), (20, "TYX")):
        rng, photons = (
            np.random.default_rng(0),
            np.repeat(hard.scaled(cells[0], 2)[None], frames, 0),
        )
        raw, truth, maps = hard.scmos(photons, rng)
        offset, variance, gain = map(np.median, maps)
        even = (
            gain * rng.poisson(photons) + rng.normal(offset, variance**0.5, photons.shape)
        ).round()
        errors = [
            np.mean((pw.denoise(image, axes="TYX", span=span, camera=camera).image - truth) ** 2)
            for image, camera in ((even, None), (raw, pw.Camera(*maps)), (raw, None))
        ]
        print(
            f"| {frames} frames, {span} |",
            *(f"{10 * np.log10(own / errors[0]):.2f} |" for own in errors[1:]),
        )


def spots(hard, cells):
    shares = []
    for seed in range(6):
        raw, _, places = hard.faint_spots(np.random.default_rng(seed))
        by_blur = max(
            hard.spots_found(gaussian_filter(raw, w), places) for w in (1, 1.25, 1.5, 2, 2.5)
        )
        shares.append(hard.spots_found(pw.denoise(raw).image, places) / by_blur)
    raw, truth, _ = hard.faint_spots(np.random.default_rng(0), 0.8, (5,))
    near = truth - 120 > 0.01 * (truth.max() - 120)
    kept = (pw.denoise(raw).image - 120)[near].sum() / (truth - 120)[near].sum()
    print(f"Spots found, over a blur's: {np.round(shares, 2)}. Light of narrow ones: {kept:.2f}")


def error_map(hard, cells):
    """On scenes that its constants were not fitted to."""
    rng, movies = np.random.default_rng(1), importlib.import_module("movies")
    planes = [
        movies.cell(name, side=256)
        for name in ("TwoPhoton_MICE", "Confocal_BPAE_B", "WideField_BPAE_R")
    ]
    scenes = {
        "YX": [*planes, specimen(256, 5)],
        "ZYX": [
            gaussian_filter(np.array([specimen(128, 9 * k + n) for n in range(16)]), (2, 0, 0))
            for k in (1, 2)
        ],
        "TYX": [
            movies.neurons(150, seed=3).photons,
            *(np.tile(own[:96, :96], (40, 1, 1)) for own in planes[:2]),
        ],
    }
    print("| True error over the stated one | Fifths within 30% | Range | Time |")
    for axes, own in scenes.items():
        ratios, times = [], np.zeros(2)
        for photons in (hard.scaled(scene, n) for scene in own for n in (1, 10, 100)):
            raw, taken = hard.camera(photons, rng), []
            pw.denoise(raw, axes=axes)  # so that nothing is compiled while timed
            for is_wanted in (False, True):
                began = time.process_time()
                result = pw.denoise(raw, pw.Auto(error_map=is_wanted), axes=axes)
                taken.append(time.process_time() - began)
            times += taken
            stated, true = result.maps["error"].ravel(), (result.image - 2 * photons - 100).ravel()
            fifths = np.array_split(np.argsort(stated), 5)
            ratios += [np.linalg.norm(true[at]) / np.linalg.norm(stated[at]) for at in fifths]
        within = np.mean(np.abs(np.subtract(ratios, 1)) <= 0.3)
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"| {axes} | {within:.0%} | {spread} | {times[1] / times[0]:.2f} |")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*NaN or infinite")
    sys.path.insert(0, str(Path(sys.argv[1]).parent))
    generator = importlib.import_module("hard_noise")
    for suite in (faults, cameras, spots, error_map):
        suite(generator, [generator.cell(name, side=256) for name in CELLS])
