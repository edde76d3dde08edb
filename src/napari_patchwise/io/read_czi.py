"""Read Zeiss CZI. Each scene is a series, with its mosaic tiles assembled."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from pylibCZIrw import czi

from napari_patchwise.box import Box
from napari_patchwise.io.errors import reading
from napari_patchwise.io.stack import Stack
from napari_patchwise.io.units import in_one_unit, positive
from napari_patchwise.pipeline.blocks import BoxArray

_DTYPES = {
    **dict.fromkeys(("Gray8", "Bgr24"), np.uint8),
    **dict.fromkeys(("Gray16", "Bgr48"), np.uint16),
    **dict.fromkeys(("Gray32Float", "Bgr96Float"), np.float32),
}


def series_names(path: Path) -> list[str]:
    with czi.open_czi(str(path)) as file:
        return [f"scene {scene}" for scene in sorted(file.scenes_bounding_rectangle) or [0]]


def read(path: Path, choose: Callable[[int], int]) -> Stack:
    with czi.open_czi(str(path)) as file:
        data = _Planes(path, file, choose(len(file.scenes_bounding_rectangle) or 1))
        header = file.metadata["ImageDocument"]["Metadata"]
    distances = _listed(header, "Scaling", "Items", "Distance")
    sizes: dict[str, tuple[float, object]] = {
        item["@Id"]: (float(item["Value"]) * 1e6, "µm")
        for item in distances
        if item["@Id"] in data.axes
    }
    dimensions = ("Information", "Image", "Dimensions")
    channels = _listed(header, *dimensions, "Channels", "Channel")
    intervals = _listed(header, *dimensions, "T", "Positions", "Interval", "Increment")
    return Stack(
        data,
        data.axes,
        frame_interval=positive(intervals[0]) if intervals else None,
        channel_names=tuple(channel.get("@Name", "") for channel in channels),
        files=(path,),
        **in_one_unit(sizes),
    )


def _listed(node: Any, *tags: str) -> list[Any]:
    """The XML elements at a path, of which there may be none, one or many."""
    for tag in tags:
        node = (node or {}).get(tag)
    return node if isinstance(node, list) else [node] if node else []


class _Planes(BoxArray):
    def __init__(self, path: Path, file: Any, series: int) -> None:
        scenes = file.scenes_bounding_rectangle_no_pyramid
        self._path, self._scene = path, sorted(scenes)[series] if scenes else None
        self._area = scenes.get(self._scene, file.total_bounding_rectangle_no_pyramid)
        ranges = {axis: range(*ends) for axis, ends in file.total_bounding_box.items()}
        self._first = {axis: span.start for axis, span in ranges.items() if axis not in "YX"}
        stacked = sorted((axis for axis in self._first if len(ranges[axis]) > 1), key="TZC".find)
        self._stacked = stacked
        kinds = list(file.pixel_types.values())
        samples = [3] if kinds[0].startswith("Bgr") else []
        shape = [*(len(ranges[axis]) for axis in stacked), self._area.h, self._area.w, *samples]
        super().__init__(shape, np.result_type(*(_DTYPES[kind] for kind in kinds)))
        letters = "".join(axis if axis in "TZC" else "Q" for axis in stacked)
        self.axes = letters + ("YXS" if samples else "YX")

    def read(self, box: Box) -> np.ndarray:
        pixels = np.empty(box.shape, self.dtype)
        depth = len(self._stacked)
        rows, columns, *samples = box.slices()[depth:]
        corner = (self._area.x + columns.start, self._area.y + rows.start)
        area = (*corner, pixels.shape[depth + 1], pixels.shape[depth])
        with reading(self._path), czi.open_czi(str(self._path)) as file:
            for at in np.ndindex(pixels.shape[:depth]):
                plane = dict(self._first)
                for axis, start, step in zip(self._stacked, box.start, at, strict=False):
                    plane[axis] += start + step
                rgb = file.read(area, plane, self._scene)[..., ::-1]
                pixels[at] = rgb[..., samples[0] if samples else 0]
        return pixels
