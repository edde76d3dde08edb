"""Read MRC, and DeltaVision's variant of it."""

import struct
import warnings
from functools import partial
from pathlib import Path

import mrc
import mrcfile
import numpy as np

from napari_patchwise.core.units import in_one_unit, seconds, typical_step
from napari_patchwise.io.formats.errors import damaged
from napari_patchwise.io.formats.series import Series
from napari_patchwise.io.lazy_arrays import Mapped
from napari_patchwise.io.stack import Stack

_IMOD_STAMP, _IMOD_STAMP_OFFSET = 1146047817, 152


def read_series(path: Path) -> list[Series]:
    read = _read_deltavision if mrc.DVFile.is_supported_file(str(path)) else _read_mrc
    return [Series("", (path,), partial(read, path))]


def _read_deltavision(path: Path) -> Stack:
    with mrc.DVFile(path) as file:
        header, lengths = file.hdr, file.sizes
        axes = "".join(axis for axis, length in lengths.items() if length > 1 or axis in "YX")
        data = Mapped.of(file.data.reshape([lengths[axis] for axis in axes]))
        sections = np.arange(np.prod(file.shape[:3])).reshape(file.shape[:3])
        firsts = sections[tuple(slice(None) if axis == "T" else 0 for axis in file.axes[:3])]
        stamps = [file.ext_hdr.frame(int(n)).timeStampSeconds for n in firsts if file.ext_hdr]
    sizes, origin = (
        {
            axis: (_decimal(value), "µm")
            for axis, value in zip("ZYX", values, strict=True)
            if axis in axes
        }
        for values in ((header.dz, header.dy, header.dx), (header.z0, header.y0, header.x0))
    )
    waves = (header.wave1, header.wave2, header.wave3, header.wave4, header.wave5)[: header.nc]
    return Stack(
        data,
        axes,
        frame_interval=seconds(typical_step(stamps)),
        channel_names=tuple(f"{wave} nm" for wave in waves if wave),
        **in_one_unit(sizes, origin),
    )


def _read_mrc(path: Path) -> Stack:
    # Older programs leave out the stamps of MRC2014, which mrcfile only warns of if permissive.
    with warnings.catch_warnings(action="ignore"), mrcfile.mmap(path, permissive=True) as file:
        if file.data is None:
            raise damaged(path, "its header does not describe the pixels that it holds")
        header, pixels, is_volume = file.header, file.data, not file.is_image_stack()
        layout = header.mode.dtype.byteorder + "ii"
        stamp, flags = struct.unpack_from(layout, header.tobytes(), _IMOD_STAMP_OFFSET)
        # IMOD's bytes are unsigned unless its first flag is set.
        is_unsigned = pixels.dtype == np.int8 and stamp == _IMOD_STAMP and not flags & 1
        data, voxel = Mapped.of(pixels.view(np.uint8) if is_unsigned else pixels), file.voxel_size
        order = [int(header.maps), int(header.mapr), int(header.mapc)]
        letters = "".join("XYZ"[n - 1] for n in order) if sorted(order) == [1, 2, 3] else "ZYX"
        axes = (letters if is_volume and data.ndim > 2 else "YX").rjust(data.ndim, "Q")
        starts = dict(zip(letters, (header.nzstart, header.nystart, header.nxstart), strict=True))
        sizes = {axis: _decimal(voxel[axis.lower()]) for axis in "ZYX" if axis in axes}
        origin = {
            axis: (_decimal(header.origin[axis.lower()]) or size * starts[axis], "Å")
            for axis, size in sizes.items()
        }
    return Stack(data, axes, **in_one_unit({a: (size, "Å") for a, size in sizes.items()}, origin))


def _decimal(value: float) -> float:
    """The number that was typed, of which the header holds the nearest float32."""
    return float(str(np.float32(value)))
