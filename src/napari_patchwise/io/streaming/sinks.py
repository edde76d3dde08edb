"""Where the blocks of each part go while an output is built."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from napari_patchwise.core.box import Box, Shape
from napari_patchwise.io.paths import split_suffix
from napari_patchwise.io.stack import Stack
from napari_patchwise.io.streaming.options import Storage
from napari_patchwise.io.streaming.parts import is_label_part

if TYPE_CHECKING:  # zarr is slow to import, and a run on TIFF does without it
    from napari_patchwise.io.formats.zarr.write import ZarrPyramid


class Sink(Protocol):
    """Takes the full-size pixels of one part."""

    #: Boxes are written in whole multiples of this.
    chunk: Shape

    def missing(self, box: Box) -> list[Box]:
        """The parts of a box that no earlier run has written."""

    def write(self, box: Box, pixels: np.ndarray) -> None: ...


class TiffOutput:
    def __init__(
        self, path: Path, work: Path, parts: Mapping[str, Stack], storage: Storage
    ) -> None:
        from napari_patchwise.io.formats.tiff.write import TiffSink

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
        self,
        path: Path,
        work: Path,
        parts: Mapping[str, Stack],
        storage: Storage,
        axes: str,
        chunk: Shape,
    ) -> None:
        from napari_patchwise.io.formats.zarr.write import ZarrPyramid

        self._work, self._parts, self.pyramids = work, parts, {}
        for name, stack in parts.items():
            own = tuple(side for side, axis in zip(chunk, axes, strict=True) if axis in stack.axes)
            self.pyramids[name] = ZarrPyramid(
                work / name,
                stack,
                own,
                storage.zarr_version,
                is_labels=is_label_part(path, name, stack),
            )
        self.sinks = {name: pyramid.levels[0] for name, pyramid in self.pyramids.items()}

    def finish(self) -> None:
        for name, pyramid in self.pyramids.items():
            # A process that was killed leaves the chunks it was writing, under temporary names.
            for leftover in (self._work / name).rglob("*.partial"):
                leftover.unlink()
            pyramid.describe(self._parts[name])
