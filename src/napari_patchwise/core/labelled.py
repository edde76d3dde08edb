"""The axes and calibration of an xarray `DataArray`, without importing xarray."""

from typing import Any

from napari_patchwise.core.axis_names import axis_letter, distinct_axes, with_plane
from napari_patchwise.core.units import in_one_unit, typical_step


def is_labelled(image: Any) -> bool:
    return hasattr(image, "dims") and hasattr(image, "coords")


def labelled_axes(image: Any) -> str | None:
    """The letters of the dimensions' names, or None if the names say nothing."""
    axes = distinct_axes(map(axis_letter, image.dims), image.shape)
    return None if set(axes) <= {"Q"} else with_plane(axes)


def labelled_spacing(image: Any, axes: str) -> dict[str, float]:
    """The steps of the numeric coordinates along Z, Y and X, in one unit."""
    sizes = {}
    for name, letter in zip(image.dims, axes, strict=True):
        if letter in "ZYX" and name in image.coords and image[name].dtype.kind in "iuf":
            attributes = image[name].attrs
            sizes[letter] = (
                typical_step(image[name]),
                attributes.get("units", attributes.get("unit")),
            )
    return in_one_unit(sizes)["spacing"]
