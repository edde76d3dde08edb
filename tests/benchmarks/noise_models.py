"""How near the estimated noise is to the true noise: python tests/benchmarks/noise_models.py DATA

Ratios are estimate over truth, from one frame.
"""

import argparse
import time

import numpy as np
from image_sets import real_pairs, with_white_noise
from simulated_noise import KINDS, power_ratios, specimen, variance_ratios

import napari_patchwise as pw

HEADER = "| {} | Variance: dark, middle, bright | Power: low, middle, high |\n|---|---|---|"


def ratios(noisy, mean):
    (model,) = pw.estimate_noise(noisy)
    return np.r_[variance_ratios(model, noisy, mean), power_ratios(model, noisy, mean)]


def print_row(name, rows):
    cells = (", ".join(f"{r:.2f}" for r in part) for part in np.mean(rows, axis=0).reshape(2, 3))
    print("|", " | ".join([name, *cells]), "|")


def simulated():
    for crowded in (False, True):
        scenes = [specimen(512, seed, crowded=crowded) for seed in range(3)]
        print("\n" + HEADER.format("No background" if crowded else "Cells on a background"))
        for kind, draw in KINDS.items():
            rng = np.random.default_rng(0)
            print_row(kind, [ratios(*draw(scene, rng)) for scene in scenes])


def real(data):
    by_microscope = {}
    for folder in ("fmd", "pairs"):
        for name, raw, reference in real_pairs(data, folder):
            by_microscope.setdefault(name.split("_")[0], []).append(ratios(raw, reference))
    print("\n" + HEADER.format("Real frames"))
    for name, rows in by_microscope.items():
        print_row(f"{name}, {len(rows)} frames", rows)


def photographs(data):
    print("\n| σ | Found white and Gaussian | Mean error of σ | Largest |\n|---|---|---|---|")
    for sigma in (15, 25, 50):
        models = [
            model
            for folder, axes in (("set12", "YX"), ("colour", "YXS"))
            for _, noisy, _ in with_white_noise(data, folder, sigma)
            for model in pw.estimate_noise(noisy, axes)
        ]
        plain = sum(model.is_white and not (model.gain or model.curve) for model in models)
        errors = np.abs([model.sigma / sigma - 1 for model in models])
        print(f"| {sigma} | {plain} of {len(models)} | {errors.mean():.1%} | {errors.max():.1%} |")


def cost():
    print()
    for kind in ("camera, 30 photons", "demosaicked green"):
        frame, _ = KINDS[kind](specimen(512), np.random.default_rng(0))
        for image in (frame.astype(np.float32), np.tile(frame.astype(np.float32), (8, 8))):
            times = []
            for _ in range(10):
                start = time.process_time()
                pw.estimate_noise(image, workers=1)
                times.append(time.process_time() - start)
            print(f"{kind}, {image.shape}: {1e3 * min(times):.0f} ms of CPU")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder with fmd, pairs, set12 and colour")
    data = parser.parse_args().data
    simulated()
    real(data)
    photographs(data)
    cost()
