"""Score and time a denoiser on a set of images, in a process of its own."""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
from image_sets import psnr

_MOST_REPEATS, _SECONDS_OF_REPEATS = 7, 10
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Trial(NamedTuple):
    scores: list
    wall: float
    cpu: float
    peak_megabytes: float

    @property
    def psnr(self):
        return float(np.mean(self.scores))


def ours(method, noisy, sigma, **options):
    import napari_patchwise as pw

    return pw.denoise(noisy, method, noise=sigma, **options).image


def trial(denoise, images, sigma):
    """Warm, and the best of as many repeats as fit in ten seconds. None for a missing peer."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        try:
            return process.submit(_run, denoise, images, sigma).result()
        except ModuleNotFoundError:
            return None


def _run(denoise, images, sigma):
    first = images[0][1]
    denoise(first[tuple(slice(max(24, n // 3)) for n in first.shape)].copy(), sigma)
    times, began = [], time.perf_counter()
    while len(times) < _MOST_REPEATS and time.perf_counter() - began < _SECONDS_OF_REPEATS:
        wall, cpu = time.perf_counter(), time.process_time()
        results = [denoise(noisy, sigma) for _, noisy, _ in images]
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    scores = [psnr(result, truth) for result, (*_, truth) in zip(results, images, strict=True)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RSS_UNIT / 2**20
    return Trial(scores, *min(times), peak)


def table(title, contenders, images, sigma, each=False):
    """Print and return the trial of each contender. Speeds are relative to the first."""
    print(f"\n{title}\n")
    print("| | PSNR, dB | Wall, s | CPU, s | Speed by each | Peak, MB |\n" + "|---" * 6 + "|")
    trials = {}
    for name, denoise in contenders.items():
        if (found := trial(denoise, images, sigma)) is None:
            print(f"| {name} | not installed | | | | |")
            continue
        trials[name] = found
        scores = ", ".join(f"{score:.2f}" for score in (found.scores if each else [found.psnr]))
        first = next(iter(trials.values()))
        speeds = f"{first.wall / found.wall:.3g}×, {first.cpu / found.cpu:.3g}×"
        cells = f"{found.wall:.3g} | {found.cpu:.3g} | {speeds} | {found.peak_megabytes:.0f}"
        print(f"| {name} | {scores} | {cells} |", flush=True)
    return trials
