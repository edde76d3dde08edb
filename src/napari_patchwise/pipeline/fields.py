"""Test a sample for noise that differs by plane or by place and, if so, read more to map it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.team import Team
from napari_patchwise.noise.estimate.dct_blocks import Blocks, cut_blocks
from napari_patchwise.noise.estimate.lattice import SIDE
from napari_patchwise.noise.estimate.plane_differences import plane_differences
from napari_patchwise.noise.estimate.unevenness import Powers
from napari_patchwise.noise.field import NoiseField
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.correction import Correction
from napari_patchwise.pipeline.crops import Crop, Cropper

_PIXELS_FOR_PLACES, _SIDE_FOR_PLANES, _BLOCKS_FOR_PLANES = 2**23, 256, 400
_CELLS_TO_TEST, _CELLS_TO_MAP, _LEAST_CELL = 8, 40, 16
_UNEVEN_SHARE = 0.05
# Planes whose differences keep less of their fine power are too alike to show the noise.
_LEAST_KEPT = 0.3


@dataclass(frozen=True)
class FieldSearch:
    """In one colour sample, whose `crops` give `blocks` after the `correction` so far."""

    cropper: Cropper
    sample: int
    crops: list[Crop]
    blocks: Blocks
    correction: Correction

    def by_plane(self, team: Team) -> NoiseField | None:
        model, count = self._model, self.cropper.layout.plane_count
        if count == 1 or model.plane_correlation:
            return None
        numbers = np.concatenate([crop.planes for crop in self.crops])
        firsts = np.cumsum([0] + [len(crop.planes) for crop in self.crops])
        seen, groups = np.unique(numbers, return_inverse=True)
        in_crop, plane, _, _ = self.blocks.lattice.corners
        sampled = Powers.of(self.blocks, model, groups[firsts[in_crop] + plane], len(seen))
        if not sampled.planes_are_uneven(model):
            return None

        def powers(number: int) -> Powers:
            crop = self.cropper.plane(number, _SIDE_FOR_PLANES)[self.sample]
            blocks = cut_blocks([crop.corrected(self.correction)], _BLOCKS_FOR_PLANES)
            return Powers.of(blocks, model, np.full(len(blocks.levels), number), count)

        everything = Powers.joined(list(team.map(powers, range(count))))
        if not everything.planes_are_uneven(model) or everything.differ_in_blur:
            return None
        scales, offsets = everything.line(None)
        return NoiseField(plane_scales=_rounded(scales), plane_offsets=_rounded(offsets))

    def by_place(self, team: Team) -> NoiseField | None:
        side = math.isqrt(math.prod(self.cropper.layout.plane_shape))
        cell = max(side // _CELLS_TO_TEST, 2 * _LEAST_CELL)
        if not self._in_cells(self.crops, self.blocks, cell).are_uneven(_UNEVEN_SHARE):
            return None
        cell = max(side // _CELLS_TO_MAP, _LEAST_CELL)
        crops = self.cropper.sample(_PIXELS_FOR_PLACES // self.cropper.layout.samples, team)
        parts = [
            self._in_cells([crop], cut_blocks([crop.corrected(self.correction)]), cell)
            for crop in crops[self.sample]
        ]
        scales, offsets = Powers.joined(parts).line(self._grid(cell))
        tables = {
            name: tuple(
                map(_rounded, own.reshape(self._grid(cell)) if np.ptp(own) else own[:1, None])
            )
            for name, own in (("scales", scales), ("offsets", offsets))
        }
        return (self._model.field or NoiseField()).model_copy(update={**tables, "cell": cell})

    def _in_cells(self, crops: list[Crop], blocks: Blocks, cell: int) -> Powers:
        change = None if self._model.plane_correlation else plane_differences(blocks)
        if change and change.kept > _LEAST_KEPT:  # a texture that stands still cancels
            blocks, crops = change.blocks, [crop for crop in crops if len(crop.planes) > 1]
        in_crop, _, *places = blocks.lattice.corners
        corners, grid = np.array([crop.corner for crop in crops])[in_crop].T, self._grid(cell)
        rows, columns = (corners + places + SIDE // 2) // cell
        return Powers.of(blocks, self._model, rows * grid[1] + columns, math.prod(grid))

    def _grid(self, cell: int) -> tuple[int, int]:
        height, width = self.cropper.layout.plane_shape
        return -(-height // cell), -(-width // cell)

    @property
    def _model(self) -> NoiseModel:
        assert self.correction.model
        return self.correction.model


def _rounded(values: NDArray[np.floating]) -> tuple[float, ...]:
    """Stored fields stay short."""
    return tuple(float(f"{own:.5g}") for own in values)
