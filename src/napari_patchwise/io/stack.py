"""An image with what a microscope's file says about it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_patchwise.io.arrays import Mapped
from napari_patchwise.io.units import in_one_unit, seconds

if TYPE_CHECKING:
    from napari_patchwise.pipeline.recipe import Recipe

#: The name under which an output file holds its record.
RECORD_KEY = "napari_patchwise"
RECORD_FORMAT = 1
SOFTWARE = "napari-patchwise"


def make_record(recipe: Recipe, **more: Any) -> dict[str, Any]:
    return {"format": RECORD_FORMAT, "recipe": recipe.model_dump(mode="json"), **more}


@dataclass(frozen=True, eq=False)
class Stack:
    """Pixels, read only when they are indexed, with their axes and calibration."""

    data: Any
    #: One letter an axis: T, C, Z, Y, X, S for RGB samples, and Q where the file names none.
    axes: str
    #: The voxel's size along Z, Y and X, where it is known.
    spacing: dict[str, float] = field(default_factory=dict)
    #: The unit of `spacing` and `origin`, such as "µm"; None where sizes are only relative.
    unit: str | None = None
    #: Seconds between frames.
    frame_interval: float | None = None
    channel_names: tuple[str, ...] = ()
    #: The position of the first voxel along Z, Y and X.
    origin: dict[str, float] = field(default_factory=dict)
    #: The reduced levels of a pyramid, finest first.
    coarser: tuple[Any, ...] = ()
    #: What one of our outputs stores of its making.
    record: dict[str, Any] = field(default_factory=dict)
    #: The files and Zarr folders that hold the pixels.
    files: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        axes, shape = self.axes.upper(), self.data.shape
        if len(axes) != len(shape):
            raise ValueError(f"The axes {axes!r} do not fit the shape {shape}: give a letter each.")
        object.__setattr__(self, "axes", axes)
        if len(self.channel_names) != self.length("C" if "C" in axes else "S"):
            object.__setattr__(self, "channel_names", ())

    @classmethod
    def from_scale(
        cls,
        data: Any,
        axes: str,
        scale: Sequence[float],
        units: Sequence[object] | None = None,
        translate: Sequence[float] | None = None,
        channel_names: Sequence[str] = (),
    ) -> Stack:
        """Build a stack from a scale, a unit and a shift for each axis; S may be left out."""
        letters = axes.upper() if len(scale) == len(axes) else axes.upper().replace("S", "")
        pairs = zip(scale, units or [None] * len(scale), strict=True)
        sizes = dict(zip(letters, pairs, strict=True))
        space = in_one_unit({axis: sizes[axis] for axis in "ZYX" if axis in sizes})
        shifts = dict(zip(letters, () if translate is None else translate, strict=False))
        origin = {
            axis: float(shift) * space["spacing"].get(axis, 1) / sizes[axis][0]
            for axis, shift in shifts.items()
            if axis in "ZYX" and shift
        }
        interval = seconds(*sizes["T"]) if "T" in sizes else None
        names = tuple(channel_names)
        return cls(data, axes, frame_interval=interval, channel_names=names, origin=origin, **space)

    def length(self, axis: str) -> int:
        return self.data.shape[self.axes.index(axis)] if axis in self.axes else 1

    @property
    def scale(self) -> tuple[float, ...]:
        steps = {**self.spacing, "T": self.frame_interval or 1.0}
        return tuple(steps.get(axis, 1.0) for axis in self.axes)

    @property
    def translate(self) -> tuple[float, ...]:
        return tuple(self.origin.get(axis, 0.0) for axis in self.axes)

    @property
    def units(self) -> tuple[str | None, ...]:
        known = dict.fromkeys(self.spacing, self.unit) | {"T": "s" if self.frame_interval else None}
        return tuple(known.get(axis) for axis in self.axes)

    @property
    def recipe(self) -> Recipe | None:
        """The recipe that made this file, if it is one of our outputs."""
        from napari_patchwise.pipeline.recipe import Recipe

        stored = self.record.get("recipe")
        return Recipe.model_validate(stored) if stored else None

    def pyramid(self) -> list[Any]:
        """Every level as a dask array, finest first."""
        from napari_patchwise.pipeline.lazy import as_dask

        return [as_dask(Mapped.of(level), self.axes) for level in (self.data, *self.coarser)]
