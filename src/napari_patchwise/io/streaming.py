"""Apply a fit to a stack of any size, straight into a file."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from napari_patchwise.box import Box, Shape
from napari_patchwise.io.arrays import cast
from napari_patchwise.io.identity import identify
from napari_patchwise.io.outputs import IMAGE, RESIDUAL, is_zarr_output, part_paths
from napari_patchwise.io.read import PathArgument, open_image
from napari_patchwise.io.runners import current_client
from napari_patchwise.io.saving import blank, save
from napari_patchwise.io.stack import Stack, make_record
from napari_patchwise.io.staging import partial_path
from napari_patchwise.io.storage import Storage
from napari_patchwise.methods import Method
from napari_patchwise.pipeline.blocks import Excerpt
from napari_patchwise.pipeline.digest import digest, digest_of_fit
from napari_patchwise.pipeline.fitted import Fitted
from napari_patchwise.pipeline.recipe import installed_version
from napari_patchwise.pipeline.source import checked_image
from napari_patchwise.team import Progress, Team


def stream(
    fitted: Fitted,
    stack: Stack,
    path: PathArgument,
    storage: Storage | None = None,
    *,
    tile: int | None = None,
    workers: int | None = None,
    client: Any = None,
    progress: Progress | None = None,
) -> dict[str, Stack]:
    """Denoise a stack into an OME-Zarr pyramid or a TIFF, holding only a few blocks in memory.

    The work lies in ``<path>.partial`` until it is whole. After an interruption, the same call
    resumes an OME-Zarr from its finished chunks.

    Parameters
    ----------
    stack
        From `open_image`, or built around a numpy, memory-mapped, Zarr or dask array.
    client
        A dask.distributed `Client` to run on. If one is open, it is the default.

    Returns
    -------
    The stored "image", and the "residual" and the maps if `storage` asks for them.
    """
    path, storage = Path(path), storage or Storage()
    write_result(fitted, stack, stack.axes, path, storage, tile, workers, client, progress)
    parts = describe_parts(stack, fitted.recipe.method, storage, {})
    return {name: open_image(own) for name, own in part_paths(path, parts).items()}


def describe_parts(
    stack: Stack, method: Method, storage: Storage, record: dict[str, Any]
) -> dict[str, Stack]:
    """The shape, type and header of each part of the output."""
    dtype = checked_image(stack.data).dtype if storage.dtype == "input" else np.float32
    parts = {IMAGE: blank(stack, dtype, record=record)}
    if storage.residual:
        parts[RESIDUAL] = blank(stack, np.float32, record=record)
    shape = [n for n, axis in zip(stack.data.shape, stack.axes, strict=True) if axis != "S"]
    for name, kind in method.map_types().items() if storage.maps else ():
        parts[name] = blank(stack, kind, shape, axes=stack.axes.replace("S", ""), record=record)
    return parts


def earlier_fit(path: Path, request: str) -> Fitted | None:
    """The fit that unfinished work began with. Fitting again on another processor could differ."""
    saved = next(partial_path(path).glob(f"*/*/{_fit_name(request)}"), None)
    return Fitted.load(saved) if saved else None


def _fit_name(request: str) -> str:
    return f"{digest(request, installed_version())}.npz"


def write_result(
    fitted: Fitted,
    stack: Stack,
    axes: str,
    path: Path,
    storage: Storage,
    tile: int | None,
    workers: int | None,
    client: Any,
    progress: Progress | None,
    request: str | None = None,
) -> None:
    """`stream`, denoising along `axes`. A `request` identifies the input, and is stored."""
    shape = checked_image(stack.data).shape
    record = make_record(fitted.recipe, **({"request": request} if request else {}))
    parts = describe_parts(stack, fitted.recipe.method, storage, record)
    types = {name: part.data.dtype for name, part in parts.items()}
    fitted.tile_shape(shape, axes, tile)  # refuses a bad tile before anything is made
    compute = _Denoise(
        fitted, axes, tile, types, fitted.tile_shape(shape, axes), fitted.halo(shape, axes)
    )
    key, prepare = None, None
    if is_zarr_output(path):
        prepare = (lambda work: fitted.save(work / _fit_name(request))) if request else None
        stored = (storage.dtype, storage.zarr_version, list(parts), installed_version())
        key = digest(request or identify(stack), axes, stack.axes, digest_of_fit(fitted), stored)
    # One team around all the blocks, so that BLAS is limited once and not for each.
    with Team.start(workers) as team:
        non_finite = save(
            path,
            stack,
            compute,
            parts,
            storage,
            key=key,
            prepare=prepare,
            workers=team.workers,
            client=client or current_client(),
            progress=progress,
            stage="Denoising",
        )
    if non_finite:
        message = f"{non_finite} values are NaN or infinite. They were left as they are."
        warnings.warn(message, stacklevel=3)


@dataclass
class _Denoise:
    fitted: Fitted
    axes: str
    tile_side: int | None
    types: dict[str, np.dtype]
    tile: Shape
    halo: Shape

    def __call__(
        self, source: Excerpt, box: Box, workers: int, progress: Progress
    ) -> tuple[dict[str, np.ndarray], int]:
        result = self.fitted.apply(
            source,
            axes=self.axes,
            region=box.slices(),
            tile=self.tile_side,
            workers=workers,
            progress=progress,
        )
        parts = {IMAGE: result.image, **result.maps}
        if RESIDUAL in self.types:
            parts[RESIDUAL] = result.residual
        stored = {name: cast(parts[name], dtype) for name, dtype in self.types.items()}
        return stored, result.non_finite or 0
