"""Apply a fit to a stack of any size, straight into a file."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from napari_patchwise.core.arrays import Excerpt
from napari_patchwise.core.box import Box
from napari_patchwise.core.digest import digest
from napari_patchwise.core.progress import Progress
from napari_patchwise.core.team import Team
from napari_patchwise.io.lazy_arrays import cast
from napari_patchwise.io.paths import PathArgument
from napari_patchwise.io.read import open_image
from napari_patchwise.io.stack import Stack, make_record
from napari_patchwise.io.streaming.executors import current_client
from napari_patchwise.io.streaming.identity import identify
from napari_patchwise.io.streaming.options import Storage
from napari_patchwise.io.streaming.parts import (
    IMAGE,
    RESIDUAL,
    blank,
    is_zarr_output,
    part_paths,
    partial_path,
)
from napari_patchwise.io.streaming.protection import Inputs
from napari_patchwise.io.streaming.save import Saving, save
from napari_patchwise.methods import Method
from napari_patchwise.pipeline.apply import Tails, denoise_region
from napari_patchwise.pipeline.fitted import Fitted, digest_of_fit
from napari_patchwise.pipeline.settings import installed_version
from napari_patchwise.pipeline.source import checked_image, read
from napari_patchwise.pipeline.tiling import Tiling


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
    fitted : Fitted
        From `fit`, for an image with the same channels.
    stack : Stack
        From `open_image`, or built around a numpy, memory-mapped, Zarr or dask array.
    path : str or Path
        Ends in .tif, .ome.tif or .ome.zarr.
    storage : Storage, optional
        What is saved, and in what form.
    tile, workers, progress
        As for `denoise`.
    client : distributed.Client, optional
        A dask cluster to run on. If one is open, it is the default.

    Returns
    -------
    dict of Stack
        The stored "image", and the "residual" and the maps if `storage` asks for them.

    Raises
    ------
    FileExistsError
        If a part exists and `storage` does not allow overwriting, or another run is writing it.
    ValueError
        If `path` would replace the input, or the stack does not have the fit's channels.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> from napari_patchwise import io
    >>> stack = io.Stack(np.random.default_rng(0).poisson(20, (2, 32, 32)), "TYX")
    >>> fitted = pw.fit(stack.data, pw.Gaussian(), axes=stack.axes)
    >>> sorted(io.stream(fitted, stack, "blurred.tif", io.Storage(residual=True)))
    ['image', 'residual']
    """
    path, storage = Path(path), storage or Storage()
    denoising = Denoising(fitted, stack, stack.axes, storage, tile)
    if warning := denoising.write(path, workers, client or current_client(), progress):
        warnings.warn(warning, stacklevel=2)
    parts = describe_parts(stack, fitted.recipe.method, storage)
    return {name: open_image(own) for name, own in part_paths(path, parts).items()}


def describe_parts(
    stack: Stack, method: Method, storage: Storage, floats: DTypeLike = np.float32
) -> dict[str, Stack]:
    """The shape, type and header of each part of the output."""
    dtype = checked_image(stack.data).dtype if storage.dtype == "input" else floats
    parts = {IMAGE: blank(stack, dtype)}
    stack = replace(stack, displays=())  # they suit intensities alone
    if storage.residual:
        parts[RESIDUAL] = blank(stack, np.float32)
    for own in method.maps if storage.maps else ():
        shape = own.shape(stack.data.shape, stack.axes)
        parts[own.name] = blank(stack, own.dtype, shape, axes=own.axes(stack.axes))
    return parts


def earlier_fit(path: Path, request: str) -> Fitted | None:
    """The fit that unfinished work began with. Fitting again on another processor could differ."""
    saved = next(partial_path(path).glob(f"*/*/{_fit_name(request)}"), None)
    return Fitted.load(saved) if saved else None


def _fit_name(request: str) -> str:
    return f"{digest(request, installed_version())}.npz"


@dataclass(frozen=True)
class Denoising:
    """A fit to apply to a stack along `axes`, and what to store of the result."""

    fitted: Fitted
    stack: Stack
    axes: str
    storage: Storage
    tile: int | None = None
    request: str | None = None
    """Identifies a batch's input and settings, and is stored in each part."""
    made: frozenset[str] = frozenset()
    """The parts that exist already."""

    def adapted(self, workers: int | None) -> Fitted:
        with Team.start(workers) as team:
            fitted = self.fitted.for_channels(self.stack.channel_names)
            return fitted.adapted(checked_image(self.stack.data), self.axes, team)

    def write(
        self,
        path: Path,
        workers: int | None,
        client: Any,
        progress: Progress | None,
        inputs: Inputs | None = None,
    ) -> str:
        """Returns what to warn of, if anything."""
        stack, axes, storage, request = self.stack, self.axes, self.storage, self.request
        image = checked_image(stack.data)
        fitted = self.adapted(workers)
        record = make_record(fitted.recipe, **({"request": request} if request else {}))
        tilings = fitted.tiling(image.shape, axes), fitted.tiling(image.shape, axes, self.tile)
        parts = {
            name: replace(part, record=record | {"part": name})
            for name, part in describe_parts(
                stack, fitted.recipe.method, storage, tilings[0].dtype
            ).items()
            if name not in self.made
        }
        types = {name: part.data.dtype for name, part in parts.items()}

        def key() -> str:
            form = storage.dtype, storage.compress, storage.zarr_version, installed_version()
            return digest(request or identify(stack), axes, stack.axes, digest_of_fit(fitted), form)

        def keep_fit(work: Path) -> None:
            if request and is_zarr_output(path):
                fitted.save(work / _fit_name(request))

        compute = _Denoise(*tilings, types, None if client else {})
        saving = Saving(path, stack, compute, parts, storage, key, True, keep_fit, "Denoising")
        # One team around all the blocks, so that BLAS is limited once and not for each.
        with Team.start(workers) as team:
            non_finite = save(saving, team.workers, client, progress, inputs)
        message = f"{non_finite} values are NaN or infinite. They were left as they are."
        return message if non_finite else ""


@dataclass
class _Denoise:
    tiling: Tiling
    """Blocks do not follow the user's tile, which only bounds the work within each."""
    within_block: Tiling
    types: dict[str, np.dtype]
    tails: Tails | None
    """None on a cluster, where the next block may go to another machine."""

    def __call__(
        self, source: Excerpt, box: Box, workers: int, progress: Progress
    ) -> tuple[dict[str, np.ndarray], int]:
        with Team.start(workers, progress) as team:
            image, maps, non_finite = denoise_region(
                source, self.within_block, box, team, self.tails
            )
        parts = {IMAGE: image, **maps}
        if RESIDUAL in self.types:
            with np.errstate(invalid="ignore"):  # infinity minus itself
                parts[RESIDUAL] = read(source, box, exact=True).astype(image.dtype) - image
        return {name: cast(parts[name], dtype) for name, dtype in self.types.items()}, non_finite
