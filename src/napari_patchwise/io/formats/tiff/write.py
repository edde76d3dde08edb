"""Write TIFF box by box, in the flavour that keeps the most for Fiji and napari."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_patchwise.core.box import Box
from napari_patchwise.core.units import converted
from napari_patchwise.io.lazy_arrays import transposed
from napari_patchwise.io.raw_file import RawFile
from napari_patchwise.io.stack import RECORD_KEY, SOFTWARE, Stack

# Classic TIFF ends at 4 GB, and each plane needs a directory as well as its pixels.
_CLASSIC_BYTES = 2**32 - 2**25
_DIRECTORY_BYTES = 512
# Compression takes a plane at a time up to this size, and tiles above it.
_PLANE_BYTES = 64 << 20
_TILE = 512
_NOT_XML = re.compile("[\x00-\x1f]")
_LARGEST_RATIONAL = 2**32 - 1
_IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")
_ORIENTATION_TAG, _PALETTE_TAG = 274, 320


class TiffSink:
    """A TIFF laid out in advance, so that boxes can be written in any order."""

    def __init__(self, path: Path, stack: Stack, *, ome: bool, compress: bool) -> None:
        self._path, self._dtype = path, stack.data.dtype
        self._order = _axis_order(stack.axes)
        self._shape = tuple(stack.data.shape[axis] for axis in self._order)
        self._axes = "".join(stack.axes[axis] for axis in self._order)
        if "S" in self._axes and not self._axes.endswith("S"):
            self._axes = self._axes.replace("S", "C")
        self.chunk = (1,) * len(self._shape)
        self._plane = self._shape[self._axes.index("Y") :]
        self._is_tiled = compress and math.prod(self._plane) * self._dtype.itemsize > _PLANE_BYTES
        if 1 in self._shape[: -len(self._plane)]:
            # ImageJ and OME cannot tell an axis of length 1 from none.
            stack = replace(stack, record=stack.record | {"axes": self._axes})
        self._options = self._describe(stack, ome)
        if compress:
            self._raw = RawFile(path.with_suffix(".raw"), 0, self._shape, self._dtype)
            self._raw.path.write_bytes(b"")
        else:
            placed = tifffile.imwrite(path, returnoffset=True, **self._options)
            assert placed is not None
            self._raw = RawFile(path, placed[0], self._shape, self._dtype)

    def missing(self, box: Box) -> list[Box]:
        return [box]

    def write(self, box: Box, pixels: np.ndarray) -> None:
        self._raw.write(transposed(box, self._order), pixels.transpose(self._order))

    def finish(self) -> None:
        if self._raw.path != self._path:
            tile = (_TILE, _TILE) if self._is_tiled else None
            tifffile.imwrite(
                self._path, self._segments(), tile=tile, compression="zlib", **self._options
            )
            self._raw.path.unlink()
        with self._path.open("r+b") as file:
            os.fsync(file.fileno())

    def _segments(self) -> Iterator[np.ndarray]:
        pixels = self._raw.pixels
        segment = (_TILE, _TILE, *self._plane[2:]) if self._is_tiled else self._plane
        leading = len(self._shape) - len(segment)
        for box in Box.of(self._shape).split_on_grid((1,) * leading + segment):
            yield pixels.read(box)[(0,) * leading]

    def _describe(self, stack: Stack, ome: bool) -> dict[str, Any]:
        """tifffile's arguments for the first flavour that can hold the stack."""
        axes, dtype = self._axes, self._dtype
        planes = math.prod(self._shape) // math.prod(self._plane)
        size = math.prod(self._shape) * dtype.itemsize + planes * _DIRECTORY_BYTES
        is_rgb = axes.endswith("S")
        options: dict[str, Any] = {
            "shape": self._shape,
            "dtype": dtype,
            "photometric": "rgb" if is_rgb else "minisblack",
            "bigtiff": size > _CLASSIC_BYTES,
            "software": SOFTWARE,
            "extratags": [],
        }
        if stack.orientation != 1:
            options["extratags"].append((_ORIENTATION_TAG, "H", 1, stack.orientation, False))
        pixel = [_micrometres(stack, stack.spacing.get(axis, 0)) for axis in "XY"]
        fits_imagej = (
            axes == "".join(axis for axis in "TZCYXS" if axis in axes)
            and dtype.name in (("uint8",) if is_rgb else _IMAGEJ_TYPES)
            and not (ome or options["bigtiff"] or self._is_tiled)
            and all(1 / _LARGEST_RATIONAL < side < _LARGEST_RATIONAL for side in pixel if side)
        )
        if fits_imagej:
            header = _imagej_header(stack, axes, planes)
            if len(stack.displays) == 1 and stack.displays[0].colours:
                # ImageJ takes the table of a single channel from TIFF's own palette.
                palette = stack.displays[0].table().T.ravel().astype(np.uint16) << 8
                options["extratags"].append((_PALETTE_TAG, "H", palette.size, palette, True))
            resolution = [1 / (side or 1) for side in pixel]
            return options | {"imagej": True, "metadata": header, "resolution": resolution}
        if stack.displays:  # OME has no lookup tables and no display ranges
            stack = replace(stack, record=stack.record | {"displays": stack.displays})
        if stack.unit and min(pixel) > 1e4 / _LARGEST_RATIONAL:
            per_centimetre = [1e4 / side for side in pixel]
            options |= {"resolution": per_centimetre, "resolutionunit": "CENTIMETER"}
        # OME has no unnamed axis but as a split of T, Z or C, and lacks some types.
        fits_ome = dtype.name not in ("float16", "int64", "uint64")
        if fits_ome and axes.count("Q") <= ome:
            return options | {"ome": True, "metadata": _ome_header(stack, axes, self._shape)}
        fields = ("spacing", "unit", "frame_interval", "channel_names", "origin")
        header = {"axes": axes, RECORD_KEY: stack.record}
        header |= {name: getattr(stack, name) for name in fields}
        return options | {"ome": False, "metadata": header}


