"""Noise that differs from plane to plane, or from place to place."""

from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, model_validator

from napari_patchwise.core.arrays import Floats


class Position(NamedTuple):
    """Where a (Y, X) array starts. Planes are counted within their channel, in index order."""

    plane: int
    y: int = 0
    x: int = 0


class NoiseField(BaseModel):
    """The image is ``scale * even + offset``, where ``even`` follows the noise model.

    That is so after flat-field or bleach correction, and after a background was subtracted. The
    scale and offset of the place apply first, and then those of the plane.

    Parameters
    ----------
    plane_scales, plane_offsets
        One for each plane of the channel, or none.
    scales, offsets
        Rows of values at the centres of square cells. They are interpolated linearly.
    cell
        The side of a cell, in pixels.

    Examples
    --------
    >>> import napari_patchwise as pw
    >>> bleach_corrected = pw.NoiseField(plane_scales=(1, 2))
    >>> model = pw.NoiseModel.gaussian(3).replace(field=bleach_corrected)
    >>> model.variance([[50]], at=(1, 0, 0)).item()
    36.0
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    plane_scales: tuple[PositiveFloat, ...] = ()
    """One for each plane of the channel, or none."""
    plane_offsets: tuple[float, ...] = ()
    """One for each plane of the channel, or none."""
    scales: tuple[tuple[PositiveFloat, ...], ...] = ((1.0,),)
    """Rows of values at the centres of square cells. They are interpolated linearly."""
    offsets: tuple[tuple[float, ...], ...] = ((0.0,),)
    """On the same cells."""
    cell: int = Field(default=1, ge=1)
    """The side of a cell, in pixels."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for table in (self.scales, self.offsets):
            if len({len(row) for row in table}) != 1 or not table[0]:
                raise ValueError("scales and offsets must be rectangular tables.")
        return self

    def describe(self) -> str:
        """How the noise differs, in plain words."""
        by_place = (
            len(self.scales) * len(self.scales[0]) * len(self.offsets) * len(self.offsets[0]) > 1
        )
        ways = ["plane to plane"] * bool(self.plane_scales or self.plane_offsets) + [
            "place to place"
        ] * by_place
        return f"It differs from {' and from '.join(ways)}." if ways else "It is rescaled."

    def covers(self, planes: int, plane: tuple[int, ...]) -> bool:
        """Whether it has the size of a channel with so many planes of this shape."""
        cells = tuple(-(-length // self.cell) for length in plane)
        return {len(self.plane_scales), len(self.plane_offsets)} <= {0, planes} and all(
            np.shape(table) in ((1, 1), cells) for table in (self.scales, self.offsets)
        )

    def line(self, at: Position, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
        """The scale and the offset of each pixel of a (Y, X) array."""
        for listed in (self.plane_scales, self.plane_offsets):
            if 0 < len(listed) <= at.plane:
                raise ValueError(f"The noise is for {len(listed)} planes, and the image has more.")
        scale = self.plane_scales[at.plane] if self.plane_scales else 1
        offset = self.plane_offsets[at.plane] if self.plane_offsets else 0
        return (
            self._interpolated(self.scales, at, shape) * np.float32(scale),
            self._interpolated(self.offsets, at, shape) * np.float32(scale) + np.float32(offset),
        )

    def _interpolated(
        self, table: tuple[tuple[float, ...], ...], at: Position, shape: tuple[int, ...]
    ) -> Floats:
        values = np.array(table, np.float32)
        for start, length in zip(at[1:], shape, strict=True):
            last = len(values) - 1
            cells = np.clip((np.arange(start, start + length) + 0.5) / self.cell - 0.5, 0, last)
            below, share = cells.astype(int), (cells % 1).astype(np.float32)[:, None]
            values = (values[below] * (1 - share) + values[np.minimum(below + 1, last)] * share).T
        return values
