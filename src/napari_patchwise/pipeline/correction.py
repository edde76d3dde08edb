"""What is done to one sample's raw planes, so that their noise follows one model everywhere."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import Floats
from napari_patchwise.kernels.defects import quieten
from napari_patchwise.noise.camera import Camera
from napari_patchwise.noise.field import Position
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.noise.waves import WAVE_REACH, without_waves


@dataclass(frozen=True)
class Correction:
    """An origin, a camera's maps, interference and the noise's field, taken out in that order."""

    model: NoiseModel | None = None
    """With levels counted from `origin`. None while the noise is still to be measured."""
    origin: float = 0
    """An offset too large for float32 to hold the noise beside it."""
    camera: Camera | None = None

    @property
    def reach(self) -> int:
        return bool(self.camera) + WAVE_REACH * bool(self.model and self.model.waves)

    def apply(self, raw: NDArray[Any], at: Position) -> Floats:
        """A (Y, X) array as float32. It may be `raw` itself."""
        return self.evened(self.from_origin(raw), at)

    def evened(self, plane: Floats, at: Position) -> Floats:
        """`apply`, for values that already count from the origin."""
        if self.camera:
            plane = self.camera.corrected(plane, at)
        if not self.model:
            return plane
        plane = without_waves(plane, self.model.waves, at) if self.model.waves else plane
        if self.camera and (excess := self.camera.excess(at, plane.shape)) is not None:
            plane = quieten(plane, excess, self._line)
        return np.ascontiguousarray(self.model.evened(plane, at))

    def of_result(self, denoised: NDArray[Any], at: Position) -> Floats:
        """A result in the units of `apply`."""
        plane = self.from_origin(denoised)
        return self.model.evened(plane, at) if self.model else plane

    def to_image_units(self, values: Floats, at: Position) -> tuple[NDArray[Any], Any]:
        """The inverse of `of_result`, and the factor by which it scales differences."""
        scale: Any = 1
        if self.model and self.model.field:
            scale, offset = self.model.field.line(at, values.shape)
            values = values * scale + offset
        return values + np.float64(self.origin) if self.origin else values, scale

    def from_origin(self, values: NDArray[Any]) -> Floats:
        values = values - np.float64(self.origin) if self.origin else values
        with np.errstate(over="ignore"):
            return np.require(values, np.float32, ("C", "W"))  # one type, so one compilation

    @cached_property
    def _line(self) -> NDArray[np.float64]:
        assert self.model
        return self.model.variance_line()
