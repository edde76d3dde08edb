"""Write an OME-Zarr pyramid chunk by chunk, from any number of processes."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numcodecs import Blosc
from zarr.codecs import BloscCodec

from napari_patchwise.core.arrays import grow
from napari_patchwise.core.box import Box, Shape
from napari_patchwise.core.units import long_name
from napari_patchwise.io.display import Display
from napari_patchwise.io.formats.zarr.read import ome_attributes
from napari_patchwise.io.lazy_arrays import Transposed, cast, transposed
from napari_patchwise.io.stack import RECORD_KEY, Stack

_SMALLEST_LEVEL = 512
# Small planes share a chunk: a file for each would cost more than denoising it.
_MIN_CHUNK_PIXELS = 256**2
_AXIS_TYPES = {"T": "time", "C": "channel", "S": "channel", **dict.fromkeys("ZYX", "space")}
_STAIN_COLOURS = ("00FF00", "FF00FF", "00FFFF", "FF0000", "FFFF00", "0000FF")
_SAMPLE_COLOURS = ("FF0000", "00FF00", "0000FF", "FFFFFF")


class ZarrLevel:
    """One level, indexed in the stack's order. A chunk's file appears only when it is whole."""

    def __init__(self, path: Path, stack: Stack, shape: Shape, chunk: Shape, version: str) -> None:
        self._path, self._order = path, _axis_order(stack.axes)
        self.shape = shape
        self.chunk = grow(chunk, shape, _MIN_CHUNK_PIXELS)
        if version == "0.4":
            layout: dict[str, Any] = {
                "zarr_format": 2,
                "compressors": Blosc("lz4"),
                "chunk_key_encoding": {"name": "v2", "separator": "/"},
            }
        else:
            layout = {
                "compressors": BloscCodec(cname="lz4", shuffle="shuffle"),
                "dimension_names": [axis["name"] for axis in _describe_axes(stack)],
            }
        if not any((path / name).exists() for name in ("zarr.json", ".zarray")):
            zarr.create_array(
                path,
                shape=[shape[axis] for axis in self._order],
                chunks=tuple(self.chunk[axis] for axis in self._order),
                dtype=stack.data.dtype,
                **layout,
            )
        # A chunk of zeros is written too, so that an absent file means work to do.
        self._array = zarr.open_array(path, mode="r+").with_config({"write_empty_chunks": True})
        self.pixels = Transposed(self._array, np.argsort(self._order).tolist(), path)

    def missing(self, box: Box) -> list[Box]:
        return [part for part in box.split_on_grid(self.chunk) if not self._has(part)]

    def _has(self, part: Box) -> bool:
        index = tuple(part.start[axis] // self.chunk[axis] for axis in self._order)
        file = self._path / self._array.metadata.encode_chunk_key(index)
        return file.exists() and file.stat().st_size > 0

    def write(self, box: Box, pixels: np.ndarray) -> None:
        missing = self.missing(box)
        for part in [box] if missing == box.split_on_grid(self.chunk) else missing:
            stored = pixels[part.slices(box)].transpose(self._order)
            self._array[transposed(part, self._order).slices()] = stored


class ZarrPyramid:
    """The levels of one image, each half the size of the last along Y and X."""

    def __init__(
        self, path: Path, stack: Stack, chunk: Shape, version: str, *, is_labels: bool
    ) -> None:
        self._path, self._version, self._is_labels = path, version, is_labels
        self._plane = [stack.axes.index(axis) for axis in "YX"]
        self._factors = [2 if axis in "YX" else 1 for axis in stack.axes]
        shapes = [tuple(stack.data.shape)]
        while max(shapes[-1][axis] for axis in self._plane) > _SMALLEST_LEVEL:
            shapes.append(tuple(-(-n // f) for n, f in zip(shapes[-1], self._factors, strict=True)))
        self.levels = [
            ZarrLevel(path / str(level), stack, shape, chunk, version)
            for level, shape in enumerate(shapes)
        ]

    def reduce(self, level: int, box: Box) -> None:
        """Fill a box of a level from the level below: means of 2×2 pixels, or one label in 4."""
        finer = self.levels[level - 1].pixels
        doubled = Box(*(tuple(np.multiply(corner, self._factors).tolist()) for corner in box))
        pixels = finer.read(doubled.within(Box.of(finer.shape)))
        for axis in self._plane:
            rows = np.moveaxis(pixels, axis, 0)
            halved = rows[::2]
            if not self._is_labels:
                halved = halved.astype(np.result_type(rows, np.float32))
                with np.errstate(invalid="ignore"):
                    halved[: len(rows) // 2] = 0.5 * halved[: len(rows) // 2] + 0.5 * rows[1::2]
            pixels = np.moveaxis(halved, 0, axis)
        self.levels[level].write(box, cast(pixels, finer.dtype))

    def describe(self, stack: Stack) -> None:
        """Write the metadata that makes the levels an image."""
        order = _axis_order(stack.axes)
        scale, shift = np.array(stack.scale)[order], np.array(stack.translate)[order]
        datasets = []
        for level in range(len(self.levels)):
            reduced = scale * np.array(self._factors)[order] ** level
            transforms = [{"type": "scale", "scale": reduced.tolist()}]
            if level or shift.any():
                centre = shift + (reduced - scale) / 2
                transforms.append({"type": "translation", "translation": centre.tolist()})
            datasets.append({"path": str(level), "coordinateTransformations": transforms})
        image = {"axes": _describe_axes(stack), "datasets": datasets}
        own_version = {"version": "0.4"} if self._version == "0.4" else {}
        ome: dict[str, Any] = {"multiscales": [image | own_version]}
        if self._is_labels:
            ome["image-label"] = {"source": {"image": "../../"}} | own_version
        else:
            ome["omero"] = {"channels": self._describe_channels(stack)}
        record = stack.record | {"axes": stack.axes, "axis_order": np.argsort(order).tolist()}
        if stack.displays:  # OME-Zarr has one colour for a channel, and no lookup table
            record["displays"] = stack.displays
        _write_group(self._path, self._version, ome, {RECORD_KEY: record})

    def _describe_channels(self, stack: Stack) -> list[dict[str, Any]]:
        """Names, colours and display ranges. Unknown ranges are those of a middle plane."""
        coarsest = self.levels[-1].pixels
        letter = "C" if "C" in stack.axes else "S"
        count = stack.length(letter)
        colours = _SAMPLE_COLOURS if letter == "S" else _STAIN_COLOURS
        channels = []
        for channel in range(count):
            picks = {"Y": slice(None), "X": slice(None), letter: channel}
            lengths = zip(stack.axes, coarsest.shape, strict=True)
            plane = coarsest[tuple(picks.get(axis, length // 2) for axis, length in lengths)]
            finite = plane[np.isfinite(plane)]
            low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
            display = stack.displays[channel] if stack.displays else Display()
            start, end = display.limits or (low, high)
            colour = colours[channel % len(colours)] if count > 1 else "FFFFFF"
            channels.append(
                {
                    "active": True,
                    "color": display.colours[-1][1:].upper() if display.colours else colour,
                    "window": {
                        "min": min(low, start),
                        "start": start,
                        "end": end,
                        "max": max(high, end),
                    },
                }
                | ({"label": stack.channel_names[channel]} if stack.channel_names else {})
            )
        return channels


def list_labels(store: Path, names: list[str]) -> None:
    """Add to the list of a store's label images, which keeps those that it has."""
    version = "0.5" if (store / "zarr.json").exists() else "0.4"
    group = zarr.open_group(store / "labels", mode="a", zarr_format=3 if version == "0.5" else 2)
    ome = ome_attributes(group)
    ome["labels"] = list(dict.fromkeys([*ome.get("labels", ()), *names]))
    group.attrs.update({"ome": {"version": version} | ome} if version == "0.5" else ome)


def _write_group(path: Path, version: str, ome: dict[str, Any], other: dict[str, Any]) -> None:
    attributes = ome if version == "0.4" else {"ome": {"version": version} | ome}
    group = zarr.open_group(path, mode="a", zarr_format=2 if version == "0.4" else 3)
    group.attrs.put(attributes | other)


def _axis_order(axes: str) -> list[int]:
    """The order that the format requires: time, channel, space."""
    return sorted(range(len(axes)), key=lambda axis: "TQCSZYX".index(axes[axis]))


def _describe_axes(stack: Stack) -> list[dict[str, str]]:
    described = []
    for axis in _axis_order(stack.axes):
        letter, unit = stack.axes[axis], stack.units[axis]
        name = "c" if letter == "S" and "C" not in stack.axes else letter.lower()
        entry = {"name": f"{name}{axis}" if stack.axes.count(letter) > 1 else name}
        if letter in _AXIS_TYPES:
            entry["type"] = _AXIS_TYPES[letter]
        if unit:
            entry["unit"] = "second" if letter == "T" else long_name(unit)
        described.append(entry)
    return described
