"""Time a pixel on inputs of many shapes: python tests/benchmarks/scaling.py [SUITE ...]

The inputs are simulated camera data, and the noise is estimated. Keep the machine quiet.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import dask.array as da
import numpy as np
from papers import header, row
from simulated_noise import camera, specimen

import napari_patchwise as pw

METHODS = {
    "Auto, fast": pw.Auto(effort="fast"),
    "Auto": pw.Auto(),
    "HDMI": pw.HDMI(),
    "PAC-Bayes": pw.PACBayes(),
    "NL-Means": pw.NLMeans(),
    "Bilateral": pw.Bilateral(),
    "Gaussian": pw.Gaussian(),
}
INPUTS = {
    "64²": ("YX", (64, 64), "uint16"),
    "512²": ("YX", (512, 512), "uint16"),
    "512², uint8": ("YX", (512, 512), "uint8"),
    "512², float32": ("YX", (512, 512), "float32"),
    "4096²": ("YX", (4096, 4096), "uint16"),
    "512² RGB": ("SYX", (3, 512, 512), "uint8"),
    "5×512², 3D": ("ZYX", (5, 512, 512), "uint16"),
    "128×128², 3D": ("ZYX", (128, 128, 128), "uint16"),
    "2,000×64²": ("TYX", (2000, 64, 64), "uint16"),
    "8×512², dask": ("TYX", (8, 512, 512), "dask"),
}
FIRST_RUN = """
import time; began = time.perf_counter()
import numpy as np, napari_patchwise as pw
pw.denoise(np.random.default_rng(0).poisson(np.linspace(5, 99, 128), (128, 128)), pw.{!r})
print(time.perf_counter() - began)
"""


SAMPLES_A_SECOND = 250
SERIAL_RUN = """
import time, napari_patchwise as pw, scaling
image = scaling.simulated((4, 1024, 1024))
fitted = pw.fit(image, pw.{!r}, axes="TYX", span="YX")
def timed():
    began = time.perf_counter()
    while time.perf_counter() - began < 3:
        fitted.apply(image, workers=1)
    print("took", time.perf_counter() - began)
fitted.apply(image[:1])
timed()
"""


def simulated(shape, kind="uint16"):
    """A specimen that drifts from plane to plane."""
    *outer, height, width = shape
    scene = np.pad(specimen(512, seed=7), (0, max(height, width)), "symmetric")
    corners = (plane % 512 for plane in range(int(np.prod(outer))))
    scenes = np.reshape([scene[at : at + height, at : at + width] for at in corners], shape)
    counts = camera(scenes, np.random.default_rng(0))[0].round()
    if kind == "dask":
        return da.from_array(counts.astype("uint16"), (1, -1, -1))
    return counts.clip(0, 255 if kind == "uint8" else None).astype(kind)


def seconds(image, method, axes, **options):
    """Frames stay apart, so that all methods do the same work."""
    times, options = [], options | {"axes": axes, "span": axes.lstrip("TS")}
    while len(times) < 7 and sum(times) < 2:
        began = time.perf_counter()
        np.asarray(pw.denoise(image, method, **options).image)
        times.append(time.perf_counter() - began)
    return min(times)


def shapes():
    header("ns a value", *METHODS)
    for method in METHODS.values():
        for axes, shape in (("YX", (64, 64)), ("SYX", (3, 64, 64)), ("ZYX", (8, 64, 64))):
            pw.denoise(simulated(shape), method, axes=axes)
    for name, (axes, shape, kind) in INPUTS.items():
        image = simulated(shape, kind)
        times = (seconds(image, method, axes=axes) for method in METHODS.values())
        row(name, *(f"{1e9 * each / image.size:.0f}" for each in times))


def workers():
    header("Two workers over one", *METHODS)
    for name, shape in {"512²": (512, 512), "1024²": (1024, 1024), "8×512²": (8, 512, 512)}.items():
        image, axes = simulated(shape), "TYX"[-len(shape) :]
        times = [
            [seconds(image, m, axes=axes, workers=n) for n in (1, 2)] for m in METHODS.values()
        ]
        row(name, *(f"{one / two:.2f}" for one, two in times))


def serial():
    """Needs py-spy. One worker runs, and whenever it holds the GIL no other could."""
    header("On 1024² frames", "Share with the GIL held", "Speed on 16 cores, by Amdahl's law")
    for name, method in METHODS.items():
        with tempfile.TemporaryDirectory() as folder:
            samples, script = Path(folder, "samples"), SERIAL_RUN.format(method)
            spy = ["py-spy", "record", "--gil", "--nonblocking", "-f", "raw", "-o", samples]
            command = [*spy, "-r", str(SAMPLES_A_SECOND), "--", sys.executable, "-c", script]
            printed = subprocess.run(command, capture_output=True, cwd=Path(__file__).parent).stdout
            lines = [own for own in samples.read_text().splitlines() if ";timed " in own]
        taken = float(re.search(rb"took (\S+)", printed)[1])
        share = sum(int(own.split()[-1]) for own in lines) / SAMPLES_A_SECOND / taken
        row(name, f"{share:.0%}", f"{1 / (share + (1 - share) / 16):.1f}×")


def memory():
    header("MB beyond input and output", "Auto, fast", "NL-Means")
    for axes, shape in (("TYX", (4, 1024, 1024)), ("TYX", (32, 1024, 1024)), ("YX", (6144, 6144))):
        image, peaks = simulated(shape), []
        for method in (METHODS["Auto, fast"], METHODS["NL-Means"]):
            tracemalloc.start()
            pw.denoise(image, method, axes=axes, span="YX")
            peaks.append(tracemalloc.get_traced_memory()[1] - 4 * image.size)
            tracemalloc.stop()
        row("×".join(map(str, shape)), *(f"{peak / 2**20:.0f}" for peak in peaks))


def start():
    header("Import and a 128² run, s", "First after an install", "Later")
    for name, method in METHODS.items():
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", FIRST_RUN.format(method)]
            settings = {"env": os.environ | {"NUMBA_CACHE_DIR": cache}}
            row(name, *(f"{float(subprocess.check_output(command, **settings)):.1f}" for _ in "12"))


if __name__ == "__main__":
    suites = {suite.__name__: suite for suite in (shapes, workers, serial, memory, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(suites)}; all by default")
    for suite in parser.parse_args().suites or suites:
        suites[suite]()
