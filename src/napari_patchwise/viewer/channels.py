"""Show a stack as named, coloured and calibrated channels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any
from weakref import ref

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer
from napari.utils.colormaps import AVAILABLE_COLORMAPS, Colormap

from napari_patchwise.core.digest import digest
from napari_patchwise.io import Display, Stack
from napari_patchwise.pipeline.axes import Layout
from napari_patchwise.pipeline.dask_graph import as_dask
from napari_patchwise.viewer.calibration import has_scale, read_layer
from napari_patchwise.viewer.geometry import placement
from napari_patchwise.viewer.label_look import add_label_look
from napari_patchwise.viewer.layers import look_of
from napari_patchwise.viewer.lineage import LINEAGE, made_from, show_instead_of_source
from napari_patchwise.viewer.origin import (
    CHANNEL_KEY,
    FILE_KEY,
    NAPARI_FILE_KEY,
    header_note,
    napari_tiff,
    opened_from,
)

MOST_CHANNELS = 32
"""Each takes napari a tenth of a second to add, and more colours than this cannot be told apart."""
_RAMPS = ("green", "magenta", "cyan", "red", "yellow", "blue", "gray")
_TABLE_STEPS = np.linspace(0, 1, 256)


def can_split(stack: Stack) -> bool:
    """Whether C holds all the channels, and they are few enough."""
    count = stack.length("C")
    return (
        1 < count <= MOST_CHANNELS
        and Layout.of(stack.data.shape, stack.axes).channel_count == count
    )


def lacks_calibration(layer: Image, stack: Stack) -> bool:
    """Whether the stack knows units that the layer does not show."""
    pairs = zip(layer.units, stack.units, strict=False)
    return any(known and str(shown) == "pixel" for shown, known in pairs)


def show_channels(
    viewer: ViewerModel,
    layer: Image,
    stack: Stack | None = None,
    between: Callable[[], None] = lambda: None,
) -> list[Image]:
    """Give a layer its file's calibration, and replace it by a layer for each of its channels.

    The channels get the file's names, lookup tables and display ranges, and add up to a composite.
    Results of the layer are split with it. No pixel is copied.

    Parameters
    ----------
    viewer
        A napari viewer, or a `ViewerModel` with no screen.
    layer
        An Image layer. One with no channel axis, or with more than 32 channels, stays one layer.
    stack
        The layer's axes and calibration, in place of those that it or its file gives.
    between
        Called after each new layer.

    Returns
    -------
    list of Image
        The channels.

    Examples
    --------
    >>> import numpy as np
    >>> from napari.components import ViewerModel
    >>> from napari_patchwise.viewer import show_channels
    >>> viewer = ViewerModel()
    >>> layer = viewer.add_image(np.ones((2, 8, 8)), name="cells", axis_labels=("C", "Y", "X"))
    >>> [(own.name, own.colormap.name) for own in show_channels(viewer, layer)]
    [('cells C0', 'green'), ('cells C1', 'magenta')]
    """
    stack = stack or read_layer(layer)
    results = made_from(viewer, layer)
    calibration = _calibration(layer, stack)
    if not can_split(stack):
        _calibrate(layer, calibration)
        for result in results:
            _calibrate(result, placement(layer, LINEAGE[result].region))
        if len(stack.displays) == 1:
            for own in (layer, *(own for own in results if LINEAGE[own].role == "image")):
                _calibrate(own, _look(stack.displays[0], layer.colormap.name))
        if len(stack.channel_names) == 1 and stack.channel_names[0] not in layer.name:
            layer.name = (
                f"{layer.name.rpartition(' layer ')[0] or layer.name} {stack.channel_names[0]}"
            )
        return [layer]

    axis, whole = stack.axes.index("C"), (slice(None),) * len(stack.axes)
    channels = [
        _channel(layer, stack, index, _without(calibration, axis))
        for index in range(stack.length("C"))
    ]
    parts = [
        _part_of_result(result, layer.name, source, axis, index)
        for result in results
        for index, source in enumerate(channels)
        if index in range(len(channels))[(LINEAGE[result].region or whole)[axis]]
    ]
    for old in (*results, layer):
        viewer.layers.remove(old)
    for new in (*channels, *parts):
        viewer.add_layer(new)
        between()
    for part in parts:
        if part.visible and LINEAGE[part].role == "image":
            show_instead_of_source(viewer, part)
    viewer.layers.selection = channels
    return channels


def display_of(layer: Image) -> Display:
    """How a layer looks now."""
    table = np.rint(255 * layer.colormap.map(_TABLE_STEPS)[:, :3])
    return Display.of_table(table, layer.contrast_limits)


def _calibration(layer: Image, stack: Stack) -> dict[str, Any]:
    shown = slice(layer.ndim)
    options = placement(layer) | {"axis_labels": tuple(stack.axes[shown].replace("S", "C"))}
    units = [known or own for known, own in zip(stack.units, layer.units, strict=False)]
    if has_scale(layer):
        return options | ({"units": units} if lacks_calibration(layer, stack) else {})
    scale, translate = np.array(stack.scale[shown]), np.array(stack.translate[shown])
    return options | {"scale": scale, "translate": translate, "units": units}


def _calibrate(layer: Layer, options: dict[str, Any]) -> None:
    for name, value in options.items():
        setattr(layer, name, value)


def _without(options: dict[str, Any], axis: int) -> dict[str, Any]:
    """A placement for a layer that lacks an axis."""
    shear = np.eye(len(options["scale"]))
    shear[np.triu_indices(len(shear), 1)] = options["shear"]
    return {
        name: np.delete(np.delete(value, axis, 0), axis, 1)
        if name in ("rotate", "shear", "affine")
        else [*value[:axis], *value[axis + 1 :]]
        for name, value in (options | {"shear": shear}).items()
    }


def _look(display: Display, otherwise: str) -> dict[str, Any]:
    """By napari's name for the table, if it has one."""
    table, colormap = display.table() / 255, otherwise
    if display.colours:
        alike = (
            name
            for name in _RAMPS
            if np.allclose(AVAILABLE_COLORMAPS[name].map(_TABLE_STEPS)[:, :3], table, atol=0.01)
        )
        name = f"{display.colours[-1]} {digest(display.colours)[:4]}"
        colormap = next(alike, None) or Colormap(table, name=name)
    # The whole range of 16 bits is what programs store when nobody has set one.
    is_set = display.limits not in (None, (0, 2**16 - 1))
    return {"colormap": colormap} | ({"contrast_limits": display.limits} if is_set else {})


