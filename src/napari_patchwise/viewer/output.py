"""Run a job into memory or into an OME-Zarr, and foresee what that will take."""

import math
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from dask.utils import format_bytes
from napari.components import ViewerModel
from napari.layers import Image, Layer

from napari_patchwise.core.progress import Cancelled, Progress, portion
from napari_patchwise.io import Storage, is_taken, stream
from napari_patchwise.pipeline.fitted import Fitted
from napari_patchwise.viewer.geometry import Region, region_shape
from napari_patchwise.viewer.job import Job
from napari_patchwise.viewer.lineage import LINEAGE
from napari_patchwise.viewer.origin import opened_from

_LARGEST_IN_MEMORY = min(2**32, psutil.virtual_memory().total // 4)
_PROBE_SECONDS, _PROBE_PIXELS = 0.5, 2**18


@dataclass(frozen=True)
class Output:
    """What a run made, ready to become layers."""

    job: Job
    fitted: Fitted
    region: Region | None
    levels: dict[str, list[Any]]
    """For "image", "residual" and each map: a pyramid, of one level if it is in memory."""


def run(
    job: Job,
    region: Region | None,
    destination: Path | None,
    progress: Progress,
    overwrite: bool = False,
) -> Output:
    """Denoise into memory or, given a destination, stream the whole layer to it."""
    if job.recipe.method.maps:
        import_module("pandas")  # else the first Labels layer does, for a second of the main thread
    if destination is None:
        check_memory(job, region)
        result = job.apply(region, progress)
        arrays = {"image": result.image, "residual": np.asarray(result.residual), **result.maps}
        return Output(job, result.fitted, region, {role: [a] for role, a in arrays.items()})
    fitted = job.fit(portion(progress, 0, 0.05))
    destination.parent.mkdir(parents=True, exist_ok=True)
    storage = Storage(residual=True, maps=True, overwrite=overwrite)
    stored = stream(fitted, job.stack, destination, storage, progress=portion(progress, 0.05, 1))
    roles = ("image", "residual", *(own.name for own in job.recipe.method.maps))
    return Output(job, fitted, None, {role: stored[role].pyramid() for role in roles})


def must_stream(job: Job) -> bool:
    """Whether the layer is lazy, a pyramid, or too large for its outputs to stay in memory."""
    data = job.stack.data
    in_memory = isinstance(data, np.ndarray) and not isinstance(data, np.memmap)
    return job.layer.multiscale or not in_memory or output_bytes(job, None) > _LARGEST_IN_MEMORY


def check_memory(job: Job, region: Region | None) -> None:
    if (needed := output_bytes(job, region)) > _LARGEST_IN_MEMORY:
        raise ValueError(
            f"This part of {job.name} needs {format_bytes(needed)} of memory, and the limit is "
            f"{format_bytes(_LARGEST_IN_MEMORY)}. Draw a smaller rectangle, or run on everything, "
            "which writes to disk."
        )


def free_destination(job: Job, folder: Path | None = None) -> Path:
    """An OME-Zarr that does not exist yet. By default beside the layer's file, or else at home."""
    folder = folder or _folder_for(job.layer)
    stem = file_stem(f"{job.name} {job.recipe.method.title}")
    names = (f"{stem}{f'_{number}' if number > 1 else ''}.ome.zarr" for number in count(1))
    return next(folder / name for name in names if not is_taken(folder / name))


def data_folder(viewer: ViewerModel) -> Path | None:
    """That of the selected layers' file, or else of the top layer that has one."""
    layers = sorted(viewer.layers, key=lambda own: own in viewer.layers.selection)[::-1]
    sources = (LINEAGE[own].source() if own in LINEAGE else own for own in layers)
    return next(filter(None, (_beside(own) for own in sources if own is not None)), None)


def _beside(layer: Layer) -> Path | None:
    if not (file := opened_from(layer)):
        return None
    stores = [folder for folder in file.parents if folder.suffix == ".zarr"]
    return (stores[-1] if stores else file).parent


def _folder_for(layer: Image) -> Path:
    beside = _beside(layer)
    return beside if beside and os.access(beside, os.W_OK) else Path.home() / "napari-patchwise"


def file_stem(name: str) -> str:
    """A layer's name as part of a file name that is safe on every system."""
    return re.sub(r"[^\w+-]+", "_", name).strip("_")[:80] or "layer"


def output_bytes(job: Job, region: Region | None) -> int:
    """The size of the denoised image, its residual and its maps, uncompressed."""
    shape = tuple(region_shape(region) if region else job.layout.shape)
    return 8 * math.prod(shape) + sum(
        np.dtype(own.dtype).itemsize * math.prod(own.shape(shape, job.layout.axes))
        for own in job.recipe.method.maps
    )


def forecast_seconds(job: Job, region: Region | None, near: Region, progress: Progress) -> float:
    """How long `run` will take once fitted, from a moment's work on a tile `near` the view."""
    box = job.layout.region(region)
    shape = list(map(min, job.fit(progress).tiling(job.layout.shape).tile, box.shape))
    for axis, length in enumerate(box.shape):
        if shape[axis] == 1:  # small frames run several at once
            shape[axis] = min(length, math.ceil(_PROBE_PIXELS / math.prod(shape)))
    centred = [(span.start + span.stop - n) // 2 for span, n in zip(near, shape, strict=True)]
    start = np.clip(centred, box.start, np.subtract(box.stop, shape)).tolist()
    job.compile(start, progress)
    began, done = time.perf_counter(), (1.0, 0.0)

    def stop_early(fraction: float, stage: str) -> None:
        nonlocal done
        progress(fraction, stage)
        done = fraction, time.perf_counter() - began
        # The first steps to finish say little: other workers are midway through theirs.
        if fraction and done[1] > _PROBE_SECONDS * (1 if fraction > 0.2 else 6):
            raise _Enough

    with suppress(_Enough):
        job.apply(box.of(tuple(shape), start).slices(), stop_early)
    fraction, elapsed = done
    return elapsed / fraction * math.prod(box.shape) / math.prod(shape)


class _Enough(Cancelled):
    """The probe has run long enough to extrapolate."""
