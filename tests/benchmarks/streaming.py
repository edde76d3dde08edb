"""Peak memory and time of the command on large stacks, and what it and dask add to the function.

    python tests/benchmarks/streaming.py memory SCRATCH --gigabytes 0.1 1 10 --plane 16384
    python tests/benchmarks/streaming.py overhead SCRATCH --method "auto --effort fast"

Linux only. SCRATCH needs four times the largest size, and is left as it was found.
"""

import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated, Literal

import cyclopts
import numpy as np
import tifffile

app = cyclopts.App(help=__doc__, help_format="plaintext")
COMMAND = [sys.executable, "-m", "napari_patchwise"]
SIDE = 1024

# Prints the wall and CPU time of a whole process's one call, on an array or on a dask array.
SCRIPT = """
import sys, time, tifffile, napari_patchwise as pw
recipe, source, kind = sys.argv[1:]
with tifffile.TiffFile(source) as tiff:
    image, axes = tiff.asarray(), tiff.series[0].axes
if kind == "lazy":
    import dask.array as da
    image = da.from_array(image, (1, -1, -1), name=False)
method = pw.Recipe.load(recipe).method
wall, cpu = time.perf_counter(), time.process_time()
result = pw.denoise(image, method, axes=axes, span=axes.lstrip("T")).image
result = result.compute() if kind == "lazy" else result
print(time.perf_counter() - wall, time.process_time() - cpu)
"""


def write_stack(path, shape, axes):
    """Camera frames of smooth blobs, written in bands so that this process stays small."""
    generator = np.random.default_rng(0)
    y, x = np.ogrid[:SIDE, :SIDE]
    photons = 40 + 30 * np.sin(y / 17) * np.cos(x / 23)
    planes = [(2 * generator.poisson(photons) + 100).astype("uint16") for _ in range(7)]
    height, width = shape[-2:]

    def bands():
        for band in range(np.prod(shape[:-2], dtype=int) * -(-height // SIDE)):
            plane = np.roll(planes[band % 7], band // 7, axis=0)[:height, :width]
            yield np.tile(plane, -(-width // SIDE)).tobytes()

    options = {"shape": shape, "dtype": "uint16", "metadata": {"axes": axes}, "bigtiff": True}
    tifffile.imwrite(path, bands(), **options)


def measure(words, cap=None):
    """Wall seconds, CPU seconds, peak resident bytes with mapped pages, and what was printed."""

    def limit():
        if cap:
            resource.setrlimit(resource.RLIMIT_AS, (int(cap), int(cap)))

    start = time.perf_counter()
    with subprocess.Popen(words, preexec_fn=limit, stdout=subprocess.PIPE) as process:
        _, status, usage = os.wait4(process.pid, 0)
        printed = process.stdout.read()
    if status:
        raise SystemExit(f"{shlex.join(map(str, words))} failed with status {status}")
    wall = time.perf_counter() - start
    return wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, printed


def warm_up(folder, method, axes):
    """Fill the compile cache, and return the recipe's path."""
    write_stack(folder / "small.tif", (20, 128, 128), axes)
    saved = ["-o", folder / "warm.tif", "--save-recipe", folder / "recipe.yaml"]
    saved += ["--span", axes.lstrip("T")]
    measure([*COMMAND, *shlex.split(method), folder / "small.tif", *saved, "--quiet"])
    return folder / "recipe.yaml"


@app.command
def memory(
    scratch: Path,
    *,
    method: str = "gaussian",
    axes: Literal["TYX", "ZYX"] = "TYX",
    gigabytes: Annotated[tuple[float, ...], cyclopts.Parameter(consume_multiple=True)] = (0.1, 1),
    side: int = SIDE,
    plane: int = 0,
    output: Literal["zarr", "tif"] = "zarr",
    cap_gigabytes: float = 2,
):
    """Stream uint16 stacks of square planes, and one large plane, with the address space capped."""
    shapes = [(round(size * 1e9 / 2 / side**2), side, side) for size in gigabytes]
    shapes += [(plane, plane)] * bool(plane)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        warm_up(Path(folder), method, axes)
    print(f"{method}, {axes}, to {output}, capped at {cap_gigabytes} GB")
    print("| Shape | Input, GB | Peak, MB | Peak ratio | Wall, s | CPU, s | CPU, s/GB |")
    first = None
    for shape in shapes:
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            source, target = Path(folder, "in.tif"), Path(folder, f"out.{output}")
            write_stack(source, shape, axes[-len(shape) :])
            words = [*COMMAND, *shlex.split(method), source, "-o", target, "--quiet"]
            words += ["--span", axes[-len(shape) :].lstrip("T")]
            wall, cpu, peak, _ = measure(words, cap_gigabytes * 1e9)
        size, first = 2 * np.prod(shape) / 1e9, first or peak
        print(
            f"| {'×'.join(map(str, shape))} | {size:.2f} | {peak / 1e6:.0f} | {peak / first:.2f} "
            f"| {wall:.1f} | {cpu:.1f} | {cpu / size:.0f} |",
            flush=True,
        )


@app.command
def overhead(scratch: Path, *, method: str = "auto", repeats: int = 3):
    """Time the command, from its start to its exit, and a lazy stack, beside the function."""
    print(f"{method}; best wall time of {repeats}, with CPU time in brackets")
    print("| Stack | Function, s | Command, s | Ratio | Lazy, s | Ratio |")
    for shape, axes in [((128, 512, 512), "TYX"), ((64, 512, 512), "ZYX"), ((2000, 64, 64), "TYX")]:
        with tempfile.TemporaryDirectory(dir=scratch) as name:
            folder = Path(name)
            recipe, source = warm_up(folder, method, axes), folder / "in.tif"
            write_stack(source, shape, axes)
            times = {"function": [], "command": [], "lazy": []}
            for repeat in range(repeats):
                words = [*COMMAND, "run", recipe, source, "-o", folder / f"{repeat}.tif", "-q"]
                times["command"].append(measure(words)[:2])
                for kind in ("function", "lazy"):
                    printed = measure([sys.executable, "-c", SCRIPT, recipe, source, kind])[3]
                    times[kind].append(tuple(map(float, printed.split())))
        function, *others = (np.min(runs, axis=0) for runs in times.values())
        pairs = [function, *(pair for own in others for pair in (own, own / function))]
        cells = " | ".join(f"{wall:.2f} ({cpu:.2f})" for wall, cpu in pairs)
        print(f"| {axes} {'×'.join(map(str, shape))} | {cells} |", flush=True)
    wall, cpu = min(measure([*COMMAND, "--help"])[:2] for _ in range(repeats))
    print(f"--help: {wall:.2f} ({cpu:.2f}) s")


if __name__ == "__main__":
    app()
