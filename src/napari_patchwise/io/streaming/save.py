"""Compute the parts of an output a block at a time, and publish them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from napari_patchwise.core.arrays import chunk_shape, grow
from napari_patchwise.core.box import Box, Shape
from napari_patchwise.core.progress import Progress, portion, silent
from napari_patchwise.io.lazy_arrays import Mapped
from napari_patchwise.io.raw_file import RawFile
from napari_patchwise.io.sources import files_of
from napari_patchwise.io.stack import Stack
from napari_patchwise.io.streaming import checksum, chunks, protection, staging
from napari_patchwise.io.streaming.block_writer import (
    BlockWriter,
    Compute,
    write_blocks,
    write_pyramids,
)
from napari_patchwise.io.streaming.executors import on_cluster, on_threads, threads_for
from napari_patchwise.io.streaming.options import Storage
from napari_patchwise.io.streaming.parts import IMAGE, is_zarr_output, part_paths
from napari_patchwise.io.streaming.publish import publish
from napari_patchwise.io.streaming.sinks import Sink, TiffOutput, ZarrOutput
from napari_patchwise.pipeline.tiling import BLOCK_PIXELS

_BLOCKS_PER_WORKER = 8
_PYRAMID_SHARE = 0.05
_COPY_PIXELS = 1 << 24


@dataclass(frozen=True)
class Saving:
    """An output to make from `source`. The data of `parts` give only a shape and a type."""

    path: Path
    source: Stack
    compute: Compute
    parts: Mapping[str, Stack]
    storage: Storage
    key: Callable[[], str]
    """Identifies the input and the settings, so that interrupted work is taken up again."""
    is_resumable: bool = False
    """Whether an unfinished OME-Zarr is worth keeping. Finished work always is."""
    prepare: Callable[[Path], None] | None = None
    """Puts files of its own in the folder of new work."""
    stage: str = "Saving"


def save(
    saving: Saving,
    workers: int = 2,
    client: Any = None,
    progress: Progress | None = None,
    inputs: protection.Inputs | None = None,
) -> int:
    """Returns the sum of the blocks' counts. `inputs` are protected, as the source's files are."""
    path, parts, overwrite = saving.path.absolute(), saving.parts, saving.storage.overwrite
    progress, inputs = progress or silent, inputs or protection.Inputs([])
    inputs.add(files_of(saving.source))
    targets = part_paths(path, parts)
    for target in targets.values():
        inputs.protect(target)
    is_resumable = saving.is_resumable and is_zarr_output(path)
    with staging.staging(path, cache(saving.key), overwrite, is_resumable) as work:
        finished = set(staging.finished_parts(work))
        waiting = {
            name for name in finished if any(work.glob(name)) or any(work.glob(f"*/labels/{name}"))
        }
        published = {
            name for name in finished - waiting if name in targets and targets[name].exists()
        }
        for name, target in targets.items():
            if name not in published and (IMAGE not in parts or path not in target.parents):
                protection.check_free(target, overwrite)
        todo = {name: part for name, part in parts.items() if name not in waiting | published}
        if not protection.entries(work):
            protection.check_space(work, protection.least_bytes(path, parts))
            if saving.prepare:
                saving.prepare(work)
        count = _build(saving, todo, work, workers, client, progress) if todo else 0
        staging.mark_finished(work, todo)
        progress(1.0, saving.stage)
        publish(work, path, parts, overwrite, inputs)
    return count


def _build(
    saving: Saving,
    parts: Mapping[str, Stack],
    work: Path,
    workers: int,
    client: Any,
    progress: Progress,
) -> int:
    path, compute, axes = saving.path, saving.compute, saving.source.axes
    data, is_zarr, tiling = Mapped.of(saving.source.data), is_zarr_output(path), compute.tiling
    chunk = chunks.zarr_chunk(data.shape, axes, tiling.tile, tiling.halo)
    output = (
        ZarrOutput(path, work, parts, saving.storage, axes, chunk)
        if is_zarr
        else TiffOutput(path, work, parts, saving.storage)
    )
    unit, stored = _common_chunk(output.sinks, parts, saving.source), chunk_shape(data)
    pixels = min(BLOCK_PIXELS, math.prod(data.shape) // (_BLOCKS_PER_WORKER * workers))
    block = tiling.block_shape(pixels, unit, stored)
    boxes = Box.of(data.shape).split_on_grid(block)
    if tiling.local:  # along time first, so that few tails wait for their next block
        boxes.sort(key=lambda box: box.along(tiling.fade_axis, 0, 0))
    writer = BlockWriter(
        data,
        data.shape,
        compute,
        {name: [axis in part.axes for axis in axes] for name, part in parts.items()},
        output.sinks,
        output.pyramids,
        returns_pixels=client is not None and not is_zarr,
    )
    todo = [box for box in boxes if not writer.is_done(box)]
    share, count, copy = 1 - _PYRAMID_SHARE * is_zarr, 0, work / "input.raw"
    at_once = tiling.blocks_at_once(block, workers)
    threads = [1] * len(todo) if client else threads_for(len(todo), workers, at_once)
    try:
        if todo and stored and tiling.rereads_too_much(block, stored):
            data = writer.source = _unchunked(data, stored, copy, portion(progress, 0, 0))
        with on_cluster(writer, client) if client else on_threads(writer, at_once) as executor:
            for left, more in write_blocks(writer, data, todo, threads, executor):
                count += more
                progress(share * (1 - left / len(boxes)), saving.stage)
            for fraction in write_pyramids(writer, executor):
                progress(share + (1 - share) * fraction, "Building the pyramid")
    finally:
        copy.unlink(missing_ok=True)
    output.finish()
    for name, part in parts.items():
        if "request" in part.record:
            checksum.seal(work / name, lambda: progress(1.0, saving.stage))
    return count


def _unchunked(data: Any, chunk: Shape, path: Path, progress: Progress) -> Mapped:
    """A plain copy, made by decoding each chunk once, of which any box is cheap to read."""
    raw = RawFile(path, 0, tuple(data.shape), np.dtype(data.dtype))
    protection.check_space(path, math.prod(raw.shape) * raw.dtype.itemsize)
    path.write_bytes(b"")
    for box in Box.of(raw.shape).split_on_grid(grow(chunk, raw.shape, _COPY_PIXELS)):
        progress(0, "Unpacking the input")
        raw.write(box, np.asarray(data[box.slices()]))
    return raw.pixels


def _common_chunk(sinks: Mapping[str, Sink], parts: Mapping[str, Stack], source: Stack) -> Shape:
    """The smallest box that is whole chunks of every part, so that no two blocks share a chunk."""
    unit = np.ones(len(source.axes), int)
    for name, sink in sinks.items():
        own = [at for at, axis in enumerate(source.axes) if axis in parts[name].axes]
        unit[own] = np.minimum(np.lcm(unit[own], sink.chunk), np.take(source.data.shape, own))
    return tuple(unit.tolist())
