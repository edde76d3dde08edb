"""Array types, arrays that are read one box at a time, and the chunks that a box touches."""

from __future__ import annotations

import itertools
import math
import operator
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from napari_patchwise.core.box import Box

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.integer]
Slices = tuple[slice, ...]


def grow(step: Sequence[int], shape: Sequence[int], pixels: int) -> tuple[int, ...]:
    """Enlarge a box shape by whole multiples, last axis first, to at most so many pixels."""
    grown = [min(size, length) for size, length in zip(step, shape, strict=True)]
    for axis in reversed(range(len(grown))):
        grown[axis] = min(grown[axis] * max(pixels // math.prod(grown), 1), shape[axis])
    return tuple(grown)


def overlaps(
    box: Box, edges: Sequence[Sequence[int]]
) -> Iterator[tuple[tuple[int, ...], Slices, Slices]]:
    """For each chunk that a box touches: its index, and the shared part in it and in the box.

    `edges` lists, for each axis, where each chunk starts and where the last one ends.
    """
    per_axis = []
    for side, cuts in zip(box.slices(), edges, strict=True):
        parts = []
        for index in range(bisect_right(cuts, side.start) - 1, bisect_left(cuts, side.stop)):
            start, stop = max(side.start, cuts[index]), min(side.stop, cuts[index + 1])
            in_chunk = slice(start - cuts[index], stop - cuts[index])
            parts.append((index, in_chunk, slice(start - side.start, stop - side.start)))
        per_axis.append(parts)
    for combination in itertools.product(*per_axis):
        indices, in_chunks, in_box = zip(*combination, strict=True)
        yield indices, in_chunks, in_box


class BoxArray(ABC):
    """A read-only array that fetches only what is indexed, with integers and slices."""

    chunks: tuple[int, ...] | None = None
    """The shape of the blocks that can only be decoded whole, if there are such."""

    def __init__(self, shape: Sequence[int], dtype: DTypeLike) -> None:
        self.shape = tuple(int(length) for length in shape)
        self.dtype = np.dtype(dtype).newbyteorder("=")
        self.ndim = len(self.shape)
        self.size = math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize

    @abstractmethod
    def read(self, box: Box) -> np.ndarray:
        """The pixels of a box that is not empty."""

    def __getitem__(self, key: Any) -> np.ndarray:
        keys = list(key) if isinstance(key, tuple) else [key]
        at = next((i for i, item in enumerate(keys) if item is Ellipsis), len(keys))
        given = keys[:at], keys[at + 1 :]
        keys = given[0] + [slice(None)] * (self.ndim - sum(map(len, given))) + given[1]
        spans: list[tuple[int, int]] = []
        picks: list[slice | int] = []
        for item, length in zip(keys, self.shape, strict=True):
            if isinstance(item, slice):
                kept = range(length)[item]
                ends = sorted((kept[0], kept[-1])) if kept else (0, -1)
                spans.append((ends[0], ends[1] + 1))
                picks.append(slice(None, None, kept.step))
            else:
                index = range(length)[operator.index(item)]
                spans.append((index, index + 1))
                picks.append(0)
        box = Box(*zip(*spans, strict=True))
        pixels = self.read(box) if all(box.shape) else np.empty(box.shape, self.dtype)
        return pixels[tuple(picks)]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)


class Excerpt(BoxArray):
    """One box of a larger array, indexed in the coordinates of the whole."""

    def __init__(self, pixels: np.ndarray, box: Box, shape: Sequence[int]) -> None:
        super().__init__(shape, pixels.dtype)
        self._pixels, self._box = pixels, box

    def read(self, box: Box) -> np.ndarray:
        if box.within(self._box) != box:
            raise IndexError(f"{box} reaches outside the excerpt {self._box}")
        return self._pixels[box.slices(self._box)].astype(self.dtype, copy=False)


def chunk_shape(array: Any) -> tuple[int, ...] | None:
    """The largest of the blocks in which a dask, Zarr, HDF5 or `BoxArray` array is read whole."""
    chunks = getattr(array, "chunks", None)
    if not chunks:
        return None
    sides = (max(own) if isinstance(own, tuple) else own for own in chunks)
    return tuple(map(min, sides, array.shape))