def _axis_order(axes: str) -> list[int]:
    """The stack's own order where TIFF allows it, else ImageJ's."""
    if axes.endswith(("YX", "YXS")) and not ("C" in axes and "S" in axes[:-1]):
        return list(range(len(axes)))
    return sorted(range(len(axes)), key=lambda axis: "QTZCYXS".index(axes[axis]))


def _micrometres(stack: Stack, length: float) -> float:
    return converted(length, stack.unit, "µm") if stack.unit else length


def _imagej_header(stack: Stack, axes: str, planes: int) -> dict[str, Any]:
    """In micrometres: Bio-Formats takes the Z step for those, whatever unit the header names."""
    names, record = list(stack.channel_names), stack.record
    if stack.unit not in (None, "µm"):
        record = record | {"unit": stack.unit}
    unit = "micron" if stack.unit else "pixel"
    is_depth_alone = set(stack.spacing) == {"Z"}
    header: dict[str, Any] = {
        "axes": axes,
        "unit": "pixel" if is_depth_alone else unit if stack.spacing else None,
        "zunit": unit if is_depth_alone else None,
        "spacing": _micrometres(stack, stack.spacing.get("Z", 0)) or None,
        "finterval": stack.frame_interval,
        "mode": "composite" if 1 < stack.length("C") <= 7 else None,
        "Labels": names * (planes // len(names)) if names else None,
        "Info": json.dumps({RECORD_KEY: record}) if record else None,
    }
    limits = [end for own in stack.displays for end in own.limits or ()]
    if limits and len(limits) == 2 * len(stack.displays):
        header |= {"min": limits[0], "max": limits[1], "Ranges": limits if limits[2:] else None}
    if len(stack.displays) > 1 and any(own.colours for own in stack.displays):
        header["LUTs"] = [np.ascontiguousarray(own.table().T) for own in stack.displays]
    for axis, position in stack.origin.items():
        header[f"{axis.lower()}origin"] = -position / stack.spacing.get(axis, 1)
    return {key: value for key, value in header.items() if value is not None}


def _ome_header(stack: Stack, axes: str, shape: tuple[int, ...]) -> dict[str, Any]:
    header: dict[str, Any] = {"axes": axes}
    for axis, size in stack.spacing.items():
        header |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": stack.unit or "pixel"}
    if stack.origin:
        header["Plane"] = _plane_positions(stack, axes, shape)
    if stack.frame_interval:
        header |= {"TimeIncrement": stack.frame_interval, "TimeIncrementUnit": "s"}
    channels: dict[str, list[Any]] = {
        "Name": [_NOT_XML.sub(" ", name) for name in stack.channel_names],
        "Color": [
            int.from_bytes(bytes([*own.table()[-1], 255]), signed=True) for own in stack.displays
        ],
    }
    if "Q" not in axes:
        header["Channel"] = {name: values for name, values in channels.items() if values}
    if stack.record:
        header["Description"] = json.dumps({RECORD_KEY: stack.record})
    return header


def _plane_positions(stack: Stack, axes: str, shape: tuple[int, ...]) -> dict[str, Any]:
    outer = axes.index("Y")
    indices = dict(zip(axes, np.indices(shape[:outer]), strict=False))
    planes: dict[str, Any] = {}
    for axis, position in stack.origin.items():
        steps = np.broadcast_to(indices.get(axis, 0), shape[:outer]).ravel()
        planes[f"Position{axis}"] = (position + steps * stack.spacing.get(axis, 0)).tolist()
        planes[f"Position{axis}Unit"] = [stack.unit or "pixel"] * len(steps)
    return planes
