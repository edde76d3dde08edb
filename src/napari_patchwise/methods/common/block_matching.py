"""Block matching: groups of similar patches, around references on a grid fixed to the image."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.box import Box, Shape
from napari_patchwise.kernels.matching import (
    EXCLUDED,
    MOST_CANDIDATES,
    RUN,
    RUNS_AT_ONCE,
    match_patches,
)
from napari_patchwise.methods.common.grid import Grid
from napari_patchwise.methods.common.tile import FAR, Tile, TileNoise

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class BlockMatching:
    """How groups are found. Sizes are along (Z, Y, X), and equal along Y and X."""

    grid: Grid
    search_radius: Shape
    """Of the round search window."""
    size: int

    @staticmethod
    @lru_cache(maxsize=256)
    def of(grid: Grid, reach: Shape, size: int) -> "BlockMatching":
        """The one instance with these settings, so that its tables are made once."""
        matching = BlockMatching(grid, reach, size)
        found = int(matching.is_candidate.sum())
        if not size <= found <= len(matching.candidates) <= MOST_CANDIDATES:
            raise ValueError(
                f"The search window holds {found} patches. It needs at least the {size} of a "
                f"group, and at most about {MOST_CANDIDATES}. Change its size."
            )
        return matching

    @property
    def halo(self) -> Shape:
        """A pixel lies in a member, whose reference has other members as far again."""
        return tuple(
            2 * r + w - 1 for r, w in zip(self.search_radius, self.grid.patch, strict=True)
        )

    def blocks(self, box: Box, image: Box) -> list[Box]:
        """Blocks of the references whose groups can cover `box`."""
        return self.grid.blocks(
            box.grown(self.search_radius), image, max(64, 24 * self.grid.stride[1])
        )

    def reached(self, block: Box) -> Box:
        """The pixels that the groups of a block can touch, and spare ones after each row."""
        return self.grid.pixels(block).grown(self.search_radius).grown((0, 0, 0), (0, 0, RUN))

    def match(self, guide: Tile, block: Box) -> NDArray[np.int32]:
        """The candidates in each group of a block. The first is the reference itself."""
        grid, reached = self.grid, self.reached(block)
        values = guide.cut(reached, grid.covered(guide.image), FAR)
        side = math.gcd(grid.stride[1], grid.patch[1])
        members = np.empty((math.prod(block.shape), self.size), np.int32)
        members[:, 0] = self._own
        _, rows, pitch = reached.shape
        match_patches(
            values,
            (self.search_radius[0] * rows + self.search_radius[1]) * pitch + self.search_radius[2],
            block.shape,
            (grid.stride[0] * rows * pitch, side),
            _cell((len(values), grid.patch[0], side, side), values.shape),
            (grid.stride[1] // side, grid.patch[1] // side),
            self.offsets(reached)[::RUN].copy(),
            _penalties(self, len(values), guide.noise),
            members,
        )
        return members

    def offsets(self, reached: Box) -> Indices:
        """The flat offset of each candidate from its reference."""
        return _offsets(self, reached.shape[1:])

    @cached_property
    def candidates(self) -> Indices:
        """The (dz, dy, dx) of each candidate, in runs along X. Some lie outside the window."""
        depth, radius, _ = self.search_radius
        starts = []
        for dz in range(-depth, depth + 1):
            for dy in range(-radius, radius + 1):
                half = math.isqrt((radius + 1) ** 2 - 1 - dy**2)
                runs = max(1, (2 * half + 1 + RUN // 2) // RUN)
                first = max(-(runs * RUN // 2), -radius)
                starts += [(dz, dy, first + run * RUN) for run in range(runs)]
        starts.sort(key=lambda start: start[0] ** 2 + start[1] ** 2 + (start[2] + RUN / 2) ** 2)
        starts += starts[:1] * (-len(starts) % RUNS_AT_ONCE)
        return (np.array(starts)[:, None] + np.arange(RUN)[:, None] * (0, 0, 1)).reshape(-1, 3)

    @cached_property
    def is_candidate(self) -> NDArray[np.bool_]:
        """Which of `candidates` lie in the window, and appear for the first time."""
        found = np.zeros(len(self.candidates), np.bool_)
        found[np.unique(self.candidates, axis=0, return_index=True)[1]] = True
        return found & (self.candidates[:, 2] <= self.search_radius[2])

    @cached_property
    def _own(self) -> int:
        return int(np.argmin(np.abs(self.candidates).sum(axis=1)))


@lru_cache(maxsize=256)
def _cell(cell: Shape, block: Shape) -> Indices:
    return np.ravel_multi_index(np.nonzero(np.ones(cell)), block)


@lru_cache(maxsize=256)
def _offsets(matching: BlockMatching, plane: Shape) -> Indices:
    return matching.candidates @ (plane[0] * plane[1], plane[1], 1)


@lru_cache(maxsize=64)
def _penalties(matching: BlockMatching, samples: int, noise: TileNoise) -> Floats:
    # Patches whose noise correlates seem nearer than they are.
    values = samples * math.prod(matching.grid.patch)
    penalties = 2 * values * noise.correlation(matching.candidates)
    penalties = np.where(matching.is_candidate, penalties - penalties.min() + 1e-3, EXCLUDED)
    penalties[matching._own] = EXCLUDED
    return penalties.astype(np.float32)


@lru_cache(maxsize=64)
def candidate_correlations(matching: BlockMatching, noise: TileNoise) -> tuple[Indices, Floats]:
    """A number for each candidate, and a table whose middle plus a difference of two numbers
    gives the correlation of their noise. The table is empty for white noise."""
    if noise.is_white:
        return np.zeros(0, np.int64), np.zeros(0, np.float32)
    widest = 2 * np.array(matching.search_radius)
    _, rows, columns = shape = 2 * widest + 1
    table = noise.correlation(np.argwhere(np.ones(shape)) - widest)
    return matching.candidates @ (rows * columns, columns, 1), table.astype(np.float32)
