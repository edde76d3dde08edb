"""Where the blocks lie, and which are neighbours. Images of one shape share these tables."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

SIDE = 8

Indices = NDArray[np.intp]
Grids = tuple[tuple[int, int, int], ...]


@dataclass(frozen=True)
class Lattice:
    """Blocks of `SIDE` pixels, numbered crop by crop, then along planes, rows and columns."""

    grids: Grids
    """Planes, rows and columns of blocks in each crop."""
    stride: int

    @staticmethod
    @lru_cache(maxsize=8)
    def of(grids: Grids, stride: int) -> "Lattice":
        return Lattice(grids, stride)

    @property
    def overlap(self) -> float:
        """How many blocks share the evidence of one."""
        return max(1.0, (0.8 * SIDE / self.stride) ** 2)

    @cached_property
    def phases(self) -> Indices:
        """Which of the four pixels of a 2×2 pattern each block starts on."""
        _, rows, columns = self._places[0] % 2
        return 2 * rows + columns

    @cached_property
    def corners(self) -> tuple[Indices, Indices, Indices, Indices]:
        """Of each block: its crop, and its plane, row and column of pixels there."""
        planes, rows, columns = self._places[0]
        crops = np.repeat(np.arange(len(self.grids)), np.prod(self.grids, axis=1))
        return crops, planes, rows * self.stride, columns * self.stride

    def around(self, values: NDArray) -> NDArray:
        """The sum of per-block `values` over the eight nearest blocks that share no pixel."""
        padded = np.zeros(len(values) + 1, values.dtype)
        padded[:-1] = values
        return padded.take(self._neighbours).sum(axis=0)

    def pairs(self, axis: int, lag: int) -> tuple[Indices, Indices]:
        """The blocks that have another `lag` further along an axis, and those others."""
        places, lengths, steps = (table[axis] for table in self._places)
        first = np.flatnonzero(places + lag < lengths)
        return first, first + lag * steps[first]

    def between_planes(self, lag: int) -> "Lattice":
        """The lattice of `pairs(0, lag)`."""
        return self.of(tuple((n - lag, y, x) for n, y, x in self.grids if n > lag), self.stride)

    @cached_property
    def _places(self) -> tuple[Indices, Indices, Indices]:
        """(3, n) each: a block's index in its grid, that grid's shape, and its strides."""
        counts = np.prod(self.grids, axis=1)
        lengths = np.repeat(np.transpose(self.grids), counts, axis=1)
        steps = np.array([lengths[1] * lengths[2], lengths[2], np.ones_like(lengths[2])])
        within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        return within // steps % lengths, lengths, steps

    @cached_property
    def _neighbours(self) -> Indices:
        """(8, n), with n for a neighbour that is missing."""
        places, lengths, steps = (table[1:] for table in self._places)
        moves = -(-SIDE // self.stride) * np.array([-1, 0, 1])[:, None, None]
        inside = (places + moves >= 0) & (places + moves < lengths)
        count, offsets = places.shape[1], moves * steps
        found = np.arange(count) + offsets[:, None, 0] + offsets[None, :, 1]
        found[~(inside[:, None, 0] & inside[None, :, 1])] = count
        return np.delete(found.reshape(9, count), 4, axis=0)
