"""How near the hot kernels run to BLAS's arithmetic rate: python tests/benchmarks/kernel_rates.py

An operation is one add, multiply or fused multiply-add that the equations need. Moving data,
sorting and padding count as time, and not as operations.
"""

import math
import time
from pkgutil import resolve_name
from timeit import repeat, timeit
from unittest import mock

import numpy as np
from papers import header, row
from scaling import simulated
from threadpoolctl import threadpool_limits

import napari_patchwise as pw


def ridge(_, noisy, references, members, offsets, pieces, *rest):
    size = members.shape[1]
    return len(references) * size**2 * (1.5 * pieces.values + size / 2)


def low_rank(ranks, pilot, noisy, references, members, offsets, pieces, *rest):
    """Each column takes one product with the pilot and two with the noisy patches."""
    return 3 * ranks * members.shape[1] * pieces.values


def matching(_, guide, first, grid, steps, cell, cells, runs, penalties, members):
    return 2 * math.prod(grid) * cells[0] ** 2 * len(cell) * len(penalties)


def pairs(_, block, first, size, used, layers, patch, planes, spread, offsets, *rest):
    sums, exponential, averaging = 2 * (len(patch) + len(spread) - 2), 10, 6
    return math.prod(size) * len(offsets) * (2 * len(layers) + sums + exponential + averaging)


def scores(_, shapes, levels, pairs, filters, costs):
    counts = np.diff(pairs.edges)[: len(filters.constants)]
    return counts @ np.diff(filters.bounds) * filters.octets[0].size


def langevin(_, block, starts, members, pieces, *rest):
    size, steps = starts.shape[1], rest[6]
    return len(starts) * size**2 * (pieces.values / 2 + size / 2 + steps * 2 * (size + 8))


KERNELS = {
    "auto.passes.low_rank_noise": (pw.Auto(), low_rank),
    "auto.passes.ridge_noise": (pw.Auto(), ridge),
    "common.block_matching.match_patches": (pw.Auto(), matching),
    "hdmi.scoring.score_pairs": (pw.HDMI(), scores),
    "nlmeans.weigh_pairs": (pw.NLMeans(), pairs),
    "pacbayes.sample_weights": (pw.PACBayes(), langevin),
}


def measure(name, method, count, image):
    """The kernel's operations a second, and its share of the run."""
    name = f"napari_patchwise.methods.{name}"
    kernel, calls = resolve_name(name), []

    def timed(*arguments):
        began = time.perf_counter()
        returned = kernel(*arguments)
        calls.append((time.perf_counter() - began, count(returned, *arguments)))

    pw.denoise(image, method)
    with mock.patch(name, timed):
        whole = timeit(lambda: pw.denoise(image, method, workers=1), number=1)
    seconds, operations = np.sum(calls, axis=0)
    return operations / seconds, seconds / whole


if __name__ == "__main__":
    matrix, image = np.ones((1000, 1000), np.float32), simulated((1024, 1024))
    with threadpool_limits(1):
        limit = 1000**3 / min(repeat(lambda: matrix @ matrix, number=1))
    print(f"BLAS on one core: {limit / 1e9:.1f} billion operations a second")
    header("Kernel", "Method", "Share of its time", "Rate over BLAS's")
    for name, (method, count) in KERNELS.items():
        rate, share = measure(name, method, count, image)
        row(f"`{name.rpartition('.')[2]}`", method.title, f"{share:.0%}", f"{rate / limit:.0%}")
