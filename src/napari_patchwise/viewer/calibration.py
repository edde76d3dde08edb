"""The axes and voxel size of a layer, from the layer itself or from its file's header."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np
from napari.layers import Layer

from napari_patchwise.core.axis_names import axis_letter
from napari_patchwise.core.errors import InputError
from napari_patchwise.io import Stack
from napari_patchwise.viewer.lineage import LINEAGE
from napari_patchwise.viewer.origin import (
    file_header,
    full_resolution,
    header_of,
    napari_tiff,
    opened_from,
)

Evidence = Literal["labels", "header", "guess"]


def find_axes(layer: Layer) -> tuple[str, Evidence]:
    """The layer's axes, one letter each, and how they are known. Q stands for unknown."""
    colour = "S" if getattr(layer, "rgb", False) else ""
    dimensions = getattr(full_resolution(layer), "dims", [None] * layer.ndim)
    named = [
        axis_letter(label).replace("Q", axis_letter(dimension)).replace("S", "C")
        for label, dimension in zip(layer.axis_labels, dimensions, strict=False)
    ]
    if not {"Y", "X"} <= set(named):
        named[-2:] = "YX"
    header = header_of(layer)
    in_header = header.axes.removesuffix(colour).replace("S", "C") if header else ""
    by_units = [
        "T" if (1 * unit).check("[time]") else "Z" if (1 * unit).check("[length]") else "Q"
        for unit in layer.units
    ]
    sources: dict[Evidence, str] = {
        "labels": "".join(named),
        "header": in_header,
        "guess": "".join(by_units[:-2]) + "YX",
    }
    usable = {
        evidence: axes
        for evidence, axes in sources.items()
        if len(axes) == layer.ndim and all(axes.count(letter) < 2 for letter in "TCZYX")
    }
    usable.setdefault("guess", "YX".rjust(layer.ndim, "Q"))
    evidence = min(usable, key=lambda each: usable[each].count("Q"))
    return usable[evidence] + colour, "guess" if "Q" in usable[evidence] else evidence


def read_layer(layer: Layer, axes: str | None = None) -> Stack:
    """The layer's full-resolution pixels, unread, with its calibration or else its file's."""
    axes = axes or find_axes(layer)[0]
    scale = np.abs(layer.scale).tolist()
    stack = Stack.from_scale(full_resolution(layer), axes, scale, layer.units, layer.translate)
    header = header_of(layer)
    if header is None:  # the file is an input all the same
        return replace(stack, files=tuple(filter(None, [opened_from(layer)])))
    if not has_scale(layer):
        origin = {
            axis: header.origin.get(axis, 0) + step * stack.origin.get(axis, 0)
            for axis, step in header.spacing.items()
        }
        if header.spacing:
            stack = replace(stack, spacing=header.spacing, unit=header.unit, origin=origin)
    elif not stack.unit and all(
        math.isclose(header.spacing.get(axis, 1), step) for axis, step in stack.spacing.items()
    ):  # Split Stack keeps the scale, and drops its units
        stack = replace(stack, spacing=header.spacing, unit=header.unit)
    return replace(
        stack,
        frame_interval=stack.frame_interval or header.frame_interval,
        channel_names=header.channel_names,
        displays=header.displays,
        files=header.files,
        orientation=header.orientation,
    )


def value_line(layer: Layer) -> tuple[float, float] | None:
    """The intercept and slope that make intensities of a layer that holds a file's stored values.

    napari's own reader ignores what a TIFF's header says of its values. Denoising commutes with
    a line, which saving then applies. Other encodings are refused.
    """
    if layer in LINEAGE:
        return LINEAGE[layer].value_line
    path, header = napari_tiff(layer), file_header(layer)
    if not (path and header and header.encoding):
        return None
    if header.encoding.line is None:
        raise InputError(
            f"napari opened {layer.name} as {header.encoding.name}, which are not intensities.",
            f"open it with `napari-patchwise gui {path}`",
            "use Run on a folder",
        )
    return header.encoding.line


def has_scale(layer: Layer) -> bool:
    """Whether the layer itself gives a voxel size."""
    steps = zip(layer.scale, layer.units, strict=True)
    return any(
        (1 * u).check("[length]") or (s != 1 and not (1 * u).check("[time]")) for s, u in steps
    )
