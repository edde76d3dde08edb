"""Read Nikon ND2. Each stage position is a series."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import nd2
import numpy as np

from napari_patchwise.box import Box
from napari_patchwise.io.errors import damaged, reading
from napari_patchwise.io.stack import Stack
from napari_patchwise.io.units import in_one_unit, seconds
from napari_patchwise.pipeline.blocks import BoxArray

_FRAME_AXES = "CYXS"


def series_names(path: Path) -> list[str]:
    with nd2.ND2File(path) as file:
        return [f"position {position}" for position in range(file.sizes.get("P", 1))]


def read(path: Path, choose: Callable[[int], int]) -> Stack:
    with nd2.ND2File(path) as file:
        data = _Frames(path, dict(file.sizes), file.dtype, choose(file.sizes.get("P", 1)))
        axes = "".join(axis if axis in "TCZYXS" else "Q" for axis in file.sizes if axis != "P")
        channels = file.metadata.channels or []
        voxel = file.voxel_size()
        known = channels[0].volume.axesCalibrated if channels else (False,) * 3
        sizes: dict[str, tuple[float, object]] = {
            axis: (getattr(voxel, axis.lower()), "µm")
            for axis, is_known in zip("XYZ", known, strict=True)
            if is_known and axis in axes
        }
        loops = [loop.parameters for loop in file.experiment if loop.type == "TimeLoop"]
        loops += [
            loop.parameters.periods[0] for loop in file.experiment if loop.type == "NETimeLoop"
        ]
        # A period of zero asks for frames as fast as they come.
        period = (loops[0].periodMs or loops[0].periodDiff.avg) if loops else None
        if file.attributes.sequenceCount < data.frame_count:
            raise damaged(path, "its header claims more planes than it holds")
        return Stack(
            data,
            axes,
            frame_interval=seconds(period, "ms"),
            channel_names=tuple(channel.channel.name for channel in channels),
            files=(path,),
            **in_one_unit(sizes),
        )


class _Frames(BoxArray):
    """Opens the file for each read: the library maps it, and mapped pages stay resident."""

    def __init__(self, path: Path, sizes: dict[str, int], dtype: np.dtype, position: int) -> None:
        super().__init__([length for axis, length in sizes.items() if axis != "P"], dtype)
        loops = {axis: length for axis, length in sizes.items() if axis not in _FRAME_AXES}
        numbers = np.arange(np.prod(list(loops.values()), dtype=int)).reshape(list(loops.values()))
        self.frame_count = numbers.size
        self._numbers = numbers.take(position, list(loops).index("P")) if "P" in loops else numbers
        self._path = path

    def read(self, box: Box) -> np.ndarray:
        pixels = np.empty(box.shape, self.dtype)
        loops = np.ndim(self._numbers)
        sides = box.slices()
        with reading(self._path), nd2.ND2File(self._path) as file:
            for at, number in np.ndenumerate(self._numbers[sides[:loops]]):
                pixels[at] = file.read_frame(number).reshape(self.shape[loops:])[sides[loops:]]
        return pixels
