"""Lay out the parts of a result (image, residual, maps) as TIFF or OME-Zarr."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from napari_patchwise.box import Box, Shape
from napari_patchwise.io.names import TIFF_SUFFIXES, split_suffix
from napari_patchwise.io.stack import Stack
from napari_patchwise.io.staging import partial_path
from napari_patchwise.io.storage import Storage

if TYPE_CHECKING:
    from napari_patchwise.io.write_zarr import ZarrPyramid

IMAGE, RESIDUAL = "image", "residual"


class Sink(Protocol):
    """Where the full-size pixels of one part go."""

    #: Boxes are written in whole multiples of this.
    chunk: Shape

    def missing(self, box: Box) -> list[Box]:
        """The parts of a box that no earlier run has written."""

    def write(self, box: Box, pixels: np.ndarray) -> None: ...


def is_zarr_output(path: Path) -> bool:
    if path.suffix.lower() not in (".zarr", *TIFF_SUFFIXES):
        raise ValueError(f"Cannot write {path}: end its name in .tif, .ome.tif or .ome.zarr.")
    return path.suffix.lower() == ".zarr"


def part_paths(path: Path, parts: Mapping[str, Stack]) -> dict[str, Path]:
    """Where each part lies: beside the image, but for the label maps inside an OME-Zarr.

    The image comes last, as it is renamed last and so marks a whole result.
    """
    stem, suffix = split_suffix(path)
    paths = {
        name: path / "labels" / name
        if is_zarr_output(path) and part.data.dtype.kind in "iu"
        else path.with_name(f"{stem}_{name}{suffix}")
        for name, part in parts.items()
        if name != IMAGE
    }
    return paths | {IMAGE: path}


def final_paths(path: Path, parts: Mapping[str, Stack]) -> dict[str, Path]:
    """The parts that are files or stores of their own."""
    return {name: own for name, own in part_paths(path, parts).items() if own.parent == path.parent}


def is_taken(path: Path) -> bool:
    """Whether an output, finished or not, has this name."""
    stem, suffix = split_suffix(path)
    residual = path.with_name(f"{stem}_{RESIDUAL}{suffix}")
    return any(map(Path.exists, (path, partial_path(path), residual)))


class TiffOutput:
    def __init__(self, path: Path, work: Path, parts: dict[str, Stack], storage: Storage) -> None:
        from napari_patchwise.io.write_tiff import TiffSink

        ome = split_suffix(path)[1].lower().startswith(".ome")
        self.sinks = {
            name: TiffSink(work / name, stack, ome=ome, compress=storage.compress)
            for name, stack in parts.items()
        }
        self.pyramids: dict[str, ZarrPyramid] = {}

    def finish(self) -> None:
        for sink in self.sinks.values():
            sink.finish()


class ZarrOutput:
    def __init__(
        self, path: Path, work: Path, parts: dict[str, Stack], storage: Storage, chunk: Shape
    ) -> None:
        from napari_patchwise.io.write_zarr import ZarrPyramid

        self._root, self._parts, self._version = work / IMAGE, parts, storage.zarr_version
        self._labels = [name for name in parts if name not in final_paths(path, parts)]
        self.pyramids = {}
        for name, stack in parts.items():
            labels = name in self._labels
            folder = self._root / "labels" / name if labels else work / name
            sides = zip(chunk, parts[IMAGE].axes, strict=True)
            own = tuple(side for side, axis in sides if axis in stack.axes)
            self.pyramids[name] = ZarrPyramid(folder, stack, own, self._version, is_labels=labels)
        self.sinks = {name: pyramid.levels[0] for name, pyramid in self.pyramids.items()}

    def finish(self) -> None:
        from napari_patchwise.io.write_zarr import write_group

        # A process that was killed leaves the chunks it was writing, under temporary names.
        for leftover in self._root.parent.rglob("*.partial"):
            leftover.unlink()
        for name, pyramid in self.pyramids.items():
            pyramid.describe(self._parts[name])
        if self._labels:
            write_group(self._root / "labels", self._version, {"labels": self._labels}, {})
