"""Save a stack as it is."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from napari_patchwise.box import Box, Shape
from napari_patchwise.io.outputs import IMAGE
from napari_patchwise.io.read import PathArgument
from napari_patchwise.io.saving import blank, save
from napari_patchwise.io.stack import Stack, make_record
from napari_patchwise.io.storage import Storage
from napari_patchwise.pipeline.axes import Layout
from napari_patchwise.pipeline.blocks import Excerpt, grow
from napari_patchwise.team import Progress

if TYPE_CHECKING:
    from napari_patchwise.pipeline.recipe import Recipe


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
    """Save a stack in its own type, as TIFF or OME-Zarr by the suffix, with a recipe inside."""
    shape = Layout.of(stack.data.shape, stack.axes, q_may_be_channels=False).shape
    if stack.data.dtype.kind not in "iuf":
        raise TypeError(f"Only integers and floats can be saved, not {stack.data.dtype}.")
    storage = Storage(overwrite=overwrite, compress=compress, zarr_version=zarr_version)
    header = blank(stack, stack.data.dtype, record=make_record(recipe) if recipe else {})
    tile = tuple(n if a in "XS" else 1 for a, n in zip(stack.axes, shape, strict=True))
    copy = _Copy(grow(tile, shape, 512**2), (0,) * len(shape))
    save(Path(path), stack, copy, {IMAGE: header}, storage, progress=progress)


@dataclass
class _Copy:
    tile: Shape
    halo: Shape

    def __call__(
        self, source: Excerpt, box: Box, workers: int, progress: Progress
    ) -> tuple[dict[str, np.ndarray], int]:
        return {IMAGE: source.read(box)}, 0
