"""Time the command on ten times the frames, series and files: it should take ten times as long.

python tests/benchmarks/files.py
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
import zarr

import napari_patchwise as pw
from napari_patchwise import io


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


if __name__ == "__main__":
    for make, count in (
        (chunked_along_time, 160),
        (many_series, 20),
        (one_image_in_many_files, 10),
    ):
        _, small, large = (seconds(make, count * times) for times in (1, 1, 10))
        print(f"{make.__name__}: {small:.2f} s, then {large:.2f} s: {large / small:.1f} times")
