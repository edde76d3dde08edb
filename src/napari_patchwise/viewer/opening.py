"""Show a file as a layer, with its axes and calibration."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

import numpy as np
from napari.types import FullLayerData

from napari_patchwise.io import Stack, list_series, open_image
from napari_patchwise.io.names import is_image, split_suffix
from napari_patchwise.viewer.calibration import FILE_KEY

_LARGEST_TO_LOAD = 2**28
_MOST_SERIES = 100


def get_reader(path: str | list[str]) -> Callable[..., list[FullLayerData]] | None:
    """The reader that napari.yaml offers for the kinds that napari's own does not calibrate."""
    return read_layer_data if isinstance(path, str) else None


def read_layer_data(path: str | PathLike[str]) -> list[FullLayerData]:
    """A layer for each series of a file, or one for a folder of numbered planes."""
    path = Path(path)
    stem, series = split_suffix(path)[0], list_series(path) if is_image(path) else []
    if len(series) < 2:
        return [_layer_data(open_image(path), stem, path, _LARGEST_TO_LOAD)]
    if len(series) > _MOST_SERIES:
        raise ValueError(
            f"{path} holds {len(series)} series, and at most {_MOST_SERIES} open as layers. "
            "Denoise them into a folder with the command."
        )
    return [
        _layer_data(open_image(path, i), f"{stem} {name}", path, _LARGEST_TO_LOAD // len(series))
        for i, name in enumerate(series)
    ]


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
        "metadata": {FILE_KEY: str(path.absolute())},
    }
    return levels if len(levels) > 1 else levels[0], options, "image"
