"""Show a file as a layer, with its axes and calibration."""

import warnings
from collections.abc import Callable
from os import PathLike
from pathlib import Path

import numpy as np
from napari.types import FullLayerData

from napari_patchwise.core.errors import InputError
from napari_patchwise.io import Stack
from napari_patchwise.io.paths import split_suffix
from napari_patchwise.io.read import all_series
from napari_patchwise.viewer.origin import FILE_KEY, header_note

_LARGEST_TO_LOAD = 2**28
_MOST_SERIES = 100


def get_reader(path: str | list[str]) -> Callable[..., list[FullLayerData]] | None:
    """The reader that napari.yaml offers for the kinds that napari's own does not calibrate."""
    if not isinstance(path, str) or not Path(path).exists():
        return None
    if Path(path).is_dir():  # napari offers every folder
        try:
            all_series(path)[0].open()
        except (OSError, ValueError):
            return None
    return read_layer_data


def read_layer_data(path: str | PathLike[str]) -> list[FullLayerData]:
    """A layer for each series of a file, or one for a folder of numbered planes."""
    path, found = Path(path), all_series(path)
    if len(found) > _MOST_SERIES:
        raise InputError(
            f"{path} holds {len(found)} series, and at most {_MOST_SERIES} open as layers.",
            "denoise them into a folder with the command",
        )
    layers, faults = [], []
    for series in found:
        name = f"{split_suffix(path)[0]} {series.name}" if found[1:] else split_suffix(path)[0]
        try:
            layers.append(_layer_data(series.open(), name, path, _LARGEST_TO_LOAD // len(found)))
        except ValueError as error:
            faults.append(error)
    if not layers:
        raise faults[0]
    for fault in faults:
        warnings.warn(str(fault), stacklevel=2)
    return layers


def _layer_data(stack: Stack, name: str, path: Path, largest_to_load: int) -> FullLayerData:
    """A small image is read into memory, and a large one as it is looked at."""
    levels = stack.pyramid()
    if levels[0].nbytes <= largest_to_load:
        levels = [np.asarray(stack.data[(slice(None),) * len(stack.axes)])]
    rgb = stack.axes.endswith("S") and stack.length("S") in (3, 4)
    shown = slice(len(stack.axes) - rgb)
    options = {
        "multiscale": len(levels) > 1,
        "rgb": rgb,
        "name": name,
        "axis_labels": tuple(stack.axes[shown].replace("S", "C")),
        "scale": stack.scale[shown],
        "translate": stack.translate[shown],
        "units": [unit or "pixel" for unit in stack.units[shown]],
        "metadata": {FILE_KEY: str(path.absolute())} | header_note(stack),
    }
    return levels if len(levels) > 1 else levels[0], options, "image"
