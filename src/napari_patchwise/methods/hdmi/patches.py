"""The patches that a mixture learns from."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.box import Box, Shape
from napari_patchwise.kernels.mixture import gather_shapes
from napari_patchwise.kernels.patches import SPARE_COLUMNS, Pieces, pieces_of
from napari_patchwise.methods.base import Sample
from napari_patchwise.methods.common.grid import Grid
from napari_patchwise.methods.common.tile import Tile, TileNoise

SPARE_PATCHES = 16
"""What an array with a value for each patch needs after the last, for the widest vector."""


def row_length(values: int) -> int:
    """Columns in a matrix of patches of `values` values, with the spare ones."""
    return -(-values // 8) * 8 + SPARE_COLUMNS


@dataclass(frozen=True)
class Patches:
    """Patches that stay in their block until they are needed."""

    block: Floats
    starts: NDArray[np.int64]
    pieces: Pieces
    sigmas: Floats | None
    """The noise's standard deviation in each patch, if few photons can keep it under 1."""

    @classmethod
    def at(
        cls,
        block: Floats,
        starts: NDArray[np.int64],
        patch: Shape,
        offsets: Floats,
        noise: TileNoise,
    ) -> "Patches":
        """The patches at flat indices of a block, less an offset for each colour."""
        sigmas = None
        if noise.variance_at is not None:
            sigmas = np.sqrt(noise.variances(block, starts, patch))
        pieces = pieces_of((len(block), *patch), block.shape)
        return cls(block - offsets[:, None, None, None], starts, pieces, sigmas)

    @classmethod
    def on(cls, tile: Tile, grid: Grid, block: Box, offsets: Floats) -> tuple[Box, "Patches"]:
        """The pixels that are held for a block of a grid, and its patches."""
        reached = grid.pixels(block).grown((0, 0, 0), (0, 0, SPARE_COLUMNS))
        starts = grid.starts(block, reached)
        return reached, cls.at(tile.cut(reached), starts, grid.patch, offsets, tile.noise)

    @classmethod
    def of(cls, sample: Sample, patch: Shape, offsets: Floats) -> "Patches":
        """All the usable patches of a sample, in random order."""
        shape = tuple(map(max, patch, *(crop.box.shape for crop in sample.crops)))
        slot = Box.of(shape).grown((0, 0, 0), (0, 0, SPARE_COLUMNS))
        block = np.concatenate([Tile.whole(crop.values).cut(slot) for crop in sample.crops], axis=1)
        fits = np.zeros((len(sample.crops), *slot.shape), np.bool_)
        is_usable = fits.copy()
        for index, usable in enumerate(sample.usable):
            corners = Box.of([max(n - w, 0) + 1 for n, w in zip(usable.shape, patch, strict=True)])
            fits[index][corners.slices()] = True
            # Padding and gaps are wide, so a patch's first and last pixels stand for it.
            last = usable[tuple(slice(-n, None) for n in corners.shape)]
            is_usable[index][corners.slices()] = usable[corners.slices()] & last
        starts = np.flatnonzero(is_usable if is_usable.any() else fits)
        np.random.default_rng(sample.seed).shuffle(starts)
        return cls.at(block, starts, patch, offsets, sample.crops[0].noise)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, which: slice | NDArray[np.integer]) -> "Patches":
        sigmas = None if self.sigmas is None else self.sigmas[which]
        return Patches(self.block, self.starts[which], self.pieces, sigmas)

    def parts(self, most: int) -> list["Patches"]:
        size = math.ceil(len(self) / math.ceil(len(self) / most))
        return [self[start : start + size] for start in range(0, len(self), size)]

    def gather(self) -> tuple[Floats, Floats]:
        """Shapes with unit noise, and levels with spare ones."""
        shapes = np.zeros((len(self), row_length(self.pieces.values)), np.float32)
        levels = np.zeros(len(self) + SPARE_PATCHES, np.float32)
        gather_shapes(self.block, self.starts, self.pieces, shapes, levels)
        if self.sigmas is not None:
            shapes /= self.sigmas[:, None]
        return shapes, levels
