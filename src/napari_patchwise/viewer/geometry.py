"""Where things lie: the part of a layer that is in view or drawn on, and where a crop belongs."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pint
from napari.components import ViewerModel
from napari.layers import Image, Layer, Shapes
from napari.utils.transforms import CompositeAffine
from numpy.typing import ArrayLike, NDArray

Region = tuple[slice, ...]
"""A box of full-resolution pixels: a slice for each axis of the data, RGB samples included."""
_MOST_SAMPLES = 4


def region_shape(region: Region) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in region)


def current_plane(viewer: ViewerModel, layer: Image) -> Region:
    """The plane that the sliders select."""
    return _region(viewer, layer, {})


def visible_region(viewer: ViewerModel, layer: Image, max_side: int) -> Region:
    """The part of the current plane that is on screen, cut to ``max_side`` around its centre."""
    camera, dims = viewer.scene.camera, viewer.dims
    plane = current_plane(viewer, layer)
    bounds = {axis: (0, plane[axis].stop) for axis in _plane_axes(viewer, layer)}
    if dims.ndisplay == 2:
        reach = np.array(viewer.canvas.viewbox_size(viewer.layers)) / camera.zoom / 2
        corners = np.tile(dims.point, (4, 1))
        corners[:, dims.displayed] = camera.center[-2:] + reach * list(product((-1, 1), repeat=2))
        bounds = _bounds(viewer, layer, corners, f"{layer.name} is out of view.")
    for axis, (start, stop) in bounds.items():
        start += max(stop - start - max_side, 0) // 2
        bounds[axis] = start, min(stop, start + max_side)
    return _region(viewer, layer, bounds)


def thinned(region: Region, max_side: int) -> Region:
    """A region of one plane with a step, so that it has at most so many pixels across."""
    step = -(-max(region_shape(region)) // max_side)
    is_thinned = [step > 1 and length > _MOST_SAMPLES for length in region_shape(region)]
    return tuple(
        slice(span.start, span.stop, step) if thin else span
        for span, thin in zip(region, is_thinned, strict=True)
    )


def drawn_rectangle(viewer: ViewerModel, layer: Image) -> Region:
    """The box around the selected or last shape of the top Shapes layer, through all planes."""
    drawings = [each for each in viewer.layers if isinstance(each, Shapes) and each.nshapes]
    if not drawings:
        raise ValueError("Draw a rectangle in a Shapes layer first.")
    shapes = drawings[-1]
    corners = _shape_in_world(viewer, shapes, max(shapes.selected_data, default=-1))
    bounds = _bounds(viewer, layer, corners, f"The rectangle lies outside {layer.name}.")
    return tuple(slice(*bounds.get(axis, (0, n))) for axis, n in enumerate(layer.data.shape))


def shape_in_pixels(viewer: ViewerModel, shapes: Shapes, index: int, layer: Image) -> NDArray[Any]:
    """The vertices of a shape, as indices of an image."""
    return np.array(
        [_to_data(viewer, layer, own) for own in _shape_in_world(viewer, shapes, index)]
    )


def horizontal_axis(viewer: ViewerModel, layer: Layer) -> int:
    return _plane_axes(viewer, layer)[-1]


def pixel_at(viewer: ViewerModel, layer: Layer, position: ArrayLike) -> tuple[int, ...] | None:
    """The full-resolution index under a world position, or None outside the layer."""
    index = np.round(_to_data(viewer, layer, position)).astype(int)
    inside = np.all((index >= 0) & (index < layer.data.shape[: layer.ndim]))
    return tuple(index.tolist()) if inside else None


def placement(layer: Layer, region: Region | None = None) -> dict[str, Any]:
    """Layer options that lay a crop of ``layer`` on the world points that it came from."""
    to_physical = {
        name: np.array(getattr(layer, name), float)
        for name in ("scale", "translate", "rotate", "shear")
    }
    if region:
        origin = [span.start for span in region[: layer.ndim]]
        to_physical["translate"] = CompositeAffine(**to_physical)(origin)
        to_physical["scale"] *= [span.step or 1 for span in region[: layer.ndim]]
    return {
        **to_physical,
        "affine": layer.affine.affine_matrix,
        "units": layer.units,
        "axis_labels": layer.axis_labels,
    }


def _shape_in_world(viewer: ViewerModel, shapes: Shapes, index: int) -> NDArray[Any]:
    vertices = shapes.data[index]
    corners = np.tile(viewer.dims.point, (len(vertices), 1))
    corners[:, -shapes.ndim :] = [
        _convert(shapes.data_to_world(v), shapes.units, viewer.dims.units) for v in vertices
    ]
    return corners


def _plane_axes(viewer: ViewerModel, layer: Layer) -> list[int]:
    """The layer's two axes that run across the screen; in 3D, those of its planes."""
    missing = viewer.dims.ndim - layer.ndim
    return [axis - missing for axis in viewer.dims.order if axis >= missing][-2:]


def _region(viewer: ViewerModel, layer: Image, bounds: dict[int, tuple[int, int]]) -> Region:
    shape, across = layer.data.shape, _plane_axes(viewer, layer)
    region = [slice(*bounds.get(axis, (0, length))) for axis, length in enumerate(shape)]
    for axis, position in enumerate(_to_data(viewer, layer, viewer.dims.point)):
        if axis not in across:
            index = int(np.clip(np.round(position), 0, shape[axis] - 1))
            region[axis] = slice(index, index + 1)
    return tuple(region)


def _bounds(
    viewer: ViewerModel, layer: Image, points: NDArray[Any], if_outside: str
) -> dict[int, tuple[int, int]]:
    """Start and stop, along the plane's axes, of the pixels that world points enclose."""
    pixels = np.array([_to_data(viewer, layer, point) for point in points])
    shape = layer.data.shape[: layer.ndim]
    starts = np.clip(np.floor(pixels.min(axis=0) + 0.5), 0, shape).astype(int)
    stops = np.clip(np.ceil(pixels.max(axis=0) + 0.5), 0, shape).astype(int)
    bounds = {axis: (int(starts[axis]), int(stops[axis])) for axis in _plane_axes(viewer, layer)}
    if any(start >= stop for start, stop in bounds.values()):
        raise ValueError(if_outside)
    return bounds


def _to_data(viewer: ViewerModel, layer: Layer, point: ArrayLike) -> NDArray[np.float64]:
    return np.asarray(layer.world_to_data(_convert(point, viewer.dims.units, layer.units)))


def _convert(
    point: ArrayLike, given: Sequence[pint.Unit] | None, wanted: Sequence[pint.Unit] | None
) -> NDArray[np.float64]:
    """A point in other units: napari draws all layers in common ones, where it finds any."""
    converted = np.array(point, float)
    if given and wanted:
        for axis in range(-min(len(given), len(wanted)), 0):
            converted[axis] = (converted[axis] * given[axis]).m_as(wanted[axis])
    return converted
