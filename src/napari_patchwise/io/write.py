"""Save a stack as it is."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from napari_patchwise.core.arrays import Excerpt
from napari_patchwise.core.box import Box
from napari_patchwise.core.digest import digest
from napari_patchwise.core.progress import Progress
from napari_patchwise.io.paths import PathArgument
from napari_patchwise.io.stack import Stack, make_record
from napari_patchwise.io.streaming.identity import identify
from napari_patchwise.io.streaming.options import Storage
from napari_patchwise.io.streaming.parts import IMAGE, blank
from napari_patchwise.io.streaming.save import Saving, save
from napari_patchwise.pipeline.axes import Layout
from napari_patchwise.pipeline.tiling import Tiling

if TYPE_CHECKING:
    from napari_patchwise.pipeline.fitted import Recipe


def write_image(
    path: PathArgument,
    stack: Stack,
    recipe: Recipe | None = None,
    *,
    overwrite: bool = False,
    compress: bool = False,
    zarr_version: Literal["0.5", "0.4"] = "0.5",
    progress: Progress | None = None,
) -> None:
    """Save a stack in its own type, with its axes and calibration.

    Parameters
    ----------
    path : str or Path
        Its suffix chooses the format: .tif, .ome.tif or .ome.zarr.
    stack : Stack
        The pixels, of any size. Lazy ones are read a block at a time.
    recipe : Recipe, optional
        Stored inside the file.
    overwrite : bool, optional
        Replace a file of this name. The stack's own files are never replaced.
    compress : bool, optional
        Compress a TIFF, without loss.
    zarr_version : {"0.5", "0.4"}, optional
        The version of OME-Zarr.
    progress : callable, optional
        As for `denoise`.

    Raises
    ------
    FileExistsError
        If `path` exists and `overwrite` is not set.
    ValueError
        If `path` would replace a file that the stack reads, or its suffix is not known.

    Examples
    --------
    >>> import numpy as np
    >>> from napari_patchwise import io
    >>> stack = io.Stack(np.zeros((8, 8), "uint16"), "YX", {"Y": 0.1, "X": 0.1}, "µm")
    >>> io.write_image("calibrated.ome.tif", stack)
    >>> io.open_image("calibrated.ome.tif").spacing
    {'Y': 0.1, 'X': 0.1}
    """
    layout = Layout.of(stack.data.shape, stack.axes, "YX", q_may_be_channels=False)
    if stack.data.dtype.kind not in "iuf":
        raise TypeError(f"Only integers and floats can be saved, not {stack.data.dtype}.")
    storage = Storage(overwrite=overwrite, compress=compress, zarr_version=zarr_version)
    header = blank(
        stack, stack.data.dtype, record=make_record(recipe, part=IMAGE) if recipe else {}
    )
    copy = _Copy(Tiling(layout))

    def key() -> str:
        calibration = repr(replace(header, data=np.empty((0,) * len(layout.shape))))
        return digest(identify(stack), calibration, compress, zarr_version)

    save(Saving(Path(path), stack, copy, {IMAGE: header}, storage, key), progress=progress)


@dataclass
class _Copy:
    tiling: Tiling

    def __call__(
        self, source: Excerpt, box: Box, workers: int, progress: Progress
    ) -> tuple[dict[str, np.ndarray], int]:
        return {IMAGE: source.read(box)}, 0
