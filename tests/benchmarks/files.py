"""Time batches of many frames, series and files.

python tests/benchmarks/files.py growth
    Ten times the frames, series and files should take ten times as long.
python tests/benchmarks/files.py folder [--files 2000] [--side 128] [--method auto]
    A folder of small files, with its report: on one worker, on all cores, and on a dask cluster.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
import zarr

import napari_patchwise as pw
from napari_patchwise import io
from napari_patchwise.core.team import Team
from napari_patchwise.methods import METHODS
from napari_patchwise.viewer.sample import cells


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).poisson(50, shape).astype("uint16")


def chunked_along_time(folder: Path, frames: int) -> Path:
    options = {"chunks": (frames, 32, 32), "dimension_names": list("tyx")}
    zarr.create_array(folder / "a.zarr", data=noise(frames, 256, 256), **options)
    return folder / "a.zarr"


def many_series(folder: Path, count: int) -> Path:
    with tifffile.TiffWriter(folder / "a.ome.tif") as file:
        for plane in noise(count, 64, 64):
            file.write(plane)
    return folder / "a.ome.tif"


def one_image_in_many_files(folder: Path, count: int) -> Path:
    planes = "".join(
        f'<TiffData FirstZ="{z}" PlaneCount="1"><UUID FileName="z{z}.ome.tif">{z}</UUID></TiffData>'
        for z in range(count)
    )
    (folder / "planes").mkdir()
    for z, plane in enumerate(noise(count, 64, 64)):
        header = (
            f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="{z}"><Image>'
            f'<Pixels DimensionOrder="XYZCT" Type="uint16" SizeX="64" SizeY="64" SizeZ="{count}" '
            f'SizeC="1" SizeT="1">{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(folder / f"planes/z{z}.ome.tif", plane, description=header, metadata=None)
    return folder / "planes"


def seconds(make, count: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        source, began = make(Path(folder), count), time.perf_counter()
        outcomes = io.denoise_files(pw.Recipe(method=pw.Gaussian()), source, Path(folder, "out"))
        assert not [own for own in outcomes if own.status == "failed"], outcomes
        return time.perf_counter() - began


def growth() -> None:
    for make, count in (
        (chunked_along_time, 160),
        (many_series, 20),
        (one_image_in_many_files, 10),
    ):
        _, small, large = (seconds(make, count * times) for times in (1, 1, 10))
        print(f"{make.__name__}: {small:.2f} s, then {large:.2f} s: {large / small:.1f} times")


def timed_folder(folder: Path, recipe: pw.Recipe, **options) -> tuple[float, float]:
    """The wall time, and the CPU time of this process alone."""
    with tempfile.TemporaryDirectory() as output:
        began = np.array([time.perf_counter(), time.process_time()])
        with io.Report(output) as report:
            outcomes = io.denoise_files(recipe, folder, output, report=report.add, **options)
        assert {own.status for own in outcomes} == {"written"}, outcomes
        return tuple([time.perf_counter(), time.process_time()] - began)


def small_files(count: int, side: int, method: str) -> None:
    from distributed import Client

    recipe, rng = pw.Recipe(method=METHODS[method]()), np.random.default_rng(0)
    planes = np.pad(cells()[1], ((0, 0), (0, side), (0, side)), "symmetric")
    with tempfile.TemporaryDirectory() as name, Team.start() as team:
        folder, cores = Path(name), team.workers
        for index in range(count):
            z, y, x = rng.integers(0, (16, 256, 256))
            photons = rng.poisson(planes[z, y : y + side, x : x + side] / 2 - 48)
            tifffile.imwrite(folder / f"{index}.tif", (100 + 2 * photons).astype("uint16"))
        timed_folder(folder / "0.tif", recipe)  # compiles
        one, _ = timed_folder(folder, recipe, workers=1)
        print(f"One worker: {one:.1f} s, {1e3 * one / count:.1f} ms a file")
        wall, serial = timed_folder(folder, recipe)
        print(f"{cores} cores: {wall:.1f} s, {one / wall:.2f} times as fast")
        # The calling process opens each header and gathers the report, beside the workers.
        print(
            f"The caller: {1e3 * serial / count:.1f} ms a file, so up to {one / serial:.0f} cores"
        )
        local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
        with Client(n_workers=cores, **local) as client:
            wall, _ = timed_folder(folder, recipe, client=client)
        print(f"A cluster of {cores} workers: {wall:.1f} s, {one / wall:.2f} times as fast")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("what", choices=("growth", "folder"), nargs="?", default="growth")
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--side", type=int, default=128)
    parser.add_argument("--method", choices=METHODS, default="auto")
    given = parser.parse_args()
    growth() if given.what == "growth" else small_files(given.files, given.side, given.method)
