"""Ways to reach pixels in a file while holding a bounded part of it in memory."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from napari_patchwise.box import Box
from napari_patchwise.io.errors import reading
from napari_patchwise.pipeline.blocks import BoxArray, grow, overlaps

CACHE_BYTES = 32 << 20
MAX_CHUNK_BYTES = 4 << 30
_MAPPED_PIXELS = 1 << 21


def cast(pixels: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Convert to a type, rounding and clipping where it is an integer one."""
    dtype = np.dtype(dtype).newbyteorder("=")
    if dtype.kind in "iu" and pixels.dtype.kind == "f":
        limits = np.iinfo(dtype.name)
        # The largest 32- and 64-bit integers round up, out of range, as floats.
        top = pixels.dtype.type(limits.max)
        top = top if int(top) <= limits.max else np.nextafter(top, pixels.dtype.type(0))
        pixels = np.rint(pixels).clip(limits.min, top)
    return pixels.astype(dtype, copy=False)


def transposed(box: Box, order: Iterable[int]) -> Box:
    return Box(*zip(*((box.start[axis], box.stop[axis]) for axis in order), strict=True))


class Mapped(BoxArray):
    """Uncompressed pixels, mapped for each read so that no page stays resident."""

    def __init__(
        self,
        path: Path,
        offset: int,
        shape: Sequence[int],
        dtype: DTypeLike,
        strides: Sequence[int] | None = None,
    ) -> None:
        super().__init__(shape, dtype)
        self.path = path
        self._offset, self._stored = offset, np.dtype(dtype)
        packed = [math.prod(shape[axis + 1 :]) * self.dtype.itemsize for axis in range(self.ndim)]
        self._strides = tuple(strides or packed)

    @classmethod
    def of(cls, array: Any) -> Any:
        """A numpy memory map, or a view of one, as a `Mapped`; any other array as it is."""
        root = array
        while isinstance(getattr(root, "base", None), np.ndarray):
            root = root.base
        # A copy-on-write map may differ from its file, and a temporary one has no name.
        if not isinstance(root, np.memmap) or root.mode == "c" or not root.filename:
            return array
        if not Path(root.filename).exists():
            return array
        offset = root.offset + array.ctypes.data - root.ctypes.data
        return cls(Path(root.filename), offset, array.shape, array.dtype, array.strides)

    def read(self, box: Box) -> np.ndarray:
        pixels = np.empty(box.shape, self.dtype)
        # The kernel maps long runs of pages around each one touched, so map a stretch at a time.
        for part in box.split_on_grid(grow((1,) * self.ndim, self.shape, _MAPPED_PIXELS)):
            with reading(self.path):
                pixels[part.slices(box)] = self._map(part)
        return pixels

    def _map(self, box: Box) -> np.ndarray:
        first = self._offset + sum(map(operator.mul, box.start, self._strides))
        reaches = [(n - 1) * stride for n, stride in zip(box.shape, self._strides, strict=True)]
        before = -sum(reach for reach in reaches if reach < 0)
        length = sum(map(abs, reaches)) + self.dtype.itemsize
        with self.path.open("rb", buffering=0) as file:
            stretch = np.memmap(file, mode="r", offset=first - before, shape=length)
        return np.ndarray(box.shape, self._stored, stretch, before, self._strides)


class Chunked(BoxArray):
    """Pixels that are decoded a chunk at a time. `load` takes a chunk's index in the grid."""

    def __init__(
        self,
        shape: Sequence[int],
        dtype: DTypeLike,
        chunk: Sequence[int],
        load: Callable[[tuple[int, ...]], Any],
    ) -> None:
        super().__init__(shape, dtype)
        self._arguments = (shape, dtype, chunk, load)
        self._edges = [range(0, n + size, size) for n, size in zip(shape, chunk, strict=True)]
        # Neighbouring boxes share strips and planes; a cache spares decoding them again.
        held = CACHE_BYTES // (math.prod(chunk) * self.dtype.itemsize)
        self._load = functools.lru_cache(max(held, 1))(load)

    def __reduce__(self) -> tuple[Any, ...]:
        return Chunked, self._arguments

    def read(self, box: Box) -> np.ndarray:
        pixels = np.empty(box.shape, self.dtype)
        for index, in_chunk, in_box in overlaps(box, self._edges):
            pixels[in_box] = self._load(index)[in_chunk]
        return pixels


class Transposed(BoxArray):
    """An array from a file, with its axes in another order as by `numpy.transpose`."""

    def __init__(self, array: Any, order: Sequence[int], path: Path) -> None:
        super().__init__([array.shape[axis] for axis in order], array.dtype)
        self.chunks = tuple(array.chunks[axis] for axis in order)
        self._array, self._order, self.path = array, tuple(order), path

    def read(self, box: Box) -> np.ndarray:
        with reading(self.path):
            pixels = self._array[transposed(box, np.argsort(self._order)).slices()]
        return pixels.transpose(self._order).astype(self.dtype, copy=False)


def is_portable(array: Any) -> bool:
    """Whether the array is a reference to files, which another process can read for itself."""
    store = getattr(array, "store", None)
    return isinstance(array, BoxArray) or hasattr(store, "root") or hasattr(store, "fs")


def files_of(array: Any) -> list[Path]:
    """The files or Zarr folders behind a memory map, a Zarr array, or a dask array over one."""
    if hasattr(array, "dask"):
        wrapped = (
            layer for name, layer in array.dask.layers.items() if name.startswith("original-")
        )
        return [file for layer in wrapped for inner in layer.values() for file in files_of(inner)]
    array = Mapped.of(array)
    if isinstance(array, Mapped | Transposed):
        return [array.path]
    root = getattr(getattr(array, "store", None), "root", None)
    return [Path(root) / array.path] if root else []
