"""Save arrays of any size, a block at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_patchwise.box import Shape
from napari_patchwise.io import grid, outputs, staging
from napari_patchwise.io.arrays import Mapped, files_of
from napari_patchwise.io.job import Compute, Job, write_blocks, write_pyramids
from napari_patchwise.io.outputs import IMAGE, Sink
from napari_patchwise.io.runners import on_cluster, on_threads
from napari_patchwise.io.stack import Stack
from napari_patchwise.io.storage import Storage
from napari_patchwise.team import Progress

_PYRAMID_SHARE = 0.05
# Noisy pixels hardly compress; an output that is mostly padding can, by about this much.
_BEST_COMPRESSION = 4


def blank(stack: Stack, dtype: Any, shape: Sequence[int] = (), **changes: Any) -> Stack:
    """A stack like this one, to describe an output: its data take no memory."""
    shape = shape or stack.data.shape
    data = np.broadcast_to(np.zeros((), np.dtype(dtype).newbyteorder("=")), shape)
    return replace(stack, data=data, coarser=(), **changes)


def least_bytes(path: Path, parts: Mapping[str, Stack]) -> float:
    size = sum(math.prod(part.data.shape) * part.data.dtype.itemsize for part in parts.values())
    return size / _BEST_COMPRESSION if outputs.is_zarr_output(path) else size


def save(
    path: Path,
    source: Stack,
    compute: Compute,
    parts: dict[str, Stack],
    storage: Storage,
    *,
    key: str | None = None,
    prepare: Callable[[Path], None] | None = None,
    workers: int = 2,
    client: Any = None,
    progress: Progress | None = None,
    stage: str = "Saving",
) -> int:
    """Compute and store `parts`, whose data give only a shape and a type.

    An OME-Zarr that was left unfinished is resumed if it was begun with the same `key`.
    `prepare` may put files of its own in the folder of new work.
    """
    path, data = path.absolute(), Mapped.of(source.data)
    is_zarr = outputs.is_zarr_output(path)
    report = progress or (lambda fraction, stage: None)
    finals = outputs.final_paths(path, parts)
    inputs = staging.Inputs([*source.files, *files_of(source.data)])
    for final in finals.values():
        inputs.protect(final)
        staging.check_free(final, storage.overwrite)
    with staging.staging(path, key if is_zarr else None, storage.overwrite) as work:
        if not any(work.iterdir()):
            staging.check_space(work, least_bytes(path, parts))
            if prepare:
                prepare(work)
        chunk = grid.zarr_chunk(data.shape, source.axes, compute.tile, compute.halo)
        output = (
            outputs.ZarrOutput(path, work, parts, storage, chunk)
            if is_zarr
            else outputs.TiffOutput(path, work, parts, storage)
        )
        unit = _common_chunk(output.sinks, parts)
        blocks = grid.cut_blocks(data.shape, compute.tile, unit, workers)
        job = Job(
            data,
            data.shape,
            compute,
            {name: part.axes for name, part in parts.items()},
            output.sinks,
            output.pyramids,
            returns_pixels=client is not None and not is_zarr,
        )
        share = 1 - _PYRAMID_SHARE * is_zarr
        at_once = grid.blocks_at_once(blocks[0], compute.halo, data.shape, workers)
        with on_cluster(job, client) if client else on_threads(job, at_once) as runner:
            todo = [box for box in blocks if not job.is_done(box)]
            threads = [1] * len(todo) if client else grid.threads_for(len(todo), workers, at_once)
            total = 0
            for left, count in write_blocks(job, data, todo, threads, runner):
                total += count
                report(share * (1 - left / len(blocks)), stage)
            for fraction in write_pyramids(job, runner):
                report(share + (1 - share) * fraction, "Building the pyramid")
        output.finish()
        report(1.0, stage)
        for name, final in finals.items():
            staging.publish(work / name, final, storage.overwrite)
    return total


def _common_chunk(sinks: Mapping[str, Sink], parts: Mapping[str, Stack]) -> Shape:
    """The smallest box that is whole chunks of every part, so that no two blocks share a chunk."""
    axes, shape = parts[IMAGE].axes, parts[IMAGE].data.shape
    unit = np.ones(len(shape), int)
    for name, sink in sinks.items():
        own = [at for at, axis in enumerate(axes) if axis in parts[name].axes]
        unit[own] = np.minimum(np.lcm(unit[own], sink.chunk), np.take(shape, own))
    return tuple(unit.tolist())
