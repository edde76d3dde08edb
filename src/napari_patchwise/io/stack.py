"""An image with what a microscope's file says about it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from napari_patchwise.core.units import in_one_unit, length_symbol, seconds
from napari_patchwise.io.display import Display
from napari_patchwise.io.lazy_arrays import Mapped

if TYPE_CHECKING:
    from napari_patchwise.pipeline.fitted import Recipe

#: The name under which an output file holds its record.
RECORD_KEY = "napari_patchwise"
RECORD_FORMAT = 1
SOFTWARE = "napari-patchwise"


def make_record(recipe: Recipe, **more: Any) -> dict[str, Any]:
    return {"format": RECORD_FORMAT, "recipe": recipe.model_dump(mode="json"), **more}


class Encoding(NamedTuple):
    """How a file stores values that are not the intensities themselves."""

    name: str
    line: tuple[float, float] | None = None
    """The intercept and slope that give intensities from stored values, if a line does."""


@dataclass(frozen=True, eq=False)
class Stack:
    """Pixels, read only when they are indexed, with their axes and calibration.

    Parameters
    ----------
    data : array-like
        Any array with a shape, a dtype and slicing.
    axes : str
        One letter an axis: T, C, Z, Y, X, S for RGB samples, and Q where the file names none.
    spacing : dict, optional
        The voxel's size along "Z", "Y" and "X", where it is known.
    unit : str, optional
        The unit of `spacing` and `origin`, such as "µm". None where sizes are only relative.
    frame_interval : float, optional
        Seconds between frames.
    channel_names : tuple of str, optional
        One for each index along C.
    origin : dict, optional
        The position of the first voxel along "Z", "Y" and "X".
    displays : tuple of Display, optional
        The colours and the display range of each channel. Give it by keyword.

    Attributes
    ----------
    coarser : tuple of array-like
        The reduced levels of a pyramid, finest first.
    record : dict
        What one of our outputs stores of its making.
    files : tuple of Path
        The files and folders that hold the pixels. They are never written over.
    orientation : int
        TIFF's Orientation tag, which a TIFF output repeats. `data` is in the file's own order.
    encoding : Encoding or None
        Set where `data` was decoded from other values, such as the indices of a palette.

    Raises
    ------
    ValueError
        If `axes` does not have one letter for each axis, or `unit` is not known.

    Examples
    --------
    >>> import numpy as np
    >>> from napari_patchwise import io
    >>> stack = io.Stack(np.zeros((5, 8, 8)), "ZYX", {"Z": 0.3, "Y": 0.1, "X": 0.1}, "µm")
    >>> stack.scale
    (0.3, 0.1, 0.1)
    """

    data: Any
    axes: str
    spacing: dict[str, float] = field(default_factory=dict)
    unit: str | None = None
    frame_interval: float | None = None
    channel_names: tuple[str, ...] = ()
    origin: dict[str, float] = field(default_factory=dict)
    coarser: tuple[Any, ...] = ()
    record: dict[str, Any] = field(default_factory=dict)
    files: tuple[Path, ...] = ()
    orientation: int = 1
    encoding: Encoding | None = None
    displays: tuple[Display, ...] = ()

    def __post_init__(self) -> None:
        axes, shape = self.axes.upper(), self.data.shape
        if len(axes) != len(shape):
            raise ValueError(f"The axes {axes!r} do not fit the shape {shape}: give a letter each.")
        object.__setattr__(self, "axes", axes)
        unit = length_symbol(self.unit)
        if unit is None and self.unit not in (None, "", "pixel"):
            raise ValueError(f"{self.unit!r} is not a known unit of length, such as 'µm' or 'nm'.")
        object.__setattr__(self, "unit", unit)
        names, displays = tuple(self.channel_names), tuple(self.displays)
        fits = any(names) and len(names) == self.length("C" if "C" in axes else "S")
        object.__setattr__(self, "channel_names", names if fits else ())
        fits = any(map(any, displays)) and len(displays) == self.length("C") and "S" not in axes
        object.__setattr__(self, "displays", displays if fits else ())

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
        sizes, shifts = (
            dict(zip(letters, zip(values, units or [None] * len(scale), strict=True), strict=True))
            for values in (scale, [0] * len(scale) if translate is None else translate)
        )
        space = [{axis: own[axis] for axis in "ZYX" if axis in own} for own in (sizes, shifts)]
        return cls(
            data,
            axes,
            frame_interval=seconds(*sizes["T"]) if "T" in sizes else None,
            channel_names=tuple(channel_names),
            **in_one_unit(*space),
        )

    def length(self, axis: str) -> int:
        """The size along an axis, or 1 if there is none."""
        return self.data.shape[self.axes.index(axis)] if axis in self.axes else 1

    @property
    def scale(self) -> tuple[float, ...]:
        """The step along each axis, and 1 where it is unknown."""
        steps = {**self.spacing, "T": self.frame_interval or 1.0}
        return tuple(steps.get(axis, 1.0) for axis in self.axes)

    @property
    def translate(self) -> tuple[float, ...]:
        """The position of the first voxel along each axis."""
        return tuple(self.origin.get(axis, 0.0) for axis in self.axes)

    @property
    def units(self) -> tuple[str | None, ...]:
        """The unit of each axis, or None."""
        known = dict.fromkeys(self.spacing, self.unit) | {"T": "s" if self.frame_interval else None}
        return tuple(known.get(axis) for axis in self.axes)

    @property
    def recipe(self) -> Recipe | None:
        """The recipe that made this file, if it is one of our outputs."""
        from napari_patchwise.pipeline.fitted import Recipe  # reading a file needs no numba

        stored = self.record.get("recipe")
        return Recipe.model_validate(stored) if stored else None

    def with_crop(self, data: Any, region: Sequence[slice]) -> Stack:
        """This calibration for `data`, the pixels of a region, with the origin moved to it."""
        kept = {
            axis: range(length)[span]
            for axis, length, span in zip(self.axes, self.data.shape, region, strict=True)
        }
        origin = {
            axis: self.origin.get(axis, 0) + kept[axis].start * self.spacing.get(axis, 1)
            for axis in "ZYX"
            if axis in kept
        }
        channels = region[self.axes.index("C")] if "C" in self.axes else slice(None)
        return replace(
            self,
            data=data,
            origin={axis: position for axis, position in origin.items() if position},
            channel_names=self.channel_names[channels],
            displays=self.displays[channels],
            coarser=(),
        )

    def with_channel(self, data: Any, axes: str, channel: int) -> Stack:
        """This calibration for `data`, the pixels of one channel, with its name and display."""
        own = slice(channel, channel + 1)
        names, displays = self.channel_names[own], self.displays[own]
        return replace(
            self, data=data, axes=axes, channel_names=names, displays=displays, coarser=()
        )

    def pyramid(self) -> list[Any]:
        """Every level as a dask array, finest first."""
        from napari_patchwise.pipeline.dask_graph import as_dask  # dask is slow to import

        return [as_dask(Mapped.of(level), self.axes) for level in (self.data, *self.coarser)]
