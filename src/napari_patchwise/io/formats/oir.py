"""Read Olympus OIR, with the numbered files that continue a large one."""

import struct
from functools import partial
from pathlib import Path

import numpy as np
import oirfile

from napari_patchwise.core.arrays import BoxArray
from napari_patchwise.core.axis_names import distinct_axes, with_plane
from napari_patchwise.core.box import Box
from napari_patchwise.core.units import in_one_unit, seconds, typical_step
from napari_patchwise.io.formats.errors import damaged
from napari_patchwise.io.formats.series import Series
from napari_patchwise.io.lazy_arrays import SharedFile, Transposed
from napari_patchwise.io.stack import Stack

_SIZE_OFFSET = 32


def read_series(path: Path) -> list[Series]:
    files = (
        path,
        *sorted(
            own
            for own in path.parent.glob("*_[0-9][0-9][0-9][0-9][0-9]")
            if own.name[:-6] == path.stem
        ),
    )
    return [Series("", files, partial(_open, files))]


def _open(files: tuple[Path, ...]) -> Stack:
    for path in files:  # oirfile only logs this, and pads with zeros
        with path.open("rb") as content:
            (stated,) = struct.unpack_from("<Q", content.read(_SIZE_OFFSET + 8), _SIZE_OFFSET)
        if stated > path.stat().st_size:
            raise damaged(path, "it is shorter than its header says")
    with oirfile.OirFile(files[0]) as file:
        data: BoxArray = _Unpacked(files[0], file.shape, file.dtype)
        dimensions, coordinates = list(file.dims), file.coords
    if "S" in dimensions:
        order = sorted(range(data.ndim), key=lambda at: dimensions[at] == "S")
        data, dimensions = Transposed(data, order, files[0]), [dimensions[at] for at in order]
    axes = with_plane(distinct_axes((name.replace("L", "C") for name in dimensions), data.shape))
    colour = dict(zip(axes, dimensions, strict=True)).get("C", "C")
    names = [f"{own:g} nm" if colour == "L" else str(own) for own in coordinates.get(colour, ())]
    space = {axis: coordinates[axis] for axis in "ZYX" if axis in coordinates}
    return Stack(
        data,
        axes,
        frame_interval=seconds(typical_step(coordinates.get("T", ()))) if "T" in axes else None,
        channel_names=tuple(names),
        **in_one_unit(
            {axis: (typical_step(positions), "µm") for axis, positions in space.items()},
            {axis: (positions[0], "µm") for axis, positions in space.items()},
        ),
    )


class _Unpacked(BoxArray):
    """oirfile reads only whole images, so the first read unpacks one into a temporary file."""

    def __init__(self, path: Path, shape: tuple[int, ...], dtype: np.dtype) -> None:
        super().__init__(shape, dtype)
        self._pixels = SharedFile(path, _unpack)

    def read(self, box: Box) -> np.ndarray:
        with self._pixels.use() as pixels:
            return np.array(pixels[box.slices()], self.dtype)


def _unpack(path: Path) -> np.ndarray:
    with oirfile.OirFile(path) as file:
        return file.asarray(out="memmap")
