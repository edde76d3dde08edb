"""Lay out the parts of a result (image, residual, maps) as TIFF files or in one OME-Zarr."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from napari_patchwise.box import Box, Shape
from napari_patchwise.io.names import TIFF_SUFFIXES, split_suffix
from napari_patchwise.io.stack import Stack
from napari_patchwise.io.storage import Storage

if TYPE_CHECKING:
    from napari_patchwise.io.write_zarr import ZarrPyramid

IMAGE, RESIDUAL = "image", "residual"


class Sink(Protocol):
    """Where the full-size pixels of one part go."""

    #: Boxes are written in whole multiples of this.
    chunk: Shape
    #: Whether the workers of a cluster may write to it themselves.
    is_shared: bool

    def missing(self, box: Box) -> list[Box]:
        """The parts of a box that no earlier run has written."""

    def write(self, box: Box, pixels: np.ndarray) -> None: ...


def is_zarr_output(path: Path) -> bool:
    if path.suffix.lower() not in (".zarr", *TIFF_SUFFIXES):
        raise ValueError(f"Cannot write {path}: end its name in .tif, .ome.tif or .ome.zarr.")
    return path.suffix.lower() == ".zarr"


def is_labels(name: str, dtype: np.dtype) -> bool:
    return name != IMAGE and dtype.kind in "iu"


def part_path(path: Path, name: str, labels: bool) -> Path:
    """Where a part lies: beside a TIFF, or inside a Zarr."""
    if name == IMAGE:
        return path
    if is_zarr_output(path):
        return path / "labels" / name if labels else path / name
    stem, suffix = split_suffix(path)
    return path.with_name(f"{stem}_{name}{suffix}")


def final_paths(path: Path, names: list[str]) -> dict[str, Path]:
    """What is renamed into place at the end. The image goes last, and so marks a whole result."""
    others = [] if is_zarr_output(path) else [name for name in names if name != IMAGE]
    return {name: part_path(path, name, labels=False) for name in (*others, IMAGE)}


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
    def __init__(self, path: Path, work: Path, parts: dict[str, Stack], storage: Storage) -> None:
        from napari_patchwise.io.write_zarr import ZarrPyramid

        self._root, self._parts, self._version = work / IMAGE, parts, storage.zarr_version
        self._labels = [name for name, part in parts.items() if is_labels(name, part.data.dtype)]
        # A run that was killed leaves the chunks it was writing, under temporary names.
        for leftover in self._root.rglob("*.partial"):
            leftover.unlink()
        self.pyramids = {}
        for name, stack in parts.items():
            labels = name in self._labels
            folder = self._root / part_path(path, name, labels).relative_to(path)
            self.pyramids[name] = ZarrPyramid(folder, stack, self._version, is_labels=labels)
        self.sinks = {name: pyramid.levels[0] for name, pyramid in self.pyramids.items()}

    def finish(self) -> None:
        from napari_patchwise.io.write_zarr import write_group

        for name, pyramid in self.pyramids.items():
            pyramid.describe(self._parts[name])
        if self._labels:
            write_group(self._root / "labels", self._version, {"labels": self._labels}, {})
