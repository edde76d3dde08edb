"""Uncompressed pixels in C order, written box by box in any order."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_patchwise.core.box import Box, Shape
from napari_patchwise.io.lazy_arrays import Mapped


@dataclass(frozen=True)
class RawFile:
    """The pixels start at `offset` in a file that exists."""

    path: Path
    offset: int
    shape: Shape
    dtype: np.dtype

    def write(self, box: Box, pixels: np.ndarray) -> None:
        pixels = np.ascontiguousarray(pixels, self.dtype)
        # Axes after the last one that the box cuts are contiguous in the file.
        cut = max((i for i, n in enumerate(box.shape) if n < self.shape[i]), default=0)
        starts = [*map(range, box.start[:cut], box.stop), *([at] for at in box.start[cut:])]
        places = np.ravel_multi_index(np.ix_(*starts), self.shape).ravel()
        # Not a memory map: there a full disk is a bus error, not an exception.
        with self.path.open("r+b") as file:
            for place, run in zip(places.tolist(), pixels.reshape(len(places), -1), strict=True):
                file.seek(self.offset + place * self.dtype.itemsize)
                file.write(run.data)

    @property
    def pixels(self) -> Mapped:
        return Mapped(self.path, self.offset, self.shape, self.dtype)
