"""Ways to reach pixels in a file while holding a bounded part of it in memory."""

from __future__ import annotations

import functools
import math
import operator
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from napari_patchwise.core.arrays import BoxArray, grow, overlaps
from napari_patchwise.core.box import Box
from napari_patchwise.io.formats.errors import reading, unsupported

CACHE_BYTES = 32 << 20
_MAX_CHUNK_BYTES = 4 << 30
_MAPPED_PIXELS = 1 << 21


def cast(pixels: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Convert pixels to a type, rounding and clipping where it is an integer one.

    Parameters
    ----------
    pixels : ndarray
        The values, such as a result's image.
    dtype : dtype
        The wanted type.

    Returns
    -------
    ndarray
        `pixels` itself if it has that type, or else a copy.

    Examples
    --------
    >>> import numpy as np
    >>> from napari_patchwise import io
    >>> io.cast(np.array([-3.0, 1.6, 300.0]), "uint8").tolist()
    [0, 2, 255]
    """
    dtype = np.dtype(dtype).newbyteorder("=")
    if dtype.kind in "iu" and pixels.dtype.kind == "f":
        limits = np.iinfo(dtype.name)
        # The largest 32- and 64-bit integers round up, out of range, as floats.
        top = pixels.dtype.type(limits.max)
        top = top if int(top) <= limits.max else np.nextafter(top, pixels.dtype.type(0))
        pixels = np.rint(pixels).clip(limits.min, top)
    return pixels.astype(dtype, copy=False)


def check_chunk(path: Path, shape: Sequence[int], itemsize: int) -> None:
    """Refuse a strip, tile or chunk that is too large to decode."""
    if math.prod(shape) * itemsize > _MAX_CHUNK_BYTES:
        limit = (
            f"its header claims compressed blocks of shape {tuple(shape)}, past the limit of 4 GiB"
        )
        raise unsupported(path, limit, "save it in smaller tiles")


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
        offset = int(root.offset) + array.ctypes.data - root.ctypes.data
        return cls(Path(root.filename).absolute(), offset, array.shape, array.dtype, array.strides)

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
        self.chunks = tuple(chunk)
        self._arguments = (shape, dtype, chunk, load)
        self._edges = [range(0, n + size, size) for n, size in zip(shape, chunk, strict=True)]
        # Neighbouring boxes share strips and planes; a cache spares decoding them again.
        held = CACHE_BYTES // (math.prod(chunk) * self.dtype.itemsize)
        self._load = functools.lru_cache(max(held, 2))(load)

    def __reduce__(self) -> tuple[Any, ...]:
        return Chunked, self._arguments, {"chunks": self.chunks}

    def read(self, box: Box) -> np.ndarray:
        pixels = np.empty(box.shape, self.dtype)
        for index, in_chunk, in_box in overlaps(box, self._edges):
            pixels[in_box] = self._load(index)[in_chunk]
        return pixels


class Transposed(BoxArray):
    """An array from a file, with its axes in another order as by `numpy.transpose`."""

    def __init__(self, array: Any, order: Sequence[int], path: Path) -> None:
        super().__init__([array.shape[axis] for axis in order], array.dtype)
        self.chunks = array.chunks and tuple(array.chunks[axis] for axis in order)
        self._array, self._order, self.path = array, tuple(order), path

    def read(self, box: Box) -> np.ndarray:
        with reading(self.path):
            pixels = self._array[transposed(box, np.argsort(self._order)).slices()]
        return pixels.transpose(self._order).astype(self.dtype, copy=False)


class Frames(BoxArray):
    """An array of frame numbers. `load` takes a number and a box, and gives those pixels."""

    def __init__(
        self,
        numbers: np.ndarray,
        frame: Sequence[int],
        dtype: DTypeLike,
        load: Callable[[int, tuple[slice, ...]], np.ndarray],
    ) -> None:
        super().__init__((*np.shape(numbers), *frame), dtype)
        self._numbers, self._load = np.asarray(numbers), load

    def read(self, box: Box) -> np.ndarray:
        pixels, sides, outer = np.empty(box.shape, self.dtype), box.slices(), self._numbers.ndim
        for at, number in np.ndenumerate(self._numbers[sides[:outer]]):
            pixels[at] = self._load(int(number), sides[outer:])
        return pixels


class Decoded(BoxArray):
    """`decode` of an array's pixels. It may add a last axis of samples, or change its length."""

    def __init__(self, stored: Any, decode: Callable[[Any], np.ndarray], has_samples: bool) -> None:
        self._stored, self._decode, self._outer = stored, decode, stored.ndim - has_samples
        pixel = decode(np.zeros((1, *stored.shape[self._outer :]), stored.dtype))
        super().__init__(stored.shape[: self._outer] + pixel.shape[1:], pixel.dtype)
        if chunks := getattr(stored, "chunks", None):
            self.chunks = chunks[: self._outer] + pixel.shape[1:]

    def read(self, box: Box) -> np.ndarray:
        sides = box.slices()
        samples = (slice(None),) * self._outer + sides[self._outer :]
        return self._decode(np.asarray(self._stored[sides[: self._outer]]))[samples]


class Stacked(BoxArray):
    """Arrays of one shape along a new axis, as by `numpy.stack`."""

    def __init__(self, arrays: Sequence[Any], axis: int) -> None:
        shape, dtype = arrays[0].shape, np.result_type(*(own.dtype for own in arrays))
        super().__init__((*shape[:axis], len(arrays), *shape[axis:]), dtype)
        self._arrays, self._axis = list(arrays), axis

    def read(self, box: Box) -> np.ndarray:
        sides = list(box.slices())
        arrays = self._arrays[sides.pop(self._axis)]
        parts = [np.asarray(own[tuple(sides)], self.dtype) for own in arrays]
        return np.stack(parts, self._axis)


class SharedFile:
    """A library's file object, opened once in each process and used by one thread at a time.

    Opening it for each read would parse the index of all its planes each time.
    """

    def __init__(self, path: Path, open_file: Callable[[Path], Any]) -> None:
        self.path, self._open_file = path, open_file
        self._lock = threading.Lock()
        self._file: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedFile, (self.path, self._open_file)

    @contextmanager
    def use(self) -> Iterator[Any]:
        with self._lock, reading(self.path):
            if self._file is None:
                self._file = self._open_file(self.path)
                if hasattr(self._file, "close"):
                    weakref.finalize(self, self._file.close)
            yield self._file
