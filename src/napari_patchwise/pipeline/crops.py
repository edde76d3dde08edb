"""Read crops and planes of the channels of one frame, each with its place."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import Floats
from napari_patchwise.core.box import Box
from napari_patchwise.core.team import Team
from napari_patchwise.noise.field import Position
from napari_patchwise.pipeline.axes import Frame, Layout
from napari_patchwise.pipeline.correction import Correction
from napari_patchwise.pipeline.sampling import choose_crops
from napari_patchwise.pipeline.source import Image, read

_SAMPLE_PLANES = 3


class Crop(NamedTuple):
    """Neighbouring planes of one sample."""

    values: NDArray[Any]
    planes: NDArray[np.intp]
    """The number of each."""
    corner: tuple[int, int]

    def corrected(self, correction: Correction) -> Floats:
        pairs = zip(self.values, self.planes.tolist(), strict=True)
        return np.array([correction.apply(own, Position(n, *self.corner)) for own, n in pairs])


@dataclass(frozen=True)
class Cropper:
    image: Image
    layout: Layout
    channels: Frame
    seed: int

    @property
    def stack_letter(self) -> str | None:
        """The axis along which a crop has several planes."""
        return self.layout.axes[self._depth_axes[0]] if self._depth_axes else None

    def sample(self, pixels: int, team: Team, planes: int = _SAMPLE_PLANES) -> list[list[Crop]]:
        """For each colour sample, crops with about so many pixels in all."""
        boxes = choose_crops(
            self.layout, self.channels, self._depth_axes, planes, pixels, self.seed
        )
        return [list(own) for own in zip(*team.map(self._read, boxes), strict=True)]

    def plane(self, number: int, side: int | None = None) -> list[Crop]:
        """For each colour sample: a whole plane, or its centre."""
        layout, axes = self.layout, self.layout.stack_axes
        box = layout.box_of(self.channels, layout.extent)
        indices = np.unravel_index(number, [layout.shape[axis] for axis in axes])
        for axis, index in zip(axes, indices, strict=True):
            box = box.along(axis, int(index), int(index) + 1)
        for axis in layout.plane_axes:
            length = min(side or box.stop[axis], box.stop[axis])
            box = box.along(axis, (box.stop[axis] - length) // 2, (box.stop[axis] + length) // 2)
        return self._read(box)

    @cached_property
    def _depth_axes(self) -> list[int]:
        """Successive frames repeat the structure best, which sets the noise apart."""
        layout = self.layout
        return [
            axis
            for letter in "TZQ"
            for axis in layout.stack_axes
            if layout.axes[axis] == letter and layout.shape[axis] > 1
        ][:1]

    def _read(self, box: Box) -> list[Crop]:
        layout = self.layout
        inner = [
            i for i in (layout.sample_axis, *self._depth_axes, *layout.plane_axes) if i is not None
        ]
        values, numbers = (
            np.moveaxis(own, inner, range(-len(inner), 0))
            for own in (read(self.image, box, exact=True), layout.plane_numbers(box))
        )
        top, left = (box.start[axis] for axis in layout.plane_axes)
        samples = values.reshape(layout.samples, -1, *values.shape[-2:])
        return [Crop(own, numbers.ravel(), (top, left)) for own in samples]
