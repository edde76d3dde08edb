"""Block matching: groups of similar patches, around references on a grid fixed to the image."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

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
from napari_patchwise.kernels.patches import Pieces, pieces_of
from napari_patchwise.methods.common.grid import Grid
from napari_patchwise.methods.common.tile import FAR, Tile, TileNoise

Indices = NDArray[np.int64]

# Smaller blocks spend more in Python, which holds the GIL. Larger ones leave the cache.
_PLANE_SIDE = 192


class BlockLayout(NamedTuple):
    """Flat indices in an array of the pixels that a block of references reaches."""

    starts: Indices
    """Of each reference."""
    offsets: Indices
    """Of each candidate, from its reference."""
    pieces: Pieces
    """Of a patch of one sample."""


@dataclass(frozen=True, eq=False)
class BlockMatching:
    """How groups are found. Sizes are along (Z, Y, X), and equal along Y and X."""

    grid: Grid
    search_radius: Shape
    """Of the round search window."""
    size: int
    is_sparse: bool = False
    """Whether to compare every other pixel, as on a chessboard. A cleaned guide needs no more."""

    @staticmethod
    @lru_cache(maxsize=256)
    def of(grid: Grid, reach: Shape, size: int, is_sparse: bool = False) -> "BlockMatching":
        """The one instance with these settings, so that its tables are made once."""
        matching = BlockMatching(grid, reach, size, is_sparse)
        found = int(matching.is_candidate.sum())
        if not size <= found <= len(matching.candidates) <= MOST_CANDIDATES:
            raise ValueError(
                f"The search window holds {found} patches. It needs at least the {size} of a "
                f"group, and at most about {MOST_CANDIDATES}. Change its size."
            )
        return matching

    @cached_property
    def halo(self) -> Shape:
        """A pixel lies in a member, whose reference has other members as far again."""
        return tuple(
            2 * r + w - 1 for r, w in zip(self.search_radius, self.grid.patch, strict=True)
        )

    def blocks(self, box: Box, image: Box) -> list[Box]:
        """Blocks of the references whose groups can cover `box`."""
        side = _PLANE_SIDE if self.halo[0] == 0 else max(64, 32 * self.grid.stride[1])
        return self.grid.blocks(box.grown(self.search_radius), image, side)

    def reached(self, block: Box) -> Box:
        """The pixels that the groups of a block can touch, and spare ones after each row."""
        return _reached(self, block)

    def layout(self, block: Box) -> BlockLayout:
        return _layout(self, block.shape)

    def match(self, guide: Tile, block: Box) -> NDArray[np.int32]:
        """The candidates in each group of a block. The first is the reference itself."""
        values = guide.cut(self.reached(block), self.grid.covered(guide.image), FAR)
        first, steps, cell, cells, runs = _search(self, block.shape, len(values))
        members = np.full((math.prod(block.shape), self.size), self._own, np.int32)
        penalties = _penalties(self, len(values), guide.noise)
        match_patches(values, first, block.shape, steps, cell, cells, runs, penalties, members)
        return members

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


# Python's share of a block holds the GIL, so all that can be is worked out once.
@lru_cache(maxsize=4096)
def _reached(matching: BlockMatching, block: Box) -> Box:
    return matching.grid.pixels(block).grown(matching.search_radius).grown((0, 0, 0), (0, 0, RUN))


@lru_cache(maxsize=256)
def _layout(matching: BlockMatching, shape: Shape) -> BlockLayout:
    grid, reached = matching.grid, matching.reached(Box.of(shape))
    _, rows, pitch = reached.shape
    return BlockLayout(
        grid.starts(Box.of(shape), reached),
        matching.candidates @ (rows * pitch, pitch, 1),
        pieces_of((1, *grid.patch), (1, *reached.shape)),
    )


@lru_cache(maxsize=256)
def _search(matching: BlockMatching, shape: Shape, samples: int) -> tuple[Any, ...]:
    """The arguments of `match_patches` that follow from the shape of a block."""
    grid, layout = matching.grid, _layout(matching, shape)
    held = matching.reached(Box.of(shape)).shape
    side = math.gcd(grid.stride[1], grid.patch[1])
    pixels = np.argwhere(np.ones((samples, grid.patch[0], side, side)))
    if matching.is_sparse:
        pixels = pixels[pixels[:, 1:].sum(axis=1) % 2 == 0]
    return (
        int(layout.starts[0]),
        (grid.stride[0] * held[1] * held[2], side),
        np.ravel_multi_index(tuple(pixels.T), (samples, *held)),
        (grid.stride[1] // side, grid.patch[1] // side),
        layout.offsets[::RUN].copy(),
    )


@lru_cache(maxsize=64)
def _penalties(matching: BlockMatching, samples: int, noise: TileNoise) -> Floats:
    # Patches whose noise correlates seem nearer than they are.
    values = samples * math.prod(matching.grid.patch) / (1 + matching.is_sparse)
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
