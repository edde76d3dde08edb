"""Show a file as a layer, with its axes and calibration."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

import numpy as np
from napari.types import FullLayerData

from napari_patchwise.io import open_image
from napari_patchwise.io.names import split_suffix
from napari_patchwise.viewer.calibration import FILE_KEY

_LARGEST_TO_LOAD = 2**28


def get_reader(path: str | list[str]) -> Callable[..., list[FullLayerData]] | None:
    """The reader that napari.yaml offers for the kinds that napari's own does not calibrate."""
    return (lambda path: [read_layer_data(path)]) if isinstance(path, str) else None


def read_layer_data(path: str | PathLike[str]) -> FullLayerData:
    """A small image is read into memory, and a large one as it is looked at."""
    stack = open_image(path)
    levels = stack.pyramid()
    if levels[0].nbytes <= _LARGEST_TO_LOAD:
        levels = [np.asarray(stack.data[(slice(None),) * len(stack.axes)])]
    rgb = stack.axes.endswith("S") and stack.length("S") in (3, 4)
    shown = slice(len(stack.axes) - rgb)
    options = {
        "multiscale": len(levels) > 1,
        "rgb": rgb,
        "name": split_suffix(Path(path))[0],
        "axis_labels": tuple(stack.axes[shown].replace("S", "C")),
        "scale": stack.scale[shown],
        "translate": stack.translate[shown],
        "units": [unit or "pixel" for unit in stack.units[shown]],
        "metadata": {FILE_KEY: str(Path(path).absolute())},
    }
    return levels if len(levels) > 1 else levels[0], options, "image"