def _levels(layer: Layer) -> Sequence[Any]:
    return layer.data if layer.multiscale else [layer.data]


def _taken(levels: Sequence[Any], axes: str, index: int) -> list[Any]:
    """Views of one channel. A zarr array would be read by slicing it."""
    lazy = (own if isinstance(own, np.ndarray) else as_dask(own, axes) for own in levels)
    return [own[(slice(None),) * axes.index("C") + (index,)] for own in lazy]


def _channel(layer: Image, stack: Stack, index: int, placed: dict[str, Any]) -> Image:
    levels, path = _taken(_levels(layer), stack.axes, index), opened_from(layer)
    own = stack.with_channel(levels[0], stack.axes.replace("C", ""), index)
    files = {NAPARI_FILE_KEY if napari_tiff(layer) else FILE_KEY: str(path)} if path else {}
    look = _look(next(iter(own.displays), Display()), _RAMPS[index % len(_RAMPS)])
    if stack.displays and not any(map(_is_coloured, stack.displays)):  # they would all look alike
        look["colormap"] = _RAMPS[index % len(_RAMPS)]
    return Image(
        levels if layer.multiscale else levels[0],
        multiscale=layer.multiscale,
        rgb=False,
        name=f"{layer.name} {next(filter(None, own.channel_names), f'C{index}')}",
        blending="additive",
        metadata=layer.metadata | header_note(stack) | files | {CHANNEL_KEY: index},
        **look,
        **placed,
    )


def _is_coloured(display: Display) -> bool:
    return bool(np.ptp(display.table(), axis=1).any())


def _part_of_result(result: Layer, old_name: str, source: Image, axis: int, index: int) -> Layer:
    made = LINEAGE[result]
    axes, region = f"{made.stack.axes[:axis]}C{made.stack.axes[axis + 1 :]}", made.region
    first = region[axis].start if region else 0
    region = region and (*region[:axis], *region[axis + 1 :])
    levels = _taken(_levels(result), axes, index - first)
    stack = made.stack.with_channel(levels[0], axes.replace("C", ""), index - first)
    options = {
        "multiscale": result.multiscale,
        "name": source.name + result.name.removeprefix(old_name),
        "visible": result.visible,
        "metadata": result.metadata | header_note(stack),
        **placement(source, region),
    }
    if isinstance(result, Image):
        options |= look_of(source if made.role in ("image", "aggregate") else result)
    part = type(result)(levels if result.multiscale else levels[0], **options)
    as_run = made.as_run and made.as_run._replace(
        levels={role: _taken(own, axes, index - first) for role, own in made.as_run.levels.items()}
    )
    LINEAGE[part] = replace(
        made,
        source=ref(source),
        stack=stack,
        layout=Layout.of(source.data.shape, stack.axes),
        region=region,
        as_run=as_run,
        channel=index,
    )
    if isinstance(part, Labels):
        add_label_look(part)
    return part
