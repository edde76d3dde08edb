"""Save arrays of any size, a block at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np

from napari_patchwise.box import Box, Shape
from napari_patchwise.io import grid, outputs, staging
from napari_patchwise.io.arrays import Mapped, files_of
from napari_patchwise.io.outputs import IMAGE, Sink
from napari_patchwise.io.read import PathArgument
from napari_patchwise.io.runners import Runner, on_cluster, on_threads
from napari_patchwise.io.stack import Stack, make_record
from napari_patchwise.io.storage import Storage
from napari_patchwise.pipeline.axes import Layout
from napari_patchwise.pipeline.blocks import Excerpt, grow
from napari_patchwise.team import Cancelled, Progress

if TYPE_CHECKING:
    from napari_patchwise.io.write_zarr import ZarrPyramid
    from napari_patchwise.pipeline.recipe import Recipe

_PYRAMID_SHARE = 0.05
# Noisy pixels hardly compress; an output that is mostly padding can, by about this much.
_BEST_COMPRESSION = 4


class Compute(Protocol):
    """Turns a box of the source into the same box of each part of the output."""

    tile: Shape
    halo: Shape

    def __call__(
        self, source: Excerpt, box: Box, workers: int, progress: Progress
    ) -> tuple[dict[str, np.ndarray], int]:
        """Return the parts, and a count that `save` adds up."""


@dataclass
class _Job:
    """All that a worker needs."""

    source: Any
    shape: Shape
    compute: Compute
    axes: dict[str, str]
    sinks: Mapping[str, Sink]
    pyramids: Mapping[str, ZarrPyramid]
    #: For a TIFF on a cluster: network file systems lose concurrent writes to one file.
    returns_pixels: bool
    #: The fraction done of each block that has begun on this machine and is not yet counted.
    under_way: dict[Box, float] = field(default_factory=dict)
    is_stopped: bool = False

    def with_halo(self, box: Box) -> Box:
        return box.grown(self.compute.halo).within(Box.of(self.shape))

    def box_in(self, name: str, box: Box) -> Box:
        """Maps lack the S axis."""
        kept = [axis in self.axes[name] for axis in self.axes[IMAGE]]
        return Box(*(tuple(np.compress(kept, corner).tolist()) for corner in box))

    def is_done(self, box: Box) -> bool:
        return not any(sink.missing(self.box_in(name, box)) for name, sink in self.sinks.items())

    def run(self, box: Box, workers: int, pixels: np.ndarray | None = None) -> tuple[Any, ...]:
        def progress(fraction: float, stage: str) -> None:
            if self.is_stopped:
                raise Cancelled
            self.under_way[box] = fraction

        held = self.with_halo(box)
        pixels = np.asarray(self.source[held.slices()]) if pixels is None else pixels
        parts, count = self.compute(Excerpt(pixels, held, self.shape), box, workers, progress)
        if self.returns_pixels:
            return box, parts, count
        self.write(box, parts)
        return box, {}, count

    def write(self, box: Box, parts: dict[str, np.ndarray]) -> None:
        for name, pixels in parts.items():
            self.sinks[name].write(self.box_in(name, box), pixels)

    def reduce(self, name: str, level: int, box: Box) -> None:
        self.pyramids[name].reduce(level, box)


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
    path, data, axes = path.absolute(), Mapped.of(source.data), source.axes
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
        output = (
            outputs.ZarrOutput(path, work, parts, storage, grid.zarr_chunk(axes, compute.halo))
            if is_zarr
            else outputs.TiffOutput(path, work, parts, storage)
        )
        unit = _common_chunk(output.sinks, parts)
        blocks = grid.cut_blocks(data.shape, axes, compute.tile, unit, workers)
        job = _Job(
            data,
            data.shape,
            compute,
            {name: part.axes for name, part in parts.items()},
            output.sinks,
            output.pyramids,
            returns_pixels=client is not None and not is_zarr,
        )
        share = 1 - _PYRAMID_SHARE * is_zarr
        at_once = grid.blocks_at_once(blocks[0], workers)
        with on_cluster(job, client) if client else on_threads(job, at_once) as runner:
            todo = [box for box in blocks if not job.is_done(box)]
            threads = [1] * len(todo) if client else grid.threads_for(len(todo), workers, at_once)
            total = 0
            for left, count in _write_blocks(job, data, todo, threads, runner):
                total += count
                report(share * (1 - left / len(blocks)), stage)
            for fraction in _write_pyramids(job, runner):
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


def _write_blocks(
    job: _Job, source: Any, blocks: list[Box], threads: list[int], runner: Runner
) -> Iterator[tuple[float, int]]:
    """Yield the number of blocks left, and the count that came with those just done."""

    def call(box: Box, workers: int) -> tuple[Any, ...]:
        sent = runner.send(source[job.with_halo(box).slices()]) if runner.send else None
        return _Job.run, box, workers, sent

    left = len(blocks)
    yield left, 0
    for results in runner.run(map(call, blocks, threads)):
        for box, parts, _ in results:
            job.write(box, parts)
            job.under_way.pop(box, None)
        left -= len(results)
        yield left - sum(job.under_way.copy().values()), sum(count for _, _, count in results)


def _write_pyramids(job: _Job, runner: Runner) -> Iterator[float]:
    for level in range(1, max((len(part.levels) for part in job.pyramids.values()), default=0)):
        calls = []
        for name, pyramid in job.pyramids.items():
            stored = pyramid.levels[level]
            step = grow(stored.chunk, stored.shape, grid.BLOCK_PIXELS // 4)
            boxes = filter(stored.missing, Box.of(stored.shape).split_on_grid(step))
            calls += [(_Job.reduce, name, level, box) for box in boxes]
        done = 0
        for results in runner.run(calls):
            done += len(results)
            # Each level is a quarter of the one before.
            yield 1 - 4.0 ** (1 - level) * (1 - 0.75 * done / len(calls))


@dataclass
class _Copy:
    tile: Shape
    halo: Shape

    def __call__(
        self, source: Excerpt, box: Box, workers: int, progress: Progress
    ) -> tuple[dict[str, np.ndarray], int]:
        return {IMAGE: source.read(box)}, 0


def blank(stack: Stack, dtype: Any, shape: Sequence[int] = (), **changes: Any) -> Stack:
    """A stack like this one, to describe an output: its data take no memory."""
    shape = shape or stack.data.shape
    data = np.broadcast_to(np.zeros((), np.dtype(dtype).newbyteorder("=")), shape)
    return replace(stack, data=data, coarser=(), **changes)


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
