"""Show a file as a layer, with its axes and calibration."""

from os import PathLike
from pathlib import Path

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image

from napari_patchwise.io import Stack
from napari_patchwise.io.names import split_suffix
from napari_patchwise.viewer.calibration import FILE_KEY

_LARGEST_TO_LOAD = 2**28


def add_stack(viewer: ViewerModel, stack: Stack, path: str | PathLike[str]) -> Image:
    """Add what `open_image(path)` returned: in memory if it is small, else lazily."""
    levels = stack.pyramid()
    if levels[0].nbytes <= _LARGEST_TO_LOAD:
        levels = [np.asarray(stack.data[(slice(None),) * len(stack.axes)])]
    rgb = stack.axes.endswith("S") and stack.length("S") in (3, 4)
    shown = slice(len(stack.axes) - rgb)
    return viewer.add_image(
        levels if len(levels) > 1 else levels[0],
        multiscale=len(levels) > 1,
        rgb=rgb,
        name=split_suffix(Path(path))[0],
        axis_labels=tuple(stack.axes[shown].replace("S", "C")),
        scale=stack.scale[shown],
        translate=stack.translate[shown],
        units=[unit or "pixel" for unit in stack.units[shown]],
        metadata={FILE_KEY: str(Path(path).absolute())},
    )
