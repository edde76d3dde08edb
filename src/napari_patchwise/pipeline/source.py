"""Accept a user's array, and read boxes of it."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_patchwise.core.arrays import BoxArray
from napari_patchwise.core.box import Box
from napari_patchwise.core.labelled import is_labelled, labelled_axes, labelled_spacing
from napari_patchwise.pipeline.axes import completed_spacing

Image = Any
"""An array with a shape, a dtype and slicing: numpy, a memory map, zarr or dask. Or a pyramid."""


def checked_image(image: Image) -> Image:
    """Return the array to denoise, unread. Of a pyramid, that is the finest level."""
    if isinstance(image, Sequence) and _is_pyramid(image):
        image = image[0]
    if is_labelled(image):  # `data` would load a file that xarray has opened lazily
        image = image.data if image.chunks else _Variable(image.variable)
    if not all(hasattr(image, name) for name in ("shape", "dtype", "__getitem__")):
        image = np.asarray(image)
    dtype = np.dtype(image.dtype)
    if dtype.kind == "c":
        raise TypeError("The image is complex. Denoise its real and imaginary parts separately.")
    if dtype.kind == "b":
        raise TypeError("The image is boolean: a mask has no noise to remove. Pass intensities.")
    if dtype.kind not in "iuf":
        raise TypeError(f"The image must be an array of real numbers, not of {dtype.name}.")
    if isinstance(getattr(image, "_meta", image), np.ma.MaskedArray):
        floats = np.promote_types(dtype, np.float32)
        if is_lazy(image):
            return image.map_blocks(_filled, floats, meta=np.empty((0,) * image.ndim, floats))
        return _Unmasked(image, floats)
    return image


def _filled(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.ma.filled(values.astype(dtype), np.nan)


class _Unmasked(BoxArray):
    """A masked array with NaN under its mask."""

    def __init__(self, masked: NDArray[Any], dtype: np.dtype[Any]) -> None:
        super().__init__(masked.shape, dtype)
        self._masked = masked

    def read(self, box: Box) -> NDArray[Any]:
        return _filled(self._masked[box.slices()], self.dtype)


def axes_of(image: Image, axes: str | None) -> str | None:
    """The axes that the user gave, or else those of an xarray."""
    return labelled_axes(image) if axes is None and is_labelled(image) else axes


def spacing_of(
    image: Image, axes: str, spacing: Mapping[str, float] | None
) -> Mapping[str, float] | None:
    """The steps that the user gave, completed from the coordinates of an xarray."""
    return (
        completed_spacing(spacing, labelled_spacing(image, axes)) if is_labelled(image) else spacing
    )


class _Variable(BoxArray):
    def __init__(self, variable: Any) -> None:
        super().__init__(variable.shape, variable.dtype)
        self._variable = variable

    def read(self, box: Box) -> NDArray[Any]:
        return np.asarray(self._variable[box.slices()], self.dtype)


def is_lazy(image: Image) -> bool:
    return hasattr(image, "__dask_graph__") and image.__dask_graph__() is not None


def read(image: Image, box: Box, *, exact: bool = False) -> NDArray[Any]:
    """The values in `box` as float32 or, if `exact`, in the image's own type.

    They may be the image's own memory: never write to them.
    """
    values = np.asarray(image[box.slices()])
    if exact and (values.dtype.kind != "f" or values.itemsize <= 4):
        return values
    try:
        with np.errstate(over="raise"):
            narrow = values.astype(np.float32, copy=False)
    except FloatingPointError:
        raise ValueError(
            "The image has values past 3e38, float32's limit. Scale it down."
        ) from None
    return values if exact else narrow


def _is_pyramid(levels: Sequence[Any]) -> bool:
    if not levels or not all(hasattr(level, "shape") for level in levels):
        return False
    sizes = [math.prod(level.shape) for level in levels]
    shrinks = len(sizes) > 1 and all(b <= 0.75 * a for a, b in pairwise(sizes))
    return shrinks or hasattr(levels, "shapes")  # napari's may have one level
