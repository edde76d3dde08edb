"""Save arrays of any size, a block at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np

from napari_patchwise.box import Box, Shape
from napari_patchwise.io import outputs, staging
from napari_patchwise.io.arrays import Mapped, cast, files_of
from napari_patchwise.io.outputs import IMAGE, Sink
from napari_patchwise.io.read import PathArgument
from napari_patchwise.io.runners import Runner, on_cluster, on_threads
from napari_patchwise.io.stack import Stack, make_record
from napari_patchwise.io.storage import Storage
from napari_patchwise.pipeline.axes import Layout
from napari_patchwise.pipeline.blocks import Excerpt, grow

if TYPE_CHECKING:
    from napari_patchwise.io.write_zarr import ZarrPyramid
    from napari_patchwise.pipeline.recipe import Recipe

Progress = Callable[[float, str], object]

#: The most that a thread holds at once, unless one tile or chunk is larger.
BLOCK_PIXELS = 1 << 20
_BLOCKS_PER_WORKER = 8
_PYRAMID_SHARE = 0.05
# Noisy pixels hardly compress; an output that is mostly padding can, by about this much.
_BEST_COMPRESSION = 4


class Compute(Protocol):
    """Turns a box of the source into the same box of each part of the output."""

    tile: Shape
    halo: Shape

    def __call__(
        self, source: Excerpt, box: Box, workers: int, check: Progress | None
    ) -> dict[str, np.ndarray]: ...


@dataclass
class _Job:
    """All that a worker needs."""

    source: Any
    shape: Shape
    compute: Compute
    axes: dict[str, str]
    sinks: Mapping[str, Sink]
    pyramids: Mapping[str, ZarrPyramid]
    threads_per_block: int
    returns_pixels: bool
    check: Progress | None = None

    def with_halo(self, box: Box) -> Box:
        return box.grown(self.compute.halo).within(Box.of(self.shape))

    def box_in(self, name: str, box: Box) -> Box:
        """Maps lack the S axis."""
        kept = [axis in self.axes[name] for axis in self.axes[IMAGE]]
        return Box(*(tuple(np.compress(kept, corner).tolist()) for corner in box))

    def is_done(self, box: Box) -> bool:
        return not any(sink.missing(self.box_in(name, box)) for name, sink in self.sinks.items())

    def run(self, box: Box, pixels: np.ndarray | None = None) -> tuple[Box, dict[str, np.ndarray]]:
        outer = self.with_halo(box)
        pixels = np.asarray(self.source[outer.slices()]) if pixels is None else pixels
        source = Excerpt(pixels, outer, self.shape)
        parts = self.compute(source, box, self.threads_per_block, self.check)
        if self.returns_pixels:
            return box, parts
        self.write(box, parts)
        return box, {}

    def write(self, box: Box, parts: dict[str, np.ndarray]) -> None:
        for name, pixels in parts.items():
            self.sinks[name].write(self.box_in(name, box), pixels)

    def reduce(self, name: str, level: int, box: Box) -> None:
        self.pyramids[name].reduce(level, box)


def check_output(path: Path, names: list[str], source: Stack, overwrite: bool) -> None:
    inputs = staging.Inputs([*source.files, *files_of(source.data)])
    for final in outputs.final_paths(path, names).values():
        inputs.protect(final)
        staging.check_free(final, overwrite)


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
    workers: int = 2,
    client: Any = None,
    progress: Progress | None = None,
    stage: str = "Saving",
) -> None:
    """Compute and store `parts`, whose data give only a shape and a type.

    An OME-Zarr that was left unfinished is resumed if it was begun with the same `key`.
    """
    path = path.absolute()
    is_zarr = outputs.is_zarr_output(path)
    report = progress or (lambda fraction, stage: None)
    check_output(path, list(parts), source, storage.overwrite)
    with staging.staging(path, key if is_zarr else None, storage.overwrite) as work:
        if not any(work.iterdir()):
            staging.check_space(work, least_bytes(path, parts))
        output = (outputs.ZarrOutput if is_zarr else outputs.TiffOutput)(path, work, parts, storage)
        data, sink = Mapped.of(source.data), output.sinks[IMAGE]
        blocks = _blocks(data.shape, compute.tile, output.sinks, parts, workers)
        job = _Job(
            data,
            data.shape,
            compute,
            {name: part.axes for name, part in parts.items()},
            output.sinks,
            output.pyramids,
            threads_per_block=1 if client else -(-workers // len(blocks)),
            returns_pixels=client is not None and not sink.is_shared,
        )
        share = 1 - _PYRAMID_SHARE * is_zarr
        with on_cluster(job, client) if client else on_threads(job, workers) as runner:
            for fraction in _write_blocks(job, data, blocks, runner):
                report(share * fraction, stage)
            for fraction in _write_pyramids(job, runner):
                report(share + (1 - share) * fraction, "Building the pyramid")
        output.finish()
        report(1.0, stage)
        for name, final in outputs.final_paths(path, list(parts)).items():
            staging.publish(work / name, final, storage.overwrite)


def _blocks(
    shape: Shape, tile: Shape, sinks: Mapping[str, Sink], parts: dict[str, Stack], workers: int
) -> list[Box]:
    """Cut the image into blocks of whole chunks, that hold a tile and keep every worker busy."""
    axes = parts[IMAGE].axes
    unit = np.ones(len(shape), int)
    for name, sink in sinks.items():
        own = [at for at, axis in enumerate(axes) if axis in parts[name].axes]
        # A chunk that spans its axis imposes no grid on it.
        unit[own] = np.minimum(np.lcm(unit[own], sink.chunk), np.take(shape, own))
    step = unit * np.maximum(np.floor_divide(tile, unit), 1)
    pixels = min(BLOCK_PIXELS, math.prod(shape) // (_BLOCKS_PER_WORKER * workers))
    return Box.of(shape).split_on_grid(grow(step.tolist(), shape, pixels))


def _write_blocks(job: _Job, source: Any, blocks: list[Box], runner: Runner) -> Iterator[float]:
    def call(box: Box) -> tuple[Any, ...]:
        if runner.send is None:
            return _Job.run, box
        return _Job.run, box, runner.send(source[job.with_halo(box).slices()])

    todo = [box for box in blocks if not job.is_done(box)]
    done = len(blocks) - len(todo)
    yield done / len(blocks)
    for results in runner.run(map(call, todo)):
        for box, parts in results:
            job.write(box, parts)
        done += len(results)
        yield done / len(blocks)


def _write_pyramids(job: _Job, runner: Runner) -> Iterator[float]:
    for level in range(1, max((len(part.levels) for part in job.pyramids.values()), default=0)):
        calls = []
        for name, pyramid in job.pyramids.items():
            stored = pyramid.levels[level]
            step = grow(stored.chunk, stored.shape, BLOCK_PIXELS // 4)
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
    dtype: np.dtype

    def __call__(
        self, source: Excerpt, box: Box, workers: int, check: Progress | None
    ) -> dict[str, np.ndarray]:
        return {IMAGE: cast(source.read(box), self.dtype)}


def blank(stack: Stack, dtype: Any, **changes: Any) -> Stack:
    """A stack like this one, to describe an output: its data take no memory."""
    shape = changes.pop("shape", stack.data.shape)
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
    storage = Storage(overwrite=overwrite, compress=compress, zarr_version=zarr_version)
    header = blank(stack, stack.data.dtype, record=make_record(recipe) if recipe else {})
    tile = tuple(n if a in "XS" else 1 for a, n in zip(stack.axes, shape, strict=True))
    copy = _Copy(grow(tile, shape, 512**2), (0,) * len(shape), header.data.dtype)
    save(Path(path), stack, copy, {IMAGE: header}, storage, progress=progress)
